//! Merges the directory's version of one page or file with Mandate's.

use mandate::Result;

use super::{IngestRun, has_unverified_writes, undo::describe_publish};
use crate::{
    content::{self, Entry, Item, ItemId, Kind, MergeChoices, Side, Status},
    filesystem::{
        ParseError, SyncIssue, SyncIssueKind, Syntax,
        directory::{
            file_role::FileRole,
            record,
            source::{self, SourceFile},
        },
        import::pairing::FileGroup,
    },
};

/// What becomes of the directory's version of an item.
pub(super) enum MergeResolution {
    Publish(Box<Entry>),
    /// The item stays off the site, and its files are to be removed.
    StayDeleted,
    Held,
}

impl IngestRun<'_> {
    /// Returns the side chosen for an issue with the files of `group`.
    fn resolve_group_issue(
        &mut self,
        kind: SyncIssueKind,
        group: &FileGroup,
        live: Option<&Item>,
        reason: &str,
    ) -> Option<Side> {
        let content_hashes: String = group.files.iter().map(|file| file.blob.hash.as_str()).collect();
        let items = live.map(|live| &live.id).or(group.item.as_ref()).into_iter().cloned().collect();
        self.resolve_issue(SyncIssue::for_items(kind, group.name(), reason, &content_hashes, items))
    }

    pub(super) fn resolve(
        &mut self,
        group: &FileGroup,
        recorded_files: &[SourceFile],
        live: Option<&Item>,
        theirs: &Entry,
    ) -> Result<MergeResolution> {
        let Some(live) = live.filter(|live| !live.sample) else {
            return self.resolve_unpublished(group, live.is_none() && !recorded_files.is_empty(), theirs);
        };
        let Some(merged) = self.merge(group, recorded_files, live, theirs) else {
            return Ok(MergeResolution::Held);
        };
        let Some((publication, with_publish)) =
            self.find_undone_edit(live, &merged, recorded_files, &group.files)?
        else {
            return Ok(MergeResolution::Publish(merged.into()));
        };
        let reason = format!("it takes back {}", describe_publish(&publication));
        Ok(match self.resolve_group_issue(SyncIssueKind::Undo, group, Some(live), &reason) {
            Some(Side::Ours) => MergeResolution::Publish(with_publish.into()),
            Some(Side::Theirs) => MergeResolution::Publish(merged.into()),
            None => MergeResolution::Held,
        })
    }

    /// For files whose item is not on the site. With `is_deletion_unwritten`, Mandate had yet to remove them.
    fn resolve_unpublished(
        &mut self,
        group: &FileGroup,
        is_deletion_unwritten: bool,
        theirs: &Entry,
    ) -> Result<MergeResolution> {
        let side = if is_deletion_unwritten {
            self.resolve_group_issue(
                SyncIssueKind::Conflict,
                group,
                None,
                "it changed in the folder, and was deleted in Mandate",
            )
        } else if let Some(publication) = self.find_undone_departure(theirs, &group.files)? {
            let reason = format!(
                "it is back after {}. Keeping Mandate's deletes this file again, with any edits in it",
                describe_publish(&publication)
            );
            self.resolve_group_issue(SyncIssueKind::Undo, group, None, &reason)
        } else {
            Some(Side::Theirs)
        };
        Ok(match (side, &group.former_entry) {
            (Some(Side::Theirs), Some(former)) => MergeResolution::Publish(
                restore_unwritable_parts(self.layout.syntax, former, theirs.clone()).into(),
            ),
            (Some(Side::Theirs), None) => MergeResolution::Publish(theirs.clone().into()),
            (Some(Side::Ours), _) => MergeResolution::StayDeleted,
            (None, _) => MergeResolution::Held,
        })
    }

    /// Returns `None` if the merge has an unresolved conflict.
    fn merge(
        &mut self,
        group: &FileGroup,
        recorded_files: &[SourceFile],
        live: &Item,
        theirs: &Entry,
    ) -> Option<Entry> {
        let ours = &live.entry;
        let unverified_reason = "it differs from what Mandate wrote into another copy of the folder";
        if has_unverified_writes(recorded_files)
            && self.resolve_group_issue(SyncIssueKind::Conflict, group, Some(live), unverified_reason)?
                == Side::Ours
        {
            return Some(ours.clone());
        }

        // If both sides created the page, the directory's path and template win.
        let unwritten = || Entry {
            fields: Default::default(),
            translations: Default::default(),
            blob: None,
            ..ours.clone()
        };
        let base = self.parse_base(recorded_files, ours).unwrap_or_else(unwritten);
        let ours = &source::normalize_as_written(self.layout.syntax, ours, recorded_files);
        let mut labels: Vec<_> = match content::merge_entries(&base, ours, theirs, &MergeChoices::default()) {
            Ok(merged) => return Some(merged),
            Err(overlaps) => overlaps.into_iter().map(|overlap| overlap.label).collect(),
        };
        labels.dedup();
        let reason = format!("both the folder and Mandate changed {}", labels.join(", "));
        let side = self.resolve_group_issue(SyncIssueKind::Conflict, group, Some(live), &reason)?;
        merge_for(side, &base, ours, theirs)
    }

    /// The entry that `recorded_files` were last read as. `live` has no source format if it is older than its generator.
    fn parse_base(&self, recorded_files: &[SourceFile], live: &Entry) -> Option<Entry> {
        let base = source::parse_entry(self.previous_layout, recorded_files).ok()??;
        Some(Entry { source: base.source.filter(|_| live.source.is_some()), ..base })
    }

    /// Updates `item`, whose `files` are unchanged but have a new exclusion reason or a new generator.
    pub(super) fn reinterpret_files(&mut self, item: &ItemId, files: &[SourceFile]) -> Result<()> {
        let Some(live) = self.load_published(item)? else { return Ok(()) };
        let recorded_files = record::load_item_files(self.conn, item)?;
        if let Some(base) = self.parse_base(&recorded_files, &live.entry)
            && let Ok(Some(theirs)) = source::parse_entry(self.layout, files)
            && let Some(merged) = merge_for(Side::Theirs, &base, &live.entry, &theirs)
        {
            self.report.changed +=
                usize::from(self.publication.put(self.conn, item, merged)? != live.revision);
        }
        Ok(())
    }
}

