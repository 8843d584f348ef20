//! Replaces `transactions.rs` without the feature `db`, where a call has no transactions.

use std::future::Ready;

#[derive(Default)]
pub(super) struct Transactions;

impl Transactions {
    pub(super) fn close_commits(&self) -> Option<Ready<()>> {
        None
    }

    pub(super) fn has_committed(&self) -> bool {
        false
    }

    pub(super) fn abandon(&self) -> bool {
        false
    }

    pub(super) fn wait_for_rollbacks(&self) -> Option<Ready<()>> {
        None
    }
}
