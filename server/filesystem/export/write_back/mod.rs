//! Writes published changes to the sync directory.
//!
//! Pending writes come from the event log, so a crash between a publish and its write loses nothing. A file
//! is replaced only if it still matches its record.

pub(crate) mod commit_journal;
mod item;

use std::collections::HashSet;

use diesel::prelude::*;
use mandate::{Conn, Error, ErrorKind, EventConsumer, Operation, Result, Site};

use self::item::{WriteBack, WriteOutcome};
use crate::{
    config::{GitMode, get_config},
    content::{ItemId, Kind, Layer, PUBLISHED_EVENT, Publication, PublicationRecord, PublishedEvent},
    filesystem::{
        ProjectOptions,
        directory::{layout::DirectoryLayout, record},
        project::locate::Project,
    },
};

diesel::table! {
    #[sql_name = "mandate_folder_unwritten"]
    queued (item) { item -> Text, path -> Text, removed -> Bool, reason -> Nullable<Text>, is_permanent -> Bool }
}

const CONSUMER: EventConsumer = EventConsumer { name: "sync", kinds: &[PUBLISHED_EVENT] };

/// A published change that could not be written.
#[derive(Debug, Queryable)]
pub(crate) struct FailedWrite {
    pub(crate) item: ItemId,
    pub(crate) path: String,
    pub(crate) reason: String,
}

/// The first `limit` failed writes, ordered by path.
pub(crate) fn list_failed_writes(conn: &mut Conn, limit: i64) -> Result<Vec<FailedWrite>> {
    let failed = queued::table.filter(queued::reason.is_not_null()).order(queued::path).limit(limit);
    Ok(failed.select((queued::item, queued::path, queued::reason.assume_not_null())).load(conn)?)
}

/// Why some change of publication `number` is not written.
pub(crate) fn find_write_failure(conn: &mut Conn, number: i64) -> Result<Option<String>> {
    let failures = list_failed_writes(conn, i64::MAX)?;
    let changes = if failures.is_empty() {
        Vec::new()
    } else {
        PublicationRecord::load(conn, number)?.list_changes(conn)?
    };
    let items: HashSet<_> = changes.iter().map(|change| &change.id).collect();
    let failure = failures.iter().find(|failure| items.contains(&failure.item));
    Ok(failure.map(|failure| format!("{} is not written: {}", failure.path, failure.reason)))
}

/// Whether the publications up to `number` have been queued.
fn is_queued(conn: &mut Conn, site: &Site, number: i64) -> Result<bool> {
    let next: Option<PublishedEvent> =
        CONSUMER.peek_event(conn, site)?.map(|event| event.parse_payload()).transpose()?;
    Ok(CONSUMER.is_registered(conn, site)? && next.is_none_or(|next| next.publication > number))
}

/// Whether every write up to publication `number` has been completed or attempted.
pub(crate) fn is_written(conn: &mut Conn, site: &Site, number: i64) -> Result<bool> {
    let untried = queued::table.filter(queued::reason.is_null()).select(queued::item);
    Ok(is_queued(conn, site, number)? && untried.first::<ItemId>(conn).optional()?.is_none())
}

/// Whether publication `number` has writes that are pending or will be retried.
pub(in crate::filesystem) fn has_pending_writes(conn: &mut Conn, site: &Site, number: i64) -> Result<bool> {
    if !is_queued(conn, site, number)? {
        return Ok(true);
    }
    let retried = queued::table.filter(queued::is_permanent.eq(false)).select(queued::item);
    let items: HashSet<ItemId> = retried.load(conn)?.into_iter().collect();
    if items.is_empty() {
        return Ok(false);
    }
    Ok(PublicationRecord::load(conn, number)?
        .list_changes(conn)?
        .iter()
        .any(|change| items.contains(&change.id)))
}

/// Queues `item` to be written to the sync directory.
pub(in crate::filesystem) fn enqueue_item(conn: &mut Conn, item: &ItemId) -> Result<()> {
    let card = Layer::Published.find_summary_by_id(conn, item)?;
    let removed = card.is_none();
    let path = match card {
        Some(card) => card.path.to_string(),
        None => {
            record::load_item_files(conn, item)?.into_iter().next().map(|file| file.name).unwrap_or_default()
        }
    };
    remove_from_queue(conn, item)?;
    let row = (queued::item.eq(item), queued::path.eq(path), queued::removed.eq(removed));
    Ok(diesel::insert_into(queued::table).values(row).execute(conn).map(drop)?)
}

