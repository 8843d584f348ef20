//! Deletes stored content for good: the entry of one revision, or a file with its history.

use diesel::prelude::*;
use mandate::{Conn, Result};

use super::{
    blobs, entry_chunks,
    garbage::{self, GARBAGE_SCOPE},
    sql::Sql,
    tables::{publications, redirects, revisions},
};
use crate::content::{Blob, Entry, Item, ItemId, ItemSummary, PagePath, PublicationRecord, RevisionId};

/// What history shows in place of a purged revision's fields.
const PLACEHOLDER_FIELD: (&str, &str) = ("purged", "This revision was deleted for good.");

/// Replaces the entry of a published `revision` with a placeholder. Who published it, and when, is kept.
pub(in crate::content) fn erase_revision(conn: &mut Conn, revision: &RevisionId) -> Result<()> {
    let Entry { kind, path, status, blob, .. } = Item::load(conn, revision)?.entry;
    let mut placeholder = Entry { status, ..Entry::new(kind, path) };
    placeholder.fields.insert(PLACEHOLDER_FIELD.0.into(), PLACEHOLDER_FIELD.1.into());
    let erased = (
        revisions::entry.eq(serde_json::to_string(&placeholder)?),
        revisions::title.eq(placeholder.title(None)),
        revisions::blob.eq(None::<String>),
        revisions::is_purged.eq(true),
    );
    diesel::update(revisions::table.find(revision)).set(erased).execute(conn)?;
    entry_chunks::delete_chunks(conn, revision)?;
    if let Some(Blob { hash, .. }) = blob
        && !garbage::is_blob_used_elsewhere(conn, &hash, revision)?
    {
        while blobs::delete_first_chunk(conn, &hash)? {}
    }
    Ok(())
}

pub(in crate::content) fn is_purged(conn: &mut Conn, revision: &RevisionId) -> Result<bool> {
    Ok(revisions::table.find(revision).select(revisions::is_purged).first(conn)?)
}

/// The number of purges so far. A plan from before a purge may rely on what that has deleted.
pub(in crate::content) fn get_purge_count(conn: &mut Conn) -> Result<usize> {
    Sql::new("SELECT count FROM mandate_purge_count", &[]).load_count(conn)
}

pub(in crate::content) fn increment_purge_count(conn: &mut Conn) -> Result<()> {
    Sql::new("UPDATE mandate_purge_count SET count = count + 1", &[]).execute(conn)
}

/// The bytes that one revision of a file has.
pub(crate) struct StoredFile {
    pub(crate) item: ItemId,
    pub(crate) path: PagePath,
    pub(crate) blob: Blob,
}

/// Lists every revision of every file, pending and deleted ones included.
pub(crate) fn list_stored_files(conn: &mut Conn) -> Result<Vec<StoredFile>> {
    let with_blob = revisions::table.filter(revisions::blob.is_not_null());
    let mut files = Vec::new();
    for revision in with_blob.select(revisions::id).load::<RevisionId>(conn)? {
        let Item { id, entry, .. } = Item::load(conn, &revision)?;
        files.extend(entry.blob.map(|blob| StoredFile { item: id, path: entry.path, blob }));
    }
    Ok(files)
}

/// Deletes every revision of the file `id`, and the bytes that no other file has.
pub(crate) fn purge_file(conn: &mut Conn, id: &ItemId) -> Result<()> {
    for summary in
        Sql::new("SELECT * FROM mandate_cards WHERE id = ?", &[id.as_str()]).load::<ItemSummary>(conn)?
    {
        summary.delete(conn)?;
        if !summary.is_pending() {
            let newest = publications::table.find(PublicationRecord::get_latest_number(conn)?);
            diesel::update(newest).set(publications::files.eq(publications::files - 1_i64)).execute(conn)?;
        }
    }
    let own_revisions = revisions::table.filter(revisions::item.eq(id));
    diesel::update(own_revisions).set(revisions::pending_in.eq(GARBAGE_SCOPE)).execute(conn)?;
    diesel::delete(redirects::table.filter(redirects::item.eq(id))).execute(conn)?;
    garbage::delete_all_garbage(conn)
}
