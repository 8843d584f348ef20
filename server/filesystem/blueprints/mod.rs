//! Reads a directory of Kirby blueprints as templates.

mod directory;
mod extends;
mod options;
mod reader;
mod rules;

use std::{collections::BTreeMap, path::Path};

use mandate::{Error, Result};
use serde_json::Value;

use self::reader::BlueprintReader;
use super::{
    PrivateFiles, SyncIssue, SyncIssueKind,
    directory::{file_role::FileRole, scan::DirectoryListing, source::SourceFile},
    parse_blueprint, read_project_file,
};
use crate::content::{Fields, Template};

pub(super) use self::directory::adopt_directory;
pub(crate) use self::{
    directory::{BlueprintWatcher, list_hidden_templates},
    extends::extend_blueprint,
    rules::get_localized_text,
};

/// The templates parsed from a blueprint directory.
pub(super) struct ParsedBlueprints {
    /// One that depends on something unreadable hides all its fields.
    templates: BTreeMap<String, Template>,
    block_types: BTreeMap<String, Template>,
    pub(super) unreadable: Vec<SyncIssue>,
}

/// With `is_kirby`, a field type that Kirby does not come with is a plugin's.
pub(super) fn read_blueprints(folder: &Path, is_kirby: bool) -> Result<ParsedBlueprints> {
    let listing = DirectoryListing::scan(folder, &PrivateFiles::default())?;
    let core_blocks: Fields = serde_saphyr::from_str(include_str!("core_blocks.yml"))?;
    let mut reader = BlueprintReader::new(is_kirby);
    reader.files.extend(core_blocks.iter().map(|(stem, block)| (stem.as_str(), block.clone())));
    let mut names = BTreeMap::new();
    let mut unreadable = listing.unreadable.clone();
    for name in listing.entries.keys() {
        let is_yaml =
            |(_, extension): &(&str, &str)| ["yml", "yaml"].contains(&extension.to_lowercase().as_str());
        let Some((stem, _)) = name.rsplit_once('.').filter(is_yaml) else { continue };
        match read_file(&listing, name) {
            Ok(value) => drop(reader.files.insert(stem, value)),
            Err(issue) => {
                reader.unreadable_stems.insert(stem);
                unreadable.push(issue);
            }
        }
        let is_template = !stem.contains('/') || stem.starts_with("files/");
        names.extend(
            stem.strip_prefix("pages/").or(is_template.then_some(stem)).map(|key| (key, (stem, name))),
        );
    }
    // Any blueprint may be among what could not be listed.
    let is_listed_whole = listing.unreadable.is_empty();
    if names.is_empty() && is_listed_whole {
        return Err(Error::invalid(format!(
            "{} has no blueprints, such as pages/default.yml.",
            folder.display()
        )));
    }

    let mut templates = BTreeMap::new();
    for (key, (stem, name)) in names.into_iter().filter(|_| is_listed_whole) {
        let template = reader.build_template(stem, key).unwrap_or_else(|reason| {
            if !reader.unreadable_stems.contains(stem) {
                unreadable.push(SyncIssue::new(SyncIssueKind::Unreadable, name, reason, ""));
            }
            Template::with_all_fields_hidden(key.to_owned(), may_have_options(&listing.root.join(name)))
        });
        templates.insert(key.to_owned(), template);
    }
    if !is_listed_whole {
        templates.extend(
            ["default", "files/default", "site"]
                .map(|key| (key.to_owned(), Template::with_all_fields_hidden(key.to_owned(), true))),
        );
    }
    Ok(ParsedBlueprints { templates, block_types: reader.into_block_types(), unreadable })
}

fn may_have_options(path: &Path) -> bool {
    let starts_key = |line: &str| {
        ["options", "extends"]
            .iter()
            .any(|key| line.trim_start_matches(['\u{feff}', '"', '\'']).starts_with(key))
    };
    read_project_file(path).map_or(true, |bytes| String::from_utf8_lossy(&bytes).lines().any(starts_key))
}

fn read_file(listing: &DirectoryListing, name: &str) -> Result<Value, SyncIssue> {
    let build_issue =
        |reason: &dyn std::fmt::Display| SyncIssue::new(SyncIssueKind::Unreadable, name, reason, "");
    let file = SourceFile::new(name.to_owned(), FileRole::Kept, None)
        .load(&listing.root)
        .map_err(|error| build_issue(&error))?;
    match parse_blueprint(&file.text).map_err(|flaw| file.build_issue(SyncIssueKind::Unreadable, flaw))? {
        value @ (Value::Object(_) | Value::Null) => Ok(value),
        _ => Err(build_issue(&"a blueprint is a mapping of keys to values")),
    }
}
