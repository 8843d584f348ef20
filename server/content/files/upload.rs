//! Adding files, and finding one by its revision.

use bytes::Bytes;

use diesel::prelude::*;
use mandate::{Caller, Conn, Error, ErrorKind, FieldErrors, Result};

use super::geolocation;
use crate::{
    content::{
        Blob, Blueprints, CHUNK_BYTES, ChangeSet, ChangeSetId, Edit, Entry, Item, ItemId, Kind, PagePath,
        Planner, RevisionId,
        edit::validation::validate_edit,
        is_human_user, media_type,
        store::{revisions::StoreStep, tables::revisions},
        text::markup,
    },
    permissions::READ,
};

/// The largest upload.
pub(crate) const MAX_FILE_BYTES: u64 = 50 << 20;

/// Extensions that no generator executes or reads as a page, a template or configuration.
const ALLOWED_EXTENSIONS: [&str; 33] = [
    "avif", "gif", "heic", "ico", "jpeg", "jpg", "png", "svg", "tiff", "webp", "flac", "m4a", "mov", "mp3",
    "mp4", "ogg", "wav", "webm", "vtt", "csv", "docx", "epub", "ics", "odp", "ods", "odt", "pdf", "pptx",
    "xlsx", "gz", "zip", "woff", "woff2",
];

/// The error for an upload past [`MAX_FILE_BYTES`].
pub(crate) fn file_too_large_error() -> Error {
    Error::new(ErrorKind::TooLarge, "A file can have at most 50 MiB.")
}

impl Planner<'_> {
    /// Checks all of an upload but its bytes. `replaces` is the revision of the file that is there.
    /// Returns the file as it will be.
    pub(crate) fn plan_upload(
        &mut self,
        path: &PagePath,
        replaces: Option<&RevisionId>,
        edit: Edit,
    ) -> Result<(ItemId, Entry)> {
        let extension = path.name().rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        if !extension.is_some_and(|extension| ALLOWED_EXTENSIONS.contains(&extension.as_str())) {
            return Err(Error::field(
                "path",
                format!(
                    "must be a page's path and a file name that ends in one of: {}",
                    ALLOWED_EXTENSIONS.join(", ")
                ),
            ));
        }
        if let Some(revision) = replaces {
            let Item { id, entry, .. } = self.require_revision(Kind::File, path, revision)?;
            let edited = self.apply_edit(Some(&entry), entry.clone(), edit)?;
            validate_edit(self.blueprints, self.by, Some(&entry), &edited, FieldErrors::default())?;
            return Ok((id, edited));
        }
        if let Some(card) = self.readable_layer.find_summary(self.conn, Kind::File, path)? {
            return Err(Error::conflict(format!(
                "There is already a file at {path}. To replace it, name its revision, {}.",
                card.revision
            )));
        }
        // A directory such as /assets has files and is no page.
        if let Some(page) = path.parent().filter(|page| !page.is_root())
            && !self.layer.has_descendants(self.conn, &page)?
        {
            self.layer.require(self.conn, Kind::Page, &page)?;
        }
        self.check_path_available(Kind::File, path, None)?;
        let mut entry = self.apply_edit(None, Entry::new(Kind::File, path.clone()), edit)?;
        self.complete_edit(None, &mut entry)?;
        validate_edit(self.blueprints, self.by, None, &entry, FieldErrors::default())?;
        Ok((ItemId::generate(), entry))
    }

    /// Stages a file, without the position at which it was recorded, and returns its revision.
    pub(crate) fn upload(
        &mut self,
        path: &PagePath,
        replaces: Option<&RevisionId>,
        edit: Edit,
        mut bytes: Bytes,
    ) -> Result<RevisionId> {
        let (id, mut entry) = self.plan_upload(path, replaces, edit)?;
        match bytes.len() as u64 {
            0 => return Err(Error::invalid("The file is empty.")),
            size if size > MAX_FILE_BYTES => return Err(file_too_large_error()),
            _ => {}
        }
        if media_type(path.name()).contains("svg") && !is_human_user(self.by) {
            check_svg(&bytes)?;
        }
        if let Some(accept) =
            self.blueprints.get_template(&entry).and_then(|template| template.accept.as_ref())
        {
            let template = &entry.template;
            let checked = accept.check_name(path.name()).and_then(|()| accept.check_bytes(&bytes));
            checked.map_err(|accepted| {
                Error::invalid(format!("The file template {template} accepts only {accepted}."))
            })?;
        }
        if geolocation::may_have_position(path.name()) {
            bytes = geolocation::remove_position(bytes.to_vec()).into();
        }
        let blob = Blob::from_reader(&*bytes)?;
        let is_new = entry.blob.replace(blob.clone()).as_ref() != Some(&blob);
        let before = self.layer.get_by_id(self.conn, &id)?.map(|item| item.entry);
        let revision = self.put_edit(&id, before, entry)?;
        if is_new {
            self.add_blob(blob, &bytes)?;
        }
        Ok(revision)
    }

    /// It counts against the quota even if it is stored already, since its other user may be deleted.
    fn add_blob(&mut self, blob: Blob, bytes: &Bytes) -> Result<()> {
        self.plan.stored_bytes += bytes.len();
        if !blob.is_stored(self.conn)? {
            let chunks = bytes.chunks(CHUNK_BYTES as usize).enumerate().rev();
            self.plan.steps.extend(chunks.map(|(number, chunk)| StoreStep::BlobChunk {
                hash: blob.hash.clone(),
                number: number as i64,
                bytes: bytes.slice_ref(chunk),
            }));
        }
        Ok(())
    }
}

/// An exported SVG is served by others, with no sandbox. Declarations and other encodings could hide
/// script from the check, and front matter would make Jekyll run the file as a template.
fn check_svg(bytes: &[u8]) -> Result<()> {
    let plain = |svg: &&str| {
        !svg.contains(|c: char| c < ' ' && !c.is_ascii_whitespace())
            && !["<!ENTITY", "<!ATTLIST", "<?xml-"].iter().any(|part| svg.contains(part))
            && !svg.starts_with("---")
    };
    match str::from_utf8(bytes).ok().filter(plain) {
        Some(svg) if markup::scan_svg(svg).next().is_none() => Ok(()),
        _ => Err(Error::invalid(
            "An agent can upload an SVG only as plain UTF-8, without script, event handlers or entities.",
        )),
    }
}

/// A file at a revision that was published, or is pending in a set that the caller may see.
pub(crate) fn load_file_at_revision(
    conn: &mut Conn,
    caller: &Caller,
    revision: &RevisionId,
) -> Result<Entry> {
    caller.require(READ)?;
    let missing = || Error::not_found("There is no such file.");
    let file =
        revisions::table.find(revision).filter(revisions::blob.is_not_null()).select(revisions::pending_in);
    if let Some(set) = file.first::<Option<ChangeSetId>>(conn).optional()?.ok_or_else(missing)? {
        ChangeSet::get(conn, caller, &set)?;
    }
    let entry = Item::load(conn, revision)?.entry;
    Blueprints::load_for_caller(conn, caller)?
        .can_read_entry(conn, &entry)?
        .then_some(entry)
        .ok_or_else(missing)
}
