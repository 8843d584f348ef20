//! Detects a directory's layout, and classifies the file names in it.

use std::collections::BTreeSet;

use mandate::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{
    file_role::FileRole,
    guard,
    languages::is_index,
    scan::{DirectoryListing, get_base_name, get_parent_directory},
};
use crate::{
    content::{ConfiguredGenerator, Fields, GeneratorConfig, Kind, Languages, PagePath, ProjectAddress},
    filesystem::{KIRBY, PLAIN, ProjectInput, ProjectOptions, Syntax, project::reader::find_reader},
};

pub(in crate::filesystem) const DRAFTS: &str = "_drafts";
pub(in crate::filesystem) const POSTS: &str = "_posts";
pub(in crate::filesystem) const UNSAVED: &str = "_changes";
/// The start of the name of a file outside the content directory.
pub(in crate::filesystem) const OUTSIDE: &str = "../";
/// What a project whose configuration was not found has beside `content`.
const PROJECT_DIRECTORIES: [&str; 4] = ["config/_default/", "site/blueprints/", "site/templates/", "kirby/"];

/// How a directory is arranged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DirectoryLayout {
    pub(in crate::filesystem) syntax: Syntax,
    pub(crate) languages: Languages,
    /// It is stored with the blueprints.
    #[serde(skip)]
    pub(in crate::filesystem) generator: ConfiguredGenerator,
    /// Whether the generator's settings came from a configuration.
    #[serde(default)]
    pub(in crate::filesystem) has_config: bool,
    /// Whether the project was imported by its root.
    #[serde(default)]
    pub(in crate::filesystem) is_whole_project: bool,
    /// The name of the content directory in the project.
    #[serde(default)]
    pub(in crate::filesystem) content_directory: String,
    /// The configuration file that holds the fields of the site.
    #[serde(default)]
    pub(in crate::filesystem) site_file: Option<String>,
    /// Whether a section's own page is `_index.md`, as Hugo and Zola have it.
    pub(in crate::filesystem) sections: bool,
}

/// The owner, role and language that a file name implies.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::filesystem) struct FileClassification {
    /// The page, file or site that it is part of.
    pub(in crate::filesystem) owner: Option<(Kind, PagePath)>,
    pub(in crate::filesystem) role: FileRole,
    /// `None` for the default language.
    pub(in crate::filesystem) language: Option<String>,
}

impl DirectoryLayout {
    /// For content that came from no directory.
    pub(in crate::filesystem) fn for_markdown(language: String) -> Result<Self> {
        let languages = Languages { default: language, ..Languages::default() };
        let config = GeneratorConfig {
            name: PLAIN.into(),
            settings: Fields::new().into(),
            languages: languages.clone(),
            has_fixed_languages: false,
        };
        Ok(Self {
            syntax: Syntax::Markdown,
            languages,
            generator: config.try_into()?,
            has_config: false,
            is_whole_project: false,
            content_directory: String::new(),
            site_file: None,
            sections: true,
        })
    }

    /// The layout of `listing`, which continues `known`. `language` names the default language. It comes with the
    /// project's addresses if the project was read.
    pub(in crate::filesystem) fn detect(
        listing: &DirectoryListing,
        known: Option<Self>,
        language: Option<&str>,
        options: &ProjectOptions,
    ) -> Result<(Self, Option<BTreeSet<ProjectAddress>>)> {
        let folder = listing.root.display();
        let project = &listing.project;
        if project.root.is_none()
            && listing.contains("content/")
            && PROJECT_DIRECTORIES.iter().any(|name| listing.contains(name))
        {
            return Err(Error::invalid(format!(
                "{folder} is a whole project. Use its content folder, {folder}/content."
            )));
        }
        let is_first = known.is_none();
        let names = || listing.entries.keys().map(String::as_str);
        let stems =
            |syntax| names().filter_map(|name| strip_page_extension(syntax, name)).collect::<Vec<_>>();
        let texts = stems(Syntax::Kirby);
        let pages = stems(Syntax::Markdown);
        let has_site = texts.iter().any(|stem| stem.split('.').next() == Some("site"));
        let hugo = pages.iter().any(|stem| get_base_name(stem).starts_with("_index"));
        let has_mostly_texts = texts.iter().filter(|stem| stem.contains('/')).count() > pages.len();
        let is_kirby =
            match project.generator.filter(|_| project.root.is_some() || options.generator.is_some()) {
                Some(name) => name == KIRBY && !texts.is_empty(),
                None => !hugo && (has_site || has_mostly_texts),
            };
        let found =
            if is_kirby { Some(Syntax::Kirby) } else { (!pages.is_empty()).then_some(Syntax::Markdown) };
        let mut layout = match known {
            Some(known) => known,
            None => Self {
                syntax: found.unwrap_or(Syntax::Markdown),
                ..Self::for_markdown(language.unwrap_or_default().to_owned())?
            },
        };
        let stems = if layout.syntax == Syntax::Kirby { texts } else { pages };
        if stems.is_empty() && found.is_some() {
            return Err(Error::conflict(format!(
                "This site came from a {:?} folder, and {folder} is not one. Import it into a database of its own.",
                layout.syntax
            )));
        }
        if language.is_some_and(|code| code != layout.languages.default) {
            return Err(Error::conflict(format!(
                "The first import fixed the default language as {}.",
                layout.languages.default
            )));
        }
        layout.languages.detect_languages(layout.syntax, listing, &stems);
        if stems.is_empty() && project.root.is_none() {
            return Ok((layout, None));
        }
        let addresses = layout.read_project(listing, options, is_first, language.is_some())?;
        layout.sections = hugo || !layout.has_jekyll_layout() && !stems.contains(&"index");
        Ok((layout, addresses))
    }

