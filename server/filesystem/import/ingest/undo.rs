//! Detects a change on disk that reverts a recent publish, as a stale editor buffer or `git stash` does.
//! Once git has committed the publish, it is recoverable, and the change is treated as intentional.

use std::time::Duration;

use mandate::{Conn, Result, Timestamp};

use super::IngestRun;
use crate::{
    content::{
        self, Change, Entry, Item, ItemId, MergeChoices, PublicationRecord, Side, find_last_change_at,
        list_item_history,
    },
    filesystem::directory::{
        file_role::FileRole,
        git::RecentCommits,
        record,
        source::{self, SourceFile},
    },
};

/// How long a publish counts as recent.
const RECENT: Duration = Duration::from_secs(7 * 24 * 3600);
/// The revisions of one item that are looked at.
const REVISION_LIMIT: usize = 20;
/// The fact that keeps the cutoff from moving on while such a change is held.
const CUTOFF_FACT: &str = "undo_cutoff";

pub(super) struct UndoGuard {
    /// Publishes after this are guarded.
    cutoff: Timestamp,
    /// Loaded when first needed.
    commits: Option<RecentCommits>,
}

impl UndoGuard {
    pub(super) fn load(conn: &mut Conn, now: Timestamp) -> Result<Self> {
        let held_cutoff: Option<Timestamp> = record::get_fact(conn, CUTOFF_FACT)?.flatten();
        Ok(Self { cutoff: held_cutoff.unwrap_or(now - RECENT), commits: None })
    }

    pub(super) fn save(&self, conn: &mut Conn, is_holding: bool) -> Result<()> {
        record::set_fact(conn, CUTOFF_FACT, &is_holding.then_some(self.cutoff))
    }
}

/// What a recent change set did to one item.
struct RecentPublish {
    publication: PublicationRecord,
    /// `None` if the item was not there.
    before: Option<Entry>,
    after: Option<Entry>,
}

/// Whether `entry` lacks the edits that led from `before` to `after`.
fn lacks_edits(before: &Entry, after: &Entry, entry: &Entry) -> bool {
    // Applying the edits again changes nothing where they are present, or where `entry` wins an overlap.
    let applied = content::merge_entries(before, after, entry, &MergeChoices::all_for(Side::Theirs));
    let is_changed = |applied| Entry { translated_from: entry.translated_from.clone(), ..applied } != *entry;
    if applied.is_ok_and(is_changed) {
        return true;
    }
    // An overlap is a correction of the published text, unless `entry` is nearer to the text before it.
    let has_overlap = content::merge_entries(before, after, entry, &MergeChoices::default()).is_err();
    has_overlap && entry.measure_word_distance(before) < entry.measure_word_distance(after)
}

