//! Gives each value that an edit changes the form in which Kirby stores a field of its type.

use std::collections::HashSet;

use mandate::{Error, Result, generate_id};
use serde_json::Value;

use crate::{
    content::{
        Address, AddressKind, Blueprints, EditContext, Entry, FieldRule, Fields, Kind, PagePath, SiteLookup,
        find_field_rule, is_same_field_name, list_references,
    },
    filesystem::{is_uuid_reference, serialize_spyc},
};

/// The most references of one edit that are looked up.
const MAX_REFERENCE_COUNT: usize = 1000;

pub(super) struct ValueEncoder<'a> {
    blueprints: &'a Blueprints,
    site: &'a mut dyn SiteLookup,
    /// The page whose files a bare file name means.
    page: PagePath,
    /// The values that the item had, at any depth, each with its field's name. They are in their stored form.
    old_values: HashSet<(String, &'a Value)>,
    old_references: HashSet<&'a str>,
    lookup_count: usize,
}

impl<'a> ValueEncoder<'a> {
    pub(super) fn encode_entry(entry: &mut Entry, context: &'a mut EditContext) -> Result<()> {
        let blueprints = context.blueprints;
        let page =
            entry.path.parent().filter(|_| entry.kind == Kind::File).unwrap_or_else(|| entry.path.clone());
        let mut encoder = Self {
            blueprints,
            site: context.site,
            page,
            old_values: HashSet::new(),
            old_references: HashSet::new(),
            lookup_count: 0,
        };
        let old_fields = context.before.into_iter().flat_map(Entry::languages).flat_map(|(_, fields)| fields);
        old_fields.for_each(|(name, value)| encoder.collect_old_values(name, value));
        let rules = blueprints.get_rules(entry);
        let mut outcome = Ok(());
        entry.change_without_outdating(|entry| {
            let mut languages = entry.translations.values_mut().chain([&mut entry.fields]);
            outcome = languages.try_for_each(|fields| encoder.encode_top_level_fields(rules, fields));
        });
        outcome
    }

    fn collect_old_values(&mut self, name: &str, value: &'a Value) {
        self.old_values.insert((normalize_name(name), value));
        match value {
            Value::Array(items) => {
                self.old_references.extend(list_references(value));
                items.iter().for_each(|item| self.collect_old_values(name, item));
            }
            Value::Object(members) => {
                members.iter().for_each(|(name, member)| self.collect_old_values(name, member))
            }
            Value::String(text) if text.starts_with("- ") => {
                self.old_references.extend(list_references(value))
            }
            _ => {}
        }
    }

    /// In a text file, a list of texts has commas between them unless it is YAML already, or has only UUIDs.
    fn encode_top_level_fields(&mut self, rules: &[FieldRule], fields: &mut Fields) -> Result<()> {
        self.encode_fields(rules, fields)?;
        for (name, value) in fields {
            let is_yaml = find_field_rule(rules, name)
                .is_some_and(|rule| rule.holds_references() || rule.kind == "entries");
            let has_plain_items = value.as_array().is_some_and(|items| !items.iter().all(is_uuid_reference));
            if is_yaml && has_plain_items {
                *value = serialize_spyc(value).trim_end().into();
            }
        }
        Ok(())
    }

    fn encode_fields(&mut self, rules: &[FieldRule], fields: &mut Fields) -> Result<()> {
        for (name, value) in fields {
            if let Some(rule) = find_field_rule(rules, name) {
                self.encode_value(rule, value)?;
            }
        }
        Ok(())
    }

