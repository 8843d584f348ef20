//! The repository that holds the synced content.

use std::{
    collections::{HashMap, HashSet, hash_map::Entry},
    ffi::OsStr,
    fs::{File, TryLockError},
    path::{Component, Path, PathBuf},
};

use mandate::{Error, Result};

use super::message::CHANGE_SET_TRAILER;
use crate::{content::PublicationRecord, git_command::GitCommand};

/// What git keeps in its directory during an operation, and that operation.
const OPERATION_MARKERS: [(&str, &str); 6] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];
/// A commit is looked for this far back from its publication, in case a clock was wrong.
const SEARCH_MARGIN_SECONDS: i64 = 30 * 24 * 3600;

/// The committer where git has no identity.
const FALLBACK_IDENTITY: [(&str, &str); 2] =
    [("GIT_COMMITTER_NAME", "Mandate"), ("GIT_COMMITTER_EMAIL", "mandate@localhost")];

#[derive(Clone)]
pub(crate) struct Repository {
    /// Of its working tree.
    pub(crate) root: PathBuf,
    pub(super) git_directory: PathBuf,
    pub(super) content_path: PathBuf,
}

impl Repository {
    /// The one whose working tree has `content_path`.
    pub(crate) fn open(content_path: &Path) -> Result<Self> {
        let paths =
            GitCommand::new(content_path, ["rev-parse", "--show-toplevel", "--absolute-git-dir"]).run()?;
        let (root, git_directory) =
            paths.split_once('\n').ok_or_else(|| Error::conflict("it has no working tree"))?;
        Ok(Self {
            root: Path::new(root).canonicalize()?,
            git_directory: git_directory.into(),
            content_path: content_path.to_owned(),
        })
    }

    pub(crate) fn build_command<S: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = S>,
    ) -> GitCommand {
        GitCommand::new(&self.root, arguments)
    }

    pub(super) fn add_identity(&self, command: GitCommand) -> GitCommand {
        let has_identity = self.build_command(["var", "GIT_COMMITTER_IDENT"]).run().is_ok();
        let variables = FALLBACK_IDENTITY.into_iter().filter(|_| !has_identity);
        variables.fold(command, |command, (name, value)| command.with_variable(name, value))
    }

    /// Keeps Mandate's other processes out until the file is dropped.
    pub(super) fn try_lock(&self) -> Result<Option<File>> {
        let path = self.git_directory.join("mandate-lock");
        let file = File::create(&path)
            .map_err(|error| Error::conflict(format!("{} cannot be written: {error}", path.display())))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// The branch that is checked out. Fails while a person is in the middle of something.
    pub(crate) fn require_idle_branch(&self) -> Result<String> {
        if let Some((_, operation)) =
            OPERATION_MARKERS.iter().find(|(name, _)| self.git_directory.join(name).exists())
        {
            return Err(Error::conflict(format!(
                "A {operation} is in progress in the repository. Finish or abort it."
            )));
        }
        let index_lock = self.git_directory.join("index.lock");
        if index_lock.exists() {
            return Err(Error::conflict(format!(
                "{} exists. If no git process is running, delete it.",
                index_lock.display()
            )));
        }
        let reference = self.build_command(["symbolic-ref", "--quiet", "HEAD"]).query()?;
        let branch = reference.as_deref().and_then(|reference| reference.strip_prefix("refs/heads/"));
        branch
            .map(str::to_owned)
            .ok_or_else(|| Error::conflict("The repository has a detached HEAD. Check out a branch."))
    }

    /// `None` if there is no such commit, as for `HEAD` on a new branch.
    pub(crate) fn resolve_commit(&self, revision: &str) -> Result<Option<String>> {
        self.build_command(["rev-parse", "--quiet", "--verify", &format!("{revision}^{{commit}}")]).query()
    }

    /// The commit on the current branch whose message names the change set of `publication`. A hook may have added a
    /// paragraph, after which git no longer counts that line as a trailer.
    pub(super) fn find_commit(&self, publication: &PublicationRecord) -> Result<Option<String>> {
        let Some((set, head)) = publication.change_set.as_ref().zip(self.resolve_commit("HEAD")?) else {
            return Ok(None);
        };
        let arguments = [
            "rev-list",
            "--max-count=1",
            &format!("--max-age={}", publication.at.millis() / 1000 - SEARCH_MARGIN_SECONDS),
            "--basic-regexp",
            &format!("--grep=^{CHANGE_SET_TRAILER}: {set}$"),
            &head,
            "--",
        ];
        Ok(Some(self.build_command(arguments).run()?).filter(|id| !id.is_empty()))
    }

    pub(super) fn is_ancestor(&self, ancestor: &str, descendant: &str) -> Result<bool> {
        Ok(self.build_command(["merge-base", "--is-ancestor", ancestor, descendant]).query()?.is_some())
    }

    /// Those of `names` that are neither ignored nor in a submodule. Fails if one of the latter is uncommitted there.
    pub(super) fn select_trackable_names<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
    ) -> Result<HashSet<String>> {
        let mut own_names = Vec::new();
        let mut dirty_names_by_submodule = HashMap::new();
        for name in names {
            let mut directories = Path::new(name).ancestors().skip(1).filter(|directory| *directory != "");
            let Some(submodule) =
                directories.find(|directory| self.root.join(directory).join(".git").exists())
            else {
                own_names.push(name);
                continue;
            };
            let dirty_names: &HashSet<_> = match dirty_names_by_submodule.entry(submodule) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let dirty_names = Self::open(&self.root.join(submodule))?.list_dirty_names()?;
                    entry.insert(dirty_names.iter().map(|name| submodule.join(name)).collect())
                }
            };
            if dirty_names.contains(Path::new(name)) {
                return Err(Error::conflict(format!(
                    "{name} is in a submodule, where Mandate does not commit. Commit it there yourself."
                )));
            }
        }
        let ignored =
            self.build_command(["check-ignore", "-z", "--stdin"]).with_names(&own_names)?.query()?;
        let ignored_names: HashSet<_> = ignored.iter().flat_map(|names| names.split('\0')).collect();
        Ok(own_names.into_iter().filter(|name| !ignored_names.contains(name)).map(str::to_owned).collect())
    }

    /// The files that differ from `HEAD`, apart from the ignored ones.
    pub(super) fn list_dirty_names(&self) -> Result<HashSet<String>> {
        let arguments =
            ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules"];
        let status = self.build_command(arguments).run()?;
        Ok(status.split('\0').filter_map(|entry| entry.get(3..)).map(str::to_owned).collect())
    }

    /// Git's name for the file that sync calls `name`, unless it lies outside the working tree.
    pub(super) fn find_git_name(&self, name: &str) -> Option<String> {
        let mut path = self.content_path.clone();
        for component in Path::new(name).components() {
            if component == Component::ParentDir {
                path.pop();
            } else {
                path.push(component);
            }
        }
        // Sync writes to the target of a symbolic link.
        let path = path.canonicalize().unwrap_or(path);
        Some(path.strip_prefix(&self.root).ok()?.to_str()?.to_owned())
    }
}
