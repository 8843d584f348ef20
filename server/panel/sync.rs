//! `/panel/folder`: what sync holds back from the site, and what it could not write.

use actix_web::{HttpResponse, web};
use askama::Template;
use mandate::{
    Result, Site,
    panel::{Form, PageContext, UserContext},
};
use serde::Deserialize;

use crate::{
    config::get_config,
    content::{ItemAccess, PublicationRecord, Side, View},
    filesystem::{self, FailedWrite, SyncIssue, SyncIssueKind},
    git,
    permissions::PUBLISH,
};

/// The most of each kind that the page lists.
const MAX_LISTED_ROWS: usize = 200;

pub(super) fn list_routes(site: &Site) -> super::RouteTable {
    if get_config(site).sync_dir.is_none() {
        return Vec::new();
    }
    vec![
        ("/panel/folder", web::get().to(show_sync_issues)),
        ("/panel/folder", web::post().to(resolve_sync_issue)),
    ]
}

#[derive(Template)]
#[template(path = "folder/folder.html")]
struct SyncPage<'a> {
    view: &'a PageContext,
    folder: String,
    holds: Vec<SyncIssue>,
    unwritten: Vec<FailedWrite>,
    git_issue: Option<String>,
    /// The templates whose blueprint cannot be read.
    hidden_templates: Vec<String>,
    /// The number of the newest publication.
    version: i64,
}

async fn show_sync_issues(person: UserContext) -> Result<HttpResponse> {
    person.caller().require(PUBLISH)?;
    let limit = MAX_LISTED_ROWS as i64;
    let read = person.read(move |conn, _, account| {
        let view = View::of_published(conn, &account.caller())?;
        let mut holds = Vec::new();
        for hold in filesystem::list_open_issues(conn, limit)? {
            holds.extend((hold.check_access(conn, &view)? > ItemAccess::None).then_some(hold));
        }
        let mut unwritten = Vec::new();
        for write in filesystem::list_failed_writes(conn, limit)? {
            unwritten
                .extend((view.check_item_access(conn, &write.item)? > ItemAccess::None).then_some(write));
        }
        Ok((
            holds,
            unwritten,
            filesystem::list_hidden_templates(conn)?,
            PublicationRecord::get_latest_number(conn)?,
        ))
    });
    let (holds, unwritten, hidden_templates, version) = read.await?;
    let git_issue = person.site().db().read(git::load_git_issue).await?;
    let folder = get_config(person.site())
        .sync_dir
        .as_ref()
        .map(|folder| folder.display().to_string())
        .unwrap_or_default();
    person.render(&SyncPage { view: &person, folder, holds, unwritten, git_issue, hidden_templates, version })
}

#[derive(Deserialize)]
struct ResolutionForm {
    hold: String,
    side: Side,
    version: Option<i64>,
}

async fn resolve_sync_issue(
    mut person: UserContext,
    Form(ResolutionForm { hold, side, version }): Form<ResolutionForm>,
) -> Result<HttpResponse> {
    let chosen = person.write(move |conn, site, account| {
        filesystem::resolve_sync_issue(conn, site.begin_operation(&account.caller()), &hold, side, version)
    });
    match chosen.await {
        Ok(()) => {
            return person.redirect_with_notice(
                "/panel/folder",
                "Settled. The folder and the site follow in a moment.",
            );
        }
        Err(error) => person.show_error(error)?,
    }
    show_sync_issues(person).await
}
