//! A site's content schema: languages, templates, and the rules of their fields.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use mandate::{Caller, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    actions::{ANY_ROLE, CallerRole},
    entry::is_blank,
};
use crate::content::{AcceptRules, ConfiguredGenerator, Entry, Fields, Kind, Status};
use crate::{accounts::roles::ADMIN, permissions::list_actions};

/// A site's languages and templates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blueprints {
    /// The language of [`Entry::fields`].
    pub(crate) default_language: String,
    /// The other languages. Publishing a translation adds its language.
    pub(crate) languages: Vec<String>,
    /// A page's template by its name, a file's as `files/NAME`, and the site's as `site`.
    pub(crate) templates: BTreeMap<String, Template>,
    /// Whether a page's template is its file's name, and not a key in its front matter.
    #[serde(default)]
    pub(crate) is_kirby: bool,
    #[serde(default)]
    pub(crate) generator: ConfiguredGenerator,
    /// By the keys in [`FieldRule::blocks`].
    #[serde(default)]
    pub(crate) block_types: BTreeMap<String, Template>,
    /// That of the user whom these were loaded for. Without one, every action is allowed.
    #[serde(skip)]
    pub(crate) role: Option<CallerRole>,
}

impl Default for Blueprints {
    fn default() -> Self {
        Self {
            default_language: "en".into(),
            languages: Vec::new(),
            templates: BTreeMap::new(),
            is_kirby: false,
            generator: ConfiguredGenerator::default(),
            block_types: BTreeMap::new(),
            role: None,
        }
    }
}

/// The rules of one kind of page, file or block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Template {
    pub(crate) title: String,
    /// Inferred from the pages, so its rules are hints and are not enforced.
    pub(crate) inferred: bool,
    pub(crate) fields: Vec<FieldRule>,
    /// Advice for the agent.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) hint: Option<String>,
    /// By action and then by role: whether it is allowed, whatever the role says.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) options: BTreeMap<String, BTreeMap<String, bool>>,
    /// The actions that agents cannot take on a block type. In a view, also those that its caller cannot take on an item.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) denied: Vec<String>,
    /// The statuses allowed; any, if empty.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) statuses: Vec<Status>,
    /// The templates that a page can change to.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) alternatives: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) numbering: Option<Numbering>,
    /// The templates for a page's new files, the preferred one first.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) file_templates: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) accept: Option<AcceptRules>,
}

/// What a listed page's order follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Numbering {
    Zero,
    Date { field: String, has_time: bool },
}

/// The name of a rule for every field that has no other.
const ANY_FIELD: &str = "*";

impl Template {
    /// The template of a blueprint that cannot be read. It might hide any field, so it hides all. If it
    /// `may_have_options`, those might forbid any action, so only an admin can take one.
    pub(crate) fn with_all_fields_hidden(title: String, may_have_options: bool) -> Self {
        let forbid = |(_, action): (_, &str)| {
            (action.to_owned(), [(ANY_ROLE.to_owned(), false), (ADMIN.to_owned(), true)].into())
        };
        let options = list_actions().filter(|_| may_have_options).map(forbid).collect();
        Self { title, fields: vec![FieldRule::hiding_undeclared_fields()], options, ..Self::default() }
    }

    pub(crate) fn hides_undeclared_fields(&self) -> bool {
        self.fields.iter().any(FieldRule::matches_any_field)
    }
}

pub(in crate::content) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What one field may hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FieldRule {
    pub(crate) name: String,
    /// A Kirby field type, such as `text`, `number`, `toggle`, `date`, `tags` or `blocks`. One that
    /// is not known takes any value.
    #[serde(rename = "type")]
    pub(crate) kind: String,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) label: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) required: bool,
    /// The values allowed; any, if empty.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) options: Vec<String>,
    /// In characters.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) min_length: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) max_length: Option<usize>,
    /// Of a number, or of the number of items in a list.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) min: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) max: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) min_date: Option<jiff::civil::Date>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) max_date: Option<jiff::civil::Date>,
    /// A regular expression for the whole text.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) pattern: Option<String>,
    /// What stands between the items of a list in a text, if not a comma.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) separator: Option<String>,
    /// The widths that the columns of a layout's row may have, as in `1/2, 1/2`; any, if empty.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) layouts: Vec<String>,
    /// The keys of the block types allowed: a type's name, and perhaps `#` and a number.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) blocks: Vec<String>,
    /// A translation cannot have a value of its own.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) default_language_only: bool,
    /// Advice for the agent.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) hint: Option<String>,
    /// Agents cannot change it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) read_only: bool,
    /// A person with a Kirby account cannot change it either.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) disabled: bool,
    /// The value that a new page, block or file starts with.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) default: Option<Value>,
    /// Agents can neither see nor change it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) hidden: bool,
    /// The fields of a structure's rows, or of an object.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) fields: Vec<FieldRule>,
}

