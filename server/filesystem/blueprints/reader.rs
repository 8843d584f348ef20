//! Collects the fields of a blueprint from its tabs, columns, sections, groups and blocks.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use serde_json::{Value, json};

use super::{
    extends::{UNRESOLVED_KEY, resolve_extends},
    options::{add_block_options, add_options, find_upload_template},
    rules::{build_block_hiding_rules, build_field_rule, get_localized_text, retain_hiding_rules},
};
use crate::{
    content::{FieldRule, Fields, Template},
    filesystem::lowercase_keys,
};

/// Field types that only arrange Kirby's Panel.
const DECORATION: [&str; 8] = ["gap", "line", "headline", "info", "stats", "buttons", "pagelist", "filelist"];

#[derive(Default)]
pub(super) struct BlueprintReader<'a> {
    pub(super) unreadable_stems: HashSet<&'a str>,
    pub(super) files: HashMap<&'a str, Value>,
    is_kirby: bool,
    part_count: Cell<usize>,
    /// The blocks that are being read, since one may hold its own kind.
    open_blocks: RefCell<Vec<String>>,
    /// By key. All the fields that define a block type alike share one.
    block_types: RefCell<BTreeMap<String, Template>>,
    /// For each name of a block type, its different definitions.
    block_definitions: RefCell<HashMap<String, Vec<Fields>>>,
    /// The `fields` at the top of the blueprint that is being read, to which a list of fields can refer.
    field_definitions: RefCell<Fields>,
    /// The templates that it gives to uploads, each with whether a field does so, and not a section.
    upload_templates: RefCell<Vec<(bool, String)>>,
}

