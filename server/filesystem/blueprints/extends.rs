//! Resolves a blueprint's `extends`.

use std::{cell::Cell, io::ErrorKind, path::Path};

use serde_json::Value;

use crate::{
    content::Fields,
    filesystem::{parse_blueprint, read_project_file},
};

/// Limits on `extends`, which can be cyclic or expand exponentially.
const MAX_DEPTH: usize = 32;
const MAX_PARTS: usize = 100_000;
/// Marks a part that extends a file which is not there, such as a plugin's. No YAML key has this name.
pub(super) const UNRESOLVED_KEY: &str = "\0unresolved";

/// Returns the blueprint with a stem such as `pages/note`, if there is one.
type LoadBlueprint<'a> = &'a dyn Fn(&str) -> Result<Option<Value>, String>;

/// Returns `part` merged over the blueprints in `directory` that it extends, all of which must exist.
pub(crate) fn extend_blueprint(directory: &Path, part: &Value) -> Result<Fields, String> {
    let load = |stem: &str| match read_project_file(&directory.join(format!("{stem}.yml"))) {
        Ok(bytes) => parse_blueprint(&bytes)
            .map(Some)
            .map_err(|error| format!("{stem}.yml:{}: {}", error.line, error.message)),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(format!("there is no blueprint {stem}.yml")),
        Err(error) => Err(format!("{stem}.yml cannot be read: {error}")),
    };
    resolve_extends(part, 0, &Cell::default(), &load)
}

/// Returns `part` merged over the blueprints that it extends.
pub(super) fn resolve_extends(
    part: &Value,
    depth: usize,
    part_count: &Cell<usize>,
    load: LoadBlueprint,
) -> Result<Fields, String> {
    part_count.set(part_count.get() + 1);
    if depth > MAX_DEPTH || part_count.get() > MAX_PARTS {
        return Err("it extends itself, or is nested too deeply".into());
    }
    let (mut own, extends) = match part {
        Value::Object(own) => (own.clone(), own.get("extends")),
        _ => (Fields::new(), Some(part)),
    };
    own.shift_remove("extends");
    let mut merged = Fields::new();
    let stems = extends
        .into_iter()
        .flat_map(|stems| stems.as_array().map_or(std::slice::from_ref(stems), Vec::as_slice));
    for stem in stems.filter_map(Value::as_str) {
        match load(stem)? {
            Some(file) => merge_fields(&mut merged, resolve_extends(&file, depth + 1, part_count, load)?),
            None => drop(merged.insert(UNRESOLVED_KEY.into(), true.into())),
        }
    }
    merge_fields(&mut merged, own);
    Ok(merged)
}

/// Merges `overrides` into `base` recursively.
fn merge_fields(base: &mut Fields, overrides: Fields) {
    for (key, value) in overrides {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(base)), Value::Object(overrides)) => merge_fields(base, overrides),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