impl FieldRule {
    pub(crate) fn hiding_undeclared_fields() -> Self {
        Self { name: ANY_FIELD.into(), hidden: true, ..Self::default() }
    }
    pub(crate) fn matches_any_field(&self) -> bool {
        self.name == ANY_FIELD
    }

    /// Whether its value is a list of pages, files or users.
    pub(crate) fn holds_references(&self) -> bool {
        ["pages", "files", "users"].contains(&self.kind.as_str())
    }

    /// Whether `rules` protect all that this rule does.
    pub(crate) fn is_protected_by(&self, rules: &[Self]) -> bool {
        let covers = |other: &Self| {
            let is_whole = other.hidden || other.read_only && !self.has_hidden_field();
            is_whole
                || !(self.hidden || self.read_only)
                    && self.fields.iter().all(|inner| inner.is_protected_by(&other.fields))
        };
        !self.has_protected_field() || find_field_rule(rules, &self.name).is_some_and(covers)
    }

    /// Whether it, or a field inside it, is hidden.
    pub(in crate::content) fn has_hidden_field(&self) -> bool {
        self.hidden || self.fields.iter().any(Self::has_hidden_field)
    }

    /// Whether this field or a nested field is hidden or read-only for agents.
    pub(crate) fn has_protected_field(&self) -> bool {
        self.hidden || self.read_only || self.fields.iter().any(Self::has_protected_field)
    }
}

/// Whether the caller is a signed-in person, who is exempt from hidden and read-only rules.
pub(crate) fn is_human_user(caller: &Caller) -> bool {
    caller.agent().is_none() && !caller.is_anonymous()
}

impl Blueprints {
    /// The templates of pages, by name.
    pub(crate) fn page_templates(&self) -> impl Iterator<Item = (&str, &Template)> {
        let all = self.templates.iter().map(|(name, template)| (name.as_str(), template));
        all.filter(|(name, _)| *name != "site" && !name.starts_with("files/"))
    }

    /// The entry's template, or else the one called `default`.
    pub(crate) fn get_template(&self, entry: &Entry) -> Option<&Template> {
        self.find_template(entry.kind, &entry.template).map(|(_, template)| template)
    }

    /// The template `name` for this `kind` of item, or else the one called `default`, with its key.
    pub(in crate::content) fn find_template(&self, kind: Kind, name: &str) -> Option<(&String, &Template)> {
        let find_by_name = |name: &str| match kind {
            Kind::Page => self.templates.get_key_value(name),
            Kind::File => self.templates.get_key_value(&format!("files/{name}")),
            Kind::Site => self.templates.get_key_value("site"),
        };
        find_by_name(name).or_else(|| find_by_name("default"))
    }

    /// The rules that restrict what `caller` may change in `entry`. A signed-in person has none, if they may update it.
    pub(in crate::content) fn get_guards(&self, caller: &Caller, entry: &Entry) -> &[FieldRule] {
        static ALL_READ_ONLY: LazyLock<[FieldRule; 1]> =
            LazyLock::new(|| [FieldRule { name: ANY_FIELD.into(), read_only: true, ..FieldRule::default() }]);
        if self.allows_action(entry.kind, &entry.template, "update") {
            self.get_field_guards(caller, entry)
        } else {
            &*ALL_READ_ONLY
        }
    }

    /// Like [`Self::get_guards`], whatever actions are allowed.
    pub(in crate::content) fn get_field_guards(&self, caller: &Caller, entry: &Entry) -> &[FieldRule] {
        if is_human_user(caller) { &[] } else { self.get_rules(entry) }
    }

    /// The block type called `name`, if `rule` allows it.
    pub(crate) fn find_block_type(&self, rule: &FieldRule, name: &str) -> Option<&Template> {
        self.block_types.get(rule.blocks.iter().find(|key| get_block_type_name(key) == name)?)
    }

    /// The names of the fields, at any depth, that list pages or files.
    pub(in crate::content) fn collect_reference_fields(&self) -> BTreeSet<String> {
        let templates = self.templates.values().chain(self.block_types.values()).filter(|_| self.is_kirby);
        let mut rules: Vec<_> = templates.flat_map(|template| &template.fields).collect();
        let mut names = BTreeSet::new();
        while let Some(rule) = rules.pop() {
            rules.extend(&rule.fields);
            names.extend((rule.holds_references() && rule.kind != "users").then(|| rule.name.clone()));
        }
        names
    }

