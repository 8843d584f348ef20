//! Immutable revisions, and the item summaries that point to the current ones.
//!
//! Writing one has three phases, so that the database's writer does no parsing: it is prepared with no write access,
//! its rows are stored, where nothing refers to them yet, and then its summary makes it current.

use std::collections::HashSet;

use bytes::Bytes;
use diesel::prelude::*;
use mandate::{Conn, Result, Timestamp};

use super::{
    blobs,
    entry_chunks::{self, EntryChunk},
    index::{self, IndexRows},
    item_summary::{ItemSummary, LIVE_SCOPE},
    tables::{cards, revisions},
};
use crate::content::{Blueprints, Entry, Item, ItemId, PagePath, RevisionId, Status};

/// What the rows of a revision take, beside its entry.
const REVISION_OVERHEAD_BYTES: usize = 4 << 10;

impl Item {
    /// The item as it was at `revision`. That of a deletion has the entry that was deleted.
    ///
    /// All long work loads one item after another, so this is where it stops when its caller has gone.
    pub(crate) fn load(conn: &mut Conn, revision: &RevisionId) -> Result<Self> {
        mandate::check_cancellation()?;
        let columns = (revisions::item, revisions::sample, revisions::entry);
        let (id, sample, json): (_, _, String) =
            revisions::table.find(revision).select(columns).first(conn)?;
        let entry = if json.is_empty() {
            serde_json::from_slice(&entry_chunks::load_chunked_entry(conn, revision)?)?
        } else {
            serde_json::from_str(&json)?
        };
        Ok(Self { id, revision: revision.clone(), sample, entry })
    }
}

impl ItemSummary {
    /// Deletes this row. The revision is kept, and leaves the search index.
    pub(in crate::content) fn delete(&self, conn: &mut Conn) -> Result<()> {
        diesel::delete(cards::table.find((&self.id, &self.scope))).execute(conn)?;
        index::enqueue_removal(conn, &self.revision)
    }
}

/// Loads the entry at `revision`. Returns `None` if `revision` is `None`.
pub(in crate::content) fn load_entry_at(
    conn: &mut Conn,
    revision: Option<&RevisionId>,
) -> Result<Option<Entry>> {
    revision.map(|revision| Ok(Item::load(conn, revision)?.entry)).transpose()
}

#[derive(Insertable)]
#[diesel(table_name = revisions, treat_none_as_default_value = false)]
pub(in crate::content) struct RevisionRow {
    id: RevisionId,
    item: ItemId,
    kind: &'static str,
    path: PagePath,
    title: String,
    removed: bool,
    sample: bool,
    blob: Option<String>,
    pending_in: Option<String>,
    publication: Option<i64>,
    previous: Option<RevisionId>,
    entry: String,
    is_draft: bool,
}

#[derive(Insertable)]
#[diesel(table_name = cards, treat_none_as_default_value = false)]
struct SummaryRow {
    id: ItemId,
    scope: String,
    kind: &'static str,
    path: PagePath,
    folded: String,
    parent: String,
    title: String,
    template: String,
    status: &'static str,
    rank: i64,
    revision: RevisionId,
    base: Option<RevisionId>,
    removed: bool,
    expires_at: Option<Timestamp>,
}

/// Rows that are invisible until a summary refers to their revision. Storing one takes milliseconds at most.
pub(in crate::content) enum StoreStep {
    Revision(Box<RevisionRow>),
    EntryChunk { revision: RevisionId, number: i64, chunk: EntryChunk },
    Index { revision: RevisionId, rows: IndexRows },
    BlobChunk { hash: String, number: i64, bytes: Bytes },
}

impl StoreStep {
    pub(in crate::content) fn run(self, conn: &mut Conn) -> Result<()> {
        match self {
            Self::Revision(row) => {
                Ok(diesel::insert_into(revisions::table).values(&*row).execute(conn).map(drop)?)
            }
            Self::EntryChunk { revision, number, chunk } => chunk.store(conn, &revision, number),
            Self::Index { revision, rows } => rows.store(conn, &revision),
            Self::BlobChunk { hash, number, bytes } => blobs::store_chunk(conn, &hash, number, &bytes),
        }
    }
}

/// Replaces or deletes the summary of one item in one scope.
pub(in crate::content) struct SummaryUpdate {
    scope: String,
    id: ItemId,
    row: Option<SummaryRow>,
}

impl SummaryUpdate {
    pub(in crate::content) fn for_deletion(summary: &ItemSummary) -> Self {
        Self { scope: summary.scope.clone(), id: summary.id.clone(), row: None }
    }

    pub(in crate::content) fn run(self, conn: &mut Conn) -> Result<()> {
        if let Some(old) = ItemSummary::find_in_scope(conn, &self.scope, &self.id)? {
            old.delete(conn)?;
        }
        if let Some(row) = &self.row {
            diesel::insert_into(cards::table).values(row).execute(conn)?;
        }
        Ok(())
    }
}

