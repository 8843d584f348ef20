//! Lists a content directory, without reading any file.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, Metadata},
    path::{Path, PathBuf},
};

use mandate::{Error, Result};
use walkdir::{DirEntry, WalkDir};

use super::private_files::EXCLUSION_REASON;
use crate::{
    content::PagePath,
    file_stamp::compute_stamp,
    filesystem::{PrivateFiles, SyncIssue, SyncIssueKind, project::locate::Project},
};

/// What a build or a package manager leaves in a Jekyll site, whose content directory is its root.
const BUILD_DIRECTORIES: [&str; 4] = ["_site", "node_modules", "vendor/bundle", "vendor/cache"];

/// A file that was not imported or exported.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SkippedFile {
    pub(crate) name: String,
    pub(crate) reason: String,
}

/// What a file's metadata says.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FileStat {
    pub(in crate::filesystem) size: u64,
    /// Changes whenever the file does.
    pub(in crate::filesystem) stamp: String,
}

/// A snapshot of a directory's entries.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DirectoryListing {
    pub(crate) root: PathBuf,
    /// By name from the root. A directory's name ends with `/`.
    pub(crate) entries: BTreeMap<String, FileStat>,
    /// The non-empty directories.
    pub(in crate::filesystem) non_empty_directories: HashSet<String>,
    pub(in crate::filesystem) left_out: Vec<SkippedFile>,
    /// The paths that could not be listed. If there are any, deletions cannot be detected.
    pub(in crate::filesystem) unreadable: Vec<SyncIssue>,
    pub(crate) project: Project,
    /// The files outside the content, by name from the project's root.
    pub(crate) project_files: BTreeMap<String, FileStat>,
    /// Those of them that are recorded, by a name that starts with `../`.
    pub(in crate::filesystem) outside_entries: BTreeMap<String, FileStat>,
}

impl DirectoryListing {
    pub(in crate::filesystem) fn scan(folder: &Path, private_files: &PrivateFiles) -> Result<Self> {
        Self::scan_selected(folder, private_files, |_| true)
    }

    /// The canonical path of `directory`, which must be readable.
    pub(in crate::filesystem) fn resolve_root(directory: &Path) -> Result<PathBuf> {
        let build_error =
            |error| Error::not_found(format!("Cannot read the folder {}: {error}.", directory.display()));
        fs::read_dir(directory).and_then(|_| directory.canonicalize()).map_err(build_error)
    }

    /// Lists only the files and directories whose names `is_selected` accepts.
    pub(in crate::filesystem) fn scan_selected(
        folder: &Path,
        private_files: &PrivateFiles,
        is_selected: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let is_private = private_files.build_matcher();
        let root = Self::resolve_root(folder)?;
        let mut walk = WalkDir::new(&root).min_depth(1).sort_by_file_name().into_iter();
        let mut listing = Self { root, ..Self::default() };
        while let Some(found) = walk.next() {
            match found {
                Ok(entry) => {
                    let is_directory = entry.file_type().is_dir();
                    let name = listing.get_relative_name(entry.path()) + if is_directory { "/" } else { "" };
                    if !(is_selected(&name) && listing.add(&entry, &is_private)) && is_directory {
                        walk.skip_current_dir();
                    }
                }
                Err(error) => {
                    let name = listing.get_relative_name(error.path().unwrap_or(folder));
                    let cause = error.io_error().map(ToString::to_string).unwrap_or_default();
                    listing.unreadable.push(SyncIssue::new(SyncIssueKind::Unreadable, &name, cause, ""));
                }
            }
        }
        Ok(listing)
    }

    fn get_relative_name(&self, path: &Path) -> String {
        let names = path.strip_prefix(&self.root).unwrap_or(path).iter().map(|name| name.to_string_lossy());
        names.collect::<Vec<_>>().join("/")
    }

    /// Adds `entry` to the listing and returns true, or records it as skipped and returns false.
    fn add(&mut self, entry: &DirEntry, is_private: impl Fn(&Path, &Metadata) -> bool) -> bool {
        let name = self.get_relative_name(entry.path());
        match self.check_entry(entry, &name) {
            Ok(metadata) if is_private(entry.path(), &metadata) => {
                self.left_out.push(SkippedFile { name, reason: EXCLUSION_REASON.to_owned() });
                false
            }
            Ok(metadata) => {
                self.non_empty_directories.insert(get_parent_directory(&name).to_owned());
                match metadata.is_dir() {
                    true => self.entries.insert(name + "/", FileStat::default()),
                    false => self
                        .entries
                        .insert(name, FileStat { size: metadata.len(), stamp: compute_stamp(&metadata) }),
                };
                true
            }
            Err(reason) => {
                self.left_out.push(SkippedFile { name, reason });
                false
            }
        }
    }

    fn check_entry(&self, entry: &DirEntry, name: &str) -> Result<Metadata, String> {
        let reason = match entry.file_name().to_str() {
            None => "its name is not UTF-8",
            Some(base_name) if base_name.starts_with('.') => "its name starts with a dot",
            Some(base_name)
                if base_name.ends_with('~') || base_name.starts_with('#') && base_name.ends_with('#') =>
            {
                "an editor's backup"
            }
            _ if BUILD_DIRECTORIES.contains(&name) => "built or installed, not written",
            _ if format!("/{name}").parse::<PagePath>().is_err() => {
                "its name is too long, or has a backslash or a control character"
            }
            _ if entry.path_is_symlink() && !self.is_file_within(entry.path()) => {
                "a symbolic link that does not lead to a file in the folder"
            }
            _ => match fs::metadata(entry.path()).map_err(|error| error.to_string())? {
                metadata if metadata.is_file() || metadata.is_dir() => return Ok(metadata),
                _ => "not a regular file",
            },
        };
        Err(reason.to_owned())
    }

    fn is_file_within(&self, link: &Path) -> bool {
        let is_visible = |relative_path: &Path| {
            relative_path.iter().all(|name| !name.as_encoded_bytes().starts_with(b"."))
        };
        link.canonicalize()
            .is_ok_and(|target| target.is_file() && target.strip_prefix(&self.root).is_ok_and(is_visible))
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }
}

/// The directory that a file or directory is in: empty, or with a last `/`.
pub(crate) fn get_parent_directory(name: &str) -> &str {
    let end = name.trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1);
    name.get(..end).unwrap_or_default()
}

/// A name without its directory.
pub(crate) fn get_base_name(name: &str) -> &str {
    name.get(get_parent_directory(name).len()..).unwrap_or_default()
}
