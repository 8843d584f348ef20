//! Merges the changes in a directory into the published content.

mod merging;
mod removal;
mod undo;

use std::{collections::HashSet, fs::File, path::Path};

use mandate::{Conn, Operation, Result};

use self::{
    merging::{MergeResolution, find_new_conflict_markers},
    undo::UndoGuard,
};
use super::{
    infer,
    pairing::{FileGroup, Pairing},
    unsaved::UnsavedChanges,
};
use crate::{
    content::{self, Blob, Blueprints, Entry, Item, ItemId, Kind, Layer, ProjectAddress, Publication, Side},
    filesystem::{
        ProjectOptions, SkippedFile, SyncIssue, SyncIssueKind, Syntax, blueprints,
        directory::{
            file_role::FileRole,
            layout::DirectoryLayout,
            record,
            scan::DirectoryListing,
            source::{self, SourceFile, SourceState},
        },
        export::write_back,
        project::exclusion::Exclusions,
    },
};

/// What was read from a directory.
#[derive(Debug, Default)]
pub(crate) struct TransferReport {
    /// The name of the site's generator.
    pub(crate) generator: String,
    pub(crate) pages: usize,
    pub(crate) files: usize,
    /// Of the pages and files: how many are new, and how many changed.
    pub(crate) added: usize,
    pub(crate) changed: usize,
    pub(crate) removed: usize,
    /// The pages and files with changes that were left unsaved in Kirby.
    pub(crate) unsaved: usize,
    /// Templates, configuration and the like, which come back in an export.
    pub(crate) kept: usize,
    /// The pages and files that are drafts because the generator would not publish them.
    pub(crate) withheld: usize,
    pub(crate) left_out: Vec<SkippedFile>,
    /// What there is to say about the blueprints that were looked for.
    pub(crate) blueprint_notices: Vec<String>,
    pub(in crate::filesystem) issues: Vec<SyncIssue>,
    /// The ids of the issues that a choice resolved.
    pub(in crate::filesystem) settled_ids: HashSet<String>,
}

/// The parameters of one ingest of a directory.
pub(in crate::filesystem) struct Ingest<'a> {
    pub(in crate::filesystem) listing: &'a DirectoryListing,
    pub(in crate::filesystem) operation: Operation<'a>,
    pub(in crate::filesystem) options: &'a ProjectOptions,
    /// The default language, if it was named.
    pub(in crate::filesystem) language: Option<&'a str>,
    /// Whether the directory is the one on record, so that a file with the same stamp need not be read.
    pub(in crate::filesystem) syncing: bool,
    /// Whether publishes are written to this directory, so that a change in it can take one back.
    pub(in crate::filesystem) is_written_to: bool,
    /// The directory of blueprints, if it was named.
    pub(in crate::filesystem) blueprint_directory: Option<&'a Path>,
    /// Returns the side chosen for an issue, if any.
    pub(in crate::filesystem) choice: &'a dyn Fn(&SyncIssue) -> Option<Side>,
    /// Called with the number of completed items and the total.
    pub(in crate::filesystem) progress: &'a dyn Fn(usize, usize),
}

struct IngestRun<'a> {
    ingest: &'a Ingest<'a>,
    conn: &'a mut Conn,
    layout: &'a DirectoryLayout,
    /// The layout that the recorded files were read with.
    previous_layout: &'a DirectoryLayout,
    has_new_generator: bool,
    exclusions: Exclusions<'a>,
    publication: Publication,
    inferred: Blueprints,
    unsaved: UnsavedChanges,
    undo_guard: Option<UndoGuard>,
    report: TransferReport,
}