    /// Takes the generator and the languages from the project of `listing`.
    fn read_project(
        &mut self,
        listing: &DirectoryListing,
        options: &ProjectOptions,
        is_first: bool,
        is_language_named: bool,
    ) -> Result<Option<BTreeSet<ProjectAddress>>> {
        let project = &listing.project;
        let name = match self.syntax {
            Syntax::Kirby => KIRBY,
            Syntax::Markdown => project.generator.filter(|name| *name != KIRBY).unwrap_or(PLAIN),
        };
        let had_config = !is_first && self.generator.config.name == name && self.has_config;
        self.is_whole_project = project.is_whole;
        self.site_file = None;
        // A copy of the content alone, such as an export, says nothing new about its project.
        if had_config && project.root.is_none() {
            return Ok(None);
        }
        let description = find_reader(name)?.describe(&ProjectInput {
            project,
            listing,
            options,
            languages: &self.languages,
        })?;
        if let Some(configured) = description.languages {
            // Another default would swap the stored fields with a translation, unless its files have no code.
            let old = &self.languages;
            let is_marked = old.suffixes.contains(&old.default) || old.folders.contains(&old.default);
            let keeps_default = is_language_named || !is_first && is_marked;
            self.languages = Languages {
                default: if keeps_default { old.default.clone() } else { configured.default },
                ..configured
            };
        }
        self.has_config = project.root.is_some();
        self.content_directory = project.config.content_directory.clone();
        self.site_file = description.has_site_fields.then(|| project.get_outside_name(&project.config.file));
        let config = GeneratorConfig {
            name: name.into(),
            settings: description.settings,
            languages: self.languages.clone(),
            has_fixed_languages: description.has_fixed_languages,
        };
        self.generator = config.try_into()?;
        Ok(Some(description.addresses))
    }

    pub(in crate::filesystem) fn has_jekyll_layout(&self) -> bool {
        self.generator.conventions.has_jekyll_layout
    }

    /// Classifies `name` without reading the file.
    pub(in crate::filesystem) fn classify(&self, name: &str) -> Result<FileClassification> {
        let (owner, role, code) = match self.syntax {
            _ if self.site_file.as_deref() == Some(name) => {
                (Some((Kind::Site, PagePath::root())), FileRole::Text, None)
            }
            _ if name.starts_with(OUTSIDE) => (None, FileRole::Kept, None),
            Syntax::Markdown => self.classify_markdown(name)?,
            Syntax::Kirby => self.classify_kirby(name)?,
        };
        let language = code.filter(|code| *code != self.languages.default).map(str::to_owned);
        Ok(FileClassification { owner, role, language })
    }

    fn classify_markdown<'a>(&'a self, name: &'a str) -> Result<RawClassification<'a>> {
        let page = strip_page_extension(Syntax::Markdown, name)
            .filter(|_| self.generator.conventions.has_mdx_pages || !is_mdx(name));
        let is_machinery = guard::is_generator_file(name) && (self.has_jekyll_layout() || page.is_none());
        if name.ends_with('/') || is_machinery || is_backup(name) {
            return Ok((None, FileRole::Kept, None));
        }
        let Some(stem) = page else {
            // Each language's directory may have a file of this name, so `de/map.png` is `/map.de.png`.
            let path = match self.languages.split_directory(name) {
                (rest, Some(code)) if code != self.languages.default => {
                    let (stem, extension) = split_extension(rest);
                    format!("{stem}.{code}{extension}")
                }
                (rest, _) => rest.to_owned(),
            };
            return Ok((Some((Kind::File, PagePath::root().join(&path)?)), FileRole::Media, None));
        };
        let (bare, code) = self.languages.split(stem);
        let path = PagePath::root().join(if is_index(bare) { get_parent_directory(bare) } else { bare })?;
        Ok((Some((Kind::Page, path)), FileRole::Text, code))
    }

