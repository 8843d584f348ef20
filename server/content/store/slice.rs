//! How much one transaction of a long job does before it ends, so that others can write.

use std::time::{Duration, Instant};

const MAX_DURATION: Duration = Duration::from_millis(20);
/// A chunk is written to memory at once. Its cost comes with the commit, which waits for the disk.
const MAX_BLOB_CHUNK_COUNT: usize = 4;

pub(in crate::content) struct TransactionSlice {
    deadline: Instant,
    blob_chunk_count: usize,
}

impl TransactionSlice {
    pub(in crate::content) fn begin() -> Self {
        Self { deadline: Instant::now() + MAX_DURATION, blob_chunk_count: 0 }
    }

    /// Counts a chunk that was stored or deleted.
    pub(in crate::content) fn count_blob_chunk(&mut self) {
        self.blob_chunk_count += 1;
    }

    pub(in crate::content) fn is_used_up(&self) -> bool {
        self.blob_chunk_count >= MAX_BLOB_CHUNK_COUNT || Instant::now() > self.deadline
    }
}