/// The merge in which `side` wins each conflict.
fn merge_for(side: Side, base: &Entry, ours: &Entry, theirs: &Entry) -> Option<Entry> {
    content::merge_entries(base, ours, theirs, &MergeChoices::all_for(side)).ok()
}

/// Copies from `former` into the restored `entry` the properties that its files cannot represent.
fn restore_unwritable_parts(syntax: Syntax, former: &Entry, mut entry: Entry) -> Entry {
    match (syntax, entry.kind) {
        (Syntax::Markdown, Kind::File) if entry.blob == former.blob => {
            entry.fields = former.fields.clone();
            entry.translations = former.translations.clone();
        }
        (Syntax::Markdown, Kind::Page)
            if (entry.status, former.status) == (Status::Listed, Status::Unlisted) =>
        {
            entry.status = Status::Unlisted
        }
        (Syntax::Kirby, Kind::Page) if former.status != Status::Listed => {
            entry.order = entry.order.or(former.order)
        }
        _ => {}
    }
    entry.translated_from = former.translated_from.clone();
    entry
        .translated_from
        .retain(|language, _| entry.translations.get(language) == former.translations.get(language));
    entry
}

/// A page about git may show conflict markers, so only those that the record lacks count.
pub(super) fn find_new_conflict_markers(
    files: &[SourceFile],
    recorded_files: &[SourceFile],
) -> Option<SyncIssue> {
    let markers = |file: &SourceFile| -> Vec<usize> {
        let lines = (1..).zip(file.text.split(|&byte| byte == b'\n'));
        lines.filter(|(_, line)| line.starts_with(b"<<<<<<< ")).map(|(number, _)| number).collect()
    };
    files.iter().filter(|file| file.role == FileRole::Text).find_map(|file| {
        let before =
            recorded_files.iter().find(|old| old.role == FileRole::Text && old.language == file.language);
        let line = *markers(file).get(before.map_or(0, |old| markers(old).len()))?;
        Some(file.build_issue(
            SyncIssueKind::Markers,
            ParseError::new(line, "it has the conflict markers of an unfinished merge"),
        ))
    })
}
