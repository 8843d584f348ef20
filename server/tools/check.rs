//! Building the site with a change set.

use std::time::Duration;

use mandate::{Error, Json, Result, tool};
use schemars::JsonSchema;
use serde::Serialize;

use super::context::ToolContext;
use crate::{
    build::{check_build, get_preview_path},
    content::{BrokenLink, BuildState, BuildStatus, ChangeSet, ChangeSetId, SiteDifference},
};

/// Many clients give up on a call after a minute.
const MAX_WAIT: Duration = Duration::from_secs(40);

#[derive(Serialize, JsonSchema)]
struct CheckOutput {
    change_set: ChangeSetId,
    build: BuildOutput,
}

#[derive(Serialize, JsonSchema)]
struct BuildOutput {
    /// If it is `running`, call again. `off` means that nothing is built for this change set.
    state: BuildState,
    /// The end of the build's output.
    log: String,
    /// The published site fails to build too, so the cause may not be in your changes, and no pages are compared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    published_site_fails: bool,
    /// For a person who is signed in.
    #[serde(skip_serializing_if = "Option::is_none")]
    preview_url: Option<String>,
    /// The built pages that change or are new. Each list stops at 100.
    changed_urls: Vec<String>,
    changed_count: usize,
    added_urls: Vec<String>,
    /// The changed pages whose source you did not edit.
    untouched_urls: Vec<String>,
    removed_urls: Vec<String>,
    /// The links and anchors that your changes break.
    broken_links: Vec<BrokenLink>,
    broken_link_count: usize,
}

/// Builds the real site with a change set: whether it builds, which pages change, and which links break. Repair what
/// it reports before you ask for a review.
#[tool(title = "Check a change set", permission = "content:prepare", read_only)]
async fn check_changes(context: ToolContext, change_set: Option<ChangeSetId>) -> Result<Json<CheckOutput>> {
    let caller = context.caller.clone();
    let find_set = move |conn: &mut _| match change_set {
        Some(id) => ChangeSet::get(conn, &caller, &id),
        None => ChangeSet::find_default_target(conn, &caller)?.ok_or_else(|| {
            Error::not_found("This connection has no open change set. get_changes lists your others.")
        }),
    };
    let set = context.db.read(find_set).await?;
    let timeout = MAX_WAIT.min(context.site.settings().limits.call_time * 2 / 3);
    let BuildStatus { state, report, .. } = check_build(&context, &set.id, timeout).await?;
    let report = report.filter(|_| state != BuildState::Running).unwrap_or_default();
    let preview_path = get_preview_path(&set, report.preview_paths.values().min().map_or("", String::as_str));
    let SiteDifference { changed, added, removed, untouched, broken_links } =
        report.difference.unwrap_or_default();
    let build = BuildOutput {
        state,
        log: report.log,
        published_site_fails: report.has_base_failed,
        preview_url: (state == BuildState::Passed).then(|| context.site.url().join(&preview_path)),
        changed_urls: changed.items,
        changed_count: changed.total,
        added_urls: added.items,
        untouched_urls: untouched.items,
        removed_urls: removed.items,
        broken_links: broken_links.items,
        broken_link_count: broken_links.total,
    };
    Ok(Json(CheckOutput { change_set: set.id, build }))
}
