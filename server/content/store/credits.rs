//! The git commits that outside changes came with. Sync takes the files before it can know of those.

use diesel::prelude::*;
use mandate::{Conn, Result, Timestamp};

use super::tables::{cards, publications, revision_credits, revisions};
use crate::content::{ItemId, Publication, PublicationRecord, RevisionId};

/// Up to `limit` current revisions that sync has taken in since `since` and that have no credit, newest first.
pub(crate) fn list_uncredited_revisions(
    conn: &mut Conn,
    since: Timestamp,
    limit: i64,
) -> Result<Vec<(ItemId, RevisionId)>> {
    let synced = publications::table
        .filter(publications::change_set.is_null().and(publications::title.eq(Publication::SYNC_TITLE)))
        .filter(publications::at.gt(since))
        .select(publications::number.nullable());
    let current = revisions::table
        .inner_join(cards::table.on(cards::id.eq(revisions::item).and(cards::revision.eq(revisions::id))));
    Ok(current
        .filter(revisions::publication.eq_any(synced))
        .filter(diesel::dsl::not(diesel::dsl::exists(
            revision_credits::table.filter(revision_credits::revision.eq(revisions::id)),
        )))
        .order(revisions::publication.desc())
        .select((revisions::item, revisions::id))
        .limit(limit)
        .load(conn)?)
}

pub(crate) fn credit_revision(
    conn: &mut Conn,
    revision: &RevisionId,
    author: &str,
    title: &str,
) -> Result<()> {
    diesel::delete(revision_credits::table.find(revision)).execute(conn)?;
    let row = (
        revision_credits::revision.eq(revision),
        revision_credits::author.eq(author),
        revision_credits::title.eq(title),
    );
    Ok(diesel::insert_into(revision_credits::table).values(row).execute(conn).map(drop)?)
}

impl PublicationRecord {
    /// Takes the author and the title of the commit of `revision`, which is one of its own.
    pub(in crate::content) fn apply_credit(&mut self, conn: &mut Conn, revision: &RevisionId) -> Result<()> {
        let credit = revision_credits::table
            .find(revision)
            .select((revision_credits::author, revision_credits::title));
        if self.change_set.is_none()
            && let Some((author, title)) = credit.first(conn).optional()?
        {
            self.author = author;
            self.title = title;
        }
        Ok(())
    }
}
