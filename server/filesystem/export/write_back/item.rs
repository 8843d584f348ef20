//! Updates the files of one page, file or site to match its published state.

use std::{collections::HashSet, path::Path};

use mandate::{Conn, Error, Result};

use super::{commit_journal, enqueue_item};
use crate::{
    content::{Blob, Entry, Item, ItemId, Kind, Layer, Status, list_item_history},
    filesystem::{
        ProjectOptions, Syntax,
        directory::{
            file_role::FileRole,
            layout::DirectoryLayout,
            record,
            source::{self, SourceFile, SourceState},
        },
        export::{disk, file_change::FileChange, output::FileRenderer, relocation},
        project::locate::Project,
        unsaved::{UnsavedFiles, is_unsaved_name},
    },
};

/// The writes of one transaction.
pub(super) struct WriteBack<'a> {
    project: &'a Project,
    unsaved_files: UnsavedFiles<'a>,
    root: &'a Path,
    layout: &'a DirectoryLayout,
    writer: FileRenderer<'a>,
    may_wait: bool,
    /// The names freed in this transaction. If one were reused before the commit, a crash would make the
    /// new file look like an edit of the old one.
    freed_names: HashSet<String>,
}

pub(super) enum WriteOutcome {
    /// Contains the entry to publish, if the written files imply changes to the item.
    Written(Option<Box<Entry>>),
    /// The target name is in use by another item.
    Deferred,
}

impl<'a> WriteBack<'a> {
    pub(super) fn new(
        project: &'a Project,
        options: &'a ProjectOptions,
        layout: &'a DirectoryLayout,
        may_wait: bool,
    ) -> Self {
        Self {
            project,
            root: &project.content_path,
            unsaved_files: UnsavedFiles { project, options, layout },
            layout,
            writer: FileRenderer::new(layout, &Layer::Published, true),
            may_wait,
            freed_names: HashSet::new(),
        }
    }

    /// Writes or removes one item.
    pub(super) fn write_item(
        &mut self,
        conn: &mut Conn,
        item: &ItemId,
        live: Option<&Item>,
    ) -> Result<WriteOutcome> {
        let recorded_files = self.load_recorded_files(conn, item)?;
        let mut files = match live {
            Some(live) => {
                let entry = relocation::move_out_of_drafts(conn, self.layout, &Layer::Published, live)?;
                self.writer.render_files(conn, &entry, &recorded_files)?
            }
            None if *item == record::get_unowned_id() => recorded_files.clone(),
            None => Vec::new(),
        };
        for file in files.iter().filter(|file| recorded_files.iter().all(|old| old.name != file.name)) {
            let is_taken =
                record::find_file(conn, &file.name)?.is_some_and(|other| other.role <= FileRole::Text);
            if self.may_wait && (is_taken || self.freed_names.contains(&file.name)) {
                return self
                    .move_to_temporary_directory(conn, item, recorded_files)
                    .map(|()| WriteOutcome::Deferred);
            } else if is_taken {
                return Err(Error::conflict(format!("{} is still another page's file", file.name)));
            }
        }
        let withdrawn = self.prepare_live_site(conn, &recorded_files, &files)?;
        self.replace_files(conn, item, recorded_files.clone(), &mut files)?;
        self.record_for_commits(conn, item, &recorded_files, &files)?;
        // A visitor's request may have made new copies since.
        withdrawn.iter().try_for_each(|entry| self.project.remove_public_copies(entry))?;
        self.project.clear_page_cache()?;
        Ok(WriteOutcome::Written(
            live.and_then(|live| self.read_back_entry(&live.entry, &files)).map(Box::new),
        ))
    }

    /// Divides the step from `old_files` to `new_files` among the publications that it was for.
    fn record_for_commits(
        &mut self,
        conn: &mut Conn,
        item: &ItemId,
        old_files: &[SourceFile],
        new_files: &[SourceFile],
    ) -> Result<()> {
        let mut publications = commit_journal::list_waiting_publications(conn, item)?;
        let Some(last) = publications.pop() else { return Ok(()) };
        let mut previous_files = old_files.to_vec();
        for publication in publications {
            let files = match list_item_history(conn, item, Some(publication + 1), 1)?.0.pop() {
                Some((change, record)) if record.number == publication && change.removed => Vec::new(),
                Some((change, record)) if record.number == publication => {
                    let entry = Item::load(conn, &change.revision)?.entry;
                    // A state that has no files of its own is part of the next commit.
                    let Ok(files) = self.writer.render_files(conn, &entry, old_files) else { continue };
                    files
                }
                _ => continue,
            };
            commit_journal::record_changes(
                conn,
                publication,
                FileChange::list_between(&previous_files, &files),
            )?;
            previous_files = files;
        }
        commit_journal::record_changes(conn, last, FileChange::list_between(&previous_files, new_files))?;
        commit_journal::finish_item(conn, item)
    }