pub(in crate::filesystem) fn remove_from_queue(conn: &mut Conn, item: &ItemId) -> Result<()> {
    diesel::delete(queued::table.find(item)).execute(conn)?;
    Ok(())
}

/// Queues what has been published since the last call, and returns all that is due: deletions
/// first, since they free names, and then each page before what is below it.
pub(in crate::filesystem) fn collect_due_items(conn: &mut Conn, site: &Site) -> Result<Vec<ItemId>> {
    queue_new_publications(conn, site)?;
    Ok(queued::table.order((queued::removed.desc(), queued::path)).select(queued::item).load(conn)?)
}

fn queue_new_publications(conn: &mut Conn, site: &Site) -> Result<()> {
    // The events from before the first sync may have expired. Format version 1 had none, but stored its own cursor.
    if !CONSUMER.is_registered(conn, site)? {
        let last_queued = record::get_fact(conn, "queued")?.unwrap_or(0);
        for publication in PublicationRecord::list_after(conn, last_queued, i64::MAX)?
            .iter()
            .filter(|publication| publication.change_set.is_some())
        {
            queue_publication(conn, publication)?;
        }
    }
    for event in CONSUMER.take_events(conn, site)? {
        let PublishedEvent { publication } = event.parse_payload()?;
        let publication = PublicationRecord::load(conn, publication)?;
        let items = queue_publication(conn, &publication)?;
        if get_config(site).git_mode != GitMode::Off {
            commit_journal::begin_publication(conn, publication.number, &items)?;
        }
    }
    Ok(())
}

/// Returns the items that it has queued.
fn queue_publication(conn: &mut Conn, publication: &PublicationRecord) -> Result<HashSet<ItemId>> {
    let changes = publication.list_changes(conn)?;
    let mut items: HashSet<_> = changes.iter().map(|change| change.id.clone()).collect();
    // A page's file name depends on whether there are pages below it.
    let pages = changes.iter().filter(|change| change.kind == Kind::Page && !change.removed);
    for path in pages.flat_map(|page| page.path.ancestors()).collect::<HashSet<_>>() {
        items.extend(Layer::Published.find_summary(conn, Kind::Page, &path)?.map(|ancestor| ancestor.id));
    }
    items.iter().try_for_each(|item| enqueue_item(conn, item))?;
    Ok(items)
}

/// Writes `items` into the content directory of `project`, if that was found. What cannot be written stays queued, with the reason.
///
/// With `may_wait`, an item whose target name is in use also stays queued, and the result is true. A second
/// pass then finds the name free.
pub(in crate::filesystem) fn write_items(
    conn: &mut Conn,
    site: &Site,
    project: Result<Project>,
    options: &ProjectOptions,
    items: &[ItemId],
    may_wait: bool,
    operation: Operation<'_>,
) -> Result<bool> {
    let mut publication = Publication::begin(conn, operation, Publication::ADOPTION_TITLE)?;
    // What is written may include a publication from after the items were collected, which needs a commit of its own.
    queue_new_publications(conn, site)?;
    let layout = DirectoryLayout::for_writing(conn)?;
    let mut write_back = project.as_ref().map(|project| WriteBack::new(project, options, &layout, may_wait));
    let mut has_deferred = false;
    for item in items {
        let live =
            Layer::Published.find_summary_by_id(conn, item)?.map(|card| card.load_item(conn)).transpose()?;
        let outcome = match &mut write_back {
            Ok(write_back) => write_back.write_item(conn, item, live.as_ref().filter(|live| !live.sample)),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::conflict("the folder is missing"))
            }
            Err(error) => Err(Error::conflict(error.to_string())),
        };
        match outcome {
            Ok(WriteOutcome::Deferred) => has_deferred = true,
            Ok(WriteOutcome::Written(adopted)) => {
                adopted.map(|entry| publication.put(conn, item, *entry)).transpose()?;
                remove_from_queue(conn, item)?;
            }
            Err(error) if error.downcast_ref::<diesel::result::Error>().is_some() => return Err(error),
            Err(error) => drop(
                diesel::update(queued::table.find(item))
                    .set((
                        queued::reason.eq(error.to_string()),
                        queued::is_permanent.eq(error.kind() == ErrorKind::Invalid),
                    ))
                    .execute(conn)?,
            ),
        }
    }
    layout.save(conn)?;
    publication.finish(conn, operation).map(|_| has_deferred)
}
