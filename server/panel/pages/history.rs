//! The published revisions of one page or file.

use actix_web::{HttpResponse, web::Query};
use askama::Template;
use mandate::{
    Error, Result,
    panel::{Form, PageContext, UserContext},
};
use serde::Deserialize;

use crate::{
    content::{self, HistoryEntry, PublicationRecord, RevisionId},
    panel::{
        get_content_db,
        query::{ItemQuery, format_count},
        review::displayed_change::DisplayedChange,
    },
};

const PAGE_SIZE: usize = 10;

#[derive(Deserialize)]
pub(in crate::panel) struct HistoryQuery {
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "review/history.html")]
struct HistoryPage<'a> {
    view: &'a PageContext,
    place: &'a ItemQuery,
    rows: Vec<(DisplayedChange, PublicationRecord)>,
    older: Option<i64>,
    starts_with_newest: bool,
    may_purge: bool,
}

pub(in crate::panel) async fn show_history(
    person: UserContext,
    place: Query<ItemQuery>,
    cursor: Query<HistoryQuery>,
) -> Result<HttpResponse> {
    let item_query = place.0.clone();
    let before = cursor.before;
    let content_db = get_content_db(&person)?;
    let read = content_db.compute(item_query.set.clone(), move |conn, view| {
        let (revisions, older) =
            view.list_history(conn, item_query.kind(), &item_query.path()?, before, PAGE_SIZE)?;
        let mut rows = Vec::new();
        for HistoryEntry { change, comparison, publication } in revisions {
            let mut shown = DisplayedChange::new(change, &comparison);
            shown.load_diff_summary(&comparison);
            rows.push((shown, publication));
        }
        Ok((rows, older))
    });
    let (rows, older) = read.await?;
    person.render(&HistoryPage {
        view: &person,
        place: &place,
        rows,
        older,
        starts_with_newest: before.is_none(),
        may_purge: person.account().admin,
    })
}

#[derive(Deserialize)]
pub(in crate::panel) struct PurgeForm {
    /// Without it, all past revisions are purged.
    revision: Option<RevisionId>,
}

pub(in crate::panel) async fn purge_history(
    person: UserContext,
    item_query: Query<ItemQuery>,
    Form(form): Form<PurgeForm>,
) -> Result<HttpResponse> {
    let path = item_query.path()?;
    let kind = item_query.kind();
    let purge = person.write(move |conn, site, account| {
        if !account.admin {
            return Err(Error::forbidden("Only admins purge revisions."));
        }
        content::purge_revisions(
            conn,
            site.begin_operation(&account.caller()),
            &path,
            kind,
            form.revision.as_ref(),
        )
    });
    let purged_count = purge.await?;
    person.site().db().erase_deleted_content().await?;
    let notice =
        format!("Purged {}. Older backups still have the content.", format_count(purged_count, "revision"));
    person.redirect_with_notice(&item_query.address("/history"), &notice)
}
