//! Finds a Kirby project, and reads its configuration and languages.

use std::path::Path;

use mandate::{Error, Result};
use serde_json::Value;

use super::{
    Kirby,
    accounts::find_account_label,
    derived_files,
    php::{find_option, read_returned_array},
};
use crate::{
    config::ProjectOptions,
    content::{Entry, Fields, Languages},
    filesystem::{KIRBY, ProjectConfig, ProjectDescription, ProjectInput, ProjectReader, RegisteredReader},
};

/// What a project has beside `content`.
const PROJECT_DIRECTORIES: [&str; 3] = ["site/blueprints", "site/templates", "kirby"];
const ACCOUNT_DIRECTORIES: [&str; 2] = ["site/accounts", "storage/accounts"];

inventory::submit!(RegisteredReader(&KirbyReader));

struct KirbyReader;

impl ProjectReader for KirbyReader {
    fn get_name(&self) -> &'static str {
        KIRBY
    }

    fn get_content_directory(&self) -> &'static str {
        "content/"
    }

    /// Kirby's blueprints can describe a Markdown site too, so the content has to have its text files.
    fn read_config(&self, root: &Path) -> Result<Option<ProjectConfig>> {
        let mut names = list_names(&root.join("content")).into_iter();
        let is_project = PROJECT_DIRECTORIES.iter().any(|directory| root.join(directory).is_dir())
            && names.any(|name| name.starts_with("site.") && name.ends_with(".txt"));
        if !is_project {
            return Ok(None);
        }
        let values = Fields::from_iter([
            ("settings".into(), serde_json::to_value(read_settings(root))?),
            ("languages".into(), serde_json::to_value(read_languages(root)?)?),
        ]);
        Ok(Some(ProjectConfig { content_directory: "content/".into(), values, ..ProjectConfig::default() }))
    }

    /// The rest of a project has its users' password hashes.
    fn may_keep_project_files(&self) -> bool {
        false
    }

    fn describe(&self, input: &ProjectInput) -> Result<ProjectDescription> {
        let values = &input.project.config.values;
        let languages: Option<Languages> =
            serde_json::from_value(values.get("languages").cloned().unwrap_or_default())?;
        // A site with several languages has a code in the name of each text file.
        let has_one_language = !input.languages.suffixes.contains(&input.languages.default);
        Ok(ProjectDescription {
            settings: values.get("settings").cloned().unwrap_or_else(|| Fields::new().into()),
            has_fixed_languages: has_one_language || !values.is_empty(),
            languages,
            ..ProjectDescription::default()
        })
    }

    fn find_user_label(&self, root: &Path, options: &ProjectOptions, id: &str) -> Option<String> {
        let mut directories =
            options.kirby_accounts_dir.iter().cloned().chain(ACCOUNT_DIRECTORIES.map(|name| root.join(name)));
        directories.find_map(|directory| find_account_label(&directory, id))
    }

    fn remove_public_copies(&self, root: &Path, entry: &Entry) -> Result<()> {
        derived_files::remove_public_copies(root, entry)
    }

    fn clear_page_cache(&self, root: &Path) -> Result<()> {
        derived_files::clear_page_cache(root)
    }
}

fn list_names(directory: &Path) -> Vec<String> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// An option that is not a literal has its default.
fn read_settings(root: &Path) -> Kirby {
    let options = read_returned_array(&root.join("site/config/config.php")).unwrap_or_default();
    let get_text = |key| options.get(key).and_then(Value::as_str).map(str::to_owned);
    let defaults = Kirby::default();
    Kirby {
        home_page: get_text("home").unwrap_or(defaults.home_page),
        error_page: get_text("error").unwrap_or(defaults.error_page),
        has_uuids: find_option(&options, "content.uuid").is_none_or(|option| *option != false),
    }
}

/// `None` for a site with one language.
fn read_languages(root: &Path) -> Result<Option<Languages>> {
    let directory = root.join("site/languages");
    let mut names = list_names(&directory);
    names.sort();
    let mut languages = Languages::default();
    for (name, stem) in names.iter().filter_map(|name| Some((name, name.strip_suffix(".php")?))) {
        let language = read_returned_array(&directory.join(name))
            .map_err(|reason| Error::invalid(format!("site/languages/{name} cannot be read: {reason}.")))?;
        let code = language.get("code").and_then(Value::as_str).unwrap_or(stem);
        if language.get("default") == Some(&true.into()) || languages.default.is_empty() {
            languages.default = code.to_owned();
        }
        languages.suffixes.insert(code.to_owned());
    }
    Ok((!languages.suffixes.is_empty()).then_some(languages))
}
