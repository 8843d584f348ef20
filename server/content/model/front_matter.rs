//! Fields that a generator reads as a page's status or template. Marking a draft in front matter is
//! a translation's only way to be one, since a page has one status.

use serde_json::Value;

use crate::content::{Blueprints, Entry, Fields, Kind, PropertyKeys, Status, is_same_field_name};

/// The template that the first of `keys` in `fields` names.
pub(crate) fn find_template_name<'a>(fields: &'a Fields, keys: &[&str]) -> Option<&'a str> {
    let name = keys.iter().find_map(|key| fields.get(*key)?.as_str().filter(|name| !name.is_empty()))?;
    Some(name.trim_end_matches(".html"))
}

impl Blueprints {
    /// The fields from which an import or sync takes the template of `entry`.
    fn get_template_keys(&self, entry: &Entry) -> &'static [&'static str] {
        match (entry.kind, self.is_kirby) {
            (Kind::Page, false) => self.get_property_keys(entry).template,
            (Kind::File, true) => &["template"],
            _ => &[],
        }
    }

    pub(in crate::content) fn get_property_keys(&self, entry: &Entry) -> PropertyKeys {
        self.generator.get_property_keys(&self.generator.get_document(entry, None))
    }

    /// A field, in any language, that names the template and differs between `before` and `after`.
    pub(in crate::content) fn find_changed_template_key(
        &self,
        before: &Entry,
        after: &Entry,
    ) -> Option<&'static str> {
        fn list_values<'a>(entry: &'a Entry, key: &str) -> Vec<&'a Value> {
            let fields = entry.languages().flat_map(|(_, fields)| fields);
            let mut values: Vec<_> =
                fields.filter(|(name, _)| is_same_field_name(name, key)).map(|(_, value)| value).collect();
            // A translation may repeat the default language's value.
            values.dedup();
            values
        }
        self.get_template_keys(after)
            .iter()
            .copied()
            .find(|key| list_values(before, key) != list_values(after, key))
    }

    /// The template that the fields of `entry` name, if they name one.
    pub(in crate::content) fn find_named_template(&self, entry: &Entry) -> Option<String> {
        let (_, fields) = entry.languages().find(|(_, fields)| !fields.is_empty())?;
        let name = find_template_name(fields, self.get_template_keys(entry))?;
        Some(if self.is_kirby { name.to_lowercase() } else { name.to_owned() })
    }
}

impl Entry {
    /// Makes a Markdown page's status agree with an edit of its front matter, which the generator
    /// would obey.
    pub(in crate::content) fn sync_status_with_front_matter(
        &mut self,
        keys: PropertyKeys,
        old_status: Status,
    ) {
        let status = keys.read_intended_status(&self.fields);
        let is_markdown = self.fields.contains_key("body") || self.source.is_some();
        if is_markdown && status != old_status && (status == Status::Draft || self.status == old_status) {
            self.status = status;
        }
    }

    /// The entry without draft translations, and without the blocks that an editor has hidden in Kirby.
    pub(crate) fn for_visitors(mut self) -> Self {
        fn strip(value: &mut Value) {
            match value {
                Value::Array(items) => {
                    items.retain(|item| item.get("isHidden") != Some(&Value::Bool(true)));
                    items.iter_mut().for_each(strip);
                }
                Value::Object(entries) => entries.values_mut().for_each(strip),
                _ => {}
            }
        }
        self.translations.retain(|_, fields| !is_draft(fields));
        let languages = self.translations.values_mut().chain([&mut self.fields]);
        languages.flat_map(Fields::values_mut).for_each(strip);
        self
    }
}

/// Whether front matter marks its page, or its translation of one, as a draft.
pub(crate) fn is_draft(fields: &Fields) -> bool {
    let is_set = |key: &str, value: &Value| {
        let mut flags = PropertyKeys::COMMON.draft.iter();
        flags.any(|(name, draft)| name.eq_ignore_ascii_case(key) && parse_flag(value) == Some(*draft))
    };
    fields.iter().any(|(key, value)| is_set(key, value))
}

/// Parses `value` as a boolean. Accepts true/false, yes/no, on/off and numbers.
pub(crate) fn parse_flag(value: &Value) -> Option<bool> {
    match value.as_str().map(str::to_lowercase).as_deref() {
        Some("true" | "yes" | "on") => Some(true),
        Some("false" | "no" | "off") => Some(false),
        _ => value.as_bool().or(value.as_f64().map(|number| number != 0.0)),
    }
}
