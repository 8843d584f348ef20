//! Kirby's `_changes` directories in a synced site. They hold colleagues' unsaved work, so they are never recorded.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    time::{Duration, SystemTime},
};

use mandate::{Conn, Error, Result};

use super::{
    DirectoryListing, PrivateFiles, ProjectOptions, Syntax,
    directory::{
        file_role::FileRole,
        layout::{DirectoryLayout, UNSAVED},
        scan::{FileStat, get_base_name, get_parent_directory},
        source::SourceFile,
    },
    export::disk,
    project::locate::Project,
};
use crate::content::{Entry, Kind, Layer, PagePath, UnsavedVersion};

/// From the last autosave.
const LOCK_DURATION: Duration = Duration::from_mins(10);
/// It has the id of the user who wrote the file.
pub(super) const LOCK_FIELD: &str = "lock";

/// What a listing has in `_changes` directories, by name.
pub(super) type UnsavedListing = BTreeMap<String, FileStat>;

pub(super) fn is_unsaved_name(name: &str) -> bool {
    name.split('/').any(|component| component == UNSAVED)
}

impl DirectoryListing {
    /// Takes out what is unsaved. It changes with each keystroke, and sync would wait for that to stop.
    pub(super) fn take_unsaved(&mut self) -> UnsavedListing {
        self.non_empty_directories.retain(|name| !is_unsaved_name(name));
        self.left_out.retain(|file| !is_unsaved_name(&file.name));
        self.unreadable.retain(|issue| !is_unsaved_name(&issue.name));
        self.entries.extract_if(.., |name, _| is_unsaved_name(name)).collect()
    }
}

struct UnsavedFile {
    owner: (Kind, PagePath),
    source: SourceFile,
    modified: SystemTime,
    version: UnsavedVersion,
}

pub(super) struct UnsavedFiles<'a> {
    pub(super) project: &'a Project,
    pub(super) options: &'a ProjectOptions,
    pub(super) layout: &'a DirectoryLayout,
}

impl UnsavedFiles<'_> {
    /// `None` if the file `name` is no item's unsaved version.
    fn read_file(&self, name: &str) -> Result<Option<UnsavedFile>> {
        let meaning = self.layout.classify(name)?;
        let Some(owner) = meaning.owner.filter(|_| meaning.role == FileRole::Unsaved) else {
            return Ok(None);
        };
        let root = &self.project.content_path;
        let modified = fs::metadata(root.join(name))?.modified()?;
        let source =
            SourceFile::new(name.to_owned(), FileRole::Unsaved, meaning.language.clone()).load(root)?;
        // Kirby empties a file before it writes it.
        if source.text.is_empty() && modified.elapsed().is_ok_and(|age| age < LOCK_DURATION) {
            return Err(Error::conflict(format!("Kirby is writing {name}")));
        }
        let fields =
            source.parse_fields(Syntax::Kirby).map_err(|issue| Error::conflict(issue.to_string()))?;
        let user_id = fields.get(LOCK_FIELD).and_then(|id| id.as_str()).filter(|id| !id.is_empty());
        let version = UnsavedVersion {
            language: meaning.language,
            author: user_id
                .map_or_else(|| "Someone".to_owned(), |id| self.project.describe_user(self.options, id)),
            locked_until: user_id.and_then(|_| (modified + LOCK_DURATION).try_into().ok()),
            fields: fields.clone().into_iter().filter(|(name, _)| name != LOCK_FIELD).collect(),
        };
        Ok(Some(UnsavedFile { owner, source, modified, version }).filter(|file| !file.source.text.is_empty()))
    }

    /// Stores the versions in `listing`, for agents and reviewers. One that cannot be read still stops a write.
    pub(super) fn store_versions(&self, conn: &mut Conn, listing: &UnsavedListing) -> Result<()> {
        let mut versions_by_item: HashMap<_, Vec<_>> = HashMap::new();
        for UnsavedFile { owner: (kind, path), version, .. } in
            listing.keys().filter_map(|name| self.read_file(name).ok()?)
        {
            if let Some(summary) = Layer::Published.find_summary(conn, kind, &path)? {
                versions_by_item.entry(summary.id).or_default().push(version);
            }
        }
        UnsavedVersion::replace_all(conn, versions_by_item)
    }

    /// The versions that are on disk now in `directory`, at any depth.
    fn list_files(&self, directory: &str) -> Result<Vec<UnsavedFile>> {
        let path = self.project.content_path.join(directory);
        if !path.exists() {
            return Ok(Vec::new());
        }
        let names = DirectoryListing::scan(&path, &PrivateFiles::default())?.entries.into_keys();
        names.filter_map(|name| self.read_file(&format!("{directory}{name}")).transpose()).collect()
    }

    /// Merges an item's change from `before` to `after` into its unsaved versions, so that Kirby's next Save keeps both.
    /// Fails if one is locked, or would lose something.
    pub(super) fn merge_change(
        &self,
        conn: &mut Conn,
        (before, old_files): (&Entry, &[SourceFile]),
        (after, new_files): (Option<&Entry>, &[SourceFile]),
    ) -> Result<()> {
        let Some(first) = old_files.first() else { return Ok(()) };
        let directory = if first.is_directory() { &first.name } else { get_parent_directory(&first.name) };
        if first.is_directory() && new_files.first().is_none_or(|new| new.name != first.name) {
            for file in self.list_files(directory)? {
                file.version.require_unlocked(&file.owner.1).map_err(Error::conflict)?;
            }
        }
        let unsaved_directory = format!("{directory}{UNSAVED}/");
        let mut merges = Vec::new();
        for file in self.list_files(&unsaved_directory)? {
            if file.owner == (before.kind, before.path.clone()) {
                merges.push((
                    file.version.merge_change(&before.path, Some(before), after).map_err(Error::conflict)?,
                    file,
                ));
            }
        }
        let root = &self.project.content_path;
        for (mut fields, UnsavedFile { source, modified, .. }) in merges {
            let old_fields = source.parse_fields(Syntax::Kirby).unwrap_or_default();
            fields.extend(old_fields.into_iter().filter(|(name, _)| name == LOCK_FIELD));
            let text =
                Syntax::Kirby.edit(&source.text, &fields).map_err(|error| Error::invalid(error.message))?;
            // Its name has the page's template.
            let name =
                match after.filter(|after| after.kind == Kind::Page && after.template != before.template) {
                    Some(after) => {
                        let ending =
                            get_base_name(&source.name).split_once('.').map_or("txt", |(_, ending)| ending);
                        format!("{unsaved_directory}{}.{ending}", after.template)
                    }
                    None => source.name.clone(),
                };
            let merged = SourceFile { name, ..source.clone() }.with_text(text)?;
            let expected = Some(&source.blob).filter(|_| merged.name == source.name);
            if merged != source {
                // A newer time would renew the lock.
                disk::replace_file(conn, root, &merged, expected, Some(modified))?;
            }
            if merged.name != source.name {
                disk::remove_path(root, &source.name)?;
            }
        }
        Ok(())
    }
}
