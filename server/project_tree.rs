//! The files of a project that its build may see.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use mandate::SecretHash;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use crate::file_stamp::{compute_stamp, read_stamp};

/// At any depth: what holds credentials, or Mandate's own files.
const PRIVATE_NAMES: [&str; 7] =
    [".git", ".git-credentials", ".gitconfig", ".netrc", ".ssh", ".env", ".envrc"];
const PRIVATE_PREFIXES: [&str; 2] = [".env.", ".mandate"];
/// In the root: logs and caches, which change while the sources do not.
const VOLATILE_ENDINGS: [&str; 7] =
    [".log", "nohup.out", ".hugo_build.lock", ".cache", ".jekyll-cache", ".docusaurus", ".astro"];
pub(crate) const NODE_MODULES: &str = "node_modules";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProjectTree {
    pub(crate) root: PathBuf,
    /// Canonical paths, such as those of the database and the build's output.
    pub(crate) excluded: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TreeEntryKind {
    Directory,
    File,
    /// A directory of installed packages. What is in it is not listed.
    Packages,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TreeEntry {
    pub(crate) kind: TreeEntryKind,
    pub(crate) source: PathBuf,
    pub(crate) stamp: String,
}

/// By path from the root.
pub(crate) struct TreeListing(pub(crate) BTreeMap<PathBuf, TreeEntry>);

impl ProjectTree {
    /// Symbolic links are followed, so that a copy has none that leads back here.
    pub(crate) fn list_entries(&self) -> io::Result<TreeListing> {
        fs::read_dir(&self.root)?;
        let mut entries = BTreeMap::new();
        let mut walk = WalkDir::new(&self.root)
            .min_depth(1)
            .follow_links(true)
            .into_iter()
            .filter_entry(|entry| !self.is_excluded(entry));
        // A broken link, a cycle, or what cannot be read is missing from the build too.
        while let Some(found) = walk.next() {
            let Some((entry, metadata)) =
                found.ok().and_then(|entry| Some((entry.clone(), fs::metadata(entry.path()).ok()?)))
            else {
                continue;
            };
            let (kind, stamp) = if metadata.is_file() {
                (TreeEntryKind::File, compute_stamp(&metadata))
            } else if is_package_directory(entry.path()) {
                walk.skip_current_dir();
                (TreeEntryKind::Packages, compute_packages_stamp(entry.path()))
            } else if metadata.is_dir() {
                (TreeEntryKind::Directory, String::new())
            } else {
                continue;
            };
            let name = entry.path().strip_prefix(&self.root).unwrap_or(entry.path()).to_owned();
            entries.insert(name, TreeEntry { kind, source: entry.into_path(), stamp });
        }
        Ok(TreeListing(entries))
    }

    fn is_excluded(&self, entry: &DirEntry) -> bool {
        let is_private = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            PRIVATE_NAMES.contains(&&*name)
                || PRIVATE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || self.excluded.contains(path)
        };
        let is_volatile = entry.depth() == 1
            && VOLATILE_ENDINGS.iter().any(|ending| entry.file_name().to_string_lossy().ends_with(ending));
        is_volatile
            || is_private(entry.path())
            || entry.path_is_symlink() && entry.path().canonicalize().is_ok_and(|target| is_private(&target))
    }
}

fn is_package_directory(path: &Path) -> bool {
    (path.ends_with(NODE_MODULES) || path.ends_with("vendor/bundle")) && path.is_dir()
        || path.join("pyvenv.cfg").is_file()
}

/// Each package manager for Node keeps a record of what it has installed.
fn compute_packages_stamp(directory: &Path) -> String {
    let records = [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"];
    let modified =
        records.map(|name| fs::metadata(directory.join(name)).and_then(|metadata| metadata.modified()).ok());
    format!("{:?} {modified:?}", read_stamp(directory))
}

impl TreeListing {
    pub(crate) fn find_newest_file(&self) -> Option<&Path> {
        let files = self.0.iter().filter(|(_, entry)| entry.kind == TreeEntryKind::File);
        let read_modified =
            |entry: &TreeEntry| fs::metadata(&entry.source).and_then(|metadata| metadata.modified()).ok();
        files.max_by_key(|(_, entry)| read_modified(entry)).map(|(name, _)| name.as_path())
    }
    /// A text that changes whenever any of the files does.
    pub(crate) fn compute_stamp(&self) -> String {
        let lines: String =
            self.0.iter().map(|(name, entry)| format!("{} {}\n", name.display(), entry.stamp)).collect();
        hex::encode(SecretHash::of(lines).as_bytes())
    }
}
