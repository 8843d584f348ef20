//! The bytes of files: stored once by hash, in chunks, so that none has to be whole in memory to be served.
//!
//! A blob can be stored or deleted over several transactions. It is complete exactly when its chunk 0 exists.

use std::{
    io::{self, Cursor, Read, Seek},
    ops::Range,
};

use diesel::{
    prelude::*,
    sql_query,
    sql_types::{BigInt, Binary, Text},
};
use mandate::{Conn, Error, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::tables::{self, chunks};

/// The size of every chunk but the last.
pub(crate) const CHUNK_BYTES: u64 = 256 << 10;

/// Stored bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Blob {
    /// SHA-256, in hex.
    pub(crate) hash: String,
    pub(crate) size: u64,
}

impl Blob {
    /// Computes the hash and size of `source` without storing it.
    pub(crate) fn from_reader(source: impl Read) -> Result<Self> {
        Self::scan_chunks(source, |_, _| Ok(()))
    }

    /// Stores `source`, unless the same bytes are there already.
    pub(crate) fn store(conn: &mut Conn, mut source: impl Read + Seek) -> Result<Self> {
        let blob = Self::from_reader(&mut source)?;
        tables::lock_content(conn)?;
        if blob.is_stored(conn)? {
            return Ok(blob);
        }
        source.rewind()?;
        let stored = Self::scan_chunks(source, |number, bytes| store_chunk(conn, &blob.hash, number, bytes))?;
        if stored != blob {
            return Err(Error::conflict("A file changed while it was being read. Try again."));
        }
        Ok(blob)
    }

    pub(in crate::content) fn is_stored(&self, conn: &mut Conn) -> Result<bool> {
        Ok(self.size == 0 || chunks::table.find((&self.hash, 0_i64)).count().get_result::<i64>(conn)? > 0)
    }

    fn scan_chunks(
        mut source: impl Read,
        mut on_chunk: impl FnMut(i64, &[u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut digest = Sha256::new();
        let mut size = 0;
        let mut chunk = Vec::new();
        while source.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
            on_chunk((size / CHUNK_BYTES) as i64, &chunk)?;
            digest.update(&chunk);
            size += chunk.len() as u64;
            chunk.clear();
        }
        Ok(Self { hash: hex::encode(digest.finalize()), size })
    }

    /// The numbers of its chunks.
    pub(crate) fn chunk_range(&self) -> Range<i64> {
        0..self.size.div_ceil(CHUNK_BYTES) as i64
    }

    pub(crate) fn load_chunk(&self, conn: &mut Conn, number: i64) -> Result<Vec<u8>> {
        Ok(chunks::table.find((&self.hash, number)).select(chunks::bytes).first(conn)?)
    }

    pub(crate) fn copy_to(&self, conn: &mut Conn, target: &mut impl io::Write) -> Result<()> {
        self.chunk_range().try_for_each(|number| Ok(target.write_all(&self.load_chunk(conn, number)?)?))
    }

    /// Returns a reader that loads one chunk at a time.
    pub(crate) fn open_reader<'a>(&'a self, conn: &'a mut Conn) -> impl Read + 'a {
        BlobReader { blob: self, conn, unread_chunks: self.chunk_range(), chunk: Cursor::default() }
    }
}

struct BlobReader<'a> {
    blob: &'a Blob,
    conn: &'a mut Conn,
    unread_chunks: Range<i64>,
    chunk: Cursor<Vec<u8>>,
}

impl Read for BlobReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64
            && let Some(number) = self.unread_chunks.next()
        {
            let chunk = self
                .blob
                .load_chunk(self.conn, number)
                .map_err(|error| io::Error::other(error.to_string()))?;
            self.chunk = Cursor::new(chunk);
        }
        self.chunk.read(buffer)
    }
}

/// Does nothing if the chunk is there already.
pub(in crate::content) fn store_chunk(conn: &mut Conn, hash: &str, number: i64, bytes: &[u8]) -> Result<()> {
    sql_query("INSERT INTO mandate_chunks VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
        .bind::<Text, _>(hash)
        .bind::<BigInt, _>(number)
        .bind::<Binary, _>(bytes)
        .execute(conn)?;
    Ok(())
}

/// Deletes the first chunk that the blob `hash` still has. Returns whether it had one.
pub(in crate::content) fn delete_first_chunk(conn: &mut Conn, hash: &str) -> Result<bool> {
    let numbers = chunks::table.filter(chunks::hash.eq(hash)).select(chunks::number).order(chunks::number);
    let Some(number) = numbers.first::<i64>(conn).optional()? else { return Ok(false) };
    diesel::delete(chunks::table.find((hash, number))).execute(conn)?;
    Ok(true)
}
