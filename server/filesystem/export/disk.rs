//! File operations that are confined to a root directory.

use std::{
    fs::{self, File},
    io::{ErrorKind::NotFound, Write},
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use mandate::{Conn, Error, Result};

use crate::{
    content::Blob,
    filesystem::directory::{
        file_role::FileRole, guard, layout::OUTSIDE, scan::get_parent_directory, source::SourceFile,
    },
};

/// The path of `name`, once it is certain that no `..` or symbolic link leads it out of `root`. Only a recorded
/// file of the project has a name that starts with `../`.
fn resolve_path(root: &Path, name: &str) -> Result<PathBuf> {
    // Recreating `root` would hide an unmounted disk.
    if !root.is_dir() {
        return Err(Error::conflict("the folder is missing"));
    }
    if let Some((rest, parent)) = name.strip_prefix(OUTSIDE).zip(root.parent()) {
        return resolve_path(parent, rest);
    }
    let mut path = root.to_owned();
    for component in Path::new(name).components() {
        if !matches!(component, Component::Normal(_)) || path != root && path.is_symlink() {
            return Err(Error::invalid(format!("{name} leads through a link, or out of the folder")));
        }
        path.push(component);
    }
    Ok(path)
}

/// Like [`resolve_path`], but for a symbolic link gives the content file in `root` that it leads to.
fn resolve_link_target(root: &Path, name: &str) -> Result<PathBuf> {
    let path = resolve_path(root, name)?;
    if !path.is_symlink() {
        return Ok(path);
    }
    let root = root.canonicalize()?;
    let is_content = |target: &PathBuf| {
        let Some(relative_path) = target.strip_prefix(&root).ok().and_then(Path::to_str) else {
            return false;
        };
        !relative_path.split('/').any(|component| component.starts_with('.'))
            && !guard::is_generator_file(relative_path)
    };
    path.canonicalize().ok().filter(is_content).ok_or_else(|| {
        Error::invalid(format!("{name} is a link that does not lead to content in the folder"))
    })
}

/// Makes the directories that `name` needs, and returns its path.
pub(in crate::filesystem) fn create_parent_directories(root: &Path, name: &str) -> Result<PathBuf> {
    let path = resolve_path(root, name)?;
    fs::create_dir_all(if name.ends_with('/') { &path } else { path.parent().unwrap_or(root) })?;
    Ok(path)
}

/// The hash and size of the file `name`, or `None` if it does not exist.
pub(in crate::filesystem) fn hash_current_file(root: &Path, name: &str) -> Result<Option<Blob>> {
    let path = resolve_link_target(root, name)?;
    match fs::symlink_metadata(&path) {
        Err(error) if error.kind() == NotFound => Ok(None),
        Ok(found) if !found.is_file() => Err(Error::invalid(format!("{name} is not a regular file"))),
        _ => Blob::from_reader(File::open(path)?).map(Some),
    }
}

pub(in crate::filesystem) fn write_contents(
    conn: &mut Conn,
    file: &SourceFile,
    target: &mut impl Write,
) -> Result<()> {
    if file.role == FileRole::Media {
        file.blob.copy_to(conn, target)
    } else {
        Ok(target.write_all(&file.text)?)
    }
}

/// Writes `file` with an atomic rename, if the existing content still matches `expected`. Its modification time is
/// `modified`, or else now.
pub(in crate::filesystem) fn replace_file(
    conn: &mut Conn,
    root: &Path,
    file: &SourceFile,
    expected: Option<&Blob>,
    modified: Option<SystemTime>,
) -> Result<()> {
    create_parent_directories(root, &file.name)?;
    let path = resolve_link_target(root, &file.name)?;
    let directory = path.parent().unwrap_or(root);
    // Its name starts with a dot, so neither a generator nor the next scan sees it.
    let mut new =
        tempfile::Builder::new().prefix(".mandate-").make_in(directory, |path| File::create_new(path))?;
    write_contents(conn, file, &mut new)?;
    if let Ok(old) = fs::metadata(&path) {
        copy_ownership(new.as_file(), &old);
        new.as_file().set_permissions(old.permissions())?;
    }
    modified.map(|time| new.as_file().set_modified(time)).transpose()?;
    new.as_file().sync_all()?;
    if hash_current_file(root, &file.name)?.as_ref() != expected {
        return Err(build_changed_error(&file.name));
    }
    new.persist(&path)?;
    sync_directory(directory)
}

/// Gives `file` the owner and the group in `old`, each as far as this process may: only root can give a file away.
fn copy_ownership(file: &File, old: &fs::Metadata) {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(file, None, Some(old.gid()));
        let _ = fchown(file, Some(old.uid()), None);
    }
}

pub(in crate::filesystem) fn build_changed_error(name: &str) -> Error {
    Error::conflict(format!("{name} has changed in the folder, and is not merged yet"))
}

/// Removes a file, or a directory if it is empty, and then the directories that this leaves empty.
pub(in crate::filesystem) fn remove_path(root: &Path, name: &str) -> Result<()> {
    let path = resolve_path(root, name)?;
    if path.is_file() {
        fs::remove_file(&path)?;
    }
    let mut directory = if name.ends_with('/') { name } else { get_parent_directory(name) };
    while !directory.is_empty()
        && (fs::remove_dir(root.join(directory)).is_ok() || !root.join(directory).exists())
    {
        directory = get_parent_directory(directory);
    }
    sync_directory(&root.join(directory))
}

/// Renames the directory `from` to `to`. Succeeds if an interrupted sync has already done so.
pub(in crate::filesystem) fn rename_directory(root: &Path, from: &str, to: &str) -> Result<()> {
    let old = resolve_path(root, from)?;
    let new = resolve_path(root, to)?;
    match (old.exists(), new.exists()) {
        (true, false) => {
            let parent = create_parent_directories(root, get_parent_directory(to))?;
            fs::rename(old, new)?;
            sync_directory(&parent).and_then(|()| remove_path(root, from))
        }
        (false, true) => Ok(()),
        (true, true) => Err(Error::conflict(format!("{to} is already in the folder"))),
        (false, false) => Err(build_changed_error(from)),
    }
}

/// Calls fsync on `directory`. A rename must be durable before it is recorded, or a power failure would
/// look like an edit that reverts the publish.
fn sync_directory(directory: &Path) -> Result<()> {
    if cfg!(unix) {
        File::open(directory)?.sync_all()?;
    }
    Ok(())
}
