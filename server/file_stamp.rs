//! Detects that a file has changed, without reading it.

use std::{
    fs::{self, Metadata},
    path::Path,
    time::UNIX_EPOCH,
};

/// A text that changes whenever the file at `path` does.
pub(crate) fn read_stamp(path: &Path) -> Option<String> {
    fs::metadata(path).ok().as_ref().map(compute_stamp)
}

pub(crate) fn compute_stamp(metadata: &Metadata) -> String {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    // A program can reset mtime, but not ctime.
    #[cfg(unix)]
    let modified = {
        use std::os::unix::fs::MetadataExt;
        (modified, metadata.ctime(), metadata.ctime_nsec())
    };
    format!("{} {modified:?}", metadata.len())
}
