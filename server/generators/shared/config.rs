//! Reads configuration files, and the values in them.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use jiff::tz::TimeZone;
use mandate::{Error, Result};
use serde_json::Value;

use crate::{
    content::{Fields, parse_flag},
    filesystem::{lowercase_keys, read_data, read_project_file},
};

const SCRIPT_EXTENSIONS: [&str; 7] = ["js", "jsx", "ts", "tsx", "mjs", "cjs", "mts"];

pub(crate) fn has_extension(name: &str, extensions: &[&str]) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| extensions.contains(&extension.to_lowercase().as_str()))
}

pub(crate) fn is_script(name: &str) -> bool {
    has_extension(name, &SCRIPT_EXTENSIONS)
}

/// The first script in `root` whose name is `stem` and an extension, with its text.
pub(crate) fn read_config_script(root: &Path, stem: &str) -> Result<Option<(String, String)>> {
    let Some(file) = find_file(root, SCRIPT_EXTENSIONS.map(|extension| format!("{stem}.{extension}"))) else {
        return Ok(None);
    };
    let text = String::from_utf8_lossy(&read_config_bytes(root, &file)?).into_owned();
    Ok(Some((file, text)))
}

/// The first of the files `names` that is in `root`.
pub(crate) fn find_file(root: &Path, names: impl IntoIterator<Item = impl Into<String>>) -> Option<String> {
    names.into_iter().map(Into::into).find(|name| root.join(name).is_file())
}

/// The bytes of the configuration file `name`.
pub(crate) fn read_config_bytes(root: &Path, name: &str) -> Result<Vec<u8>> {
    read_project_file(&root.join(name)).map_err(|error| build_config_error(&format!("{name}: {error}")))
}

/// The value in the TOML, YAML or JSON file `name`.
pub(crate) fn read_config_value(root: &Path, name: &str) -> Result<Value> {
    let value = read_data(name, &read_config_bytes(root, name)?);
    value.map_err(|error| build_config_error(&format!("{name}:{}: {}", error.line, error.message)))
}

/// Like [`read_config_value`] for a table, with its own keys in lower case.
pub(crate) fn read_config_table(root: &Path, name: &str) -> Result<Fields> {
    Ok(match read_config_value(root, name)? {
        Value::Object(table) => lowercase_keys(table),
        _ => Fields::new(),
    })
}

fn build_config_error(cause: &str) -> Error {
    Error::invalid(format!("Cannot tell what the site keeps unpublished without its configuration. {cause}"))
}

/// The value of the key that equals `name` in any letter case.
pub(crate) fn get_ignoring_case<'a>(fields: &'a Fields, name: &str) -> Option<&'a Value> {
    fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

/// The array at `key`. A single value is treated as an array of one.
pub(crate) fn get_list<'a>(fields: &'a Fields, key: &str) -> &'a [Value] {
    fields.get(key).map_or(&[], |value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

pub(crate) fn get_strings<'a>(fields: &'a Fields, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    get_list(fields, key).iter().filter_map(Value::as_str)
}

pub(crate) fn get_string<'a>(fields: &'a Fields, key: &str) -> Option<&'a str> {
    fields.get(key).and_then(Value::as_str).filter(|text| !text.is_empty())
}

/// A text or a number as text.
pub(crate) fn format_scalar(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(str::to_owned)
        .or_else(|| value.as_number().map(ToString::to_string))
        .filter(|text| !text.is_empty())
}

pub(crate) fn is_enabled(value: Option<&Value>) -> bool {
    value.and_then(parse_flag) == Some(true)
}

/// The time zone `name`, for dates that have no offset.
pub(crate) fn get_time_zone(name: Option<&str>) -> TimeZone {
    name.and_then(|name| TimeZone::get(name).ok()).unwrap_or(TimeZone::UTC)
}

/// `path` as a directory's name: empty, or with a last `/`.
pub(crate) fn normalize_directory(path: &str) -> String {
    path.split('/').filter(|name| !["", "."].contains(name)).map(|name| format!("{name}/")).collect()
}

/// Compiles `pattern`. With `literal_separator`, `*` does not match `/`.
pub(crate) fn compile_glob(pattern: &str, literal_separator: bool) -> Option<GlobMatcher> {
    Some(GlobBuilder::new(pattern).literal_separator(literal_separator).build().ok()?.compile_matcher())
}

/// Each ancestor directory of `path`, and then `path`.
pub(crate) fn list_path_prefixes(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').filter_map(|(slash, _)| path.get(..=slash)).chain([path])
}
