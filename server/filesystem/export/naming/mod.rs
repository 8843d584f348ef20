//! Chooses file names. An item that has not moved keeps its name; a new one follows the naming of its
//! neighbours.

mod kirby;
mod markdown;

use std::collections::HashMap;

use mandate::{Conn, Result};

use crate::{
    content::{Entry, Layer, PagePath},
    filesystem::{
        Syntax,
        directory::{
            file_role::FileRole,
            layout::{DirectoryLayout, OUTSIDE, split_extension, strip_page_extension},
            record,
            scan::get_base_name,
            source::SourceFile,
        },
    },
};

pub(in crate::filesystem) use self::markdown::StyleSources;

/// The maximum number of names searched for a neighbour.
const NEIGHBOUR_SEARCH_LIMIT: i64 = 50;

pub(in crate::filesystem) struct FileNamer<'a> {
    layout: &'a DirectoryLayout,
    /// The content that is being written.
    layer: &'a Layer,
    /// Whether to use the recorded directory of a Kirby page's parent instead of its target directory.
    in_place: bool,
    directories: HashMap<PagePath, String>,
    /// The highest number in each Kirby directory.
    numbers: HashMap<String, i64>,
}

impl<'a> FileNamer<'a> {
    pub(in crate::filesystem) fn new(layout: &'a DirectoryLayout, layer: &'a Layer, in_place: bool) -> Self {
        Self { layout, layer, in_place, directories: HashMap::new(), numbers: HashMap::new() }
    }

    /// Whether `entry` is still at the path that its recorded `file` stands for.
    pub(in crate::filesystem) fn is_path_unchanged(&self, file: &SourceFile, entry: &Entry) -> bool {
        let named = || Some(self.layout.classify(&file.name).ok()?.owner?.1);
        file.path.clone().or_else(named).is_some_and(|path| path == entry.path)
    }

    /// The name of the media file of `entry`.
    pub(in crate::filesystem) fn build_media_name(
        &mut self,
        conn: &mut Conn,
        entry: &Entry,
        old: Option<&SourceFile>,
    ) -> Result<String> {
        let kept = old.filter(|old| self.is_path_unchanged(old, entry)).map(|old| old.name.as_str());
        if self.layout.syntax == Syntax::Kirby {
            let folder = self.resolve_parent_directory(conn, &entry.path)?;
            return Ok(folder + kept.map_or(entry.path.name(), get_base_name));
        }
        let languages = &self.layout.languages;
        let relative_path = entry.path.as_str().trim_start_matches('/');
        let (stem, extension) = split_extension(relative_path);
        let folder = old.and_then(|old| languages.split_directory(&old.name).1);
        Ok(match (kept, stem.rsplit_once('.')) {
            (Some(kept), _) => kept.to_owned(),
            (_, Some((bare, code))) if folder == Some(code) && code != languages.default => {
                format!("{}/{bare}{extension}", languages.get_directory_name(code))
            }
            _ => languages.get_affixes(None).0 + relative_path,
        })
    }

    /// A page near `path`, whose style a new one takes: a sibling if there is one.
    pub(in crate::filesystem) fn find_neighbour(
        &self,
        conn: &mut Conn,
        path: &PagePath,
    ) -> Result<Option<SourceFile>> {
        let prefix = self.layout.languages.get_affixes(None).0;
        let folders =
            path.ancestors().map(|parent| format!("{prefix}{}", parent.prefix().trim_start_matches('/')));
        for folder in folders.chain([String::new()]) {
            let distance = |name: &str| {
                let (bare, code) = self
                    .layout
                    .languages
                    .split(strip_page_extension(self.layout.syntax, name).unwrap_or(name));
                let rank =
                    match (get_base_name(bare), name.matches('/').count() - folder.matches('/').count()) {
                        ("index" | "_index", 0) | ("_index", 1) => 2,
                        ("index", 1) => 1,
                        (_, depth) => 3 * depth,
                    };
                (rank, code.is_some())
            };
            let nearby = record::list_files_under(conn, &folder, FileRole::Text, NEIGHBOUR_SEARCH_LIMIT)?;
            if let Some((name, _)) = nearby
                .iter()
                .filter(|(name, _)| !name.starts_with(OUTSIDE))
                .min_by_key(|(name, _)| distance(name))
            {
                return record::find_file(conn, name);
            }
        }
        Ok(None)
    }
}
