//! The content data model. Pages, files and the site's own fields share one shape, so that they
//! are staged, merged, published and reverted by the same code.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id::{ItemId, RevisionId};
use crate::content::{Blob, PagePath, SourceFormat, text::markdown::find_first_heading};

/// The most text in all the languages of one page.
pub(in crate::content) const MAX_ENTRY_BYTES: usize = 16 << 20;

/// Named values, in order. A Markdown body is the field `body`.
pub(crate) type Fields = serde_json::Map<String, Value>;

/// Declares an enum that is a string in JSON and in the database.
macro_rules! word_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema, diesel::deserialize::FromSqlRow)]
        pub(crate) enum $name { $($(#[$about])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub(crate) fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl<DB: diesel::backend::Backend> diesel::deserialize::FromSql<diesel::sql_types::Text, DB> for $name
        where
            String: diesel::deserialize::FromSql<diesel::sql_types::Text, DB>,
        {
            fn from_sql(raw: DB::RawValue<'_>) -> diesel::deserialize::Result<Self> {
                Ok(serde_json::from_value(String::from_sql(raw)?.into())?)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(in crate::content) use word_enum;

word_enum! {
    /// What an entry is. There is one site, and its path is `/`.
    Kind { Page = "page", File = "file", Site = "site" }
}
word_enum! {
    /// Visitors see no draft, and menus show only listed pages.
    Status { Draft = "draft", Unlisted = "unlisted", Listed = "listed" }
}

/// One state of a page, a file or the site.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) kind: Kind,
    /// A file's is its page's path and its name. No page need exist at a parent's path.
    pub(crate) path: PagePath,
    pub(crate) template: String,
    pub(crate) status: Status,
    /// The sort order among its siblings.
    pub(crate) order: Option<i64>,
    /// In the default language.
    pub(crate) fields: Fields,
    /// By language code. A field that one lacks falls back to the default language.
    pub(crate) translations: BTreeMap<String, Fields>,
    /// For each translation, the digests of the fields that it was made from.
    pub(crate) translated_from: BTreeMap<String, String>,
    /// A file's bytes.
    pub(crate) blob: Option<Blob>,
    /// For a page of a site whose generator is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<SourceFormat>,
    /// In the revision of a deletion: the page that its path redirects to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) successor: Option<ItemId>,
}

impl Entry {
    /// Listed, with the template `default` and no fields.
    pub(crate) fn new(kind: Kind, path: PagePath) -> Self {
        Self {
            kind,
            path,
            template: "default".into(),
            status: Status::Listed,
            order: None,
            fields: Fields::new(),
            translations: BTreeMap::new(),
            translated_from: BTreeMap::new(),
            blob: None,
            source: None,
            successor: None,
        }
    }

    /// The fields as a reader of `language` gets them; `None` is the default language.
    pub(crate) fn fields_in(&self, language: Option<&str>) -> Fields {
        let mut fields = self.fields.clone();
        let translation = language.and_then(|language| self.translations.get(language));
        fields.extend(translation.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())));
        fields
    }

    /// The fields that are stored for `language`, without fall-back.
    pub(crate) fn own_fields(&self, language: Option<&str>) -> Option<&Fields> {
        language.map_or(Some(&self.fields), |language| self.translations.get(language))
    }

    pub(in crate::content) fn own_fields_mut(&mut self, language: Option<&str>) -> &mut Fields {
        match language {
            Some(language) => self.translations.entry(language.into()).or_default(),
            None => &mut self.fields,
        }
    }

    /// Each language with its own fields, the default first.
    pub(crate) fn languages(&self) -> impl Iterator<Item = (Option<&str>, &Fields)> {
        let translations =
            self.translations.iter().map(|(language, fields)| (Some(language.as_str()), fields));
        std::iter::once((None, &self.fields)).chain(translations)
    }

    /// Its `title` field on one line, or else its first heading, or else its name.
    pub(crate) fn title(&self, language: Option<&str>) -> String {
        let own = |language| {
            let fields = self.own_fields(language)?;
            let title = fields.iter().find(|(name, _)| name.eq_ignore_ascii_case("title"));
            let title = title.and_then(|(_, title)| title.as_str()).filter(|title| !title.is_empty());
            title.map(str::to_owned).or_else(|| find_first_heading(fields.get("body")?.as_str()?))
        };
        let name = match self.kind {
            Kind::Site => "Site",
            _ if self.path.is_root() => "Home",
            _ => self.path.name(),
        };
        let title = own(language).or_else(|| own(None)).unwrap_or_else(|| name.to_owned());
        title.chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }

    /// The number of words that only one of the two entries has, counting repetitions.
    pub(crate) fn measure_word_distance(&self, other: &Self) -> usize {
        let mut balances: std::collections::HashMap<&str, isize> = Default::default();
        for (entry, sign) in [(self, 1), (other, -1)] {
            let values = entry.languages().flat_map(|(_, fields)| fields.values());
            for word in values.flat_map(collect_texts).flat_map(str::split_whitespace) {
                *balances.entry(word).or_default() += sign;
            }
        }
        balances.into_values().map(isize::unsigned_abs).sum()
    }

    /// The bytes of the strings in all its fields.
    pub(crate) fn count_text_bytes(&self) -> usize {
        let values = self.languages().flat_map(|(_, fields)| fields.values());
        values.flat_map(collect_texts).map(str::len).sum()
    }

    pub(crate) fn is_image(&self) -> bool {
        self.kind == Kind::File && crate::content::media_type(self.path.name()).starts_with("image/")
    }
}

/// A page or file at one revision.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub(crate) id: ItemId,
    pub(crate) revision: RevisionId,
    /// Whether it is a sample that nobody has edited.
    pub(crate) sample: bool,
    pub(crate) entry: Entry,
}

/// Whether `value` is null, whitespace, or an empty list or object.
pub(in crate::content) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(list) => list.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Whether `key` is a block's `id`, `type` or `width`. These are not text, so searches and replacements skip them.
fn is_structural_key(object: &Fields, key: &str) -> bool {
    object.contains_key("id") && matches!(key, "id" | "type" | "width")
}

/// Collects the strings in `value` recursively.
pub(in crate::content) fn collect_texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(list) => list.iter().flat_map(collect_texts).collect(),
        Value::Object(map) => map
            .iter()
            .filter(|(key, _)| !is_structural_key(map, key))
            .flat_map(|(_, value)| collect_texts(value))
            .collect(),
        _ => Vec::new(),
    }
}

/// Like [`collect_texts`], with mutable references. `skip_code` excludes code blocks.
pub(in crate::content) fn collect_texts_mut(value: &mut Value, skip_code: bool) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(list) => list.iter_mut().flat_map(|value| collect_texts_mut(value, skip_code)).collect(),
        Value::Object(map) if skip_code && map.get("type").is_some_and(|kind| kind == "code") => Vec::new(),
        Value::Object(map) => {
            let is_structural: Vec<bool> = map.keys().map(|key| is_structural_key(map, key)).collect();
            let content = map.values_mut().zip(is_structural).filter(|(_, is_structural)| !is_structural);
            content.flat_map(|(value, _)| collect_texts_mut(value, skip_code)).collect()
        }
        _ => Vec::new(),
    }
}

/// The id of a block, or of a layout's row or column.
pub(crate) fn block_id(value: &Value) -> Option<&str> {
    value.get("id")?.as_str()
}
