//! How far a publication has come: published, written, committed, pushed.

use mandate::{Conn, Result, Site};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    config::GitMode,
    filesystem::{self, commit_journal::CommitRecord},
};

const ISSUE_FACT: &str = "git_issue";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DeliveryStage {
    Published,
    Written,
    Committed,
    Pushed,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Delivery {
    pub(crate) stage: DeliveryStage,
    /// Whether that is the last stage.
    pub(crate) is_complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) commit: Option<String>,
    /// Why it does not go on. It is tried again by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) issue: Option<String>,
}

impl Delivery {
    /// `None` if the site has no synced directory.
    pub(crate) fn load(conn: &mut Conn, site: &Site, publication: i64) -> Result<Option<Self>> {
        if !filesystem::is_synced(conn, site)? {
            return Ok(None);
        }
        let record = CommitRecord::find(conn, publication)?
            .unwrap_or(CommitRecord { is_complete: true, ..CommitRecord::default() });
        let stage = match record {
            CommitRecord { is_pushed: true, .. } => DeliveryStage::Pushed,
            CommitRecord { commit_id: Some(_), .. } => DeliveryStage::Committed,
            _ if filesystem::is_being_written(conn, site, publication)? => DeliveryStage::Published,
            _ => DeliveryStage::Written,
        };
        let issue = match filesystem::find_write_failure(conn, publication)? {
            None if !record.is_complete => load_git_issue(conn)?,
            failure => failure,
        };
        Ok(Some(Self {
            stage,
            is_complete: record.is_complete && stage != DeliveryStage::Published,
            commit: record.commit_id,
            issue,
        }))
    }
}

pub(crate) fn load_git_issue(conn: &mut Conn) -> Result<Option<String>> {
    Ok(filesystem::get_fact(conn, ISSUE_FACT)?.flatten())
}

pub(super) async fn store_git_issue(site: &Site, issue: Option<String>) -> Result<()> {
    if site.db().read(load_git_issue).await? == issue {
        return Ok(());
    }
    issue.iter().for_each(|cause| tracing::warn!(?cause, "git cannot go on, and will be tried again"));
    site.db().write(move |conn| filesystem::set_fact(conn, ISSUE_FACT, &issue)).await
}

/// Completes the publications that wait for a step which `mode` does not have.
pub(super) async fn complete_for_mode(site: &Site, mode: GitMode) -> Result<()> {
    if site.read(filesystem::is_synced_elsewhere).await? {
        return Ok(());
    }
    let mut records = site.db().read(CommitRecord::list_incomplete).await?;
    records.retain(|record| mode == GitMode::Off || mode == GitMode::Commit && record.is_committed);
    for record in records {
        site.db().write(move |conn| CommitRecord { is_complete: true, ..record }.save(conn)).await?;
    }
    store_git_issue(site, None).await
}
