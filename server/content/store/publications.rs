//! The numbered publications, and what each changed.

use diesel::prelude::*;
use mandate::{Conn, Result, Timestamp};

use super::tables::{publications, revisions};
use crate::content::{ChangeSetId, ItemId, Kind, PagePath, RevisionId};

/// A publication in the log.
#[derive(Clone, Debug, Queryable, Insertable)]
#[diesel(table_name = publications, treat_none_as_default_value = false)]
pub(crate) struct PublicationRecord {
    /// From 1, without gaps, in the order of the commits.
    pub(crate) number: i64,
    pub(crate) at: Timestamp,
    /// `None` for an import.
    pub(crate) change_set: Option<ChangeSetId>,
    pub(crate) title: String,
    /// The account that made the changes.
    pub(crate) author: String,
    pub(crate) agent: Option<String>,
    /// Who published them.
    pub(crate) approver: String,
    /// How many pages and files the site has afterwards, so that a list need not count them.
    pub(in crate::content) pages: i64,
    pub(in crate::content) files: i64,
}

/// What a publication did, or a change set would do, to one page or file.
#[derive(Clone, Debug, Queryable)]
pub(crate) struct Change {
    pub(crate) id: ItemId,
    pub(crate) kind: Kind,
    pub(crate) path: PagePath,
    pub(crate) title: String,
    pub(crate) removed: bool,
    pub(crate) revision: RevisionId,
    /// `None` if the item was not there before.
    pub(crate) previous: Option<RevisionId>,
}

pub(in crate::content) const CHANGE_COLUMNS: ChangeColumns = {
    use revisions::dsl::{id, item, kind, path, previous, removed, title};
    (item, kind, path, title, removed, id, previous)
};

type ChangeColumns = (
    revisions::item,
    revisions::kind,
    revisions::path,
    revisions::title,
    revisions::removed,
    revisions::id,
    revisions::previous,
);

impl PublicationRecord {
    /// The number of the newest publication, or 0.
    pub(crate) fn get_latest_number(conn: &mut Conn) -> Result<i64> {
        Ok(Self::find_latest(conn)?.map_or(0, |newest| newest.number))
    }

    pub(in crate::content) fn find_latest(conn: &mut Conn) -> Result<Option<Self>> {
        Ok(publications::table.order(publications::number.desc()).first(conn).optional()?)
    }

    /// The publications that follow `number`, oldest first.
    pub(crate) fn list_after(conn: &mut Conn, number: i64, limit: i64) -> Result<Vec<Self>> {
        let later = publications::table.filter(publications::number.gt(number));
        Ok(later.order(publications::number).limit(limit).load(conn)?)
    }

    pub(crate) fn load(conn: &mut Conn, number: i64) -> Result<Self> {
        Ok(publications::table.find(number).first(conn)?)
    }

    pub(crate) fn find_by_change_set(conn: &mut Conn, set: &ChangeSetId) -> Result<Option<Self>> {
        Ok(publications::table.filter(publications::change_set.eq(set)).first(conn).optional()?)
    }

    /// What it changed, by path.
    pub(crate) fn list_changes(&self, conn: &mut Conn) -> Result<Vec<Change>> {
        use revisions::dsl::{id, kind, path, publication};
        let publication_revisions =
            revisions::table.filter(publication.eq(self.number)).order((path, kind.desc(), id));
        Ok(publication_revisions.select(CHANGE_COLUMNS).load(conn)?)
    }
}
