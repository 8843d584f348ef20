//! Commits the files of one publication through an index of its own, so that what people have staged stays as it is.

use std::{collections::HashSet, fs, path::Path};

use mandate::{Conn, Error, Result, Site};
use tempfile::TempDir;

use super::{
    Repository,
    message::{flatten_text, format_message},
    planned_file::PlannedFile,
};
use crate::{
    content::PublicationRecord,
    filesystem::{self, commit_journal::CommitRecord},
    git_command::{GitCommand, NO_HOOKS_SETTING},
};

/// Resets the index entries that standard input names.
const RESET_NAMES: [&str; 5] =
    ["--literal-pathspecs", "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"];

pub(super) struct PlannedCommit {
    publication: PublicationRecord,
    /// It has the temporary index, and the versions of the files in `old`, `new` and `head`.
    directory: TempDir,
    /// The written and the deleted ones.
    files: Vec<PlannedFile>,
}

impl PlannedCommit {
    /// `None` while some of its files are unwritten, or follow those of an earlier publication that is.
    pub(super) async fn load(
        site: &Site,
        repository: &Repository,
        record: CommitRecord,
    ) -> Result<Option<Self>> {
        let job_site = site.clone();
        let repository = repository.clone();
        site.db().compute(move |conn| Self::load_in_snapshot(conn, &job_site, &repository, &record)).await
    }

    fn load_in_snapshot(
        conn: &mut Conn,
        site: &Site,
        repository: &Repository,
        record: &CommitRecord,
    ) -> Result<Option<Self>> {
        if filesystem::is_being_written(conn, site, record.publication)? {
            return Ok(None);
        }
        let changes = record.list_files(conn)?;
        let (earlier_names, later_names) = record.list_other_names(conn)?;
        if changes.iter().any(|change| earlier_names.contains(&change.name)) {
            return Ok(None);
        }
        let publication = PublicationRecord::load(conn, record.publication)?;
        let directory = tempfile::tempdir()?;
        fs::create_dir(directory.path().join("new"))?;
        let mut files = Vec::new();
        for change in changes {
            let Some(name) = repository.find_git_name(&change.name) else { continue };
            let [old_path, new_path, head_path] =
                ["old", "new", "head"].map(|version| directory.path().join(version).join(&name));
            let working_path = repository.root.join(&name);
            change.write_to(conn, &new_path)?;
            if let Ok(metadata) = fs::metadata(&working_path)
                && new_path.is_file()
            {
                fs::set_permissions(&new_path, metadata.permissions())?;
            }
            if let Some(text) = &change.old_text {
                old_path.parent().map(fs::create_dir_all).transpose()?;
                fs::write(&old_path, text)?;
            }
            let is_superseded = later_names.contains(&change.name);
            let is_current = change.is_current(conn)?;
            files.push(PlannedFile {
                name,
                old_path,
                new_path,
                head_path,
                working_path,
                is_superseded,
                is_current,
            });
        }
        Ok(Some(Self { publication, directory, files }))
    }

    /// Returns the id of the commit that has its files, which may be from before a crash, or a person's. `None` if git
    /// tracks none of them.
    pub(super) fn commit(mut self, repository: &Repository) -> Result<Option<String>> {
        let trackable_names = repository.select_trackable_names(self.list_names())?;
        self.files.retain(|file| trackable_names.contains(&file.name));
        if self.files.is_empty() {
            return Ok(None);
        }
        if repository.find_commit(&self.publication)?.is_none()
            && let Err(error) = self.create_commit(repository)
        {
            // A later publication may correct what a hook has refused.
            let mut superseded = self.files.iter().filter(|file| file.is_superseded).peekable();
            superseded.peek().ok_or(error)?;
            superseded.try_for_each(PlannedFile::take_working_version)?;
            self.create_commit(repository)?;
        }
        self.remove_other_files(repository)?;
        // Otherwise the repository's own index would show the commit as undone.
        repository.build_command(RESET_NAMES).with_names(self.list_names())?.run()?;
        Ok(repository.find_commit(&self.publication)?.or(repository.resolve_commit("HEAD")?))
    }

