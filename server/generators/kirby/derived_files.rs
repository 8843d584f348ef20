//! Removes what Kirby has made from content, and would go on serving: copies in `media`, and cached pages.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use mandate::{Error, Result};

use crate::{
    content::{Entry, Kind, PagePath},
    filesystem::split_extension,
};

/// In the usual layout, and in the one with a public folder.
const MEDIA_DIRECTORIES: [&str; 2] = ["media", "public/media"];
const CACHE_DIRECTORIES: [&str; 2] = ["site/cache", "storage/cache"];

/// A page's copies are in a directory with its id, which has those of its children too.
pub(super) fn remove_public_copies(root: &Path, entry: &Entry) -> Result<()> {
    for media in MEDIA_DIRECTORIES.map(|name| root.join(name)) {
        let get_directory =
            |page: &PagePath| media.join(if page.is_root() { "site".into() } else { format!("pages{page}") });
        match (entry.kind, entry.path.parent()) {
            (Kind::Page, Some(_)) => remove_directory(&get_directory(&entry.path))?,
            (Kind::File, Some(page)) => {
                let mut versions =
                    list_paths(&get_directory(&page)).filter(|version| has_copy(version, entry.path.name()));
                versions.try_for_each(|version| remove_directory(&version))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Each version of a file has a directory, whose name takes a secret to compute. It holds the file, or thumbnails such
/// as `photo-300x200.webp`, or only the jobs that will make those.
fn has_copy(version: &Path, file_name: &str) -> bool {
    let stem = split_extension(file_name).0;
    let is_copy = |path: PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.is_file() && name.strip_prefix(stem).is_some_and(|rest| rest.starts_with(['.', '-']))
    };
    list_paths(version).chain(list_paths(&version.join(".jobs"))).any(is_copy)
}

/// Each host that the site was requested under has a cache of its own.
pub(super) fn clear_page_cache(root: &Path) -> Result<()> {
    let hosts = CACHE_DIRECTORIES.into_iter().flat_map(|name| list_paths(&root.join(name)));
    hosts.filter(|host| host.is_dir()).try_for_each(|host| remove_directory(&host.join("pages")))
}

fn list_paths(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn remove_directory(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Error::conflict(format!("{} cannot be removed: {error}", path.display())))
        }
        _ => Ok(()),
    }
}
