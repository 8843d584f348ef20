//! Reads and writes links that name a URL or a file.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::config::{is_script, normalize_directory};
use crate::content::{Address, AddressKind, Document, FieldKey, Link, LinkStyle, media_type};

/// What would end a link's target, or change its meaning.
const ESCAPES: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'\'')
    .add(b'(')
    .add(b')')
    .add(b'<')
    .add(b'>')
    .add(b'%')
    .add(b'?')
    .add(b'#');

/// The path of `link`, without Markdown's escapes and percent-encoding.
pub(crate) fn decode_path(link: Link) -> String {
    percent_decode_str(&link.split_path().0.replace('\\', "")).decode_utf8_lossy().into_owned()
}

/// `path`, encoded as far as needed or as far as `link` was, with the query and fragment of `link`.
pub(crate) fn replace_path(link: Link, path: &str) -> String {
    let (old_path, rest) = link.split_path();
    let encode = |character: char| match character.is_ascii() || old_path.contains('%') {
        true => utf8_percent_encode(character.encode_utf8(&mut [0; 4]), ESCAPES).to_string(),
        false => character.to_string(),
    };
    path.chars().map(encode).collect::<String>() + rest
}

/// Whether `path` names no scheme and no host, and is not empty.
pub(crate) fn is_local(path: &str) -> bool {
    !path.is_empty()
        && !path.starts_with("//")
        && !path.split('/').next().is_some_and(|first| first.contains(':'))
}

/// Whether the last segment of `path` has an extension.
pub(crate) fn is_file_path(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.trim_matches('.').contains('.'))
}

pub(crate) fn is_relative(path: &str) -> bool {
    is_local(path) && !path.starts_with('/')
}