impl Ingest<'_> {
    pub(in crate::filesystem) fn run(&self, conn: &mut Conn) -> Result<TransferReport> {
        record::lock_directory(conn)?;
        let known = DirectoryLayout::load_recorded(conn)?;
        let (layout, addresses) =
            DirectoryLayout::detect(self.listing, known.clone(), self.language, self.options)?;
        let previous_layout = known.as_ref().unwrap_or(&layout);
        let mut blueprint_notices = Vec::new();
        if !self.listing.entries.is_empty() || self.listing.project.root.is_some() {
            if known.is_none() {
                content::remove_samples(conn, self.operation)?;
            }
            Blueprints::update(conn, |blueprints| {
                blueprints.default_language = layout.languages.default.clone();
                blueprints.is_kirby = layout.syntax == Syntax::Kirby;
                blueprints.generator = layout.generator.clone();
            })?;
            addresses.map(|addresses| ProjectAddress::store_all(conn, addresses)).transpose()?;
            layout.save(conn)?;
            blueprint_notices = blueprints::adopt_directory(
                conn,
                &self.listing.root,
                self.blueprint_directory,
                self.syncing,
            )?;
        }
        let title = if self.syncing { Publication::SYNC_TITLE } else { "Import" };
        let publication = Publication::begin(conn, self.operation, title)?;
        let Pairing { units, missing: gone, recorded_count: recorded, left_out } =
            Pairing::build(conn, &layout, self.listing)?;
        let report = TransferReport {
            generator: layout.generator.config.name.clone(),
            left_out,
            blueprint_notices,
            issues: self.listing.unreadable.clone(),
            ..TransferReport::default()
        };
        let inferred = Blueprints::load(conn)?;
        let unsaved = UnsavedChanges::default();
        let exclusions = Exclusions::load(conn, &layout, self.listing, self.operation.at)?;
        let undo_guard = self.is_written_to.then(|| UndoGuard::load(conn, self.operation.at)).transpose()?;
        let mut run = IngestRun {
            ingest: self,
            conn,
            layout: &layout,
            previous_layout,
            has_new_generator: previous_layout.generator != layout.generator,
            exclusions,
            publication,
            inferred,
            unsaved,
            undo_guard,
            report,
        };

        let deletions_held = !self.listing.unreadable.is_empty()
            || !run.remove_missing_items(gone.into_iter().collect(), recorded)?;
        let total = units.len();
        for (done, group) in (1..).zip(units) {
            if group.owner.is_some() || !deletions_held {
                run.ingest_group(group)?;
            }
            (self.progress)(done, total);
        }
        let IngestRun { conn, exclusions, publication, inferred, unsaved, undo_guard, mut report, .. } = run;
        undo_guard.iter().try_for_each(|guard| guard.save(conn, !report.issues.is_empty()))?;
        exclusions.save(conn)?;
        publication.finish(conn, self.operation)?;
        Blueprints { templates: inferred.templates, ..Blueprints::load(conn)? }.save(conn)?;
        report.unsaved = unsaved.stage(conn, self.operation)?;
        Ok(report)
    }
}