    /// Records a change that writing `item` makes on the way.
    fn record_side_effect(
        conn: &mut Conn,
        item: &ItemId,
        old_files: &[SourceFile],
        new_files: &[SourceFile],
    ) -> Result<()> {
        let publication = commit_journal::list_waiting_publications(conn, item)?.pop();
        publication.map_or(Ok(()), |number| {
            commit_journal::record_changes(conn, number, FileChange::list_between(old_files, new_files))
        })
    }

    /// An import before the first sync records what is unsaved too.
    fn load_recorded_files(&self, conn: &mut Conn, item: &ItemId) -> Result<Vec<SourceFile>> {
        let mut files = record::load_item_files(conn, item)?;
        files.retain(|file| self.layout.syntax != Syntax::Kirby || !is_unsaved_name(&file.name));
        Ok(files)
    }

    /// Kirby serves and edits the directory while it is written. Returns the entry whose public copies have to go.
    fn prepare_live_site(
        &self,
        conn: &mut Conn,
        old_files: &[SourceFile],
        new_files: &[SourceFile],
    ) -> Result<Option<Entry>> {
        fn list_contents(files: &[SourceFile]) -> impl Iterator<Item = (&String, &Blob)> {
            files.iter().map(|file| (&file.name, &file.blob))
        }
        if self.layout.syntax != Syntax::Kirby || list_contents(old_files).eq(list_contents(new_files)) {
            return Ok(None);
        }
        let [before, after] =
            [old_files, new_files].map(|files| source::parse_entry(self.layout, files).ok().flatten());
        let Some(before) = before else { return Ok(None) };
        let is_withdrawn = after.as_ref().is_none_or(|after| {
            after.path != before.path
                || after.blob != before.blob
                || after.status == Status::Draft && before.status != Status::Draft
        });
        if is_withdrawn {
            // Once the record is replaced, a retry would not know of them.
            self.project.remove_public_copies(&before)?;
        }
        // If the write failed after the merge, a later change would overlap with that.
        for old in old_files.iter().filter(|old| old.role == FileRole::Text) {
            let is_known = |found: &Blob| old_files.iter().chain(new_files).any(|file| file.blob == *found);
            if !disk::hash_current_file(self.root, &old.name)?.as_ref().is_none_or(is_known) {
                return Err(disk::build_changed_error(&old.name));
            }
        }
        self.unsaved_files.merge_change(conn, (&before, old_files), (after.as_ref(), new_files))?;
        Ok(is_withdrawn.then_some(before))
    }

    /// Moves the files of `item` to a temporary directory if another item needs their path. Two items that
    /// swap paths would otherwise deadlock.
    fn move_to_temporary_directory(
        &mut self,
        conn: &mut Conn,
        item: &ItemId,
        recorded_files: Vec<SourceFile>,
    ) -> Result<()> {
        let Ok(Some(old)) = source::parse_entry(self.layout, &recorded_files) else { return Ok(()) };
        let successor =
            Layer::Published.find_summary(conn, old.kind, &old.path)?.filter(|card| card.id != *item);
        let Some(parent) = successor.and(old.path.parent()) else { return Ok(()) };
        let path = parent.join(&format!("moving-{}/{}", item.as_str(), old.path.name()))?;
        let mut files = self.writer.render_files(conn, &Entry { path, ..old }, &recorded_files)?;
        Self::record_side_effect(conn, item, &recorded_files, &[])?;
        self.replace_files(conn, item, recorded_files, &mut files)
    }

