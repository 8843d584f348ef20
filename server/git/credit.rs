//! Credits the outside changes that sync has taken in to the authors of their commits.

use std::time::Duration;

use mandate::{Result, Site};

use super::{message::flatten_text, open_repository};
use crate::{content, filesystem::find_synced_file};

/// How long after an edit its commit may come.
const MAX_AGE: Duration = Duration::from_hours(24);
/// The revisions that are looked at in one run.
const BATCH_SIZE: i64 = 50;

pub(super) async fn credit_outside_commits(site: &Site) -> Result<()> {
    let since = site.now() - MAX_AGE;
    let revisions =
        site.db().read(move |conn| content::list_uncredited_revisions(conn, since, BATCH_SIZE)).await?;
    if revisions.is_empty() {
        return Ok(());
    }
    let repository = open_repository(site).await?;
    let dirty_names = repository.list_dirty_names()?;
    let Some(head) = repository.resolve_commit("HEAD")? else { return Ok(()) };
    let mut credits = Vec::new();
    for (item, revision) in revisions {
        let content_path = repository.content_path.clone();
        let name = site.db().read(move |conn| find_synced_file(conn, &content_path, &item)).await?;
        let name =
            name.and_then(|name| repository.find_git_name(&name)).filter(|name| !dirty_names.contains(name));
        let Some(name) = name else { continue };
        let arguments = [
            "--literal-pathspecs",
            "log",
            "-1",
            "--no-show-signature",
            "--format=%aN <%aE>%x00%s",
            &head,
            "--",
            &name,
        ];
        if let Some((author, subject)) = repository.build_command(arguments).run()?.split_once('\0') {
            credits.push((
                revision,
                [author, subject].map(|text| flatten_text(text).chars().take(200).collect::<String>()),
            ));
        }
    }
    if credits.is_empty() {
        return Ok(());
    }
    let store = move |conn: &mut _| {
        credits.iter().try_for_each(|(revision, [author, title])| {
            content::credit_revision(conn, revision, author, title)
        })
    };
    site.db().write(store).await
}
