//! The copy of the project in which builds run. Between two builds, only what differs is copied.
//!
//! Its files are real copies, since a build that wrote to a hard link would change the project. Only packages are linked.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use mandate::Result;
use walkdir::WalkDir;

use super::workspace::{create_empty_directory, remove_path};
use crate::{
    file_stamp::read_stamp,
    filesystem::{Syntax, is_private_file, strip_page_extension},
    git::Repository,
    project_tree::{NODE_MODULES, TreeEntry, TreeEntryKind},
};

/// What a build leaves and the next may use: Hugo's processed pictures, which are named by their source's hash.
const KEPT_CACHE: &str = "resources/_gen";
/// What tools keep in `node_modules`, and write to in place.
const PACKAGE_CACHES: [&str; 3] = [".cache", ".astro", ".vite"];

pub(super) struct SourceCopy {
    /// It stands for the root of the project's repository.
    top_directory: PathBuf,
    pub(super) root: PathBuf,
    repository: Option<Repository>,
    /// For each entry: what it was made from, and its own stamp afterwards.
    copied: HashMap<PathBuf, (TreeEntry, Option<String>)>,
}

impl SourceCopy {
    pub(super) fn new(top_directory: PathBuf, project_root: &Path) -> Self {
        let repository = Repository::open(project_root).ok();
        let prefix =
            repository.as_ref().and_then(|repository| project_root.strip_prefix(&repository.root).ok());
        Self {
            root: top_directory.join(prefix.unwrap_or(Path::new(""))),
            top_directory,
            repository,
            copied: HashMap::new(),
        }
    }

    /// Makes it hold exactly `entries`.
    pub(super) fn update(&mut self, entries: &BTreeMap<PathBuf, TreeEntry>) -> Result<()> {
        fs::create_dir_all(&self.root)?;
        self.remove_outdated(entries)?;
        for (name, entry) in entries {
            if self.copied.contains_key(name) {
                continue;
            }
            let path = self.root.join(name);
            match copy_entry(entry, &path) {
                Ok(()) => drop(self.copied.insert(name.clone(), (entry.clone(), read_stamp(&path)))),
                // The next listing lacks it too.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    return Err(io::Error::new(error.kind(), format!("{}: {error}", name.display())).into());
                }
            }
        }
        self.repository
            .iter()
            .try_for_each(|repository| link_history(repository, &self.top_directory.join(".git")))
    }

    /// Removes what has changed in the project, and what the last build has changed or added.
    fn remove_outdated(&mut self, entries: &BTreeMap<PathBuf, TreeEntry>) -> io::Result<()> {
        let mut known = std::mem::take(&mut self.copied);
        let mut walk = WalkDir::new(&self.root).min_depth(1).into_iter();
        while let Some(found) = walk.next().transpose()? {
            let name = found.path().strip_prefix(&self.root).unwrap_or(found.path());
            let is_directory = found.file_type().is_dir();
            let is_current = |(entry, stamp): &(TreeEntry, Option<String>)| {
                entries.get(name) == Some(entry)
                    && match entry.kind {
                        TreeEntryKind::File => read_stamp(found.path()) == *stamp,
                        TreeEntryKind::Directory => is_directory,
                        TreeEntryKind::Packages => true,
                    }
            };
            let current = known.remove(name).filter(is_current);
            let is_cache =
                !entries.contains_key(name) && is_directory && Path::new(KEPT_CACHE).starts_with(name);
            let is_entered = current
                .as_ref()
                .map_or(is_cache && name != KEPT_CACHE, |(entry, _)| entry.kind == TreeEntryKind::Directory);
            if is_directory && !is_entered {
                walk.skip_current_dir();
            }
            match current {
                Some(current) => drop(self.copied.insert(name.to_owned(), current)),
                None if is_cache => {}
                None => remove_path(found.path())?,
            }
        }
        Ok(())
    }
}

fn copy_entry(entry: &TreeEntry, path: &Path) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    match entry.kind {
        TreeEntryKind::Directory => fs::create_dir_all(path),
        TreeEntryKind::File
            if is_private_file(
                &entry.source,
                strip_page_extension(Syntax::Markdown, &path.to_string_lossy()).is_some(),
            )? =>
        {
            Ok(())
        }
        TreeEntryKind::File => {
            fs::copy(&entry.source, path)?;
            // A generator may show it as the page's date.
            File::open(path)?.set_modified(fs::metadata(&entry.source)?.modified()?)
        }
        // Bundlers resolve a symbolic link, and then refuse what lies outside the project.
        TreeEntryKind::Packages if path.ends_with(NODE_MODULES) => link_files(&entry.source, path),
        TreeEntryKind::Packages => create_symbolic_link(&entry.source, path),
    }
}

fn link_files(source: &Path, destination: &Path) -> io::Result<()> {
    let is_cache = |entry: &walkdir::DirEntry| {
        entry.depth() == 1 && PACKAGE_CACHES.iter().any(|name| entry.file_name() == *name)
    };
    for entry in WalkDir::new(source).into_iter().filter_entry(|entry| !is_cache(entry)) {
        let entry = entry?;
        let path = destination.join(entry.path().strip_prefix(source).unwrap_or(entry.path()));
        if entry.depth() == 0 || entry.file_type().is_dir() {
            fs::create_dir_all(path)?;
        } else if entry.path_is_symlink() {
            create_symbolic_link(&fs::read_link(entry.path())?, &path)?;
        } else if fs::hard_link(entry.path(), &path).is_err() {
            // It is on another file system.
            fs::copy(entry.path(), path)?;
        }
    }
    Ok(())
}

fn create_symbolic_link(target: &Path, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(not(unix))]
    Err(io::ErrorKind::Unsupported.into())
}

/// Generators take pages' dates from git. This repository has the history, and none of the remotes, hooks or credentials.
fn link_history(repository: &Repository, git_directory: &Path) -> Result<()> {
    create_empty_directory(git_directory)?;
    let head = repository.resolve_commit("HEAD")?.unwrap_or_else(|| "ref: refs/heads/main".into());
    let common_directory =
        repository.root.join(repository.build_command(["rev-parse", "--git-common-dir"]).run()?);
    for name in ["objects/info", "refs"] {
        fs::create_dir_all(git_directory.join(name))?;
    }
    fs::write(git_directory.join("HEAD"), format!("{head}\n"))?;
    fs::write(
        git_directory.join("objects/info/alternates"),
        format!("{}\n", common_directory.join("objects").display()),
    )?;
    if head.len() == 64 {
        fs::write(
            git_directory.join("config"),
            "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n",
        )?;
    }
    if let Ok(boundary) = fs::read(common_directory.join("shallow")) {
        fs::write(git_directory.join("shallow"), boundary)?;
    }
    Ok(())
}
