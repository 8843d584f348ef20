//! [`Plan`]: the rows that an edit adds to a change set, ready to be stored without any parsing.

use std::collections::{BTreeSet, VecDeque};

use mandate::{Conn, MemoryReservation, Result};

use crate::content::{
    Blob,
    change_sets::directory_moves::PathMove,
    store::{
        revisions::{StoreStep, SummaryUpdate},
        slice::TransactionSlice,
    },
};

/// The most warnings in the result of one call.
const MAX_WARNING_COUNT: usize = 20;

#[derive(Default)]
pub(in crate::content) struct Plan {
    pub(in crate::content) steps: VecDeque<StoreStep>,
    pub(in crate::content) summary_updates: Vec<SummaryUpdate>,
    /// The blobs that the revisions refer to.
    pub(in crate::content) blobs: Vec<Blob>,
    /// A move, and whether it is that of a directory.
    pub(in crate::content) path_move: Option<(PathMove, bool)>,
    /// Whether the set must afterwards follow the moves that were published since it began.
    pub(in crate::content) needs_catch_up: bool,
    /// The paths of what changes.
    pub(in crate::content) changed_paths: Vec<String>,
    /// What it adds to its user's quota.
    pub(in crate::content) stored_bytes: usize,
    pub(in crate::content) memory_bytes: usize,
    pub(in crate::content) reservations: Vec<MemoryReservation>,
    /// What its caller should know of its effect on the built site.
    pub(in crate::content) warnings: BTreeSet<String>,
}

impl Plan {
    pub(in crate::content) fn list_warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.warnings.iter().take(MAX_WARNING_COUNT).cloned().collect();
        let rest_count = self.warnings.len() - warnings.len();
        warnings.extend((rest_count > 0).then(|| format!("get_changes has {rest_count} more warnings.")));
        warnings
    }
    /// Runs the steps that fit in one transaction. Returns whether all have run.
    pub(in crate::content) fn run_next_steps(&mut self, conn: &mut Conn) -> Result<bool> {
        let mut slice = TransactionSlice::begin();
        while let Some(step) = self.steps.pop_front() {
            if matches!(step, StoreStep::BlobChunk { .. }) {
                slice.count_blob_chunk();
            }
            step.run(conn)?;
            if slice.is_used_up() {
                break;
            }
        }
        Ok(self.steps.is_empty())
    }
}