    /// Replaces `recorded_files` with `files`, on disk and in the database.
    fn replace_files(
        &mut self,
        conn: &mut Conn,
        item: &ItemId,
        mut recorded_files: Vec<SourceFile>,
        files: &mut [SourceFile],
    ) -> Result<()> {
        let released = recorded_files.iter().filter(|old| files.iter().all(|file| file.name != old.name));
        self.freed_names.extend(released.map(|old| old.name.clone()));
        if let Some((old, new)) = recorded_files.first().zip(files.first())
            && (old.role, old.state != SourceState::Absent) == (FileRole::Folder, true)
            && old.name != new.name
        {
            disk::rename_directory(self.root, &old.name, &new.name)?;
            for file in record::load_files_under(conn, &old.name)? {
                let moved = SourceFile { name: file.name.replacen(&old.name, &new.name, 1), ..file.clone() };
                Self::record_side_effect(conn, item, &[file], &[moved])?;
            }
            record::rename_directory(conn, &old.name, &new.name)?;
            // A descendant that only inherited draft status now needs its own `_drafts` directory.
            record::list_files_under(conn, &new.name, FileRole::Folder, i64::MAX)?
                .iter()
                .try_for_each(|(_, below)| enqueue_item(conn, below))?;
            recorded_files = self.load_recorded_files(conn, item)?;
        }
        let recorded = |name: &str| {
            recorded_files.iter().find(|old| old.name == name && old.state != SourceState::Absent)
        };
        let mut obsolete: Vec<_> =
            recorded_files.iter().filter(|old| files.iter().all(|file| file.name != old.name)).collect();
        for old in obsolete.iter().filter(|old| !old.is_directory()) {
            if disk::hash_current_file(self.root, &old.name)?.is_some_and(|found| found != old.blob) {
                return Err(disk::build_changed_error(&old.name));
            }
        }
        // Where the disk ignores case, removing the old name afterwards would remove the new file.
        let differs_only_in_case =
            |old: &&&SourceFile| files.iter().any(|file| file.name.to_lowercase() == old.name.to_lowercase());
        obsolete
            .iter()
            .filter(differs_only_in_case)
            .try_for_each(|old| disk::remove_path(self.root, &old.name))?;
        obsolete.retain(|old| !differs_only_in_case(&old));
        let mut writes = Vec::new();
        for file in files.iter_mut() {
            if let Some(old) = recorded(&file.name).filter(|old| old.blob == file.blob) {
                *file = old.clone();
                continue;
            }
            file.state = SourceState::Written;
            let found =
                if file.is_directory() { None } else { disk::hash_current_file(self.root, &file.name)? };
            match found {
                // An interrupted sync has already written this file.
                Some(found) if found == file.blob => {}
                _ if found.as_ref() == recorded(&file.name).map(|old| &old.blob) => {
                    writes.push((file.clone(), found))
                }
                _ => return Err(disk::build_changed_error(&file.name)),
            }
        }
        for (file, expected) in writes {
            match file.is_directory() {
                true => disk::create_parent_directories(self.root, &file.name).map(drop)?,
                false => disk::replace_file(conn, self.root, &file, expected.as_ref(), None)?,
            }
        }
        obsolete.iter().rev().try_for_each(|old| disk::remove_path(self.root, &old.name))?;
        record::replace_item_files(conn, item, files.to_vec())
    }

    /// In Markdown, `draft` and `weight` are fields as well as status and order. Whichever of the
    /// two was edited, the other has to follow, or the next write would undo the edit.
    fn read_back_entry(&self, live: &Entry, files: &[SourceFile]) -> Option<Entry> {
        if (self.layout.syntax, live.kind) != (Syntax::Markdown, Kind::Page) {
            return None;
        }
        let mut read = source::parse_entry(self.layout, files).ok()??;
        // What the generator has no key for stays in Mandate.
        let keys = self.layout.get_property_keys(live);
        if keys.unlisted.is_empty() && (read.status, live.status) == (Status::Listed, Status::Unlisted) {
            read.status = Status::Unlisted;
        }
        if keys.order.is_empty() {
            read.order = live.order;
        }
        if keys.template.is_empty() {
            read.template = live.template.clone();
        }
        // A file always has a body, and that alone is no reason for a revision.
        for (code, fields) in std::iter::once((None, &mut read.fields))
            .chain(read.translations.iter_mut().map(|(code, fields)| (Some(code.as_str()), fields)))
        {
            if live.own_fields(code).is_some_and(|own| !own.contains_key("body")) {
                fields.shift_remove("body");
            }
        }
        Some(read)
    }
}
