//! Renders a published page, file or site as files, by patching its edits into the recorded text.

use mandate::{Conn, Error, ErrorKind, Result};

use super::{
    front_matter::FrontMatterUpdate,
    naming::{FileNamer, StyleSources},
};
use crate::{
    content::{Entry, Fields, Item, Kind, Layer, PagePath},
    filesystem::{
        Syntax,
        directory::{
            file_role::FileRole,
            guard,
            layout::{DirectoryLayout, UNSAVED},
            record,
            scan::{get_base_name, get_parent_directory},
            source::{self, SourceFile},
        },
        read_data,
        syntax::edit_yaml_file,
    },
};

pub(in crate::filesystem) struct FileRenderer<'a> {
    layout: &'a DirectoryLayout,
    namer: FileNamer<'a>,
}

/// The item whose files are being made.
struct RenderInput<'a> {
    entry: &'a Entry,
    known: &'a [SourceFile],
    /// The entry parsed from `known`.
    base: Option<Entry>,
}

impl<'a> FileRenderer<'a> {
    /// `in_place` is true to update the recorded directory, and false to write a new one.
    pub(in crate::filesystem) fn new(layout: &'a DirectoryLayout, layer: &'a Layer, in_place: bool) -> Self {
        Self { layout, namer: FileNamer::new(layout, layer, in_place) }
    }

