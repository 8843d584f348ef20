//! The front matter that a generator reads as a page's status, order, template and dates.

use mandate::Timestamp;
use serde_json::Value;

use crate::content::{Fields, Status, is_draft, parse_flag};

/// A nested key is a list of names. An empty list means that the generator has no such property.
#[derive(Clone, Copy)]
pub(crate) struct PropertyKeys {
    /// Each key with the value that means draft. The first is the one to write.
    pub(crate) draft: &'static [(&'static str, bool)],
    pub(crate) unlisted: &'static [&'static str],
    /// The text that means unlisted, if that key is not a flag.
    pub(crate) unlisted_text: Option<&'static str>,
    pub(crate) order: &'static [&'static str],
    /// Alternative keys. The first is the one to write.
    pub(crate) template: &'static [&'static str],
    pub(crate) template_extension: &'static str,
    /// Whether `default` is a template's name, and not the lack of one.
    pub(crate) has_default_template: bool,
    pub(crate) ignores_case: bool,
}

impl PropertyKeys {
    pub(crate) const NONE: Self = Self {
        draft: &[],
        unlisted: &[],
        unlisted_text: None,
        order: &[],
        template: &[],
        template_extension: "",
        has_default_template: false,
        ignores_case: false,
    };

    /// The keys of Hugo, Jekyll and Zola together.
    pub(crate) const COMMON: Self = Self {
        draft: &[("draft", true), ("published", false)],
        order: &["weight"],
        template: &["layout", "template", "type"],
        template_extension: ".html",
        has_default_template: true,
        ignores_case: true,
        ..Self::NONE
    };

    pub(crate) fn is_same_key(&self, one: &str, other: &str) -> bool {
        one == other || self.ignores_case && one.eq_ignore_ascii_case(other)
    }

    /// The key in `fields` that is read as `name`, or else `name`.
    fn resolve_key<'a>(&self, fields: &'a Fields, name: &'a str) -> &'a str {
        let matching = fields.keys().find(|key| self.is_same_key(key, name));
        matching.map_or(name, String::as_str)
    }

    fn get_value<'a>(&self, fields: &'a Fields, keys: &[&str]) -> Option<&'a Value> {
        let (first, rest) = keys.split_first()?;
        let value = fields.get(self.resolve_key(fields, first))?;
        if rest.is_empty() { Some(value) } else { self.get_value(value.as_object()?, rest) }
    }

    /// `None` removes the key, and a table that this leaves empty.
    fn set_value(&self, fields: &mut Fields, keys: &[&str], value: Option<Value>) {
        let Some((first, rest)) = keys.split_first() else { return };
        let key = self.resolve_key(fields, first).to_owned();
        let value = if rest.is_empty() {
            value
        } else {
            let mut table = fields.get(&key).and_then(Value::as_object).cloned().unwrap_or_default();
            self.set_value(&mut table, rest, value);
            (!table.is_empty()).then(|| table.into())
        };
        match value {
            Some(value) => fields.insert(key, value),
            None => fields.shift_remove(&key),
        };
    }

    fn is_unlisted(&self, fields: &Fields) -> bool {
        self.get_value(fields, self.unlisted).is_some_and(|value| match self.unlisted_text {
            Some(text) => value == text,
            None => parse_flag(value) == Some(true),
        })
    }

    pub(crate) fn read_status(&self, fields: &Fields) -> Status {
        let is_set =
            |(key, draft): &(&str, bool)| self.get_value(fields, &[key]).and_then(parse_flag) == Some(*draft);
        if self.draft.iter().any(is_set) {
            Status::Draft
        } else if self.is_unlisted(fields) {
            Status::Unlisted
        } else {
            Status::Listed
        }
    }

    /// An edit that sets another generator's draft key means a draft too.
    pub(crate) fn read_intended_status(&self, fields: &Fields) -> Status {
        if is_draft(fields) { Status::Draft } else { self.read_status(fields) }
    }

    pub(crate) fn write_unlisted(&self, fields: &mut Fields, is_unlisted: bool) {
        if self.is_unlisted(fields) != is_unlisted {
            let value = self.unlisted_text.map_or(Value::Bool(true), Value::from);
            self.set_value(fields, self.unlisted, is_unlisted.then_some(value));
        }
    }

    pub(crate) fn read_order(&self, fields: &Fields) -> Option<i64> {
        self.get_value(fields, self.order).and_then(Self::parse_order)
    }

    pub(crate) fn parse_order(value: &Value) -> Option<i64> {
        let truncated = || value.as_f64().map(|number| number as i64);
        value.as_i64().or_else(truncated).or_else(|| value.as_str()?.parse().ok())
    }

    pub(crate) fn write_order(&self, fields: &mut Fields, order: Option<i64>) {
        self.set_value(fields, self.order, order.map(Value::from));
    }

    /// Writes the name `template` under `key`.
    pub(crate) fn write_template(&self, fields: &mut Fields, key: &str, template: &str) {
        let needs_extension = key == "template" && !template.ends_with(self.template_extension);
        let extension = if needs_extension { self.template_extension } else { "" };
        match template == "default" && !self.has_default_template {
            true => fields.shift_remove(key),
            false => fields.insert(key.into(), format!("{template}{extension}").into()),
        };
    }

    /// The key in `fields` that names the template.
    pub(crate) fn find_template_key(&self, fields: &Fields) -> Option<&'static str> {
        self.template.iter().copied().find(|key| fields.get(*key).is_some_and(Value::is_string))
    }
}

/// A time range. A bound of `None` is unbounded.
#[derive(Default)]
pub(crate) struct PublishPeriod {
    pub(crate) from: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
}

impl PublishPeriod {
    pub(crate) fn contains(&self, now: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= now) && self.until.is_none_or(|until| now < until)
    }

    pub(crate) fn find_next_change(&self, now: Timestamp) -> Option<Timestamp> {
        self.from.into_iter().chain(self.until).filter(|date| *date > now).min()
    }
}
