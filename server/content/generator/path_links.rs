//! Links on a site whose generator's rules are not known. They are matched to Mandate's own paths, from each base
//! that some generator would use.

use super::{Address, AddressKind, Document, Link, LinkStyle};
use crate::content::{Kind, PagePath, media_type, text::diff::slice_range};

/// Top-level keys that give a page's own addresses, old or new.
pub(crate) const OWN_ADDRESS_KEYS: [&str; 7] =
    ["aliases", "alias", "url", "permalink", "redirect_from", "slug", "path"];
/// A key with one of these in its name holds links.
const LINK_KEY_PARTS: [&str; 19] = [
    "link",
    "ref",
    "url",
    "src",
    "image",
    "img",
    "cover",
    "thumbnail",
    "photo",
    "picture",
    "logo",
    "icon",
    "file",
    "page",
    "related",
    "next",
    "prev",
    "redirect",
    "target",
];

/// Where in an entry a string is.
#[derive(Clone, Copy)]
pub(crate) struct FieldKey<'a> {
    /// The key in the innermost enclosing object.
    pub(crate) name: &'a str,
    /// The top-level key.
    pub(crate) field: &'a str,
    pub(crate) is_top_level: bool,
}

impl FieldKey<'_> {
    /// Whether a `text` under this key that looks like a path is a link, and not an alias, a pattern or a title.
    pub(crate) fn holds_link(&self, text: &str) -> bool {
        let name = self.name.to_lowercase();
        if text.contains(char::is_whitespace)
            || self.is_top_level && OWN_ADDRESS_KEYS.contains(&name.as_str())
        {
            return false;
        }
        let names_media = ["image/", "audio/", "video/", "application/pdf"]
            .iter()
            .any(|kind| media_type(text).starts_with(kind));
        names_media || LINK_KEY_PARTS.iter().any(|part| name.contains(part))
    }
}

fn is_uuid_reference(target: &str) -> bool {
    target.starts_with("page://") || target.starts_with("file://")
}

pub(crate) fn classify_path_field(key: FieldKey, text: &str) -> Option<LinkStyle> {
    let is_path = text.len() > 1 && text.starts_with('/') && !text.starts_with("//") && key.holds_link(text);
    (is_path || is_uuid_reference(text) && !text.contains(char::is_whitespace)).then_some(LinkStyle::Field)
}

pub(super) fn list_addresses(document: &Document) -> Vec<Address> {
    if document.language.is_some() {
        return Vec::new();
    }
    let path = (document.kind != Kind::Site).then(|| Address::new(AddressKind::Path, document.path.as_str()));
    let uuid = document
        .get_text("uuid")
        .map(|uuid| Address::new(AddressKind::Uuid, format!("{}://{uuid}", document.kind)));
    path.into_iter().chain(uuid).collect()
}

/// Splits the path of `link` before a suffix such as `/index.md`, `.md` or `/`.
fn split_stem_and_suffix(link: Link<'_>) -> (&str, &str) {
    let path = link.split_path().0;
    let suffixes = ["/_index.md", "/index.md", "/index.mdx", "/index.html", ".md", ".mdx", ".markdown", "/"];
    let stem = suffixes.iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path);
    path.split_at(stem.len())
}

fn is_own_file_name(link: Link) -> bool {
    link.style == LinkStyle::Id && link.target.contains('.') && !link.target.contains('/')
}

/// A relative link starts at the page's URL, at its source file's directory, or (in Kirby and Jekyll) at the root.
pub(super) fn list_candidates(link: Link, from: &Document) -> Vec<Option<Address>> {
    let path = link.split_path().0;
    if is_uuid_reference(path) {
        return vec![Some(Address::new(AddressKind::Uuid, path))];
    }
    if path.is_empty() || path.starts_with("//") || !path.starts_with('/') && path.contains(':') {
        return Vec::new();
    }
    let (stem, suffix) = split_stem_and_suffix(link);
    let stem = percent_encoding::percent_decode_str(stem).decode_utf8_lossy();
    let is_absolute = path.starts_with('/') || path.starts_with("@/");
    let mut bases = vec![Some(PagePath::root())];
    if is_own_file_name(link) {
        bases = vec![if from.kind == Kind::File { from.path.parent() } else { Some(from.path.clone()) }];
    } else if !is_absolute && link.style != LinkStyle::Id {
        let own = Some(from.path.clone());
        let parent = from.path.parent();
        bases.splice(0..0, if suffix.contains(".md") { [parent, own] } else { [own, parent] });
    }
    let resolve_from = |base: PagePath| {
        let mut names = stem.strip_prefix('@').filter(|_| is_absolute).unwrap_or(&stem).split('/');
        names.try_fold(base, |path, name| match name {
            "" | "." => Some(path),
            ".." => path.parent(),
            _ => path.join(name).ok(),
        })
    };
    bases
        .into_iter()
        .map(|base| Some(Address::new(AddressKind::Path, resolve_from(base?)?.as_str())))
        .collect()
}

pub(super) fn format_link(link: Link, target: &Address) -> Option<String> {
    if target.kind != AddressKind::Path || is_uuid_reference(link.target) {
        return None;
    }
    if link.style == LinkStyle::Id {
        return Some(target.text.trim_start_matches('/').to_owned());
    }
    let is_plain = target.text.chars().all(|c| c.is_alphanumeric() || "/-_.@+".contains(c));
    let path = if is_plain { target.text.clone() } else { target.text.parse::<PagePath>().ok()?.encoded() };
    let marker = if link.target.starts_with("@/") { "@" } else { "" };
    let suffix = slice_range(link.target, &(split_stem_and_suffix(link).0.len()..link.target.len()));
    Some(format!(
        "{marker}{}{suffix}",
        if suffix.starts_with('/') { path.trim_end_matches('/') } else { &path }
    ))
}