    fn encode_value(&mut self, rule: &FieldRule, value: &mut Value) -> Result<()> {
        let is_old = self.old_values.contains(&(normalize_name(&rule.name), &*value));
        match value {
            _ if rule.hidden || is_old => {}
            Value::Array(_) | Value::String(_) if rule.holds_references() => {
                let references =
                    list_references(value).into_iter().map(|item| self.resolve_reference(rule, item));
                *value = references.collect::<Result<Vec<_>>>()?.into();
            }
            Value::String(path) if rule.kind == "link" && path.starts_with('/') => {
                let pages = FieldRule { kind: "pages".into(), ..rule.clone() };
                *path = self.resolve_reference(&pages, path)?;
            }
            Value::Array(items) if ["tags", "multiselect", "checkboxes"].contains(&rule.kind.as_str()) => {
                let separator = rule.separator.as_deref().unwrap_or(",");
                let texts: Vec<_> = items
                    .iter()
                    .map(|item| item.as_str().map_or_else(|| item.to_string(), str::to_owned))
                    .collect();
                if texts.iter().any(|text| text.contains(separator)) {
                    return Err(Error::field(
                        &rule.name,
                        format!("cannot have {separator:?} in an item: Kirby would split it there"),
                    ));
                }
                *value = texts.join(&format!("{separator} ")).into();
            }
            Value::Array(rows) => rows.iter_mut().try_for_each(|row| self.encode_value(rule, row))?,
            Value::Object(row) if rule.blocks.is_empty() => self.encode_fields(&rule.fields, row)?,
            Value::Object(block) => {
                let block_type =
                    block.get("type").and_then(|name| self.blueprints.find_block_type(rule, name.as_str()?));
                let is_new = !block.get("id").is_some_and(|id| self.old_values.contains(&("id".into(), id)));
                // Kirby's Panel would give it another id each time, and no merge could follow it.
                block.entry("id").or_insert_with(|| generate_id().into());
                if let Some((block_type, Value::Object(content))) =
                    block_type.zip(block.get_mut("content")).filter(|_| is_new)
                {
                    add_defaults(&block_type.fields, content);
                }
                for (key, member) in block {
                    match (key.as_str(), member, block_type) {
                        ("content", Value::Object(content), Some(block_type)) => {
                            self.encode_fields(&block_type.fields, content)?
                        }
                        ("columns" | "blocks", inner, _) => self.encode_value(rule, inner)?,
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The UUID of the page or file that `item` names, or its id if it has no UUID.
    fn resolve_reference(&mut self, rule: &FieldRule, item: &str) -> Result<String> {
        if rule.kind == "users" || self.old_references.contains(item) {
            return Ok(item.to_owned());
        }
        self.lookup_count += 1;
        if self.lookup_count > MAX_REFERENCE_COUNT {
            return Err(Error::field(
                &rule.name,
                format!("has too many new items: one edit adds at most {MAX_REFERENCE_COUNT}"),
            ));
        }
        let kind = if rule.kind == "files" { Kind::File } else { Kind::Page };
        let address = match item {
            _ if item.contains("://") => Address::new(AddressKind::Uuid, item),
            _ if kind == Kind::File && !item.contains('/') => {
                Address::new(AddressKind::Path, self.page.prefix() + item)
            }
            _ => Address::new(AddressKind::Path, format!("/{}", item.trim_matches('/'))),
        };
        let target = self.site.find_entry(&address)?.filter(|target| target.kind == kind);
        let target = target.ok_or_else(|| {
            Error::field(&rule.name, format!("names {item:?}, and there is no such {kind}"))
        })?;
        Ok(match target.fields.get("uuid").and_then(Value::as_str) {
            Some(uuid) => format!("{kind}://{uuid}"),
            None if kind == Kind::File && target.path.parent().as_ref() == Some(&self.page) => {
                target.path.name().to_owned()
            }
            None => target.path.as_str().trim_start_matches('/').to_owned(),
        })
    }
}

/// Adds the default of each field that is missing, and that the edit could have set itself.
pub(super) fn add_defaults(rules: &[FieldRule], fields: &mut Fields) {
    for rule in rules.iter().filter(|rule| !rule.has_protected_field()) {
        let is_relative_time = ["date", "time"].contains(&rule.kind.as_str());
        let default = rule
            .default
            .as_ref()
            .filter(|value| !value.is_null() && !is_relative_time && !rule.holds_references());
        if let Some(default) = default
            && !fields.keys().any(|name| is_same_field_name(name, &rule.name))
        {
            fields.insert(rule.name.to_lowercase(), default.clone());
        }
    }
}

fn normalize_name(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', ' '], "_")
}
