//! The files that make up one page, file or site, and the entry that they hold.

use std::{fs::File, io::Read, path::Path};

use mandate::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{
    file_role::FileRole,
    languages::is_index,
    layout::{DirectoryLayout, has_drafts_directory, is_mdx, split_extension, split_number_and_slug},
    scan::get_base_name,
};
use crate::{
    content::{Blob, Entry, Fields, Kind, PagePath, PropertyKeys, SourceFormat, Status, find_template_name},
    filesystem::{ParseError, SyncIssue, SyncIssueKind, Syntax, detect_fence, read_data, syntax::MAX_BYTES},
};

/// The key that marks a draft, in all but Jekyll.
pub(in crate::filesystem) const DRAFT_KEY: &str = "draft";

/// How a recorded file relates to the one on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::filesystem) enum SourceState {
    Read,
    /// Written by sync.
    Written,
    /// Written by sync into another copy of the directory, so this copy may be behind.
    Doubted,
    /// Deleted on disk, and to be written again.
    Absent,
}

/// Why the site's generator would exclude a file that is not marked as a draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ExclusionReason {
    /// Excluded by its name or location.
    Ignored,
    /// A section or the configuration makes it a draft, which its own front matter can overrule.
    Inherited,
    /// Excluded by its publish or expiry date.
    Otherwise,
}

/// One file or directory.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::filesystem) struct SourceFile {
    pub(in crate::filesystem) name: String,
    pub(in crate::filesystem) role: FileRole,
    pub(in crate::filesystem) language: Option<String>,
    /// In Markdown, the path that `name` mapped to when it was recorded. A language detected later changes
    /// the path of `about.de.md`, which must not count as a move.
    pub(in crate::filesystem) path: Option<PagePath>,
    pub(in crate::filesystem) blob: Blob,
    pub(in crate::filesystem) stamp: String,
    pub(in crate::filesystem) state: SourceState,
    pub(in crate::filesystem) withheld: Option<ExclusionReason>,
    /// Empty for media.
    pub(in crate::filesystem) text: Vec<u8>,
}

impl SourceFile {
    /// Creates a file with no content.
    pub(in crate::filesystem) fn new(name: String, role: FileRole, language: Option<String>) -> Self {
        let blob = Blob { hash: String::new(), size: 0 };
        Self {
            name,
            role,
            language,
            path: None,
            blob,
            stamp: String::new(),
            state: SourceState::Read,
            withheld: None,
            text: Vec::new(),
        }
    }

    pub(in crate::filesystem) fn is_directory(&self) -> bool {
        self.name.ends_with('/')
    }

    pub(in crate::filesystem) fn sort_key(&self) -> (FileRole, Option<String>, String) {
        (self.role, self.language.clone(), self.name.clone())
    }

    pub(in crate::filesystem) fn with_text(self, text: Vec<u8>) -> Result<Self> {
        Ok(Self { blob: Blob::from_reader(text.as_slice())?, text, ..self })
    }

