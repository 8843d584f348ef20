//! The output of builds. Each file is stored under its hash, so that builds share what they have in common.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use mandate::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::workspace::{Workspace, remove_path};
use crate::content::{Blob, ChangeSetId};

const MAX_PREVIEW_COUNT: usize = 50;

/// The files of one build, by their names in its output directory.
pub(super) type Manifest = BTreeMap<String, Blob>;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredPreview {
    /// As in its [`BuildKey`](crate::content::BuildKey).
    pub(super) selection: String,
    pub(super) files: Manifest,
}

pub(super) struct OutputStore {
    objects: PathBuf,
    previews: PathBuf,
}

impl OutputStore {
    pub(super) fn new(workspace: &Workspace) -> Self {
        Self { objects: workspace.join("objects"), previews: workspace.join("previews") }
    }

    /// Moves the regular files out of `directory`. A symbolic link could lead to any file, so it is left out.
    pub(super) fn take_output(&self, directory: &Path) -> Result<Manifest> {
        fs::create_dir_all(&self.objects)?;
        let mut manifest = Manifest::new();
        for entry in WalkDir::new(directory) {
            let entry = entry.map_err(io::Error::from)?;
            let name = entry.path().strip_prefix(directory).ok().and_then(Path::to_str);
            let Some(name) = name.filter(|_| entry.file_type().is_file()) else { continue };
            let blob = Blob::from_reader(File::open(entry.path())?)?;
            let object = self.objects.join(&blob.hash);
            if !object.exists() {
                fs::rename(entry.path(), object)?;
            }
            manifest.insert(name.to_owned(), blob);
        }
        Ok(manifest)
    }

    pub(super) fn read_file(&self, blob: &Blob) -> io::Result<Vec<u8>> {
        fs::read(self.objects.join(&blob.hash))
    }

    /// `None` removes the preview of `set`.
    pub(super) fn save_preview(&self, set: &ChangeSetId, preview: Option<&StoredPreview>) -> Result<()> {
        let path = self.previews.join(set.as_str());
        let Some(preview) = preview else { return Ok(remove_path(&path)?) };
        fs::create_dir_all(&self.previews)?;
        let file = tempfile::NamedTempFile::new_in(&self.previews)?;
        fs::write(&file, serde_json::to_vec(preview)?)?;
        file.persist(path)?;
        Ok(())
    }

    pub(super) fn load_preview(&self, set: &ChangeSetId) -> Option<StoredPreview> {
        serde_json::from_slice(&fs::read(self.previews.join(set.as_str())).ok()?).ok()
    }

    /// Keeps the newest previews of `open_sets` that fit in `max_bytes`, and the files of those and of `baselines`.
    pub(super) fn remove_old_previews(
        &self,
        open_sets: &[ChangeSetId],
        baselines: &[Manifest],
        max_bytes: u64,
    ) -> Result<()> {
        let list_entries = |directory: &Path| directory.read_dir().into_iter().flatten().flatten();
        let mut previews: Vec<_> = list_entries(&self.previews).collect();
        previews.sort_by_cached_key(|entry| {
            std::cmp::Reverse(entry.metadata().and_then(|metadata| metadata.modified()).ok())
        });
        let mut sizes_by_hash = HashMap::new();
        for (index, entry) in previews.iter().enumerate() {
            let has_room = index < MAX_PREVIEW_COUNT && sizes_by_hash.values().sum::<u64>() < max_bytes;
            let set = open_sets.iter().find(|set| entry.file_name() == set.as_str());
            match set.filter(|_| has_room).and_then(|set| self.load_preview(set)) {
                Some(preview) => {
                    sizes_by_hash.extend(preview.files.into_values().map(|blob| (blob.hash, blob.size)))
                }
                None => remove_path(&entry.path())?,
            }
        }
        let baseline_hashes = baselines.iter().flat_map(Manifest::values).map(|blob| &blob.hash);
        let used: HashSet<_> = baseline_hashes.chain(sizes_by_hash.keys()).map(String::as_str).collect();
        let mut unused = list_entries(&self.objects)
            .filter(|entry| !entry.file_name().to_str().is_some_and(|hash| used.contains(hash)));
        Ok(unused.try_for_each(|entry| remove_path(&entry.path()))?)
    }
}
