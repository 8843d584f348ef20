//! Relocates Markdown pages that have not moved in Mandate, but that a generator would not build at their
//! current path.

use mandate::{Conn, Error, Result};

use crate::{
    content::{Entry, Item, Kind, Layer, PagePath, Status, list_item_history},
    filesystem::{
        Syntax,
        directory::{
            layout::{DRAFTS, DirectoryLayout, POSTS, is_among_drafts},
            record,
        },
    },
};

/// The entry to write for `item`. No front matter makes a page in `_drafts/` live, so one that is no
/// longer a draft leaves that directory: in Jekyll, as a post.
pub(in crate::filesystem) fn move_out_of_drafts(
    conn: &mut Conn,
    layout: &DirectoryLayout,
    layer: &Layer,
    item: &Item,
) -> Result<Entry> {
    let entry = item.entry.clone();
    let is_live_page = entry.kind == Kind::Page && entry.status != Status::Draft;
    let Some(parent) = entry.path.parent().filter(|parent| {
        layout.syntax == Syntax::Markdown
            && is_live_page
            && (is_among_drafts(parent) || entry.path.name() == DRAFTS)
    }) else {
        return Ok(entry);
    };
    let folders = parent.names().filter(|name| layout.has_jekyll_layout() || *name != DRAFTS);
    let mut names: Vec<_> = folders.map(|name| if name == DRAFTS { POSTS } else { name }).collect();
    let name =
        if layout.has_jekyll_layout() { build_post_name(conn, item)? } else { entry.path.name().to_owned() };
    names.push(&name);
    let path = PagePath::root().join(&names.join("/"))?;
    let mut is_blocked =
        entry.path.name() == DRAFTS || !layer.list_directories(conn, &entry.path)?.is_empty();
    for kind in [Kind::Page, Kind::File] {
        is_blocked |= layer.find_summary(conn, kind, &path)?.is_some()
            || !layer.list_children(conn, kind, &entry.path, 0, 1)?.is_empty();
    }
    if is_blocked {
        return Err(Error::invalid(format!(
            "it is a draft while it is in {DRAFTS}, and {path} is taken or it has pages or files of its own. Move it"
        )));
    }
    Ok(Entry { path, ..entry })
}

/// A post's name starts with its date: the one in its front matter, or else that of the publish.
fn build_post_name(conn: &mut Conn, item: &Item) -> Result<String> {
    let day = |text: &str| text.get(..10)?.parse::<jiff::civil::Date>().ok();
    let name = item.entry.path.name();
    if day(name).is_some() {
        return Ok(name.to_owned());
    }
    let published = list_item_history(conn, &item.id, None, 1)?
        .0
        .pop()
        .map(|(_, publication)| publication.at.to_string());
    let date = item.entry.fields.get("date").and_then(|date| day(date.as_str()?));
    Ok(date.or_else(|| day(&published?)).map_or(name.to_owned(), |date| format!("{date}-{name}")))
}

/// Whether the `index.md` of `entry`, whose files were at `previous_path`, has to be an `_index.md`. Where the
/// entry has a source format, the edit has already decided that.
pub(in crate::filesystem) fn becomes_section(
    conn: &mut Conn,
    layout: &DirectoryLayout,
    layer: &Layer,
    entry: &Entry,
    previous_path: Option<&PagePath>,
) -> Result<bool> {
    let generator = &layout.generator;
    Ok(layout.sections
        && entry.source.is_none()
        && !entry.path.is_root()
        && generator.get_parent_suffix(&generator.get_document(entry, None), Kind::Page).is_some()
        && has_gained_pages(conn, layer, &entry.path, previous_path)?)
}

/// Markdown files that came with a bundle are its resources, and are no reason to change it.
fn has_gained_pages(
    conn: &mut Conn,
    layer: &Layer,
    path: &PagePath,
    previous_path: Option<&PagePath>,
) -> Result<bool> {
    for child in layer.list_children(conn, Kind::Page, path, 0, i32::MAX as usize)? {
        let recorded = record::load_item_files(conn, &child.id)?.into_iter().find_map(|file| file.path);
        if !recorded.is_some_and(|old| old.ancestors().any(|ancestor| Some(&ancestor) == previous_path)) {
            return Ok(true);
        }
    }
    for directory in layer.list_directories(conn, path)? {
        if has_gained_pages(conn, layer, &directory, previous_path)? {
            return Ok(true);
        }
    }
    Ok(false)
}
