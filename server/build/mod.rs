//! Builds the project as each change set would leave it, and compares that with the build of the published site.

mod command;
mod comparison;
mod html;
mod input;
mod job;
mod noise;
mod outputs;
mod preview;
mod project;
mod site_urls;
mod source_copy;
mod workspace;

use std::time::{Duration, Instant};

use mandate::{Conn, Result};

pub(crate) use self::{
    job::BuildJob,
    preview::{Preview, PreviewResponse, get_preview_path},
    project::{BuildProject, suggest_settings},
};
use crate::content::{BuildState, BuildStatus, ChangeSet, ChangeSetId, ContentDb, View};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The state of the build of the set `id`, as the caller may see it. It queues a build if none is current, and waits up to
/// `timeout` for that.
pub(crate) async fn check_build(
    content_db: &ContentDb,
    id: &ChangeSetId,
    timeout: Duration,
) -> Result<BuildStatus> {
    let deadline = Instant::now() + timeout;
    let requested_at = Some(content_db.site.now());
    loop {
        let set_id = id.clone();
        let load = move |conn: &mut Conn, view: View| {
            let set = ChangeSet::get(conn, view.caller(), &set_id)?;
            let mut status = set.load_build_status(conn, requested_at)?;
            status.report = status.report.map(|report| view.filter_build_report(conn, report)).transpose()?;
            Ok((set, status))
        };
        let (set, status) = content_db.compute(Some(id.clone()), load).await?;
        if status.needs_request {
            request_build(content_db, set.clone()).await?;
        }
        loop {
            if status.state != BuildState::Running || Instant::now() >= deadline {
                return Ok(status);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            let set = set.clone();
            if !content_db.db.read(move |conn| Ok(set.load_build(conn)?.0)).await? {
                break;
            }
        }
    }
}

/// The caller must be allowed to see `set`.
pub(crate) async fn request_build(content_db: &ContentDb, set: ChangeSet) -> Result<()> {
    content_db.run_transaction(move |conn, site, _| set.request_build(conn, site.now())).await
}
