//! [`Document`]: one language of an item, as the file that a generator reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Languages;
use crate::content::{Fields, Kind, PagePath};

/// How a page's files are named. Its path does not say whether it is `a.md`, `a/index.md` or `a.mdx`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceFormat {
    /// What follows the path in the file's name, without a language code: `.md` or `/_index.md`.
    pub(crate) suffix: String,
    /// The suffixes of the translations that have another.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) translation_suffixes: BTreeMap<String, String>,
    /// Jekyll copies such a file, and does not render it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lacks_front_matter: bool,
}

impl SourceFormat {
    pub(crate) fn with_suffix(suffix: impl Into<String>) -> Self {
        Self { suffix: suffix.into(), ..Self::default() }
    }

    pub(crate) fn get_suffix(&self, language: Option<&str>) -> &str {
        language.and_then(|code| self.translation_suffixes.get(code)).unwrap_or(&self.suffix)
    }
}

/// Splits a suffix such as `/index.md` before its extension.
pub(crate) fn split_suffix(suffix: &str) -> (&str, &str) {
    suffix.split_at(suffix.rfind('.').unwrap_or(suffix.len()))
}

#[derive(Clone)]
pub(crate) struct Document<'a> {
    pub(crate) kind: Kind,
    pub(crate) path: &'a PagePath,
    /// `None` for the default language.
    pub(crate) language: Option<&'a str>,
    pub(crate) languages: &'a Languages,
    pub(crate) fields: &'a Fields,
    /// As in [`SourceFormat`]. It is empty for a file.
    pub(crate) suffix: &'a str,
    pub(crate) lacks_front_matter: bool,
    /// Its file's name in the content directory.
    pub(crate) name: String,
    /// As [`Generator::build_url`](super::Generator::build_url) gives it.
    pub(crate) url: Option<String>,
}

impl<'a> Document<'a> {
    pub(crate) fn get_body(&self) -> &'a str {
        self.get_text("body").unwrap_or_default()
    }

    /// The field `name`, if it is text that is not empty.
    pub(crate) fn get_text(&self, name: &str) -> Option<&'a str> {
        self.fields.get(name).and_then(Value::as_str).filter(|text| !text.is_empty())
    }

    pub(crate) fn get_language_code(&self) -> &'a str {
        self.language.unwrap_or(&self.languages.default)
    }

    /// The directory of its file: empty, or with a last `/`.
    pub(crate) fn get_directory(&self) -> &str {
        self.name.rfind('/').and_then(|slash| self.name.get(..=slash)).unwrap_or_default()
    }

    /// Whether its file is in a directory of the page's name.
    pub(crate) fn is_index(&self) -> bool {
        self.suffix.starts_with('/')
    }

    pub(crate) fn is_section(&self) -> bool {
        self.suffix.starts_with("/_index.")
    }

    pub(crate) fn is_mdx(&self) -> bool {
        split_suffix(self.suffix).1.eq_ignore_ascii_case(".mdx")
    }
}
