//! [`ProjectReader`]: the part of a generator that reads a project from disk.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read},
    path::Path,
};

use mandate::{Error, Result};
use serde_json::Value;

use super::locate::Project;
use crate::{
    content::{Entry, Fields, Languages, ProjectAddress, PublishPeriod},
    filesystem::{DirectoryLayout, DirectoryListing, ExclusionReason, ProjectOptions, syntax::MAX_BYTES},
};

pub(crate) const PLAIN: &str = "plain";
pub(crate) const KIRBY: &str = "kirby";

/// Each generator submits its reader to `inventory`.
pub(crate) struct RegisteredReader(pub(crate) &'static dyn ProjectReader);

inventory::collect!(RegisteredReader);

/// Names of files and directories start at the project's root. A directory's name ends with `/`.
pub(crate) trait ProjectReader: Sync {
    fn get_name(&self) -> &'static str;

    /// The content directory if the configuration names none.
    fn get_content_directory(&self) -> &'static str;

    /// The directories outside the content that [`Self::describe`] reads.
    fn list_source_directories(&self) -> &'static [&'static str] {
        &[]
    }

    fn list_output_directories(&self) -> &'static [&'static str] {
        &[]
    }

    fn get_usual_build(&self, _config: &ProjectConfig) -> Option<UsualBuild> {
        None
    }

    /// Whether the files outside the content may be stored for an export.
    fn may_keep_project_files(&self) -> bool {
        true
    }

    /// `None` if `root` is not the root of a project of this generator.
    fn read_config(&self, root: &Path) -> Result<Option<ProjectConfig>>;

    fn describe(&self, input: &ProjectInput) -> Result<ProjectDescription>;

    /// The name of the user `id` of the generator's own editor.
    fn find_user_label(&self, _root: &Path, _options: &ProjectOptions, _id: &str) -> Option<String> {
        None
    }

    /// For a generator that serves the site itself: removes the copies that it has made of the files of `entry`.
    fn remove_public_copies(&self, _root: &Path, _entry: &Entry) -> Result<()> {
        Ok(())
    }

    fn clear_page_cache(&self, _root: &Path) -> Result<()> {
        Ok(())
    }

    fn build_exclusion_rules<'a>(
        &self,
        _input: &ExclusionInput<'a, '_>,
    ) -> Result<Option<Box<dyn ExclusionRules + 'a>>> {
        Ok(None)
    }
}

/// How a project of one generator is built, unless its operator says otherwise.
pub(crate) struct UsualBuild {
    pub(crate) command: String,
    pub(crate) output_directory: String,
}

impl ProjectConfig {
    /// A build by `command` into the directory that the setting `key` names, or else `default_directory`.
    pub(crate) fn describe_build(&self, command: &str, key: &str, default_directory: &str) -> UsualBuild {
        let directory = self.values.get(key).and_then(Value::as_str).unwrap_or(default_directory);
        UsualBuild { command: command.into(), output_directory: directory.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ProjectConfig {
    /// Empty if no configuration was found.
    pub(crate) file: String,
    pub(crate) values: Fields,
    pub(crate) content_directory: String,
    /// The parts of the content that can be imported by themselves, such as one language.
    pub(crate) partial_directories: Vec<String>,
}

pub(crate) struct ProjectInput<'a> {
    pub(crate) project: &'a Project,
    pub(crate) listing: &'a DirectoryListing,
    pub(crate) options: &'a ProjectOptions,
    /// As the file names show them.
    pub(crate) languages: &'a Languages,
}

#[derive(Default)]
pub(crate) struct ProjectDescription {
    /// What the generator's factory takes.
    pub(crate) settings: Value,
    /// `None` keeps those that the file names show.
    pub(crate) languages: Option<Languages>,
    pub(crate) has_fixed_languages: bool,
    pub(crate) addresses: BTreeSet<ProjectAddress>,
    /// Whether the configuration file holds the fields of the site.
    pub(crate) has_site_fields: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct ExclusionInput<'a, 'b> {
    pub(crate) layout: &'a DirectoryLayout,
    pub(crate) listing: &'a DirectoryListing,
    /// The sections' files, each with its front matter.
    pub(crate) indexes: &'b [(&'a str, Fields)],
}

/// Which files a generator leaves out of its build. Their names start at the content directory.
pub(crate) trait ExclusionRules {
    /// Whether the generator skips the file `name` regardless of its content.
    fn ignores(&self, name: &str) -> bool;

    /// Whether the generator renders a non-Markdown file that begins with `start` as a page. Mandate cannot
    /// render it, and must not serve its source instead.
    fn renders(&self, _name: &str, _start: &[u8]) -> bool {
        false
    }

    /// The period in which the file `name` with front matter `fields` is published, or why it never is.
    fn get_period(&self, _name: &str, _fields: &Fields) -> Result<PublishPeriod, ExclusionReason> {
        Ok(PublishPeriod::default())
    }
}

impl ProjectInput<'_> {
    /// The files whose names start with `prefix`, inside the content and outside.
    pub(crate) fn list_files(&self, prefix: &str) -> Vec<String> {
        let content_directory = &self.project.config.content_directory;
        let content = self.listing.entries.keys().filter(|name| !name.ends_with('/'));
        let content = content.map(|name| format!("{content_directory}{name}"));
        self.listing
            .project_files
            .keys()
            .cloned()
            .chain(content)
            .filter(|name| name.starts_with(prefix))
            .collect()
    }

    /// The text of the file `name`, if it is listed and readable.
    pub(crate) fn read_text(&self, name: &str) -> Option<String> {
        let path = match name.strip_prefix(&self.project.config.content_directory) {
            Some(name) => self.listing.contains(name).then(|| self.listing.root.join(name))?,
            None => self.listing.project_files.get(name).and(self.project.root.as_ref())?.join(name),
        };
        String::from_utf8(read_project_file(&path).ok()?).ok()
    }
}

pub(crate) fn read_project_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it has more than {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

/// All readers, ordered by name.
pub(in crate::filesystem) fn list_readers() -> Vec<&'static dyn ProjectReader> {
    let mut readers: Vec<_> = inventory::iter::<RegisteredReader>().map(|registered| registered.0).collect();
    readers.sort_by_key(|reader| reader.get_name());
    readers
}

pub(crate) fn list_generator_names() -> Vec<&'static str> {
    list_readers().into_iter().map(ProjectReader::get_name).collect()
}

pub(in crate::filesystem) fn find_reader(name: &str) -> Result<&'static dyn ProjectReader> {
    let reader = list_readers().into_iter().find(|reader| reader.get_name() == name);
    reader.ok_or_else(|| Error::invalid(format!("The generator {name} is not known.")))
}
