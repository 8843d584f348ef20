//! Checks the blocks that an edit adds or changes against their block types.

use std::collections::{HashMap, HashSet};

use mandate::FieldErrors;
use serde_json::Value;

use super::{
    authorize::list_protected_values,
    field_validator::{FieldValidator, parse_nested_json},
};
use crate::content::{
    Blueprints, FieldRule, Fields, block_id, find_field_rule,
    model::{blocks::get_nested_blocks, blueprints::get_block_type_name},
};

/// The validation of one top-level field.
pub(super) struct BlockValidator<'a> {
    blueprints: &'a Blueprints,
    in_person: bool,
    /// The blocks and layout rows that the field had, at any depth.
    old_blocks: HashSet<Value>,
    old_blocks_by_id: HashMap<String, Value>,
}

impl<'a> BlockValidator<'a> {
    pub(super) fn new(blueprints: &'a Blueprints, in_person: bool, old_value: Option<&Value>) -> Self {
        let mut validator =
            Self { blueprints, in_person, old_blocks: HashSet::new(), old_blocks_by_id: HashMap::new() };
        old_value.into_iter().for_each(|value| validator.collect_old_blocks(value));
        validator
    }

    fn collect_old_blocks(&mut self, value: &Value) {
        match &*parse_nested_json(value) {
            Value::Array(items) => items.iter().for_each(|item| self.collect_old_blocks(item)),
            block @ Value::Object(members) => {
                if members.contains_key("type") || members.contains_key("columns") {
                    self.old_blocks_by_id.extend(block_id(block).map(|id| (id.to_owned(), block.clone())));
                    self.old_blocks.insert(block.clone());
                }
                members.values().for_each(|member| self.collect_old_blocks(member));
            }
            _ => {}
        }
    }

    /// Checks the blocks in `value`, which `rule` describes, at any depth.
    pub(super) fn validate_value(
        &self,
        rule: &FieldRule,
        value: &Value,
        name: &str,
        errors: &mut FieldErrors,
    ) {
        let value = parse_nested_json(value);
        let rows = value.as_array().map_or(std::slice::from_ref(&*value), Vec::as_slice);
        for (index, row) in
            rows.iter().enumerate().filter(|(_, row)| row.is_object() && !self.old_blocks.contains(row))
        {
            let name = &format!("{name}[{index}]");
            match rule.kind.as_str() {
                _ if rule.blocks.is_empty() => {
                    self.validate_cells(&rule.fields, row.as_object(), name, errors)
                }
                "layout" => self.validate_layout_row(rule, row, name, errors),
                _ => self.validate_block(rule, row, name, errors),
            }
        }
    }

    fn validate_cells(
        &self,
        rules: &[FieldRule],
        cells: Option<&Fields>,
        name: &str,
        errors: &mut FieldErrors,
    ) {
        for (key, cell) in cells.into_iter().flatten() {
            if let Some(rule) = find_field_rule(rules, key) {
                self.validate_value(rule, cell, &format!("{name}.{key}"), errors);
            }
        }
    }

    fn find_old_block(&self, block: &Value) -> Option<&Value> {
        self.old_blocks_by_id.get(block_id(block)?).filter(|old| old.get("type") == block.get("type"))
    }

    fn validate_layout_row(&self, rule: &FieldRule, row: &Value, name: &str, errors: &mut FieldErrors) {
        let format_widths = |row: &Value| {
            let widths = get_nested_blocks(row)
                .iter()
                .map(|column| column.get("width").and_then(Value::as_str).unwrap_or("1/1"));
            widths.collect::<Vec<_>>().join(",")
        };
        let widths = format_widths(row);
        let is_offered =
            rule.layouts.is_empty() || rule.layouts.iter().any(|layout| layout.replace(' ', "") == widths);
        if row.get("columns").is_none() {
            errors.add(name, "must be a row with `columns`. To add a block, name a column with `into`");
        } else if !is_offered && self.find_old_block(row).map(format_widths) != Some(widths) {
            errors
                .add(name, format!("must have columns whose widths are one of: {}", rule.layouts.join("; ")));
        }
        let blocks = get_nested_blocks(row).iter().flat_map(get_nested_blocks);
        blocks
            .filter(|block| !self.old_blocks.contains(block))
            .for_each(|block| self.validate_block(rule, block, name, errors));
    }

    fn validate_block(&self, rule: &FieldRule, block: &Value, name: &str, errors: &mut FieldErrors) {
        let old_block = self.find_old_block(block);
        let type_name = block.get("type").and_then(Value::as_str).unwrap_or_default();
        let find_addable_type = |name: &str| {
            self.blueprints
                .find_block_type(rule, name)
                .filter(|block_type| self.in_person || block_type.denied.is_empty())
        };
        if old_block.is_none() && find_addable_type(type_name).is_none() {
            let names = rule
                .blocks
                .iter()
                .map(|key| get_block_type_name(key))
                .filter(|name| find_addable_type(name).is_some());
            return errors.add(
                format!("{name}.type"),
                format!("must be one of: {}", names.collect::<Vec<_>>().join(", ")),
            );
        }
        let Some(block_type) = self.blueprints.find_block_type(rule, type_name) else { return };
        let rules = &block_type.fields;
        let no_content = Fields::new();
        let content = block.get("content").and_then(Value::as_object).unwrap_or(&no_content);
        let old_content = old_block.and_then(|old| old.get("content")?.as_object());
        let name = &format!("{name}.content");
        let validator = FieldValidator { in_person: self.in_person, has_language_fallback: false };
        validator.validate_fields(rules, old_content, content, &format!("{name}."), errors);
        for key in
            content.keys().chain(old_content.into_iter().flat_map(Fields::keys)).filter(|_| !self.in_person)
        {
            let old_value = old_content.and_then(|old| old.get(key));
            if list_protected_values(rules, key, old_value)
                != list_protected_values(rules, key, content.get(key))
            {
                return errors.add(format!("{name}.{key}"), "is read-only for agents");
            }
        }
        self.validate_cells(rules, Some(content), name, errors);
    }
}
