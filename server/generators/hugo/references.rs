//! How `ref`, `relref` and render hooks name a page.

use crate::{
    content::{Address, AddressKind, Document, Link},
    generators::shared::{config::has_extension, links},
};

pub(super) fn build_page_address(language: &str, path: &str) -> Address {
    Address::new(AddressKind::Page, format!("{language}:/{}", path.trim_matches('/').replace(' ', "-")))
}

pub(super) fn build_name_address(language: &str, name: &str) -> Address {
    Address::new(AddressKind::Name, format!("{language}:{}", name.to_lowercase()))
}

pub(super) fn is_source_file(path: &str) -> bool {
    has_extension(path, &["md", "markdown"])
}

/// The page's path in the file name `reference`: without its extension, language code and `index`.
fn strip_file_parts<'a>(reference: &'a str, from: &Document) -> &'a str {
    let reference = reference.trim_end_matches('/');
    let stem =
        reference.rsplit_once('.').filter(|_| is_source_file(reference)).map_or(reference, |(stem, _)| stem);
    let stem = stem
        .rsplit_once('.')
        .filter(|(_, code)| from.languages.suffixes.contains(*code))
        .map_or(stem, |(bare, _)| bare);
    let is_directory = |directory: &&str| directory.is_empty() || directory.ends_with('/');
    ["_index", "index"].iter().find_map(|index| stem.strip_suffix(index).filter(is_directory)).unwrap_or(stem)
}

/// The paths from which a relative reference on the page `from` can start.
struct ReferenceBases<'a> {
    /// That of the page's section or directory.
    container: &'a str,
    /// That of the directory of its file, from which a file's name is tried too.
    file_directory: &'a str,
}

impl<'a> ReferenceBases<'a> {
    fn new(from: &Document<'a>) -> Self {
        let own = from.path.as_str();
        let parent = own.rsplit_once('/').map_or("", |(parent, _)| parent);
        Self {
            container: if from.is_section() { own } else { parent },
            file_directory: if from.is_index() { own } else { parent },
        }
    }
}

/// The pages that `ref` tries for `link`: beside the page, from the root, and by name.
pub(super) fn list_reference_candidates(link: Link, from: &Document, language: &str) -> Vec<Option<Address>> {
    let reference = links::decode_path(link);
    if !links::is_local(&reference) {
        return Vec::new();
    }
    let path = strip_file_parts(&reference, from);
    let is_relative = !reference.starts_with('/');
    let is_file = is_source_file(&reference);
    let ReferenceBases { container, file_directory } = ReferenceBases::new(from);
    let join = |base: &str| build_page_address(language, &links::join_path(base, path));
    let is_name = !reference.trim_end_matches('/').contains('/') && !reference.starts_with('.');
    vec![
        is_relative
            .then(|| join(if is_file && reference.starts_with("../") { file_directory } else { container })),
        (is_relative && is_file).then(|| join(file_directory)),
        (!reference.starts_with('.')).then(|| join("")),
        is_name.then(|| build_name_address(language, path)),
    ]
}

/// A reference to `target`, which is a page's path or name, in the form of `link`.
pub(super) fn format_reference(link: Link, from: &Document, target: &Address) -> Option<String> {
    let (old, rest) = link.split_path();
    let path = target.text.split_once(':')?.1;
    let path = match target.kind {
        AddressKind::Name if !old.contains('/') => path.to_owned(),
        AddressKind::Page if old.starts_with('.') => {
            let bases = ReferenceBases::new(from);
            let relative = links::build_relative_path(
                if is_source_file(old) { bases.file_directory } else { bases.container },
                path,
            );
            if relative.starts_with('.') { relative } else { format!("./{relative}") }
        }
        AddressKind::Page => path.to_owned(),
        _ => return None,
    };
    // The index file, the language code and the extension, or the last slash.
    let ending = old.get(strip_file_parts(old, from).trim_end_matches('/').len()..).unwrap_or_default();
    let slash = if ending.starts_with(['_', 'i']) { "/" } else { "" };
    let path = if ending.is_empty() { &path } else { path.trim_end_matches('/') };
    Some(format!("{path}{slash}{ending}{rest}"))
}