    /// Loads the hash and text from the file under `root`.
    pub(in crate::filesystem) fn load(self, root: &Path) -> Result<Self> {
        if self.is_directory() {
            return Ok(self);
        }
        let file = File::open(root.join(&self.name))?;
        let mut text = Vec::new();
        if self.role == FileRole::Media {
            return Ok(Self { blob: Blob::from_reader(file)?, ..self });
        }
        if file.take(MAX_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_BYTES {
            return Err(Error::invalid(format!("a page has at most {} MiB", MAX_BYTES >> 20)));
        }
        self.with_text(text)
    }

    pub(in crate::filesystem) fn parse_fields(&self, syntax: Syntax) -> Result<Fields, SyncIssue> {
        syntax.read(&self.text).map_err(|error| self.build_issue(SyncIssueKind::Unreadable, error))
    }

    pub(in crate::filesystem) fn build_issue(&self, kind: SyncIssueKind, error: ParseError) -> SyncIssue {
        SyncIssue::new(kind, &self.name, error.message, &self.blob.hash).at_line(Some(error.line))
    }
}

/// Parses the sorted `sources` into an entry. The error lists every unreadable file.
pub(in crate::filesystem) fn parse_entry(
    layout: &DirectoryLayout,
    sources: &[SourceFile],
) -> Result<Option<Entry>, Vec<SyncIssue>> {
    let Some(first) = sources.first().filter(|first| first.role <= FileRole::Text) else { return Ok(None) };
    let Some((kind, path)) = layout.classify(&first.name).ok().and_then(|meaning| meaning.owner) else {
        return Ok(None);
    };
    let mut entry = Entry::new(kind, first.path.clone().unwrap_or(path));
    if (layout.syntax, kind) == (Syntax::Markdown, Kind::Site) {
        let config = read_data(&first.name, &first.text)
            .map_err(|error| vec![first.build_issue(SyncIssueKind::Unreadable, error)])?;
        return Ok(Some(Entry { fields: layout.generator.read_site_fields(&config), ..entry }));
    }
    let mut issues = Vec::new();
    let texts = || sources.iter().filter(|source| source.role == FileRole::Text);
    for source in texts() {
        match (source.parse_fields(layout.syntax), &source.language) {
            (Ok(fields), None) => entry.fields = fields,
            (Ok(mut fields), Some(code)) => {
                // A page has one status, so this is a translation's only way to be hidden.
                if source.withheld.is_some() && source.name != first.name {
                    fields.insert(DRAFT_KEY.into(), true.into());
                }
                entry.translations.insert(code.clone(), fields);
            }
            (Err(hold), _) => issues.push(hold),
        }
    }
    let main = texts().next();
    let fields =
        main.and_then(|main| entry.own_fields(main.language.as_deref())).cloned().unwrap_or_default();
    let is_hidden = has_drafts_directory(&first.name) || first.withheld.is_some();
    let template = match (layout.syntax, kind) {
        (_, Kind::Site) => None,
        (_, Kind::File) => {
            entry.blob = Some(first.blob.clone());
            entry.order = fields.get("sort").and_then(PropertyKeys::parse_order);
            // Jekyll's `_drafts` is no page, so no draft above the file hides it.
            if layout.syntax == Syntax::Markdown && is_hidden {
                entry.status = Status::Draft;
            }
            find_template_name(&fields, &["template"])
        }
        (Syntax::Markdown, Kind::Page) => {
            entry.source = detect_source_format(layout, first, sources);
            let keys = layout.get_property_keys(&entry);
            entry.status = if is_hidden { Status::Draft } else { keys.read_status(&fields) };
            entry.order = keys.read_order(&fields);
            find_template_name(&fields, keys.template)
        }
        (Syntax::Kirby, Kind::Page) => {
            let number = split_number_and_slug(get_base_name(&first.name)).0;
            entry.order = number.and_then(|number| number.parse().ok());
            entry.status = match number {
                _ if is_hidden => Status::Draft,
                Some(_) => Status::Listed,
                None => Status::Unlisted,
            };
            main.and_then(|main| get_base_name(&main.name).split('.').next())
        }
    };
    entry.template = template.map_or(entry.template, str::to_owned);
    if layout.syntax == Syntax::Kirby {
        // Kirby gives `Note.txt` the blueprint `note`, with the fields that this hides.
        entry.template = entry.template.to_lowercase();
    }
    if issues.is_empty() { Ok(Some(entry)) } else { Err(issues) }
}

/// `entry` with its fields as they read back once written. Kirby lowers keys and keeps values as
/// trimmed text, which a merge must not take for edits.
pub(in crate::filesystem) fn normalize_as_written(
    syntax: Syntax,
    entry: &Entry,
    recorded_files: &[SourceFile],
) -> Entry {
    let mut entry = entry.clone();
    let translations = entry.translations.iter_mut().map(|(code, fields)| (Some(code), fields));
    for (code, fields) in translations.chain([(None, &mut entry.fields)]).filter(|_| syntax == Syntax::Kirby)
    {
        let old =
            recorded_files.iter().find(|file| file.role == FileRole::Text && file.language.as_ref() == code);
        let written = syntax.edit(old.map_or(&[], |old| &old.text), fields);
        if let Ok(read) = written.and_then(|text| syntax.read(&text)) {
            *fields = read;
        }
    }
    entry
}

/// How the files of a page are named, if the generator depends on that. `main` is the first of `sources`.
fn detect_source_format(
    layout: &DirectoryLayout,
    main: &SourceFile,
    sources: &[SourceFile],
) -> Option<SourceFormat> {
    let conventions = layout.generator.conventions;
    if !conventions.tracks_sources && !sources.iter().any(|source| is_mdx(&source.name)) {
        return None;
    }
    let suffix = layout.get_suffix(&main.name);
    let translations =
        sources.iter().filter_map(|source| Some((source.language.clone()?, layout.get_suffix(&source.name))));
    Some(SourceFormat {
        translation_suffixes: translations.filter(|(_, own)| *own != suffix).collect(),
        lacks_front_matter: conventions.has_jekyll_layout && detect_fence(&main.text).is_none(),
        suffix,
    })
}

impl DirectoryLayout {
    /// The suffix, as in [`SourceFormat`], of the page's file `name`.
    pub(in crate::filesystem) fn get_suffix(&self, name: &str) -> String {
        let (stem, extension) = split_extension(name);
        let bare = self.languages.split(stem).0;
        if is_index(bare) { format!("/{}{extension}", get_base_name(bare)) } else { extension.to_owned() }
    }

    pub(in crate::filesystem) fn get_property_keys(&self, entry: &Entry) -> PropertyKeys {
        self.generator.get_property_keys(&self.generator.get_document(entry, None))
    }
}
