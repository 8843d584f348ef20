//! Checks stored content against its checksums.

use std::collections::HashSet;

use mandate::{Conn, Error, ErrorKind, Result};

use super::{entry_chunks, sql::Sql};
use crate::content::{Blob, Item, RevisionId};

/// Fails unless each published or current revision can be read, and each text chunk and file has its hash.
pub(crate) fn verify_content(conn: &mut Conn) -> Result<()> {
    #[derive(diesel::QueryableByName)]
    struct Row {
        #[diesel(sql_type = diesel::sql_types::Text)]
        id: RevisionId,
    }
    entry_chunks::verify_chunks(conn)?;
    // Any other revision may be from a write that was interrupted before it had stored everything.
    let complete = "SELECT id FROM mandate_revisions WHERE publication IS NOT NULL UNION SELECT revision FROM mandate_cards";
    let mut verified_hashes = HashSet::new();
    for Row { id } in Sql::new(complete, &[]).load(conn)? {
        let Item { entry, .. } = Item::load(conn, &id).map_err(|error| match error.kind() {
            ErrorKind::Internal => Error::invalid(format!("the revision {id} cannot be read: {error}")),
            _ => error,
        })?;
        if let Some(blob) = entry.blob.filter(|blob| verified_hashes.insert(blob.hash.clone()))
            && Blob::from_reader(blob.open_reader(conn)).ok().as_ref() != Some(&blob)
        {
            return Err(Error::invalid(format!("the file {} does not match its checksum", entry.path)));
        }
    }
    Ok(())
}
