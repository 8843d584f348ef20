//! The changes of a set, a page at a time.

use diesel::{prelude::*, sql_types};
use mandate::{Caller, Conn, Error, Result};

use crate::content::{
    Change, ChangeSet, ItemId, ItemSummary, Kind, PagePath, PublicationRecord, RevisionId, SetState,
    store::read_filter::ReadFilter, store::sql::Sql,
};

/// The changes of a set that follow a cursor.
pub(crate) struct ChangePage {
    pub(crate) changes: Vec<Change>,
    /// The cursor for the next ones, if there are any.
    pub(crate) next_cursor: Option<String>,
}

#[derive(QueryableByName)]
struct ChangeRow {
    #[diesel(sql_type = sql_types::Text)]
    item: ItemId,
    #[diesel(sql_type = sql_types::Text)]
    kind: Kind,
    #[diesel(sql_type = sql_types::Text)]
    path: PagePath,
    #[diesel(sql_type = sql_types::Text)]
    title: String,
    #[diesel(sql_type = sql_types::Bool)]
    removed: bool,
    #[diesel(sql_type = sql_types::Text)]
    revision: RevisionId,
    #[diesel(sql_type = sql_types::Nullable<sql_types::Text>)]
    previous: Option<RevisionId>,
}

impl ChangeSet {
    /// Loads those of its changes for which `clause`, starting with `AND`, holds.
    fn query_changes(&self, conn: &mut Conn, clause: Sql) -> Result<Vec<Change>> {
        let changes = match PublicationRecord::find_by_change_set(conn, &self.id)? {
            Some(publication) => Sql::new(
                "SELECT * FROM (SELECT item, kind, path, title, removed, id AS revision, previous
                    FROM mandate_revisions WHERE publication = CAST(? AS BIGINT)) AS changes WHERE TRUE",
                &[&publication.number.to_string()],
            ),
            None => Sql::new(
                "SELECT * FROM (SELECT id AS item, kind, path, title, removed, revision, base AS previous",
                &[],
            )
            .then(ItemSummary::build_set_clause(&self.id))
            .and(") AS changes WHERE TRUE", &[]),
        };
        let to_change = |ChangeRow { item, kind, path, title, removed, revision, previous }| Change {
            id: item,
            kind,
            path,
            title,
            removed,
            revision,
            previous,
        };
        Ok(changes.then(clause).load(conn)?.into_iter().map(to_change).collect())
    }

    /// Whether it is another user's, and changes an item that the `filter` of `caller` hides, in the set or as it is published.
    pub(in crate::content) fn has_unreadable_changes(
        &self,
        conn: &mut Conn,
        caller: &Caller,
        filter: Option<&ReadFilter>,
    ) -> Result<bool> {
        let Some(filter) = filter.filter(|_| self.user_id != *caller.id()) else { return Ok(false) };
        let summaries = "AND EXISTS (SELECT 1 FROM mandate_cards c WHERE c.id = changes.item AND c.scope IN ('', ?) AND NOT (";
        let clause =
            Sql::new(summaries, &[self.id.as_str()]).then(filter.build_condition()).and(")) LIMIT 1", &[]);
        Ok(!self.query_changes(conn, clause)?.is_empty())
    }

    /// About `limit` of its changes, by path. The cursor is a path, so edits between two pages skip no change.
    pub(crate) fn list_changes(&self, conn: &mut Conn, cursor: &str, limit: usize) -> Result<ChangePage> {
        const ORDER: &str = "ORDER BY path, kind DESC, item";
        let following = Sql::new("AND path > ?", &[cursor]).and(ORDER, &[]);
        let mut changes = self.query_changes(conn, following.paginate(0, limit + 1))?;
        let first_left_out = changes.drain(limit.min(changes.len())..).next();
        let last_path = changes.last().map(|change| change.path.clone());
        // A few changes can share a path, such as a deletion and a new page. They stay on one page.
        if let Some(Change { path, .. }) =
            first_left_out.as_ref().filter(|next| Some(&next.path) == last_path.as_ref())
        {
            changes.retain(|change| change.path != *path);
            changes.extend(
                self.query_changes(conn, Sql::new("AND path = ?", &[path.as_str()]).and(ORDER, &[]))?,
            );
        }
        Ok(ChangePage { changes, next_cursor: first_left_out.and(last_path).map(|path| path.to_string()) })
    }

    pub(crate) fn get_change(&self, conn: &mut Conn, item: &ItemId) -> Result<Change> {
        self.query_changes(conn, Sql::new("AND item = ?", &[item.as_str()]))?
            .pop()
            .ok_or_else(build_not_found_error)
    }

    /// The summary of its pending change to `item`.
    pub(in crate::content) fn require_change(&self, conn: &mut Conn, item: &ItemId) -> Result<ItemSummary> {
        ItemSummary::find_in_scope(conn, self.id.as_str(), item)?.ok_or_else(build_not_found_error)
    }

    /// The number of pages and files that it changes.
    pub(crate) fn count_changes(&self, conn: &mut Conn) -> Result<usize> {
        let published = "FROM mandate_revisions WHERE publication = (SELECT number FROM mandate_publications WHERE change_set = ?)";
        match self.state {
            SetState::Published => Sql::new(published, &[self.id.as_str()]).count(conn),
            SetState::Open | SetState::Discarded => ItemSummary::build_set_clause(&self.id).count(conn),
        }
    }
}

fn build_not_found_error() -> Error {
    Error::not_found("The change set has no such change.")
}
