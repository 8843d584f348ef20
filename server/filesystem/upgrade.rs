//! Converts what format version 1 stored of a content directory.

use std::collections::HashSet;

use mandate::{Conn, Operation, Result};

use super::{
    KIRBY, PLAIN, Syntax,
    directory::{
        file_role::FileRole,
        layout::DirectoryLayout,
        private_files::{JOURNAL_SUFFIXES, has_private_content},
        record,
    },
    export::write_back,
};
use crate::content;

pub(super) fn convert_version_1(conn: &mut Conn, _: Operation<'_>) -> Result<()> {
    convert_layout(conn)?;
    purge_imported_private_files(conn)?;
    purge_kept_private_files(conn)
}

/// The generator is `plain` or Kirby until the directory is read again.
fn convert_layout(conn: &mut Conn) -> Result<()> {
    let Some(layout) = DirectoryLayout::load_recorded(conn)? else { return Ok(()) };
    let mut settings: content::Fields = record::get_fact(conn, "layout")?.unwrap_or_default();
    settings.retain(|key, _| ["jekyll", "zola"].contains(&key.as_str()));
    let is_kirby = layout.syntax == Syntax::Kirby;
    let name = if is_kirby { KIRBY } else { PLAIN }.to_owned();
    let config = content::GeneratorConfig {
        name,
        settings: settings.into(),
        languages: layout.languages,
        has_fixed_languages: false,
    };
    let generator = config.try_into()?;
    content::Blueprints::update(conn, |blueprints| {
        blueprints.is_kirby = is_kirby;
        blueprints.generator = generator;
    })
}

/// Removes the databases, backups and keys that were imported as files, with their history. Their
/// records go too, so that sync does not delete the originals.
fn purge_imported_private_files(conn: &mut Conn) -> Result<()> {
    let files = content::list_stored_files(conn)?;
    let mut private_paths = HashSet::new();
    for file in &files {
        let path = strip_journal_suffix(file.path.as_str());
        if !private_paths.contains(path) && has_private_content(file.blob.open_reader(conn), false)? {
            private_paths.insert(path);
        }
    }
    let private_files =
        files.iter().filter(|file| private_paths.contains(strip_journal_suffix(file.path.as_str())));
    for item in private_files.map(|file| &file.item).collect::<HashSet<_>>() {
        content::purge_file(conn, item)?;
        record::replace_item_files(conn, item, Vec::new())?;
        write_back::remove_from_queue(conn, item)?;
    }
    if !private_paths.is_empty() {
        tracing::warn!(paths = ?private_paths,
            "removed private files that had been imported as content; CHANGELOG.md lists the secrets to rotate"
        );
    }
    Ok(())
}

fn strip_journal_suffix(path: &str) -> &str {
    JOURNAL_SUFFIXES.iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path)
}

/// Removes those that were kept for the export.
fn purge_kept_private_files(conn: &mut Conn) -> Result<()> {
    for (name, _) in record::list_files_under(conn, "", FileRole::Kept, i64::MAX)? {
        let Some(file) = record::find_file(conn, &name)? else { continue };
        if has_private_content(file.text.as_slice(), false)? {
            record::remove_file(conn, &name)?;
        }
    }
    Ok(())
}
