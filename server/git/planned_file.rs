//! What a commit gets of one written file. `HEAD` and the working tree may have changed since sync wrote it.

use std::{fs, io, path::PathBuf};

use mandate::{Error, Result};

use super::Repository;

/// Each path is a version of the file, and is absent where that version has no such file.
pub(super) struct PlannedFile {
    /// Git's name for it.
    pub(super) name: String,
    /// What the publication replaced. It is absent for media too.
    pub(super) old_path: PathBuf,
    /// What the commit gets: at first, what the publication wrote.
    pub(super) new_path: PathBuf,
    pub(super) head_path: PathBuf,
    pub(super) working_path: PathBuf,
    /// Whether a later publication has written it again.
    pub(super) is_superseded: bool,
    /// Whether sync has recorded no later change of it.
    pub(super) is_current: bool,
}

impl PlannedFile {
    /// Applies the publication's change to the version in `HEAD`, so that it neither commits a person's uncommitted edits
    /// nor undoes their commits. Returns whether the file belongs in the commit.
    pub(super) fn apply_to_head(&self, repository: &Repository, is_dirty: bool) -> Result<bool> {
        let [old, new, head, working] = [&self.old_path, &self.new_path, &self.head_path, &self.working_path]
            .map(|path| fs::read(path).ok());
        if !is_dirty && !self.is_superseded {
            if self.is_current && new != working {
                return Err(Error::conflict(format!(
                    "{} lost its published text before it was committed. Choose which to keep at /panel/folder.",
                    self.name
                )));
            }
            // A person has committed it.
            return Ok(false);
        }
        if head == old {
            return Ok(true);
        }
        let arguments = ["merge-file", "--quiet"].map(AsRef::as_ref).into_iter();
        let versions = [&self.head_path, &self.old_path, &self.new_path].map(|path| path.as_os_str());
        if old.is_some() && repository.build_command(arguments.chain(versions)).run().is_ok() {
            fs::write(&self.new_path, fs::read(&self.head_path)?)?;
            return Ok(true);
        }
        // The working tree has all that `HEAD` has. An outdated version may not.
        Ok(new == working)
    }

    /// Replaces what the publication wrote with what the working tree has now.
    pub(super) fn take_working_version(&self) -> io::Result<()> {
        match self.working_path.exists() {
            true => {
                self.new_path.parent().map(fs::create_dir_all).transpose()?;
                fs::copy(&self.working_path, &self.new_path).map(drop)
            }
            false if self.new_path.exists() => fs::remove_file(&self.new_path),
            false => Ok(()),
        }
    }
}
