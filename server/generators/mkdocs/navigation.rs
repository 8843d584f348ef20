//! The keys of `mkdocs.yml` that are fields of the site: `nav`, and `redirect_maps` of the redirects plugin.

use serde_json::{Value, json};

use crate::{
    content::{Fields, is_script_url},
    generators::shared::{
        config::has_extension,
        links::{is_relative, join_path},
    },
};

pub(super) const NAV: &str = "nav";
pub(super) const REDIRECT_MAPS: &str = "redirect_maps";
pub(super) const REDIRECT_PLUGIN: &str = "redirects";

/// The name and the options of each item of `list`, which is `plugins` or `markdown_extensions`.
pub(super) fn list_plugins(list: Option<&Value>) -> Vec<(&str, &Value)> {
    match list {
        Some(Value::String(name)) => vec![(name, &Value::Null)],
        Some(Value::Object(table)) => table.iter().map(|(name, options)| (name.as_str(), options)).collect(),
        Some(Value::Array(items)) => items.iter().flat_map(|item| list_plugins(Some(item))).collect(),
        _ => Vec::new(),
    }
}

pub(super) fn is_page_name(text: &str) -> bool {
    is_relative(text) && has_extension(text.split('#').next().unwrap_or(text), &["md", "markdown"])
}

pub(super) fn read_site_fields(config: &Value) -> Fields {
    let plugin = list_plugins(config.get("plugins")).into_iter().find(|(name, _)| *name == REDIRECT_PLUGIN);
    let values =
        [(NAV, config.get(NAV)), (REDIRECT_MAPS, plugin.and_then(|(_, options)| options.get(REDIRECT_MAPS)))];
    values
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value.filter(|value| !value.is_null())?.clone())))
        .collect()
}

fn find_redirect_options(plugins: &mut Value) -> Option<&mut Value> {
    if plugins == REDIRECT_PLUGIN {
        *plugins = json!({ REDIRECT_PLUGIN: null });
    }
    match plugins {
        Value::Array(items) => items.iter_mut().find_map(find_redirect_options),
        _ => plugins.get_mut(REDIRECT_PLUGIN),
    }
}

pub(super) fn write_site_fields(config: &mut Value, fields: &Fields) {
    let old = read_site_fields(config);
    let Some(config) = config.as_object_mut() else { return };
    if old.get(NAV) != fields.get(NAV) {
        match fields.get(NAV) {
            Some(navigation) => config.insert(NAV.into(), navigation.clone()),
            None => config.shift_remove(NAV),
        };
    }
    if old.get(REDIRECT_MAPS) != fields.get(REDIRECT_MAPS)
        && let Some(options) = config.get_mut("plugins").and_then(find_redirect_options)
    {
        let mut table = options.as_object().cloned().unwrap_or_default();
        table.insert(REDIRECT_MAPS.into(), fields.get(REDIRECT_MAPS).cloned().unwrap_or(json!({})));
        *options = table.into();
    }
}

/// Removes the entries for the file `name` below `value`, and the sections that this empties. Returns whether `value` stays.
pub(super) fn retain_other_pages(value: &mut Value, name: &str) -> bool {
    match value {
        Value::String(target) => join_path("", target.split('#').next().unwrap_or_default()) != name,
        Value::Array(items) if !items.is_empty() => {
            items.retain_mut(|item| retain_other_pages(item, name));
            !items.is_empty()
        }
        Value::Object(table) if !table.is_empty() => {
            table.retain(|_, item| retain_other_pages(item, name));
            !table.is_empty()
        }
        _ => true,
    }
}

/// Themes print titles and targets without escaping them, and the redirects plugin puts a target into a script.
fn is_plain_text(text: &str) -> bool {
    !text.contains(['<', '>', '"', '\\']) && !is_script_url(text)
}

fn is_navigation_item(item: &Value) -> bool {
    match item {
        Value::String(target) => is_plain_text(target),
        Value::Array(items) => items.iter().all(|item| !item.is_array() && is_navigation_item(item)),
        Value::Object(table) => {
            table.len() == 1
                && table.iter().all(|(title, item)| is_plain_text(title) && is_navigation_item(item))
        }
        _ => false,
    }
}

pub(super) fn check_site_fields(fields: &Fields) -> Vec<(String, String)> {
    let is_redirect = |(old, new): (&String, &Value)| {
        is_page_name(old)
            && join_path("", old) == *old
            && !old.starts_with('.')
            && new.as_str().is_some_and(is_plain_text)
    };
    let mut problems = Vec::new();
    if fields.get(NAV).is_some_and(|navigation| !navigation.is_array() || !is_navigation_item(navigation)) {
        let form = "must be a list, each item a file name or an object with one title and its file name or list, without < > or quotes";
        problems.push((NAV.into(), form.into()));
    }
    if fields
        .get(REDIRECT_MAPS)
        .is_some_and(|map| !map.as_object().is_some_and(|map| map.iter().all(is_redirect)))
    {
        problems.push((
            REDIRECT_MAPS.into(),
            r#"must map old file names to new ones, such as {"old.md": "guide/new.md"}"#.into(),
        ));
    }
    problems
}
