//! Keeps a result that fails to build from being published.

use std::{path::Path, time::Duration};

use mandate::{Conn, Error, Operation, Result, Timestamp};
use serde_json::json;

use crate::{
    content::{BuildState, ChangeSet, is_human_user, load_build_project},
    project_tree::TreeListing,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BuildGate {
    /// Without a finished build, the approval is recorded.
    Required,
    /// For an approval that was recorded for this time.
    Approved(Timestamp),
    /// Like [`Self::Required`], and a person may publish a failing result if the published site fails too.
    Override,
}

/// For this long after an approval, a build is repeated if a project file changes while it runs.
const REBUILD_PERIOD: Duration = Duration::from_mins(15);

impl ChangeSet {
    /// Fails if only a changed project file outdates its build, even [`REBUILD_PERIOD`] after `approved_at`.
    fn require_stable_project(&self, conn: &mut Conn, approved_at: Timestamp) -> Result<()> {
        if self.load_build_status(conn, Some(approved_at + REBUILD_PERIOD))?.state == BuildState::Running {
            return Ok(());
        }
        let listing = load_build_project(conn)?.map(|tree| tree.list_entries()).transpose()?;
        let name = listing.as_ref().and_then(TreeListing::find_newest_file).unwrap_or(Path::new("a file"));
        Err(Error::conflict(format!(
            "No build counts, since {} in the project changes while it runs.",
            name.display()
        )))
    }
    /// Whether it can be published now. If not, it will be once its build passes. Fails if that has failed.
    pub(in crate::content) fn pass_build_gate(
        &self,
        conn: &mut Conn,
        operation: Operation<'_>,
        gate: BuildGate,
    ) -> Result<bool> {
        let status = self.load_build_status(conn, None)?;
        let has_base_failed = status.report.is_some_and(|report| report.has_base_failed);
        match status.state {
            BuildState::Off | BuildState::Passed => Ok(true),
            BuildState::Running => {
                match gate {
                    BuildGate::Approved(at) => self.require_stable_project(conn, at)?,
                    BuildGate::Required | BuildGate::Override => self.approve_after_build(conn, operation)?,
                }
                self.request_build(conn, operation.at).map(|()| false)
            }
            BuildState::Failed if !has_base_failed => Err(Error::conflict(
                "Nothing was published: the site fails to build with these changes. The review page and check_changes have the log.",
            )),
            BuildState::Failed if gate == BuildGate::Override && is_human_user(operation.by) => {
                let detail = json!({ "title": self.title });
                operation
                    .record_audit_entry(conn, "changes.override_build", self.id.as_str(), detail)
                    .map(|()| true)
            }
            BuildState::Failed => Err(Error::conflict(
                "Nothing was published: the site fails to build with these changes, and the published site fails too. \
                 A person who may publish can override that on the review page.",
            )),
        }
    }
}
