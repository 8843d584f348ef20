//! The validated path of a page or file.

use std::{fmt, str::FromStr};

use mandate::{Error, Result};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

const MAX_BYTES: usize = 1000;
const MAX_NAME_BYTES: usize = 255;

/// The path of a page, or of a file (its page's path and its name).
///
/// It starts with `/`, has no last `/`, and is in Unicode's composed form. No name in it is empty,
/// starts with a dot, or has a backslash or a control character, so it cannot escape a directory.
#[derive(
    Clone,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    diesel_derive_newtype::DieselNewType,
)]
#[serde(transparent)]
pub struct PagePath(String);

impl PagePath {
    /// The path of the home page.
    pub(crate) fn root() -> Self {
        Self("/".into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0 == "/"
    }

    /// The last segment; empty for the root.
    pub(crate) fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The segments, starting at the root.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split('/').filter(|name| !name.is_empty())
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        let (parent, _) = self.0.rsplit_once('/').filter(|_| !self.is_root())?;
        Some(if parent.is_empty() { Self::root() } else { Self(parent.into()) })
    }

    /// Its parent, and so on up to the root.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    pub(crate) fn join(&self, name: &str) -> Result<Self> {
        format!("{}{name}", self.prefix()).parse()
    }

    /// What every path below this one starts with.
    pub(crate) fn prefix(&self) -> String {
        format!("{}/", self.0.trim_end_matches('/'))
    }

    /// The exclusive lower and upper bounds of all descendant paths, in byte order.
    pub(in crate::content) fn descendant_bounds(&self) -> (String, String) {
        (self.prefix(), format!("{}0", self.0.trim_end_matches('/')))
    }

    /// Where this path is after `from` has moved to `to`; `None` if it is neither `from` nor a descendant.
    pub(in crate::content) fn apply_move(&self, from: &Self, to: &Self) -> Option<Result<Self>> {
        if self == from {
            return Some(Ok(to.clone()));
        }
        self.0.strip_prefix(&from.prefix()).map(|rest| to.join(rest))
    }

    /// In lower case, as generators write URLs and as some file systems compare names.
    pub(in crate::content) fn to_case_folded(&self) -> String {
        self.0.to_lowercase()
    }

    /// The path, percent-encoded for a URL.
    pub(crate) fn encoded(&self) -> String {
        use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
        const KEPT: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'@').remove(b'~');
        utf8_percent_encode(&self.0, KEPT).to_string()
    }

    /// Fails unless `name` is one that every file system and generator treats as plain content. An
    /// import takes names as they are; this is for the names that people and agents choose.
    pub(in crate::content) fn check_new_name(name: &str, is_page: bool) -> Result<()> {
        let reason = if !name.chars().all(|c| c.is_alphanumeric() || !c.is_ascii() || "-_.@+".contains(c))
            || name.contains(char::is_whitespace)
        {
            "use letters, digits and - _ . @ +"
        } else if name.starts_with('_') || name.ends_with('.') {
            "it cannot start with _ or end with a dot"
        } else if is_page && name.eq_ignore_ascii_case("index") {
            "it stands for its folder's own page"
        } else if is_page && name.split_once('_').is_some_and(|(start, _)| start.parse::<u64>().is_ok()) {
            "a number and _ would be read as its order"
        } else if name.len() > 200 {
            "keep it under 200 bytes"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("{name:?} cannot be used as a name: {reason}.")))
    }
}

impl FromStr for PagePath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(Error::invalid(format!("A path has at most {MAX_BYTES} bytes.")));
        }
        let invalid = |reason| Err(Error::invalid(format!("{text:?} is not a path: {reason}.")));
        let Some(rest) = text.strip_prefix('/') else {
            return invalid("start it with /, as in /blog/hello");
        };
        if rest.is_empty() {
            return Ok(Self::root());
        }
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        for name in rest.split('/') {
            if name.is_empty() || name.starts_with('.') {
                return invalid("no part of it can be empty or start with a dot");
            }
            if name.contains(|c: char| c == '\\' || c.is_control()) {
                return invalid("it has a backslash or a control character");
            }
            if name.len() > MAX_NAME_BYTES {
                return invalid("a part of it is longer than 255 bytes");
            }
        }
        Ok(Self(format!("/{}", rest.nfc())))
    }
}

impl fmt::Display for PagePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Formats the first 10 of `paths`, and the count of the rest, for a message.
pub(in crate::content) fn format_truncated_list(paths: impl IntoIterator<Item = impl ToString>) -> String {
    let paths: Vec<_> = paths.into_iter().map(|path| path.to_string()).collect();
    match paths.split_at_checked(10) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}
