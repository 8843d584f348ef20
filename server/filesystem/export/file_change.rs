//! A change of one file, to be made somewhere other than the synced directory.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::Path,
};

use mandate::{Conn, Error, Result};

use super::{output::FileRenderer, relocation};
use crate::{
    content::{Blob, ItemSummary, Kind, Layer},
    filesystem::directory::{file_role::FileRole, layout::DirectoryLayout, record, source::SourceFile},
};

pub(crate) struct FileChange {
    /// From the content directory.
    pub(crate) name: String,
    /// `None` for a deletion.
    pub(crate) blob: Option<Blob>,
    /// `None` for media, whose bytes the content store has.
    pub(in crate::filesystem) text: Option<Vec<u8>>,
    /// What it replaces. `None` for media, and for a new file.
    pub(crate) old_text: Option<Vec<u8>>,
}

impl FileChange {
    /// The changes that lead from the `old` files of an item to its `new` ones.
    pub(in crate::filesystem) fn list_between(old: &[SourceFile], new: &[SourceFile]) -> Vec<Self> {
        let removed = old.iter().filter(|old| new.iter().all(|new| new.name != old.name));
        let written =
            new.iter().filter(|new| old.iter().all(|old| (&old.name, &old.blob) != (&new.name, &new.blob)));
        let get_text = |file: &SourceFile| (file.role != FileRole::Media).then(|| file.text.clone());
        let removed = removed.map(|file| Self {
            name: file.name.clone(),
            blob: None,
            text: None,
            old_text: get_text(file),
        });
        let written = written.map(|file| Self {
            name: file.name.clone(),
            blob: Some(file.blob.clone()),
            text: get_text(file),
            old_text: old.iter().find(|old| old.name == file.name).and_then(get_text),
        });
        removed.chain(written).filter(|change| !change.name.ends_with('/')).collect()
    }

    /// Whether sync's record of the file is still this change, so that it has taken in no later one.
    pub(crate) fn is_current(&self, conn: &mut Conn) -> Result<bool> {
        Ok(record::find_file(conn, &self.name)?.map(|file| file.blob) == self.blob)
    }

    /// Writes its bytes to `path`, unless it is a deletion.
    pub(crate) fn write_to(&self, conn: &mut Conn, path: &Path) -> Result<()> {
        let Some(blob) = &self.blob else { return Ok(()) };
        path.parent().map(fs::create_dir_all).transpose()?;
        match &self.text {
            Some(text) => Ok(fs::write(path, text)?),
            None => blob.copy_to(conn, &mut File::create(path)?),
        }
    }
}

/// What sync would write if `changes` were published, and left the site as `layer`.
pub(crate) fn list_pending_file_changes(
    conn: &mut Conn,
    layer: &Layer,
    changes: &[ItemSummary],
) -> Result<Vec<FileChange>> {
    let layout = DirectoryLayout::for_writing(conn)?;
    let mut renderer = FileRenderer::new(&layout, layer, true);
    let mut items: BTreeSet<_> = changes.iter().map(|change| change.id.clone()).collect();
    // A page's file name depends on whether there are pages below it.
    for path in changes.iter().flat_map(|change| change.path.ancestors()).collect::<BTreeSet<_>>() {
        items.extend(layer.find_summary(conn, Kind::Page, &path)?.map(|ancestor| ancestor.id));
    }
    let mut by_name = BTreeMap::new();
    for id in items {
        mandate::check_cancellation()?;
        let recorded_files = record::load_item_files(conn, &id)?;
        let files = match layer.get_by_id(conn, &id)?.filter(|item| !item.sample) {
            Some(item) => relocation::move_out_of_drafts(conn, &layout, layer, &item)
                .and_then(|entry| renderer.render_files(conn, &entry, &recorded_files))
                .map_err(|error| {
                    Error::new(error.kind(), format!("{} cannot be written: {error}", item.entry.path))
                })?,
            None => Vec::new(),
        };
        for change in FileChange::list_between(&recorded_files, &files) {
            // One item may take the name that another frees.
            if change.blob.is_some() || !by_name.contains_key(&change.name) {
                by_name.insert(change.name.clone(), change);
            }
        }
    }
    Ok(by_name.into_values().collect())
}
