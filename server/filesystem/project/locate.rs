//! Finds the project that a directory is the root or the content of, and lists its files.

use std::path::{Path, PathBuf};

use mandate::{Error, Result};

use super::reader::{KIRBY, PLAIN, ProjectConfig, ProjectReader, UsualBuild, find_reader, list_readers};
use crate::content::Entry;
use crate::filesystem::{
    DirectoryLayout, DirectoryListing, PrivateFiles, ProjectOptions, SkippedFile,
    directory::{layout::OUTSIDE, scan::FileStat},
    syntax::MAX_BYTES,
};

/// How many levels a content directory can be below its project's root.
const MAX_CONTENT_DEPTH: usize = 4;
/// The most bytes outside the content that are stored for an export.
const MAX_KEPT_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Project {
    /// `None` if no configuration, option or earlier import names one.
    pub(in crate::filesystem) generator: Option<&'static str>,
    /// `None` without a configuration.
    pub(in crate::filesystem) root: Option<PathBuf>,
    pub(crate) content_path: PathBuf,
    pub(crate) config: ProjectConfig,
    /// Whether its root was given, and is not its content directory.
    pub(in crate::filesystem) is_whole: bool,
    /// Whether Mandate may write the navigation and the redirects in the configuration.
    pub(crate) writes_config: bool,
}

impl Project {
    /// The project of `directory`. `known` is the layout of the last import.
    pub(in crate::filesystem) fn locate(
        directory: &Path,
        options: &ProjectOptions,
        known: Option<&DirectoryLayout>,
    ) -> Result<Self> {
        let directory = &DirectoryListing::resolve_root(directory)?;
        let known_name =
            known.map(|layout| layout.generator.config.name.as_str()).filter(|name| *name != PLAIN);
        let mut readers = list_readers();
        readers.retain(|reader| options.generator.as_ref().is_none_or(|name| name == reader.get_name()));
        for root in directory.ancestors().take(MAX_CONTENT_DEPTH + 1) {
            let mut projects = Vec::new();
            for reader in &readers {
                projects.extend(Self::read_at(*reader, root, directory, options)?);
            }
            if projects.iter().any(|project| project.generator == known_name) {
                projects.retain(|project| project.generator == known_name);
            }
            if projects.len() > 1 {
                let names: Vec<_> = projects.iter().filter_map(|project| project.generator).collect();
                return Err(Error::invalid(format!(
                    "{} has the configuration of {}. Choose one with --generator.",
                    root.display(),
                    names.join(" and ")
                )));
            }
            if let Some(project) = projects.pop() {
                return Ok(project);
            }
        }
        let known_content = known
            .filter(|layout| layout.is_whole_project)
            .map(|layout| directory.join(&layout.content_directory));
        if known_content.is_some_and(|content| content.is_dir()) {
            return Err(Error::invalid(format!(
                "{} no longer has its generator's configuration.",
                directory.display()
            )));
        }
        let reader = options.generator.as_deref().or(known_name).map(find_reader).transpose()?;
        let content_directory = reader.map_or("", ProjectReader::get_content_directory).to_owned();
        Ok(Self {
            generator: reader.map(ProjectReader::get_name),
            content_path: directory.clone(),
            config: ProjectConfig { content_directory, ..ProjectConfig::default() },
            ..Self::default()
        })
    }

    /// The project of `reader` at `root`, if `directory` is that root or its content.
    fn read_at(
        reader: &'static dyn ProjectReader,
        root: &Path,
        directory: &Path,
        options: &ProjectOptions,
    ) -> Result<Option<Self>> {
        let usual_directory = reader.get_content_directory();
        let is_related = root == directory
            || !usual_directory.is_empty() && directory.starts_with(root.join(usual_directory));
        let mut config = match reader.read_config(root) {
            Ok(Some(config)) => config,
            Err(error) if is_related => return Err(error),
            _ => return Ok(None),
        };
        if root != directory {
            let mut names = std::iter::once(&config.content_directory).chain(&config.partial_directories);
            let Some(name) = names.find(|name| root.join(name) == directory) else { return Ok(None) };
            config.content_directory = name.clone();
        }
        let named_path = root.join(&config.content_directory);
        let content_path = DirectoryListing::resolve_root(&named_path)?;
        if config.content_directory.split('/').any(|name| name == "..") {
            return Err(Error::invalid(format!(
                "The content of {} is outside it. Use {}, or a directory that has both.",
                root.display(),
                content_path.display()
            )));
        }
        // Behind a symbolic link, `..` does not lead back to the project.
        let is_below_root = content_path == named_path && content_path != root;
        let is_whole = is_below_root && root == directory;
        Ok(Some(Self {
            generator: Some(reader.get_name()),
            root: Some(root.to_owned()),
            content_path,
            config,
            is_whole,
            writes_config: is_whole || is_below_root && options.is_synced,
        }))
    }

