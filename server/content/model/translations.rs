//! Which fields of a translation are older than the text that they translate.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::content::Entry;

fn compute_digest<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    let mut digest = Sha256::new();
    values.into_iter().for_each(|value| digest.update(value.to_string()));
    hex::encode(digest.finalize().split_at(8).0)
}

impl Entry {
    /// Whether a field that `language` translates has changed since it was translated.
    pub(crate) fn is_outdated(&self, language: &str) -> bool {
        !self.list_outdated_fields(language).is_empty()
    }

    pub(in crate::content) fn list_outdated_fields(&self, language: &str) -> BTreeSet<String> {
        let Some((stored, fields)) = self.translated_from.get(language).zip(self.translations.get(language))
        else {
            return BTreeSet::new();
        };
        let Ok(digests) = serde_json::from_str::<BTreeMap<String, String>>(stored) else {
            // Format version 1 has one digest of all fields. The body is the likeliest to have changed.
            let names: BTreeSet<_> = fields.keys().collect();
            let is_current =
                *stored == compute_digest(names.into_iter().filter_map(|name| self.fields.get(name)));
            let is_suspect =
                |name: &&String| !is_current && (*name == "body" || !fields.contains_key("body"));
            return fields.keys().filter(is_suspect).cloned().collect();
        };
        let is_outdated = |(name, digest): &(String, String)| {
            fields.contains_key(name) && *digest != compute_digest(self.fields.get(name))
        };
        digests.into_iter().filter(is_outdated).map(|(name, _)| name).collect()
    }

    /// Records that all the fields in `language` but the `outdated` ones match the default language as it is now.
    pub(in crate::content) fn mark_translated(&mut self, language: &str, outdated: &BTreeSet<String>) {
        let digest_field = |name: &String| {
            let digest =
                if outdated.contains(name) { String::new() } else { compute_digest(self.fields.get(name)) };
            (name.clone(), Value::from(digest))
        };
        let names: BTreeSet<_> =
            self.translations.get(language).into_iter().flat_map(|fields| fields.keys()).collect();
        let digests: Value = names.into_iter().map(digest_field).collect();
        self.translated_from.insert(language.into(), digests.to_string());
    }

    /// Makes a `change`, such as of a link's target, that no translation has to follow.
    pub(crate) fn change_without_outdating(&mut self, change: impl FnOnce(&mut Self)) {
        let languages = self.translations.keys();
        let outdated: Vec<_> =
            languages.map(|language| (language.clone(), self.list_outdated_fields(language))).collect();
        change(self);
        outdated.iter().for_each(|(language, fields)| self.mark_translated(language, fields));
    }

    /// Removes the translation into `language`. Returns whether it existed.
    pub(in crate::content) fn remove_translation(&mut self, language: &str) -> bool {
        self.translated_from.remove(language);
        self.source.iter_mut().for_each(|source| drop(source.translation_suffixes.remove(language)));
        self.translations.remove(language).is_some()
    }
}