impl IngestRun<'_> {
    /// Returns the side chosen for `issue`. If there is none, adds `issue` to the report.
    fn resolve_issue(&mut self, issue: SyncIssue) -> Option<Side> {
        let choice = (self.ingest.choice)(&issue);
        match choice {
            Some(_) => drop(self.report.settled_ids.insert(issue.id)),
            None => self.report.issues.push(issue),
        }
        choice
    }

    fn load_published(&mut self, item: &ItemId) -> Result<Option<Item>> {
        Layer::Published.get_by_id(self.conn, item)
    }

    fn load(&mut self, file: SourceFile) -> Result<SourceFile> {
        let file = file.load(&self.ingest.listing.root)?;
        Ok(SourceFile { withheld: self.exclusions.find_exclusion_reason(&file)?, ..file })
    }

    fn ingest_group(&mut self, mut group: FileGroup) -> Result<()> {
        self.report.pages += usize::from(matches!(group.owner, Some((Kind::Page, _))));
        self.report.files += usize::from(matches!(group.owner, Some((Kind::File, _))));
        self.report.kept +=
            group.files.iter().filter(|file| file.role == FileRole::Kept && !file.is_directory()).count();
        let all_files_match = |group: &FileGroup, is_equal: fn(&SourceFile, &SourceFile) -> bool| {
            let is_equal = |(new, old): (&SourceFile, &SourceFile)| {
                new.sort_key() == old.sort_key() && new.path == old.path && is_equal(new, old)
            };
            group.issues.is_empty()
                && group.files.len() == group.known.len()
                && group.files.iter().zip(&group.known).all(is_equal)
        };
        if self.ingest.syncing
            && !self.exclusions.has_changed
            && !self.has_new_generator
            && all_files_match(&group, |new, old| {
                new.stamp == old.stamp && matches!(old.state, SourceState::Read | SourceState::Written)
            })
        {
            return Ok(());
        }
        for file in &mut group.files {
            match self.load(file.clone()) {
                Ok(loaded) => *file = loaded,
                Err(error) => {
                    group.issues.push(SyncIssue::new(SyncIssueKind::Unreadable, &file.name, error, ""))
                }
            }
        }
        self.report.withheld += usize::from(group.files.first().is_some_and(|main| main.withheld.is_some()));
        if all_files_match(&group, |new, old| new.blob == old.blob) {
            let is_exclusion_unchanged = all_files_match(&group, |new, old| new.withheld == old.withheld);
            if let Some(item) =
                group.item.as_ref().filter(|_| !is_exclusion_unchanged || self.has_new_generator)
            {
                self.reinterpret_files(item, &group.files)?;
            }
            let mut pairs = group
                .files
                .iter()
                .zip(&group.known)
                .filter(|_| self.ingest.syncing || !is_exclusion_unchanged);
            return pairs.try_for_each(|(new, old)| record::confirm_file(self.conn, new, old.state));
        }
        let item = group.item.clone().unwrap_or_else(ItemId::generate);
        let known =
            if group.known.is_empty() { Vec::new() } else { record::load_item_files(self.conn, &item)? };
        if let Some(issue) = find_new_conflict_markers(&group.files, &known)
            .filter(|_| self.ingest.syncing || !known.is_empty())
            && self.resolve_issue(issue).is_none()
        {
            return Ok(());
        }
        match source::parse_entry(self.layout, &group.files) {
            Ok(Some(theirs)) if group.issues.is_empty() => self.publish(item, group, &known, theirs),
            Ok(None) if group.issues.is_empty() => record::replace_item_files(self.conn, &item, group.files),
            other => {
                self.report.issues.extend(group.issues.into_iter().chain(other.err().into_iter().flatten()));
                Ok(())
            }
        }
    }

    fn publish(
        &mut self,
        mut item: ItemId,
        group: FileGroup,
        known: &[SourceFile],
        theirs: Entry,
    ) -> Result<()> {
        let mut live = None;
        if group.item.is_some() {
            // A page that was deleted in Mandate may have been made anew.
            live = self.load_published(&item)?.map_or_else(
                || Layer::Published.get(self.conn, theirs.kind, &theirs.path),
                |live| Ok(Some(live)),
            )?;
        }
        let merged = match self.resolve(&group, known, live.as_ref(), &theirs)? {
            MergeResolution::Publish(merged) => Some(*merged),
            MergeResolution::StayDeleted => None,
            MergeResolution::Held => return Ok(()),
        };
        if let Some(live) = live.as_ref().filter(|live| live.id != item) {
            record::replace_item_files(self.conn, &item, Vec::new())?;
            item = live.id.clone();
        }
        let differs = merged
            .as_ref()
            .is_none_or(|merged| Entry { translated_from: Default::default(), ..merged.clone() } != theirs);
        if let Some(merged) = merged {
            if let Some(media) = group.files.first().filter(|file| merged.blob.as_ref() == Some(&file.blob))
                && Blob::store(self.conn, File::open(self.ingest.listing.root.join(&media.name))?)?
                    != media.blob
            {
                return Err(mandate::Error::conflict(format!(
                    "{} changed while it was being read.",
                    media.name
                )));
            }
            infer::infer_template_fields(&mut self.inferred, &merged);
            if !self.ingest.is_written_to {
                self.report.issues.extend(self.unsaved.collect_from_files(&item, &group.files, known));
            }
            let revision = self.publication.put(self.conn, &item, merged)?;
            self.report.added += usize::from(live.is_none() && theirs.kind != Kind::Site);
            self.report.changed += usize::from(live.is_some_and(|live| live.revision != revision));
        }
        record::replace_item_files(self.conn, &item, group.files)?;
        if differs { write_back::enqueue_item(self.conn, &item) } else { Ok(()) }
    }
}

fn has_unverified_writes(files: &[SourceFile]) -> bool {
    files.iter().any(|file| file.state == SourceState::Doubted)
}