/// A new state of an item.
pub(in crate::content) struct NewRevision<'a> {
    pub(in crate::content) scope: &'a str,
    pub(in crate::content) id: &'a ItemId,
    pub(in crate::content) entry: &'a Entry,
    pub(in crate::content) removed: bool,
    pub(in crate::content) sample: bool,
    /// The published revision that it follows.
    pub(in crate::content) base: Option<&'a RevisionId>,
    /// `None` while it is pending.
    pub(in crate::content) publication: Option<i64>,
}

/// A revision that is serialised and indexed, and not yet stored.
pub(in crate::content) struct PreparedRevision {
    pub(in crate::content) id: RevisionId,
    pub(in crate::content) steps: Vec<StoreStep>,
    pub(in crate::content) summary_update: SummaryUpdate,
    pub(in crate::content) memory_bytes: usize,
    pub(in crate::content) is_chunked: bool,
}

impl PreparedRevision {
    /// The bytes that it adds to the database, beside a revision with the chunks `known_hashes`. The words of the
    /// search index are left out, since they replace those of that revision.
    pub(in crate::content) fn count_new_bytes(&self, known_hashes: &HashSet<String>) -> usize {
        let step_bytes = self.steps.iter().map(|step| match step {
            StoreStep::Revision(row) => REVISION_OVERHEAD_BYTES + row.entry.len(),
            StoreStep::EntryChunk { chunk, .. } if known_hashes.contains(&chunk.hash) => 4 * chunk.hash.len(),
            StoreStep::EntryChunk { chunk, .. } => chunk.bytes.len(),
            StoreStep::Index { rows: IndexRows::Facts(json), .. } => json.len(),
            StoreStep::Index { .. } | StoreStep::BlobChunk { .. } => 0,
        });
        step_bytes.sum()
    }
}

impl NewRevision<'_> {
    pub(in crate::content) fn prepare(self, blueprints: &Blueprints) -> Result<PreparedRevision> {
        let Self { scope, id, entry, removed, sample, base, publication } = self;
        let revision = RevisionId::generate();
        let is_pending = scope != LIVE_SCOPE;
        let visible = blueprints.redact_entry(entry.clone());
        let title = visible.title(None);
        let generator = &blueprints.generator;
        let mut json = serde_json::to_string(entry)?;
        let index_rows = if removed { Vec::new() } else { index::build_rows(generator, &visible)? };
        let index_bytes: usize = index_rows.iter().map(IndexRows::count_bytes).sum();
        let memory_bytes = size_of::<SummaryRow>() + size_of::<RevisionRow>() + json.len() + index_bytes;
        let is_chunked = json.len() > entry_chunks::MAX_CHUNK_BYTES;
        let chunks =
            if is_chunked { entry_chunks::split_entry(&std::mem::take(&mut json)) } else { Vec::new() };
        json.shrink_to_fit();
        let revision_row = RevisionRow {
            id: revision.clone(),
            item: id.clone(),
            kind: entry.kind.as_str(),
            path: entry.path.clone(),
            title: title.clone(),
            removed,
            sample,
            blob: entry.blob.as_ref().map(|blob| blob.hash.clone()),
            pending_in: is_pending.then(|| scope.to_owned()),
            publication,
            previous: base.cloned(),
            entry: json,
            is_draft: entry.status == Status::Draft,
        };
        let summary_row = (is_pending || !removed).then(|| SummaryRow {
            id: id.clone(),
            scope: scope.to_owned(),
            kind: entry.kind.as_str(),
            path: entry.path.clone(),
            folded: entry.path.to_case_folded(),
            parent: entry.path.parent().map(|parent| parent.to_string()).unwrap_or_default(),
            title,
            template: entry.template.clone(),
            status: entry.status.as_str(),
            rank: entry.order.unwrap_or(i64::MAX),
            revision: revision.clone(),
            base: base.filter(|_| is_pending).cloned(),
            expires_at: generator.get_publish_period(&generator.get_document(entry, None)).until,
            removed,
        });
        // The revision comes first, so that the cleanup finds the other rows if the write is interrupted.
        let mut steps = vec![StoreStep::Revision(Box::new(revision_row))];
        steps.extend(chunks.into_iter().zip(0..).map(|(chunk, number)| StoreStep::EntryChunk {
            revision: revision.clone(),
            number,
            chunk,
        }));
        steps
            .extend(index_rows.into_iter().map(|rows| StoreStep::Index { revision: revision.clone(), rows }));
        let summary_update = SummaryUpdate { scope: scope.to_owned(), id: id.clone(), row: summary_row };
        Ok(PreparedRevision { id: revision, steps, summary_update, memory_bytes, is_chunked })
    }

    /// Runs all three phases in this transaction.
    pub(in crate::content) fn write(self, conn: &mut Conn, blueprints: &Blueprints) -> Result<RevisionId> {
        mandate::check_cancellation()?;
        let PreparedRevision { id, steps, summary_update, .. } = self.prepare(blueprints)?;
        steps.into_iter().try_for_each(|step| step.run(conn))?;
        summary_update.run(conn)?;
        Ok(id)
    }
}
