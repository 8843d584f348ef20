//! The name of a Markdown page's file.

use mandate::{Conn, Result};

use super::FileNamer;
use crate::{
    content::{Entry, Kind},
    filesystem::{
        Syntax,
        directory::{
            languages::is_index,
            layout::strip_page_extension,
            scan::{get_base_name, get_parent_directory},
            source::SourceFile,
        },
        export::relocation,
    },
};

/// What a file's name and style are taken from.
#[derive(Clone, Copy)]
pub(in crate::filesystem) struct StyleSources<'a> {
    /// The file itself or else another of the page's, if it has any.
    pub(in crate::filesystem) own: Option<&'a SourceFile>,
    /// A nearby page, used if `own` is `None`.
    pub(in crate::filesystem) neighbour: Option<&'a SourceFile>,
}

impl FileNamer<'_> {
    /// The name of the file of `entry` in `language`.
    pub(in crate::filesystem) fn build_markdown_name(
        &self,
        conn: &mut Conn,
        entry: &Entry,
        language: Option<&str>,
        models: StyleSources,
    ) -> Result<String> {
        let has_suffix = |own: &SourceFile| {
            entry
                .source
                .as_ref()
                .is_none_or(|source| source.get_suffix(language) == self.layout.get_suffix(&own.name))
        };
        let name = match models.own {
            Some(own)
                if own.language.as_deref() == language
                    && self.is_path_unchanged(own, entry)
                    && has_suffix(own) =>
            {
                own.name.clone()
            }
            _ if entry.source.is_some() => self.layout.generator.get_document(entry, language).name,
            _ => self.build_new_name(conn, entry, language, models)?,
        };
        let is_bundle = strip_page_extension(Syntax::Markdown, &name)
            .is_some_and(|stem| get_base_name(self.layout.languages.split(stem).0) == "index");
        let previous_path = models.own.and_then(|own| own.path.as_ref());
        Ok(
            match is_bundle
                && relocation::becomes_section(conn, self.layout, self.layer, entry, previous_path)?
            {
                true => format!("{}_{}", get_parent_directory(&name), get_base_name(&name)),
                false => name,
            },
        )
    }

    fn build_new_name(
        &self,
        conn: &mut Conn,
        entry: &Entry,
        language: Option<&str>,
        models: StyleSources,
    ) -> Result<String> {
        let StyleSources { own: model, neighbour } = models;
        let languages = &self.layout.languages;
        let like = model.or(neighbour).map_or("page.md", |like| &like.name);
        let (model_stem, extension) = like.rsplit_once('.').unwrap_or_default();
        // Only a page that is marked as MDX has been checked as that.
        let extension = if extension.eq_ignore_ascii_case("mdx") { "md" } else { extension };
        let model_base = languages.split(model_stem).0;
        let mut has_children = |kind| {
            Ok::<_, mandate::Error>(!self.layer.list_children(conn, kind, &entry.path, 0, 1)?.is_empty())
        };
        let section = if self.layout.sections { "_index" } else { "index" };
        let relative_path = entry.path.as_str().trim_start_matches('/');
        let is_among_bundles = model_base
            .strip_suffix("/index")
            .is_some_and(|like| get_parent_directory(like) == get_parent_directory(relative_path));
        let index = if model.is_some() && is_index(model_base) {
            Some(get_base_name(model_base))
        } else if entry.path.is_root() || model.is_none() && has_children(Kind::Page)? {
            Some(section)
        } else if model.is_none() && (is_among_bundles || has_children(Kind::File)?) {
            Some("index")
        } else {
            // As a file's name, `about.de` would be a translation.
            (is_index(relative_path)
                || languages.split(relative_path).0 != languages.split_directory(relative_path).0)
                .then_some("index")
        };
        let bare = index.map_or(relative_path.to_owned(), |index| {
            format!("{}{index}", entry.path.prefix().trim_start_matches('/'))
        });
        let (prefix, mut suffix) = languages.get_affixes(language);
        if language.is_none()
            && model.is_none_or(|model| model.language.is_none())
            && !model_stem.ends_with(&suffix)
        {
            suffix.clear();
        }
        Ok(format!("{prefix}{bare}{suffix}.{extension}"))
    }
}
