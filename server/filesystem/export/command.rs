//! `mandate export`: writes the published content, drafts included, into a new directory.

use std::{
    fs::{self, File},
    io::{
        self,
        ErrorKind::{AlreadyExists, NotADirectory, NotFound},
    },
    path::Path,
};

use mandate::{Conn, Error, ErrorKind, Result};

use super::{disk, output::FileRenderer, relocation};
use crate::{
    content::{Entry, Item, Kind, Layer, Status},
    filesystem::{
        SkippedFile, Syntax, TransferReport,
        directory::{
            file_role::FileRole,
            layout::{DirectoryLayout, OUTSIDE, split_number_and_slug},
            record,
            scan::get_base_name,
            source::SourceFile,
        },
    },
};

const BATCH_SIZE: usize = 500;

/// Exports `layer` into `folder`, which must be new or empty. Calls `progress` after each item. If it fails or is cancelled,
/// `folder` is as it was.
pub(crate) fn export_content(
    conn: &mut Conn,
    layer: &Layer,
    folder: &Path,
    progress: &dyn Fn(),
) -> Result<TransferReport> {
    let build_error = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("Cannot export into {}: {cause}.", folder.display()))
    };
    let is_new = !folder.exists();
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(Some(_)) => return Err(build_error(&"it is not empty")),
        Err(error) if error.kind() != NotFound => return Err(build_error(&error)),
        _ => fs::create_dir_all(folder).map_err(|error| build_error(&error))?,
    }
    write_all_items(conn, layer, folder, progress).inspect_err(|_| {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
        if is_new {
            let _ = fs::remove_dir(folder);
        }
    })
}

fn write_all_items(
    conn: &mut Conn,
    layer: &Layer,
    folder: &Path,
    progress: &dyn Fn(),
) -> Result<TransferReport> {
    let layout = DirectoryLayout::for_writing(conn)?;
    let content_directory = if layout.is_whole_project { layout.content_directory.as_str() } else { "" };
    let folder = &disk::create_parent_directories(folder, content_directory)?;
    let writer = FileRenderer::new(&layout, layer, false);
    let mut kept = record::load_item_files(conn, &record::get_unowned_id())?;
    kept.retain(|file| is_exported(&layout, file));
    let mut export =
        Export { folder, layout: &layout, layer, writer, kept, report: TransferReport::default() };
    for kind in [Kind::Site, Kind::Page, Kind::File] {
        let mut cards = layer.list_by_path(conn, kind, None, BATCH_SIZE)?;
        while let Some(last) = cards.last().map(|card| card.path.clone()) {
            for card in cards {
                let item = card.load_item(conn)?;
                let written = export.export_item(conn, &item);
                export.record_if_skipped(card.path.as_str(), written)?;
                progress();
            }
            cards = layer.list_by_path(conn, kind, Some(&last), BATCH_SIZE)?;
        }
    }
    for file in std::mem::take(&mut export.kept) {
        export.record_if_skipped(&file.name, create_file(conn, folder, &file))?;
    }
    Ok(export.report)
}

/// A file outside the content directory is exported only with its whole project.
fn is_exported(layout: &DirectoryLayout, file: &SourceFile) -> bool {
    !file.name.starts_with(OUTSIDE)
        || layout.is_whole_project
            && file.name.matches(OUTSIDE).count() == layout.content_directory.matches('/').count()
}

struct Export<'a> {
    layer: &'a Layer,
    folder: &'a Path,
    layout: &'a DirectoryLayout,
    writer: FileRenderer<'a>,
    /// Non-content files. They are written last, so that content wins a name collision.
    kept: Vec<SourceFile>,
    report: TransferReport,
}

impl Export<'_> {
    fn export_item(&mut self, conn: &mut Conn, item: &Item) -> Result<()> {
        if item.sample {
            return Err(Error::invalid("a sample page"));
        }
        let part = |part: &str| format!("the {part} of the {} {}", item.entry.kind, item.entry.path);
        let entry = match relocation::move_out_of_drafts(conn, self.layout, self.layer, item) {
            Ok(entry) => entry,
            Err(error) => self.record_if_skipped(&part("status"), Err(error)).map(|()| item.entry.clone())?,
        };
        let recorded_files = record::load_item_files(conn, &item.id)?;
        let (kept, files): (Vec<_>, Vec<_>) = self
            .writer
            .render_files(conn, &entry, &recorded_files)?
            .into_iter()
            .filter(|file| is_exported(self.layout, file))
            .partition(|file| file.role == FileRole::Kept);
        self.kept.extend(kept);
        files.iter().try_for_each(|file| create_file(conn, self.folder, file))?;
        self.report.pages += usize::from(entry.kind == Kind::Page);
        self.report.files += usize::from(entry.kind == Kind::File);
        let unsupported = self.find_unsupported_part(&entry, &files);
        self.report.left_out.extend(
            unsupported.map(|(name, reason)| SkippedFile { name: part(name), reason: reason.into() }),
        );
        Ok(())
    }

    /// The property of `entry` that `files` cannot represent, and the reason.
    fn find_unsupported_part(
        &self,
        entry: &Entry,
        files: &[SourceFile],
    ) -> Option<(&'static str, &'static str)> {
        let is_site_file = entry.kind == Kind::Site && !files.is_empty();
        let written =
            if is_site_file { self.layout.generator.list_written_site_fields() } else { Vec::new() };
        let has_fields = entry
            .languages()
            .flat_map(|(_, fields)| fields.keys())
            .any(|name| !written.contains(&name.as_str()));
        let has_number = files
            .first()
            .is_some_and(|folder| split_number_and_slug(get_base_name(&folder.name)).0.is_some());
        let is_withheld = files.first().is_some_and(|main| main.withheld.is_some());
        match (self.layout.syntax, entry.kind) {
            (Syntax::Markdown, Kind::File | Kind::Site) if has_fields => {
                Some(("fields", "a Markdown folder has no place for them"))
            }
            (Syntax::Markdown, Kind::Page) if entry.status != Status::Draft && is_withheld => Some((
                "status",
                "when the page was last read, its place, dates or settings kept it out of the build",
            )),
            (Syntax::Markdown, Kind::Page)
                if entry.status == Status::Unlisted
                    && self.layout.get_property_keys(entry).unlisted.is_empty() =>
            {
                Some(("status", "a Markdown folder has no unlisted pages, so it is written as listed"))
            }
            (Syntax::Kirby, Kind::Page) if entry.order.is_some() && !has_number => {
                Some(("order", "Kirby numbers only listed pages"))
            }
            _ => None,
        }
    }

    /// Reports `name` as skipped if `written` is an invalid-input error. Returns other errors.
    fn record_if_skipped(&mut self, name: &str, written: Result<()>) -> Result<()> {
        match written {
            Err(error) if error.kind() == ErrorKind::Invalid => {
                self.report.left_out.push(SkippedFile { name: name.to_owned(), reason: error.to_string() });
                Ok(())
            }
            other => other,
        }
    }
}

fn create_file(conn: &mut Conn, folder: &Path, file: &SourceFile) -> Result<()> {
    let mut write = || {
        let path = disk::create_parent_directories(folder, &file.name)?;
        if file.is_directory() {
            Ok(())
        } else {
            disk::write_contents(conn, file, &mut File::create_new(path)?)
        }
    };
    write().map_err(|error: Error| match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(AlreadyExists | NotADirectory) => {
            Error::invalid(format!("something else is in the way of {}", file.name))
        }
        _ => Error::conflict(format!("The export stopped at {}: {error}.", file.name)),
    })
}
