//! The private directory that holds the copy of the project and the previews.

use std::{
    fs::{self, DirBuilder, File},
    io,
    path::{Path, PathBuf},
};

use mandate::{Error, Result, SecretHash, Site};

use crate::config::{BuildConfig, get_config};

#[derive(Clone)]
pub(super) struct Workspace(PathBuf);

impl Workspace {
    /// Its name is the same after a restart, so that a crash leaves nothing behind.
    pub(super) fn locate(site: &Site, config: &BuildConfig, project_root: &Path) -> Self {
        let digest =
            SecretHash::of(format!("{} {}", get_config(site).database_url.expose(), project_root.display()));
        let name: String = hex::encode(digest.as_bytes()).chars().take(16).collect();
        Self(config.temporary_directory.join(format!("mandate-build-{name}")))
    }

    pub(super) fn create_temporary(config: &BuildConfig) -> Result<(Self, tempfile::TempDir)> {
        let directory = tempfile::tempdir_in(&config.temporary_directory)?;
        Ok((Self(directory.path().join("build")), directory))
    }

    /// Creates it, and returns a lock that keeps other processes out. `None` if one has it.
    pub(super) fn acquire(&self) -> Result<Option<File>> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.0)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            let metadata = fs::symlink_metadata(&self.0)?;
            if !metadata.is_dir() || metadata.uid() != rustix::process::geteuid().as_raw() {
                return Err(Error::conflict(format!(
                    "{} belongs to another user. Delete it, or set TMPDIR.",
                    self.0.display()
                )));
            }
        }
        let lock = File::create(self.join("lock"))?;
        Ok(lock.try_lock().is_ok().then_some(lock))
    }

    pub(super) fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn get_path(&self) -> &Path {
        &self.0
    }
}

/// Removes a file, a link or a directory, if there is one.
pub(super) fn remove_path(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

pub(super) fn create_empty_directory(path: &Path) -> io::Result<()> {
    remove_path(path)?;
    fs::create_dir_all(path)
}
