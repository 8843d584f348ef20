//! Deletes what is no longer used, in small steps: superseded pending revisions, and stale rows of the search index.

use diesel::prelude::*;
use mandate::{Conn, Result};

use super::{
    blobs, entry_chunks, index,
    slice::TransactionSlice,
    sql::Sql,
    tables::{revisions, search_garbage},
};
use crate::content::RevisionId;

/// The `pending_in` of a revision that only waits to be deleted. No change set has this id.
pub(in crate::content) const GARBAGE_SCOPE: &str = "-";

/// A revision to delete, with the hash of its blob.
type GarbageRevision = (RevisionId, Option<String>);

/// Makes garbage of the unpublished revisions that match `condition` and that no summary refers to.
pub(in crate::content) fn release_superseded_revisions(conn: &mut Conn, condition: Sql) -> Result<()> {
    let release = "UPDATE mandate_revisions SET pending_in = ? WHERE publication IS NULL
                   AND NOT EXISTS (SELECT 1 FROM mandate_cards c WHERE c.revision = mandate_revisions.id) AND";
    Sql::new(release, &[GARBAGE_SCOPE]).then(condition).execute(conn)
}

fn find_garbage_revision(conn: &mut Conn) -> Result<Option<GarbageRevision>> {
    let garbage = revisions::table.filter(revisions::pending_in.eq(GARBAGE_SCOPE));
    Ok(garbage.select((revisions::id, revisions::blob)).first(conn).optional()?)
}

fn find_stale_index_revision(conn: &mut Conn) -> Result<Option<RevisionId>> {
    Ok(search_garbage::table
        .select(search_garbage::revision)
        .order(search_garbage::revision)
        .first(conn)
        .optional()?)
}

pub(in crate::content) fn has_garbage(conn: &mut Conn) -> Result<bool> {
    Ok(find_stale_index_revision(conn)?.is_some() || find_garbage_revision(conn)?.is_some())
}

/// Deletes all garbage in this transaction.
pub(in crate::content) fn delete_all_garbage(conn: &mut Conn) -> Result<()> {
    while delete_next_garbage(conn, &mut TransactionSlice::begin())? {}
    Ok(())
}

/// Deletes one revision, one revision's index rows, or one chunk of a blob. Returns whether there was any.
pub(in crate::content) fn delete_next_garbage(conn: &mut Conn, slice: &mut TransactionSlice) -> Result<bool> {
    if let Some(revision) = find_stale_index_revision(conn)? {
        index::remove_revision(conn, &revision)?;
        return Ok(true);
    }
    let Some((revision, blob_hash)) = find_garbage_revision(conn)? else { return Ok(false) };
    if let Some(hash) = blob_hash
        && !is_blob_used_elsewhere(conn, &hash, &revision)?
        && blobs::delete_first_chunk(conn, &hash)?
    {
        slice.count_blob_chunk();
        return Ok(true);
    }
    index::remove_revision(conn, &revision)?;
    entry_chunks::delete_chunks(conn, &revision)?;
    diesel::delete(revisions::table.find(&revision)).execute(conn)?;
    Ok(true)
}

/// Whether a revision other than `revision` has the blob `hash`.
pub(in crate::content) fn is_blob_used_elsewhere(
    conn: &mut Conn,
    hash: &str,
    revision: &RevisionId,
) -> Result<bool> {
    let others = revisions::table.filter(revisions::blob.eq(hash).and(revisions::id.ne(revision)));
    Ok(others.select(revisions::id).first::<String>(conn).optional()?.is_some())
}