    fn classify_kirby<'a>(&'a self, name: &'a str) -> Result<RawClassification<'a>> {
        let is_folder = name.ends_with('/');
        let folders: Vec<_> =
            if is_folder { name } else { get_parent_directory(name) }.split_terminator('/').collect();
        // Kirby ignores names that start with `_`, and HTML files.
        let is_skipped = |name: &&str| name.starts_with('_') && *name != DRAFTS;
        let pages = folders.iter().take_while(|folder| !is_skipped(folder));
        let is_kept = folders.iter().chain([&get_base_name(name).trim_end_matches('/')]).any(is_skipped)
            || folders.last() == Some(&DRAFTS)
            || [".htm", ".html"].contains(&split_extension(name).1)
            || guard::is_script(name)
            || is_backup(name);
        let is_unsaved = folders.get(pages.clone().count()..) == Some(&[UNSAVED]);
        let slugs: Vec<_> =
            pages.filter(|folder| **folder != DRAFTS).map(|folder| split_number_and_slug(folder).1).collect();
        let path = PagePath::root().join(&slugs.join("/"))?;
        let page = Some((if path.is_root() { Kind::Site } else { Kind::Page }, path.clone()));
        let text =
            strip_page_extension(Syntax::Kirby, get_base_name(name)).map(|stem| self.languages.split(stem));
        let is_own = |bare: &str| !bare.contains('.') && (!path.is_root() || bare == "site");
        Ok(match text {
            Some((bare, code)) if is_unsaved && is_own(bare) => (page, FileRole::Unsaved, code),
            Some((bare, code)) if is_unsaved => {
                (Some((Kind::File, path.join(bare)?)), FileRole::Unsaved, code)
            }
            _ if is_kept => (page, FileRole::Kept, None),
            _ if is_folder => (page, FileRole::Folder, None),
            Some((bare, code)) if is_own(bare) => (page, FileRole::Text, code),
            Some((bare, code)) => (Some((Kind::File, path.join(bare)?)), FileRole::Text, code),
            None => (Some((Kind::File, path.join(get_base_name(name))?)), FileRole::Media, None),
        })
    }
}

type RawClassification<'a> = (Option<(Kind, PagePath)>, FileRole, Option<&'a str>);

/// `name` without its extension, if that is the one of this syntax.
pub(crate) fn strip_page_extension(syntax: Syntax, name: &str) -> Option<&str> {
    let (stem, extension) = name.rsplit_once('.')?;
    let has_extension = |expected| extension.eq_ignore_ascii_case(expected);
    match syntax {
        Syntax::Markdown => ["md", "markdown", "mdx"].into_iter().any(has_extension),
        Syntax::Kirby => extension == "txt",
    }
    .then_some(stem)
}

pub(in crate::filesystem) fn is_mdx(name: &str) -> bool {
    split_extension(name).1.eq_ignore_ascii_case(".mdx")
}

/// A copy of a page that an editor or a merge left behind. As a file, it would show drafts and
/// hidden fields to anyone.
fn is_backup(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(original, extension)| {
        ["bak", "old", "orig", "rej", "save", "swp", "tmp"].contains(&extension.to_lowercase().as_str())
            && strip_page_extension(Syntax::Markdown, original)
                .or(strip_page_extension(Syntax::Kirby, original))
                .is_some()
    })
}

/// Whether a Markdown page's path lies in Jekyll's directory of drafts.
pub(in crate::filesystem) fn is_among_drafts(path: &PagePath) -> bool {
    has_drafts_directory(path.as_str())
}

/// Whether the name of a file or directory leads through a directory of drafts.
pub(in crate::filesystem) fn has_drafts_directory(name: &str) -> bool {
    name.split('/').any(|part| part == DRAFTS)
}

/// Whether front matter has a key that only Zola knows.
pub(crate) fn has_zola_keys(fields: &Fields) -> bool {
    ["extra", "taxonomies"].iter().any(|key| fields.contains_key(*key))
}

/// A name up to its extension, and the extension with its dot, if it has one.
pub(crate) fn split_extension(name: &str) -> (&str, &str) {
    name.split_at(
        get_base_name(name).rfind('.').map_or(name.len(), |dot| get_parent_directory(name).len() + dot),
    )
}

/// The parts of a Kirby directory's own name, such as `3_about`.
pub(in crate::filesystem) fn split_number_and_slug(folder: &str) -> (Option<&str>, &str) {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let folder = folder.trim_end_matches('/');
    match folder.split_once('_') {
        Some((number, slug)) if is_number(number) && !slug.is_empty() => (Some(number), slug),
        _ => (None, folder),
    }
}