    /// Without a configuration, the content directory is all that is known of a project.
    pub(crate) fn get_root(&self) -> &Path {
        self.root.as_ref().unwrap_or(&self.content_path)
    }

    /// The path from [`Self::get_root`] of the recorded file `name`.
    pub(crate) fn get_project_name(&self, name: &str) -> String {
        match self.root.is_some() && !name.starts_with(OUTSIDE) {
            true => format!("{}{name}", self.config.content_directory),
            false => name.trim_start_matches(OUTSIDE).to_owned(),
        }
    }

    pub(crate) fn find_usual_build(&self) -> Option<UsualBuild> {
        find_reader(self.generator?).ok()?.get_usual_build(&self.config)
    }

    pub(crate) fn is_kirby(&self) -> bool {
        self.generator == Some(KIRBY)
    }

    fn find_reader_and_root(&self) -> Option<(&'static dyn ProjectReader, &Path)> {
        Some((find_reader(self.generator?).ok()?, self.root.as_deref()?))
    }

    /// The user `id` of the generator's own editor, for people.
    pub(in crate::filesystem) fn describe_user(&self, options: &ProjectOptions, id: &str) -> String {
        let label =
            self.find_reader_and_root().and_then(|(reader, root)| reader.find_user_label(root, options, id));
        label.unwrap_or_else(|| format!("The user {id}"))
    }

    pub(in crate::filesystem) fn remove_public_copies(&self, entry: &Entry) -> Result<()> {
        self.find_reader_and_root().map_or(Ok(()), |(reader, root)| reader.remove_public_copies(root, entry))
    }

    pub(in crate::filesystem) fn clear_page_cache(&self) -> Result<()> {
        self.find_reader_and_root().map_or(Ok(()), |(reader, root)| reader.clear_page_cache(root))
    }

    /// The name that the file `name` outside the content has from the content directory.
    pub(in crate::filesystem) fn get_outside_name(&self, name: &str) -> String {
        "../".repeat(self.config.content_directory.matches('/').count()) + name
    }

    /// Lists the content, and the files outside it that the generator reads or an export needs.
    pub(in crate::filesystem) fn scan(
        self,
        options: &ProjectOptions,
        private_files: &PrivateFiles,
    ) -> Result<DirectoryListing> {
        let mut listing = DirectoryListing::scan(&self.content_path, private_files)?;
        let reader =
            self.generator.map(find_reader).transpose()?.filter(|reader| reader.may_keep_project_files());
        if let Some((reader, root)) =
            reader.zip(self.root.as_ref()).filter(|(_, root)| **root != self.content_path)
        {
            self.list_outside_files(reader, root, options, private_files, &mut listing)?;
        }
        Ok(DirectoryListing { project: self, ..listing })
    }

    fn list_outside_files(
        &self,
        reader: &dyn ProjectReader,
        root: &Path,
        options: &ProjectOptions,
        private_files: &PrivateFiles,
        listing: &mut DirectoryListing,
    ) -> Result<()> {
        let sources: Vec<_> =
            reader.list_source_directories().iter().copied().chain([self.config.file.as_str()]).collect();
        let is_source =
            |name: &str| sources.iter().any(|source| name.starts_with(source) || source.starts_with(name));
        let is_selected = |name: &str| {
            name != self.config.content_directory
                && !name.ends_with("node_modules/")
                && !reader.list_output_directories().contains(&name)
                && (self.is_whole || is_source(name))
        };
        let outside = DirectoryListing::scan_selected(root, private_files, is_selected)?;
        let mut kept_bytes = 0;
        let mut left_out = outside.left_out;
        for (name, stat) in outside.entries.into_iter().filter(|(name, _)| !name.ends_with('/')) {
            // A log in the project changes all the time, and sync would wait for it to stop.
            let watched =
                if options.is_synced && !is_source(&name) { FileStat::default() } else { stat.clone() };
            let is_config = name == self.config.file;
            if stat.size > MAX_BYTES || !is_config && kept_bytes + stat.size > MAX_KEPT_BYTES {
                left_out.push(SkippedFile {
                    name: name.clone(),
                    reason: "not content, and too large to keep".into(),
                });
            } else if self.is_whole || is_config && self.writes_config {
                kept_bytes += stat.size;
                listing.outside_entries.insert(self.get_outside_name(&name), watched.clone());
            }
            listing.project_files.insert(name, watched);
        }
        let left_out = left_out.into_iter().filter(|_| self.is_whole);
        listing
            .left_out
            .extend(left_out.map(|file| SkippedFile { name: self.get_outside_name(&file.name), ..file }));
        Ok(())
    }
}
