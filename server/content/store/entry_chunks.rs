//! Large entries, stored in content-defined chunks, so that a small edit of a large page stores about one chunk.

use std::collections::HashSet;

use diesel::{
    prelude::*,
    sql_query,
    sql_types::{Binary, Text},
};
use fastcdc::v2020::FastCDC;
use mandate::{Conn, Error, Result};
use sha2::{Digest, Sha256};

use super::tables::{entry_chunks, revision_chunks};
use crate::content::RevisionId;

const MIN_CHUNK_BYTES: usize = 8 << 10;
const AVERAGE_CHUNK_BYTES: usize = 32 << 10;
/// An entry of up to this size is stored whole, in its revision's row.
pub(in crate::content) const MAX_CHUNK_BYTES: usize = 64 << 10;

pub(in crate::content) struct EntryChunk {
    /// SHA-256, in hex.
    pub(in crate::content) hash: String,
    pub(in crate::content) bytes: Vec<u8>,
}

fn compute_hash(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(in crate::content) fn split_entry(json: &str) -> Vec<EntryChunk> {
    let chunker = FastCDC::new(json.as_bytes(), MIN_CHUNK_BYTES, AVERAGE_CHUNK_BYTES, MAX_CHUNK_BYTES);
    let slices = chunker.filter_map(|chunk| json.as_bytes().get(chunk.offset..chunk.offset + chunk.length));
    slices.map(|bytes| EntryChunk { hash: compute_hash(bytes), bytes: bytes.to_vec() }).collect()
}

impl EntryChunk {
    /// Makes it the chunk `number` of `revision`.
    pub(in crate::content) fn store(
        &self,
        conn: &mut Conn,
        revision: &RevisionId,
        number: i64,
    ) -> Result<()> {
        if entry_chunks::table.find(&self.hash).count().get_result::<i64>(conn)? == 0 {
            sql_query("INSERT INTO mandate_entry_chunks VALUES ($1, $2)")
                .bind::<Text, _>(&self.hash)
                .bind::<Binary, _>(&self.bytes)
                .execute(conn)?;
        }
        let row = (
            revision_chunks::revision.eq(revision),
            revision_chunks::number.eq(number),
            revision_chunks::hash.eq(&self.hash),
        );
        diesel::insert_into(revision_chunks::table).values(row).execute(conn)?;
        Ok(())
    }
}

pub(in crate::content) fn list_chunk_hashes(
    conn: &mut Conn,
    revision: &RevisionId,
) -> Result<HashSet<String>> {
    let own = revision_chunks::table.filter(revision_chunks::revision.eq(revision));
    Ok(own.select(revision_chunks::hash).load::<String>(conn)?.into_iter().collect())
}

/// The JSON text of the entry at `revision`.
pub(in crate::content) fn load_chunked_entry(conn: &mut Conn, revision: &RevisionId) -> Result<Vec<u8>> {
    let joined = revision_chunks::table
        .inner_join(entry_chunks::table.on(entry_chunks::hash.eq(revision_chunks::hash)));
    let own = joined.filter(revision_chunks::revision.eq(revision)).order(revision_chunks::number);
    Ok(own.select(entry_chunks::bytes).load::<Vec<u8>>(conn)?.concat())
}

/// Detaches the chunks of `revision`, and deletes those that no other revision has.
pub(in crate::content) fn delete_chunks(conn: &mut Conn, revision: &RevisionId) -> Result<()> {
    let hashes = list_chunk_hashes(conn, revision)?;
    diesel::delete(revision_chunks::table.filter(revision_chunks::revision.eq(revision))).execute(conn)?;
    for hash in hashes {
        let references =
            revision_chunks::table.filter(revision_chunks::hash.eq(&hash)).select(revision_chunks::number);
        if references.first::<i64>(conn).optional()?.is_none() {
            diesel::delete(entry_chunks::table.find(&hash)).execute(conn)?;
        }
    }
    Ok(())
}

/// Fails if a stored chunk does not have its hash.
pub(in crate::content) fn verify_chunks(conn: &mut Conn) -> Result<()> {
    for hash in entry_chunks::table.select(entry_chunks::hash).load::<String>(conn)? {
        let bytes: Vec<u8> = entry_chunks::table.find(&hash).select(entry_chunks::bytes).first(conn)?;
        if compute_hash(&bytes) != hash {
            return Err(Error::invalid(format!("the text chunk {hash} does not match its checksum")));
        }
    }
    Ok(())
}