    fn list_names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.name.as_str())
    }

    /// Updates the temporary index, which has the tree of `HEAD`.
    fn stage_files(&self, repository: &Repository) -> Result<()> {
        let root = &repository.root;
        let tracked = self.build_command(root, &["ls-files", "-z"]).run()?;
        let tracked_names: HashSet<_> = tracked.split('\0').collect();
        let prefix = format!("--prefix={}/head/", self.directory.path().display());
        self.build_command(root, &["checkout-index", "--force", &prefix, "-z", "--stdin"])
            .with_names(self.list_names().filter(|name| tracked_names.contains(name)))?
            .run()?;
        let dirty_names = repository.list_dirty_names()?;
        let mut names = Vec::new();
        for file in &self.files {
            names.extend(
                file.apply_to_head(repository, dirty_names.contains(&file.name))?.then_some(&file.name),
            );
        }
        let new_files = self.directory.path().join("new");
        self.build_command(&new_files, &["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])
            .with_variable("GIT_DIR", &repository.git_directory)
            .with_variable("GIT_WORK_TREE", &new_files)
            .with_names(names)?
            .run()
            .map(drop)
    }

    /// A command that uses the temporary index.
    fn build_command(&self, directory: &Path, arguments: &[&str]) -> GitCommand {
        GitCommand::new(directory, arguments)
            .with_variable("GIT_INDEX_FILE", self.directory.path().join("index"))
    }

    /// Amends its commit if a hook has staged other files for it. They stay modified in the working tree.
    fn remove_other_files(&self, repository: &Repository) -> Result<()> {
        let id = repository.find_commit(&self.publication)?;
        if id.is_none() || id != repository.resolve_commit("HEAD")? {
            return Ok(());
        }
        let root = &repository.root;
        let changed = repository
            .build_command(["diff-tree", "-r", "-z", "--name-only", "--no-commit-id", "HEAD"])
            .run()?;
        let own_names: HashSet<_> = self.list_names().collect();
        let other_names: Vec<_> =
            changed.split_terminator('\0').filter(|name| !own_names.contains(name)).collect();
        if other_names.is_empty() {
            return Ok(());
        }
        self.build_command(root, &["read-tree", "HEAD"]).run()?;
        self.build_command(root, &[&RESET_NAMES[..], &["HEAD^"]].concat()).with_names(other_names)?.run()?;
        let amend = [
            "-c",
            NO_HOOKS_SETTING,
            "commit",
            "--quiet",
            "--amend",
            "--allow-empty",
            "--no-edit",
            "--cleanup=verbatim",
        ];
        repository.add_identity(self.build_command(root, &amend)).run().map(drop)
    }

    /// Does nothing if `HEAD` has its changes.
    fn create_commit(&self, repository: &Repository) -> Result<()> {
        let head = repository.resolve_commit("HEAD")?;
        let root = &repository.root;
        self.build_command(root, &["read-tree", head.as_deref().unwrap_or("--empty")]).run()?;
        let old_tree = self.build_command(root, &["write-tree"]).run()?;
        self.stage_files(repository)?;
        if self.build_command(root, &["write-tree"]).run()? == old_tree {
            return Ok(());
        }
        let author = flatten_text(&self.publication.author);
        let message = format_message(&self.publication);
        let commit = self
            .build_command(root, &["commit", "--quiet", "--cleanup=verbatim", "--file=-"])
            .with_variable("GIT_AUTHOR_NAME", &author)
            .with_variable("GIT_AUTHOR_EMAIL", &author)
            .with_input(|input| Ok(input.write_all(message.as_bytes())?))?;
        repository
            .add_identity(commit)
            .run()
            .map_err(|error| Error::conflict(format!("The commit failed, perhaps in a hook. {error}")))?;

        let Some(id) = repository.find_commit(&self.publication)? else { return Ok(()) };
        let parent = repository.resolve_commit(&format!("{id}^"))?;
        if let Some(parent) = parent.filter(|parent| Some(parent) != head.as_ref()) {
            // Its tree is from before that other commit, and would undo it.
            repository.build_command(["update-ref", "HEAD", &parent, &id]).run()?;
            return Err(Error::conflict("Someone committed at the same moment."));
        }
        Ok(())
    }
}
