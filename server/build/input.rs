//! What one change set brings to a build, from one snapshot of the database.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use mandate::{Conn, ErrorKind, Result, Site};

use super::{BuildProject, outputs::Manifest, site_urls::SiteUrls, workspace::create_empty_directory};
use crate::{
    content::{Blueprints, BuildKey, ChangeSet, ChangeSetId, ItemId, Kind, SetState},
    filesystem::{self, FileChange},
    project_tree::{TreeEntry, TreeEntryKind, TreeListing},
};

/// The most pages that get a link into the preview.
const MAX_PREVIEW_PATHS: usize = 1000;

/// By path from the project's root. `None` is a deletion.
type Overlay = BTreeMap<PathBuf, Option<TreeEntry>>;

pub(super) struct BuildInput {
    pub(super) set: ChangeSet,
    pub(super) key: BuildKey,
    pub(super) urls: SiteUrls,
    /// The error says why sync could not write the set.
    overlay: Result<Overlay, String>,
    /// The paths from the base path at which its pages may be built, each page's default language last.
    page_paths: Vec<(ItemId, String)>,
}

impl BuildInput {
    /// Writes the set's files into `overlay_directory`. `None` if the set is closed, or sync has yet to write a publication.
    pub(super) fn load(
        conn: &mut Conn,
        site: &Site,
        project: &BuildProject,
        id: &ChangeSetId,
        overlay_directory: &Path,
    ) -> Result<Option<Self>> {
        let set = ChangeSet::load(conn, id)?;
        let key = set.compute_build_key(conn)?;
        if set.state != SetState::Open || !filesystem::is_written(conn, site, key.publication)? {
            return Ok(None);
        }
        let (changes, layer) = set.load_selection(conn)?;
        let overlay = match filesystem::list_pending_file_changes(conn, &layer, &changes) {
            Ok(files) => Ok(write_overlay(conn, project, &files, overlay_directory)?),
            Err(error) if error.kind() == ErrorKind::Invalid => Err(error.to_string()),
            Err(error) => return Err(error),
        };
        let generator = Blueprints::load(conn)?.generator;
        let urls = SiteUrls::new(site, &generator)?;
        let mut page_paths = Vec::new();
        for change in changes.iter().filter(|change| change.kind == Kind::Page) {
            let Some(item) = layer.get_by_id(conn, &change.id)? else { continue };
            for document in generator.list_documents(&item.entry).into_iter().rev() {
                // Without a known generator, the page's own path is the likeliest.
                let path = match &document.url {
                    Some(url) => urls.strip_base_path(urls.encode_path(url).as_str()).map(str::to_owned),
                    None => Some(document.path.encoded().trim_start_matches('/').to_owned()),
                };
                page_paths.extend(path.map(|path| (item.id.clone(), path)));
            }
        }
        Ok(Some(Self { set, key, urls, overlay, page_paths }))
    }

    /// The project's files as the set would leave them.
    pub(super) fn apply_to(&self, listing: &TreeListing) -> Result<BTreeMap<PathBuf, TreeEntry>, String> {
        let mut entries = listing.0.clone();
        for (name, entry) in self.overlay.clone()? {
            match entry {
                Some(entry) => entries.insert(name, entry),
                None => entries.remove(&name),
            };
        }
        Ok(entries)
    }

    /// The files in `manifest` that are built from the set's pages.
    pub(super) fn find_page_files<'a>(&'a self, manifest: &'a Manifest) -> Vec<(&'a ItemId, &'a str)> {
        self.page_paths
            .iter()
            .filter_map(|(id, path)| Some((id, SiteUrls::find_file(manifest, path)?)))
            .collect()
    }

    pub(super) fn list_preview_paths(&self, files: &[(&ItemId, &str)]) -> BTreeMap<ItemId, String> {
        let to_path = |(id, name): &(&ItemId, &str)| {
            Some(((*id).clone(), self.urls.strip_base_path(self.urls.get_url(name).path())?.to_owned()))
        };
        files.iter().take(MAX_PREVIEW_PATHS).filter_map(to_path).collect()
    }
}

fn write_overlay(
    conn: &mut Conn,
    project: &BuildProject,
    files: &[FileChange],
    directory: &Path,
) -> Result<Overlay> {
    create_empty_directory(directory)?;
    let mut overlay = Overlay::new();
    for file in files {
        let name = PathBuf::from(project.project.get_project_name(&file.name));
        let source = directory.join(&name);
        file.write_to(conn, &source)?;
        overlay.insert(
            name,
            file.blob.as_ref().map(|blob| TreeEntry {
                kind: TreeEntryKind::File,
                source,
                stamp: blob.hash.clone(),
            }),
        );
    }
    Ok(overlay)
}
