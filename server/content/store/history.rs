//! The published revisions of one page or file.

use diesel::prelude::*;
use mandate::{Conn, Error, Result};

use super::{
    publications::CHANGE_COLUMNS,
    tables::{publications, revisions},
};
use crate::content::{Change, ItemId, Kind, Layer, PagePath, PublicationRecord};

/// What was done to an item, and in which publication.
type PublishedChange = (Change, PublicationRecord);

pub(in crate::content) fn build_no_history_error(kind: Kind, path: &PagePath) -> Error {
    Error::not_found(format!("There has never been a {kind} at {path}."))
}

impl Layer {
    /// The item at `path`, or else the one that was last published there, even if it is deleted.
    pub(crate) fn require_current_or_past_item_id(
        &self,
        conn: &mut Conn,
        kind: Kind,
        path: &PagePath,
    ) -> Result<ItemId> {
        let id = self.find_current_or_past_item_id(conn, kind, path)?;
        id.ok_or_else(|| build_no_history_error(kind, path))
    }

    pub(in crate::content) fn find_current_or_past_item_id(
        &self,
        conn: &mut Conn,
        kind: Kind,
        path: &PagePath,
    ) -> Result<Option<ItemId>> {
        if let Some(summary) = self.find_summary(conn, kind, path)? {
            return Ok(Some(summary.id));
        }
        Ok(find_last_change_at(conn, kind, path)?.map(|(change, _)| change.id))
    }
}

/// The last revision that was published at `path`, which may be a deletion, with its publication's number.
pub(crate) fn find_last_change_at(
    conn: &mut Conn,
    kind: Kind,
    path: &PagePath,
) -> Result<Option<(Change, i64)>> {
    let at_path = revisions::table.filter(revisions::path.eq(path)).filter(revisions::kind.eq(kind.as_str()));
    let last = at_path.filter(revisions::publication.is_not_null()).order(revisions::publication.desc());
    Ok(last.select((CHANGE_COLUMNS, revisions::publication.assume_not_null())).first(conn).optional()?)
}

/// Whether the last page at `path` was deleted or moved after the publication numbered `since`.
pub(in crate::content) fn has_page_left_since(conn: &mut Conn, path: &PagePath, since: i64) -> Result<bool> {
    let Some((last, number)) = find_last_change_at(conn, Kind::Page, path)? else { return Ok(false) };
    if last.removed {
        return Ok(number > since);
    }
    let later =
        revisions::table.filter(revisions::item.eq(&last.id)).filter(revisions::publication.gt(number));
    let moved_in: Option<Option<i64>> =
        later.order(revisions::publication).select(revisions::publication).first(conn).optional()?;
    Ok(moved_in.flatten().is_some_and(|number| number > since))
}

/// An item's revisions from before the publication numbered `before`, newest first, and
/// the `before` that gives the next ones, if there are any.
pub(crate) fn list_item_history(
    conn: &mut Conn,
    id: &ItemId,
    before: Option<i64>,
    limit: usize,
) -> Result<(Vec<PublishedChange>, Option<i64>)> {
    let joined = revisions::table
        .inner_join(publications::table.on(publications::number.nullable().eq(revisions::publication)));
    let item_revisions =
        joined.filter(revisions::item.eq(id)).filter(revisions::publication.lt(before.unwrap_or(i64::MAX)));
    let rows = item_revisions.order(revisions::publication.desc()).limit(limit as i64 + 1);
    let mut rows: Vec<PublishedChange> =
        rows.select((CHANGE_COLUMNS, publications::all_columns)).load(conn)?;
    let next_cursor = rows.get(limit).map(|(_, next)| next.number + 1);
    rows.truncate(limit);
    Ok((rows, next_cursor))
}
