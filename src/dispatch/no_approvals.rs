//! Replaces `approvals.rs` without the feature `oauth`, where no call is held.

use super::{Context, DispatchError, MethodResult};
use crate::{error::Error, protocol::write::Members};

pub(super) async fn hold_for_review(_: &Context<'_>, summary: String) -> Result<MethodResult, DispatchError> {
    Err(Error::internal(format!("there is no Panel to approve: {summary}")).into())
}

pub(super) async fn as_task(_: &Context<'_>) -> Result<Option<Members>, DispatchError> {
    Ok(None)
}