impl BlueprintReader<'_> {
    pub(super) fn new(is_kirby: bool) -> Self {
        Self { is_kirby, ..Self::default() }
    }

    pub(super) fn into_block_types(self) -> BTreeMap<String, Template> {
        self.block_types.into_inner()
    }

    pub(super) fn build_template(&self, stem: &str, key: &str) -> Result<Template, String> {
        self.part_count.set(0);
        self.upload_templates.take();
        let blueprint = self.resolve_extends(&stem.into(), 0)?;
        self.field_definitions
            .replace(blueprint.get("fields").and_then(Value::as_object).cloned().unwrap_or_default());
        let mut fields = Vec::new();
        self.collect_rules(&blueprint, 0, &mut fields)?;
        // The first rule that matches a name counts.
        fields.sort_by_key(FieldRule::matches_any_field);
        if !key.starts_with("files/") && fields.iter().all(|rule| rule.name != "title") {
            fields.insert(0, FieldRule { name: "title".into(), kind: "text".into(), ..FieldRule::default() });
        }
        let mut seen_names = HashSet::new();
        fields.retain(|rule| rule.has_protected_field() | seen_names.insert(rule.name.clone()));
        let title = get_localized_text(blueprint.get("title")).unwrap_or_else(|| key.to_owned());
        let mut template = Template { title, fields, ..Template::default() };
        let mut upload_templates = self.upload_templates.take();
        upload_templates.sort_by_key(|(is_field, _)| *is_field);
        for (_, name) in upload_templates {
            if !template.file_templates.contains(&name) {
                template.file_templates.push(name);
            }
        }
        add_options(&mut template, &blueprint, &|part| self.resolve_extends(part, 0))?;
        Ok(template)
    }

    fn resolve_extends(&self, part: &Value, depth: usize) -> Result<Fields, String> {
        let load = |stem: &str| match self.unreadable_stems.contains(stem) {
            true => Err(format!("it extends {stem}, which cannot be read")),
            false => Ok(self.files.get(stem).cloned()),
        };
        resolve_extends(part, depth, &self.part_count, &load)
    }

    /// Records the template that `part`, of type `kind`, gives to the files that are uploaded through it.
    fn record_upload_template(&self, kind: &str, part: &Fields, is_field: bool) {
        let template = find_upload_template(kind, part, is_field);
        self.upload_templates.borrow_mut().extend(template.map(|name| (is_field, name)));
    }

    /// The fields of `part` by name. Kirby 6 also takes a list of names, and of fields that have a `name`.
    fn list_fields(&self, part: &Fields) -> Result<Fields, String> {
        let Some(Value::Array(list)) = part.get("fields") else {
            return Ok(part.get("fields").and_then(Value::as_object).cloned().unwrap_or_default());
        };
        let to_entry = |field: &Value| match field.as_str() {
            Some(name) => Some((name.to_owned(), self.field_definitions.borrow().get(name)?.clone())),
            None => Some((field.get("name")?.as_str()?.to_owned(), field.clone())),
        };
        let fields: Option<Fields> = list.iter().map(to_entry).collect();
        fields.ok_or_else(|| {
            "`fields` must be a mapping from names to fields, and is a list with a field that has no name"
                .into()
        })
    }

    /// Adds the fields of `part`, and of its tabs, columns and sections.
    fn collect_rules(&self, part: &Fields, depth: usize, rules: &mut Vec<FieldRule>) -> Result<(), String> {
        // Kirby's own blocks have no file here either, and hide nothing.
        if part.contains_key(UNRESOLVED_KEY) && self.open_blocks.borrow().is_empty() {
            rules.push(FieldRule::hiding_undeclared_fields());
        }
        for inner in ["tabs", "columns", "sections"].into_iter().filter_map(|key| part.get(key)) {
            let listed = inner.as_array().into_iter().flatten().map(|inner| ("", inner));
            let named = inner.as_object().into_iter().flatten().map(|(name, inner)| (name.as_str(), inner));
            for (name, inner) in listed.chain(named).filter(|(_, inner)| **inner != false) {
                let inner = self.resolve_extends(inner, depth + 1)?;
                self.record_upload_template(
                    inner.get("type").and_then(Value::as_str).unwrap_or(name),
                    &inner,
                    false,
                );
                self.collect_rules(&inner, depth + 1, rules)?;
            }
        }
        self.collect_field_rules(part, depth, rules)
    }

    fn collect_field_rules(
        &self,
        part: &Fields,
        depth: usize,
        rules: &mut Vec<FieldRule>,
    ) -> Result<(), String> {
        for (name, field) in self.list_fields(part)?.iter().filter(|(_, field)| **field != json!(false)) {
            let field = lowercase_keys(self.resolve_extends(field, depth + 1)?);
            let kind = field.get("type").and_then(Value::as_str).unwrap_or(name).to_lowercase();
            self.record_upload_template(&kind, &field, kind != "filelist");
            if kind == "group" {
                self.collect_field_rules(&field, depth + 1, rules)?;
            } else if !DECORATION.contains(&kind.as_str()) {
                let mut rule = build_field_rule(name, &kind, &field, self.is_kirby)
                    .map_err(|reason| format!("the field {name}: {reason}"))?;
                rule.hidden |= field.contains_key(UNRESOLVED_KEY) && !field.contains_key("type");
                self.collect_field_rules(&field, depth + 1, &mut rule.fields)?;
                if let Some(settings) = field.get("settings").filter(|_| rule.kind == "layout") {
                    // A layout row stores its settings under `attrs`.
                    let mut attributes = FieldRule { name: "attrs".into(), ..FieldRule::default() };
                    self.collect_rules(
                        &self.resolve_extends(settings, depth + 1)?,
                        depth + 1,
                        &mut attributes.fields,
                    )?;
                    rule.fields.extend(retain_hiding_rules(vec![attributes]));
                }
                if matches!(rule.kind.as_str(), "blocks" | "layout") {
                    let mut inside = Vec::new();
                    rule.blocks = self.collect_block_rules(field.get("fieldsets"), depth + 1, &mut inside)?;
                    rule.fields.extend(build_block_hiding_rules(&rule.kind, inside));
                }
                rules.push(rule);
            }
        }
        Ok(())
    }

    /// Adds the fields of each kind of block in `fieldsets`, and returns the keys of their types.
    fn collect_block_rules(
        &self,
        fieldsets: Option<&Value>,
        depth: usize,
        rules: &mut Vec<FieldRule>,
    ) -> Result<Vec<String>, String> {
        let by_name = |name: &str| (name.to_owned(), Value::Bool(true));
        let to_entry = |block: &Value| match block.as_str() {
            Some(name) => by_name(name),
            None => (
                block.get("type").and_then(Value::as_str).map_or_else(|| block.to_string(), str::to_owned),
                block.clone(),
            ),
        };
        let fieldsets: Fields = match fieldsets {
            Some(Value::Object(own)) => own.clone(),
            Some(Value::Array(blocks)) => blocks.iter().map(to_entry).collect(),
            // Kirby's default list is in its PHP configuration, and may name any block.
            _ => {
                let stems: BTreeSet<_> = self.files.keys().chain(&self.unreadable_stems).collect();
                stems.iter().filter_map(|stem| stem.strip_prefix("blocks/")).map(by_name).collect()
            }
        };
        let mut keys = Vec::new();
        for (name, block) in fieldsets.into_iter().filter(|(_, block)| *block != false) {
            let block = self.resolve_extends(
                &if block == true { format!("blocks/{name}").into() } else { block },
                depth + 1,
            )?;
            if block.contains_key("fieldsets") {
                keys.extend(self.collect_block_rules(block.get("fieldsets"), depth + 1, rules)?);
                continue;
            }
            let key = self.allocate_block_key(&name, &block);
            keys.push(key.clone());
            if self.open_blocks.borrow().contains(&key) {
                continue;
            }
            let title = get_localized_text(block.get("name").or(block.get("label"))).unwrap_or(name);
            let mut template = Template { title, ..Template::default() };
            self.open_blocks.borrow_mut().push(key.clone());
            let collected = self.collect_rules(&block, depth + 1, &mut template.fields);
            self.open_blocks.borrow_mut().pop();
            collected?;
            add_block_options(&mut template, &block)?;
            rules.extend(template.fields.iter().cloned());
            self.block_types.borrow_mut().entry(key).or_insert(template);
        }
        Ok(keys)
    }

    /// The type's `name`, with a number if another definition has that name, as in `text#2`.
    fn allocate_block_key(&self, name: &str, definition: &Fields) -> String {
        let mut all_definitions = self.block_definitions.borrow_mut();
        let definitions = all_definitions.entry(name.to_owned()).or_default();
        let index = definitions.iter().position(|known| known == definition).unwrap_or_else(|| {
            definitions.push(definition.clone());
            definitions.len() - 1
        });
        if index == 0 { name.to_owned() } else { format!("{name}#{}", index + 1) }
    }
}