    /// Whether `item` has text, bytes or a path that its record lacks.
    pub(in crate::filesystem) fn has_unwritten_changes(
        &mut self,
        conn: &mut Conn,
        item: &Item,
    ) -> Result<bool> {
        let known = record::load_item_files(conn, &item.id)?;
        if known.first().is_some_and(|first| !self.namer.is_path_unchanged(first, &item.entry)) {
            return Ok(true);
        }
        match self.render_files(conn, &item.entry, &known) {
            Ok(files) => Ok(files.iter().any(|file| known.iter().all(|old| old.blob != file.blob))),
            Err(error) if error.kind() == ErrorKind::Invalid => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// The files of `entry`, sorted. Returns an invalid-input error if the layout cannot represent it.
    pub(in crate::filesystem) fn render_files(
        &mut self,
        conn: &mut Conn,
        entry: &Entry,
        known: &[SourceFile],
    ) -> Result<Vec<SourceFile>> {
        if (self.layout.syntax, entry.kind) == (Syntax::Markdown, Kind::Site) {
            return known.iter().map(|file| self.render_site_file(entry, file)).collect();
        }
        let base = source::parse_entry(self.layout, known).ok().flatten();
        let subject = RenderInput { entry, known, base };
        let first = known.first();
        let base_path = match (entry.kind, self.layout.syntax) {
            (Kind::File, _) => Some((self.namer.build_media_name(conn, entry, first)?, FileRole::Media)),
            (Kind::Page, Syntax::Kirby) if !entry.path.is_root() => Some((
                self.namer.build_kirby_directory_name(conn, entry, first.map(|first| first.name.as_str()))?,
                FileRole::Folder,
            )),
            _ => None,
        };
        let mut files = Vec::from_iter(base_path.map(|(name, role)| SourceFile::new(name, role, None)));
        if let Some((media, blob)) = files.first_mut().zip(entry.blob.as_ref()) {
            media.blob = blob.clone();
            media.withheld = first.and_then(|old| old.withheld);
        }
        let base_path = files.first().map(|file| file.name.clone()).unwrap_or_default();
        if self.layout.syntax == Syntax::Kirby || entry.kind == Kind::Page {
            for (language, fields) in entry.languages() {
                files.extend(self.render_text_file(conn, &subject, &base_path, language, fields)?);
            }
        }
        if self.layout.syntax == Syntax::Markdown {
            files.iter_mut().for_each(|file| file.path = Some(entry.path.clone()));
        }
        let old_base_path = first.filter(|first| first.role < FileRole::Text).map_or("", |first| &first.name);
        for file in known.iter().filter(|file| file.role > FileRole::Text) {
            let name = if entry.kind == Kind::File {
                let own = get_base_name(&file.name).replacen(
                    get_base_name(old_base_path),
                    get_base_name(&base_path),
                    1,
                );
                format!("{}{UNSAVED}/{own}", get_parent_directory(&base_path))
            } else {
                file.name.replacen(old_base_path, &base_path, 1)
            };
            files.push(SourceFile { name, ..file.clone() });
        }
        files
            .iter()
            .filter(|file| file.role <= FileRole::Text)
            .try_for_each(|file| self.validate_file(conn, &subject, file))?;
        Ok(files)
    }

    /// The configuration file `old` with the navigation and the redirects of `site`.
    fn render_site_file(&self, site: &Entry, old: &SourceFile) -> Result<SourceFile> {
        let edit = || {
            let mut config = read_data(&old.name, &old.text)?;
            self.layout.generator.write_site_fields(&mut config, &site.fields);
            edit_yaml_file(&old.text, &config)
        };
        old.clone()
            .with_text(edit().map_err(|error| Error::invalid(format!("{}: {}", old.name, error.message)))?)
    }

    fn render_text_file(
        &self,
        conn: &mut Conn,
        subject: &RenderInput,
        base_path: &str,
        language: Option<&str>,
        fields: &Fields,
    ) -> Result<Option<SourceFile>> {
        let entry = subject.entry;
        let syntax = self.layout.syntax;
        let mut texts = subject.known.iter().filter(|file| file.role == FileRole::Text);
        let old = texts.clone().find(|file| file.language.as_deref() == language);
        let main = texts.next();
        let model = old.or(main);
        // A page needs a text file, unless it is a Kirby directory that was imported without one and has
        // the default template.
        let is_bare_page = entry.kind == Kind::Page
            && entry.translations.is_empty()
            && (syntax == Syntax::Markdown || subject.known.is_empty() || entry.template != "default");
        if old.is_none() && fields.is_empty() && !is_bare_page {
            return Ok(None);
        }
        let neighbour = if model.is_some() { None } else { self.namer.find_neighbour(conn, &entry.path)? };
        let like = model.or(neighbour.as_ref()).map_or(&[][..], |like| &like.text);
        let mut fields = fields.clone();
        let mut withheld = None;
        let base = subject.base.as_ref();
        let name = if syntax == Syntax::Markdown {
            let is_main = language.is_none() || entry.fields.is_empty() && old == main;
            let like = syntax.read(like).unwrap_or_default();
            let keys = self.layout.get_property_keys(entry);
            withheld = FrontMatterUpdate { entry, base, old, like, is_main, keys }.apply(&mut fields)?;
            self.namer.build_markdown_name(
                conn,
                entry,
                language,
                StyleSources { own: model, neighbour: neighbour.as_ref() },
            )?
        } else {
            let keeps_template = base.is_some_and(|base| base.template == entry.template);
            base_path.to_owned() + &self.namer.build_kirby_text_name(entry, language, old, keeps_template)
        };
        let text = if old.is_some() { syntax.edit(like, &fields) } else { syntax.create(like, &fields) };
        let text = text.map_err(|flaw| Error::invalid(flaw.message))?;
        let file =
            SourceFile { withheld, ..SourceFile::new(name, FileRole::Text, language.map(str::to_owned)) };
        file.with_text(text).map(Some)
    }

    /// Fails if `file` would be read back with another owner, role or language, or could be executed.
    fn validate_file(&self, conn: &mut Conn, subject: &RenderInput, file: &SourceFile) -> Result<()> {
        let reject = |reason: &str| Err(Error::invalid(format!("it would be {}, and {reason}", file.name)));
        let old = subject.known.iter().find(|old| (old.role, &old.language) == (file.role, &file.language));
        if old.is_none_or(|old| old.name != file.name) {
            let meaning = self.layout.classify(&file.name)?;
            let owner = Some((subject.entry.kind, subject.entry.path.clone()));
            format!("/{}", file.name).parse::<PagePath>()?;
            if guard::is_generator_file(&file.name) {
                return reject("the site's generator could run it");
            }
            if (meaning.owner, meaning.role, &meaning.language) != (owner, file.role, &file.language) {
                return reject("that name means something else in this kind of folder");
            }
        }
        // A file may move along with its page, but not up to where a generator finds its settings.
        let only_moved = |old: &SourceFile| {
            old.blob == file.blob
                && (old.name == file.name
                    || get_base_name(&old.name) == get_base_name(&file.name)
                        && !get_parent_directory(&file.name).is_empty())
        };
        if file.role == FileRole::Media && !old.is_some_and(only_moved) {
            let start =
                file.blob.chunk_range().next().map(|first| file.blob.load_chunk(conn, first)).transpose()?;
            return guard::find_upload_rejection(&file.name, &start.unwrap_or_default())
                .map_or(Ok(()), reject);
        }
        Ok(())
    }
}