/// The relative name that `path` has from `directory`. It starts with `..` if it leads out of their root.
pub(crate) fn join_path(directory: &str, path: &str) -> String {
    let mut segments = Vec::new();
    for segment in directory.split('/').chain(path.split('/')) {
        match segment {
            "" | "." => {}
            ".." if segments.last().is_some_and(|last| *last != "..") => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

/// The path that leads from `directory` to `target`. Both start at the same root.
pub(crate) fn build_relative_path(directory: &str, target: &str) -> String {
    let from: Vec<_> = directory.split('/').filter(|segment| !segment.is_empty()).collect();
    let to: Vec<_> = target.trim_start_matches('/').split('/').collect();
    let shared_count =
        from.iter().zip(to.iter().take(to.len() - 1)).take_while(|(one, other)| one == other).count();
    let path = "../".repeat(from.len() - shared_count)
        + &to.into_iter().skip(shared_count).collect::<Vec<_>>().join("/");
    if path.is_empty() { "./".into() } else { path }
}

fn ends_in_directory(path: &str) -> bool {
    matches!(path.rsplit('/').next(), Some("" | "." | ".."))
}

/// The URL path that the relative `path` has on the page at `url`.
pub(crate) fn join_url(url: &str, path: &str) -> String {
    let directory = url.rsplit_once('/').map_or("", |(directory, _)| directory);
    let joined = join_path(directory, path);
    let joined = joined.trim_start_matches("../").trim_start_matches("..");
    format!("/{joined}{}", if ends_in_directory(path) && !joined.is_empty() { "/" } else { "" })
}

/// The file that the relative `link` names from `directory`.
pub(crate) fn find_relative_file(link: Link, directory: &str) -> Option<Address> {
    let path = decode_path(link);
    is_relative(&path).then(|| Address::new(AddressKind::File, join_path(directory, &path)))
}

/// A link from `directory` to the file `name`. It starts with `./` if `link` did, or if `needs_dot`.
pub(crate) fn format_relative_file(link: Link, directory: &str, name: &str, needs_dot: bool) -> String {
    let path = build_relative_path(directory, name);
    let dot = if !path.starts_with('.') && (needs_dot || link.target.starts_with("./")) { "./" } else { "" };
    replace_path(link, &format!("{dot}{path}"))
}

/// The file beside the page `from` that `link` names, where files are served below their page's URL.
pub(crate) fn find_page_resource(link: Link, from: &Document) -> Option<Address> {
    find_relative_file(link, from.get_directory())
        .filter(|_| from.is_index() && !link.target.starts_with(".."))
}

pub(crate) fn format_page_resource(link: Link, from: &Document, target: &Address) -> Option<String> {
    (from.is_index() && is_relative(link.target) && target.text.starts_with(from.get_directory()))
        .then(|| format_relative_file(link, from.get_directory(), &target.text, false))
}

/// The addresses of a file in the content directory, whose name starts with `prefix` in the project.
pub(crate) fn list_file_addresses(document: &Document, prefix: &str) -> Vec<Address> {
    let translated = document.languages.find_translated_file(document.path.as_str().trim_start_matches('/'));
    let names = translated.map(|(name, _)| name).into_iter().chain([document.name.clone()]);
    // A script can be imported without its extension.
    let stem =
        document.name.rsplit_once('.').filter(|_| is_script(&document.name)).map(|(stem, _)| stem.to_owned());
    names.chain(stem).map(|name| Address::new(AddressKind::File, format!("{prefix}{name}"))).collect()
}

/// Takes a field for a link if it is a URL path, or a relative path that starts with a dot or names media.
pub(crate) fn classify_field(key: FieldKey, text: &str) -> Option<LinkStyle> {
    let is_path = text.len() > 1
        && is_local(text)
        && (text.starts_with(['/', '.']) || media_type(text).starts_with("image/"));
    (is_path && key.holds_link(text)).then_some(LinkStyle::Field)
}

/// Where the built site is served.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BaseUrl {
    /// With its port. It is empty if it is not known.
    host: String,
    /// It starts and ends with `/`.
    pub(crate) base_path: String,
}

impl Default for BaseUrl {
    fn default() -> Self {
        Self { host: String::new(), base_path: "/".into() }
    }
}

/// Splits `url` into its scheme with `//`, its host, and the rest.
fn split_host(url: &str) -> Option<[&str; 3]> {
    let scheme = ["https://", "http://", "//"].into_iter().find(|scheme| url.starts_with(scheme))?;
    let rest = url.strip_prefix(scheme)?;
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Some([scheme, host, path])
}

impl BaseUrl {
    pub(crate) fn get_host_and_base_path(&self) -> (&str, &str) {
        (&self.host, &self.base_path)
    }

    /// From a URL or a path, with the path that `base_path` gives instead.
    pub(crate) fn new(url: Option<&str>, base_path: Option<&str>) -> Self {
        let url = url.unwrap_or_default();
        let [_, host, path] = split_host(url).unwrap_or(["", "", url]);
        Self {
            host: host.to_lowercase(),
            base_path: format!("/{}", normalize_directory(base_path.unwrap_or(path))),
        }
    }

    /// The URL path of `path`, which is relative to the site's root.
    pub(crate) fn join(&self, path: &str) -> String {
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let slash = if path.ends_with('/') && !segments.is_empty() { "/" } else { "" };
        format!("{}{}{slash}", self.base_path, segments.join("/"))
    }

    /// The inverse of [`Self::join`], with a first `/`.
    pub(crate) fn strip_base_path<'a>(&self, url: &'a str) -> Option<&'a str> {
        url.strip_prefix(self.base_path.trim_end_matches('/')).filter(|rest| rest.starts_with('/'))
    }

    /// The addresses that a browser's request for `link` on the page `from` reaches.
    pub(crate) fn list_candidates(&self, link: Link, from: &Document) -> Vec<Option<Address>> {
        let path = decode_path(link);
        let url = match split_host(&path) {
            Some([_, host, path])
                if host.eq_ignore_ascii_case(&self.host) && self.strip_base_path(path).is_some() =>
            {
                Some(join_url("/", path))
            }
            _ if !is_local(&path) => return Vec::new(),
            _ if link.style == LinkStyle::SiteRelative => Some(self.join(&path)),
            _ if is_relative(&path) => from.url.as_ref().map(|url| join_url(url, &path)),
            _ => Some(join_url("/", &path)),
        };
        let mut candidates: Vec<_> =
            url.iter().flat_map(|url| Address::list_for_request(url)).map(Some).collect();
        candidates.resize(2, None);
        candidates
    }

    /// Marks `link` as relative to the site's root if it starts with `/` and not with the base path.
    pub(crate) fn with_implied_base<'a>(&self, link: Link<'a>) -> Link<'a> {
        let lacks_base = is_local(link.target)
            && link.target.starts_with('/')
            && self.strip_base_path(link.target).is_none();
        if lacks_base { Link { style: LinkStyle::SiteRelative, ..link } } else { link }
    }

    /// A link to the URL `target`, as absolute as `link` is, and with its kind of ending.
    pub(crate) fn format_link(&self, link: Link, from: &Document, target: &Address) -> Option<String> {
        let old_path = link.split_path().0;
        let mut url = Some(&target.text).filter(|_| target.kind == AddressKind::Url)?.clone();
        if url.ends_with('/') && old_path.rsplit('/').next() == Some("index.html") {
            url += "index.html";
        } else if url.ends_with('/')
            && url != self.base_path
            && !ends_in_directory(old_path)
            && !old_path.ends_with(".html")
        {
            url.pop();
        }
        let path = match split_host(old_path) {
            Some([scheme, host, _]) => format!("{scheme}{host}{url}"),
            None if link.style == LinkStyle::SiteRelative => {
                let path = self.strip_base_path(&url)?;
                if old_path.starts_with('/') || path == "/" { path } else { path.trim_start_matches('/') }
                    .to_owned()
            }
            None if old_path.starts_with('/') => url,
            None => {
                return Some(format_relative_file(link, from.url.as_ref()?.rsplit_once('/')?.0, &url, false));
            }
        };
        Some(replace_path(link, &path))
    }
}