impl IngestRun<'_> {
    /// Oldest first.
    fn list_recent_publishes(&mut self, item: &ItemId) -> Result<Vec<RecentPublish>> {
        let Some(guard) = &self.undo_guard else { return Ok(Vec::new()) };
        let mut publishes = Vec::new();
        for (change, publication) in
            list_item_history(self.conn, item, None, REVISION_LIMIT)?.0.into_iter().rev()
        {
            if publication.change_set.is_none() || publication.at <= guard.cutoff {
                continue;
            }
            let Change { previous, revision, removed, .. } = change;
            let before = previous.map(|previous| Item::load(self.conn, &previous)).transpose()?;
            let after = (!removed).then(|| Item::load(self.conn, &revision)).transpose()?;
            publishes.push(RecentPublish {
                publication,
                before: before.map(|item| item.entry),
                after: after.map(|item| item.entry),
            });
        }
        Ok(publishes)
    }

    /// Whether git has committed, since `publication`, all that the files `on_disk` would replace:
    /// each `recorded` file that differs, and the deletion of each file that has returned.
    fn is_committed(
        &mut self,
        publication: &PublicationRecord,
        recorded: &[SourceFile],
        on_disk: &[SourceFile],
    ) -> Result<bool> {
        let Some(UndoGuard { cutoff, commits }) = &mut self.undo_guard else { return Ok(false) };
        let commits = commits.get_or_insert_with(|| RecentCommits::load(&self.ingest.listing.root, *cutoff));
        let is_content = |file: &&SourceFile| matches!(file.role, FileRole::Media | FileRole::Text);
        for file in recorded.iter().filter(is_content) {
            let is_unchanged = on_disk.iter().any(|new| new.name == file.name && new.blob == file.blob);
            if !is_unchanged && !commits.has_version(self.conn, file, publication.at)? {
                return Ok(false);
            }
        }
        let has_returned = |file: &&SourceFile| recorded.iter().all(|old| old.name != file.name);
        let mut returned = on_disk.iter().filter(is_content).filter(has_returned);
        Ok(returned.all(|file| commits.has_deletion(&file.name, publication.at)))
    }

    /// The publish whose edits `live` has and `merged` would lack, and `merged` with them kept.
    pub(super) fn find_undone_edit(
        &mut self,
        live: &Item,
        merged: &Entry,
        recorded: &[SourceFile],
        on_disk: &[SourceFile],
    ) -> Result<Option<(PublicationRecord, Entry)>> {
        let syntax = self.layout.syntax;
        let normalize = |entry: &Entry| source::normalize_as_written(syntax, entry, recorded);
        for RecentPublish { publication, before, after } in self.list_recent_publishes(&live.id)? {
            let Some((before, after)) = before.as_ref().zip(after.as_ref()) else { continue };
            let [before, after, published] = [before, after, &live.entry].map(normalize);
            if lacks_edits(&before, &after, merged)
                && !lacks_edits(&before, &after, &published)
                && !self.is_committed(&publication, recorded, on_disk)?
            {
                let choices = MergeChoices::all_for(Side::Ours).keeping_insertions();
                let kept = content::merge_entries(&before, &published, merged, &choices);
                return Ok(kept.ok().map(|kept| (publication, kept)));
            }
        }
        Ok(None)
    }

    /// The publish that created `live` or moved it to where its files have now gone from.
    pub(super) fn find_undone_arrival(&mut self, live: &Item) -> Result<Option<PublicationRecord>> {
        let has_arrived = |publish: &RecentPublish| {
            let is_at_live_path =
                |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| entry.path == live.entry.path);
            is_at_live_path(&publish.after) && !is_at_live_path(&publish.before)
        };
        let Some(RecentPublish { publication, .. }) =
            self.list_recent_publishes(&live.id)?.into_iter().rfind(has_arrived)
        else {
            return Ok(None);
        };
        let recorded = record::load_item_files(self.conn, &live.id)?;
        Ok((!self.is_committed(&publication, &recorded, &[])?).then_some(publication))
    }

    /// The publish that deleted or moved what was at the path of `entry`, whose files have come back.
    pub(super) fn find_undone_departure(
        &mut self,
        entry: &Entry,
        on_disk: &[SourceFile],
    ) -> Result<Option<PublicationRecord>> {
        if self.undo_guard.is_none() {
            return Ok(None);
        }
        let Some((last, number)) = find_last_change_at(self.conn, entry.kind, &entry.path)? else {
            return Ok(None);
        };
        let has_departed = |publish: &RecentPublish| {
            let is_at_path = |side: &Option<Entry>| side.as_ref().is_some_and(|side| side.path == entry.path);
            publish.publication.number >= number && is_at_path(&publish.before) && !is_at_path(&publish.after)
        };
        let Some(RecentPublish { publication, .. }) =
            self.list_recent_publishes(&last.id)?.into_iter().rfind(has_departed)
        else {
            return Ok(None);
        };
        Ok((!self.is_committed(&publication, &[], on_disk)?).then_some(publication))
    }
}

/// Describes `publication` for the reason of a sync issue.
pub(super) fn describe_publish(publication: &PublicationRecord) -> String {
    format!("“{}”, which {} published and git has not committed", publication.title, publication.approver)
}
