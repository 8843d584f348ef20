//! [`Address`]: one way to name a page or file.

use unicode_normalization::UnicodeNormalization;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AddressKind {
    /// Mandate's own path, in any letter case.
    Path,
    /// Kirby's `page://UUID`.
    Uuid,
    /// The path of a URL on the built site.
    Url,
    /// The name of a source file.
    File,
    /// A generator's own path for a page, in any letter case.
    Page,
    /// A short name, which reaches nothing if two pages have it.
    Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) kind: AddressKind,
    pub(crate) text: String,
    /// Of an item's own address: the translation that it reaches.
    pub(crate) language: Option<String>,
    /// Of an item's own address: whether it is an old URL.
    pub(crate) is_redirect: bool,
}

impl Address {
    pub(crate) fn new(kind: AddressKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), language: None, is_redirect: false }
    }

    /// The address of the URL path `url`. A directory and its `index.html` are the same.
    pub(crate) fn for_url(url: &str) -> Self {
        let directory = url.strip_suffix("/index.html").map(|directory| format!("{directory}/"));
        Self::new(AddressKind::Url, directory.unwrap_or_else(|| url.to_owned()))
    }

    /// Like [`Self::for_url`] for a page, which is a directory unless its URL ends in `.html`.
    pub(crate) fn for_page_url(url: &str) -> Self {
        let is_complete = ["/", ".html", ".htm"].iter().any(|ending| url.ends_with(ending));
        if is_complete { Self::for_url(url) } else { Self::for_url(&format!("{url}/")) }
    }

    /// The addresses that a web server tries for a request of `url`.
    pub(crate) fn list_for_request(url: &str) -> Vec<Self> {
        let exact = Self::for_url(url);
        if url.ends_with('/') || url.ends_with(".html") {
            return vec![exact];
        }
        let has_extension = url.rsplit('/').next().is_some_and(|name| name.contains('.'));
        let file = if has_extension { exact } else { Self::for_url(&format!("{url}.html")) };
        vec![Self::for_page_url(url), file]
    }

    /// Two addresses are the same if their keys are.
    pub(crate) fn to_key(&self) -> String {
        let text: String = if self.text.is_ascii() { self.text.clone() } else { self.text.nfc().collect() };
        match self.kind {
            AddressKind::Path => text.to_lowercase(),
            AddressKind::Uuid => text,
            AddressKind::Url => format!("url:{text}"),
            AddressKind::File => format!("file:{text}"),
            AddressKind::Page => format!("page:{}", text.to_lowercase()),
            AddressKind::Name => format!("name:{text}"),
        }
    }

    /// Whether it is a URL that its item is built at.
    pub(crate) fn is_own_url(&self) -> bool {
        self.kind == AddressKind::Url && !self.is_redirect
    }
}