    pub(in crate::content) fn enable_fields_for_people(&mut self) {
        let templates = self.templates.values_mut().chain(self.block_types.values_mut());
        let mut rules: Vec<_> = templates.flat_map(|template| &mut template.fields).collect();
        while let Some(rule) = rules.pop() {
            rule.disabled = false;
            rules.extend(&mut rule.fields);
        }
    }

    pub(in crate::content) fn remove_hidden_rules(&mut self) {
        fn retain_visible(rules: &mut Vec<FieldRule>) {
            rules.retain(|rule| !rule.hidden);
            rules.iter_mut().for_each(|rule| retain_visible(&mut rule.fields));
        }
        self.templates
            .values_mut()
            .chain(self.block_types.values_mut())
            .for_each(|template| retain_visible(&mut template.fields));
    }

    /// The rules that are enforced for `entry`. Empty if its template is inferred.
    pub(crate) fn get_rules(&self, entry: &Entry) -> &[FieldRule] {
        self.get_template(entry)
            .filter(|template| !template.inferred)
            .map_or(&[], |template| &template.fields)
    }

    /// The entry without its hidden fields.
    pub(in crate::content) fn redact_entry(&self, mut entry: Entry) -> Entry {
        let rules = self.get_rules(&entry);
        remove_hidden_fields(rules, &mut entry.fields);
        entry.translations.values_mut().for_each(|fields| remove_hidden_fields(rules, fields));
        entry
    }

    /// The entry as `caller` may see it.
    pub(in crate::content) fn redact_for_caller(&self, caller: &Caller, entry: Entry) -> Entry {
        match caller {
            _ if !self.can_read(entry.kind, &entry.template) => Entry::new(entry.kind, entry.path),
            _ if is_human_user(caller) => entry,
            _ if caller.is_anonymous() => self.redact_entry(entry).for_visitors(),
            _ => self.redact_entry(entry),
        }
    }

    /// Validates and normalizes `code`. Returns `None` for the default language.
    pub(crate) fn parse_language(&self, code: Option<&str>) -> Result<Option<String>> {
        let is_same_code = |a: &str, b: &str| a.replace('_', "-").eq_ignore_ascii_case(&b.replace('_', "-"));
        let Some(code) = code.filter(|code| !code.is_empty() && !is_same_code(code, &self.default_language))
        else {
            return Ok(None);
        };
        let mut known_codes = self.languages.iter().chain(self.generator.config.languages.list_others());
        if let Some(known) = known_codes.find(|known| is_same_code(known, code)) {
            return Ok(Some(known.clone()));
        }
        let (language, region) = code.split_once(['-', '_']).unwrap_or((code, "aa"));
        let is_valid = (2..=3).contains(&language.len())
            && language.bytes().all(|byte| byte.is_ascii_alphabetic())
            && (2..=8).contains(&region.len())
            && region.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if !is_valid {
            return Err(Error::field("language", "must be a language code, such as de or pt-br"));
        }
        Ok(Some(code.to_ascii_lowercase().replace('_', "-")))
    }
}

pub(in crate::content) fn get_block_type_name(key: &str) -> &str {
    key.split_once('#').map_or(key, |(name, _)| name)
}

/// The rule for the field `name`.
pub(crate) fn find_field_rule<'a>(rules: &'a [FieldRule], name: &str) -> Option<&'a FieldRule> {
    rules.iter().find(|rule| is_same_field_name(&rule.name, name) || rule.matches_any_field())
}

/// Kirby reads a key in any case, and `-` and space as `_`.
pub(crate) fn is_same_field_name(one: &str, other: &str) -> bool {
    let fold = |c: char| if c == '-' || c == ' ' { '_' } else { c.to_ascii_lowercase() };
    one.chars().map(fold).eq(other.chars().map(fold))
}

/// The rows of a structure, or the one object.
pub(in crate::content) fn rows_mut(value: &mut Value) -> Vec<&mut Fields> {
    match value {
        Value::Array(rows) => rows.iter_mut().filter_map(Value::as_object_mut).collect(),
        other => other.as_object_mut().into_iter().collect(),
    }
}

/// Whether `value` is blank or consists of objects. Otherwise any part of it might be a protected cell.
pub(in crate::content) fn is_made_of_rows(value: &Value) -> bool {
    match value {
        Value::Array(rows) => rows.iter().all(Value::is_object),
        other => other.is_object() || is_blank(other),
    }
}

fn remove_hidden_fields(rules: &[FieldRule], fields: &mut Fields) {
    fields.retain(|name, value| {
        let Some(rule) = find_field_rule(rules, name) else { return true };
        if rule.hidden || rule.has_hidden_field() && !is_made_of_rows(value) {
            return false;
        }
        rows_mut(value).into_iter().for_each(|row| remove_hidden_fields(&rule.fields, row));
        true
    });
}
