//! Sample pages with a pending change set, so that a new site has something to review.

use diesel::prelude::*;
use mandate::{Caller, Conn, Operation, Result, Site};
use serde_json::json;

use crate::content::{
    ChangeSet, ChangeSetId, Entry, ItemId, Kind, Layer, Publication, SetState, Stage,
    store::tables::{cards, change_sets, revisions},
};

/// Each page's path, title and body.
const PAGES: [(&str, &str, &str); 4] = [
    (
        "/",
        "Harbour Bakery",
        "We bake sourdough, rye and cinnamon buns every morning, two streets from the ferry.\n\n\
         See [what is on the shelves](/bread), or [plan a visit](/visit).\n",
    ),
    (
        "/bread",
        "Our bread",
        "Every loaf rises overnight and is baked on stone.\n\n\
         ## Every day\n\n- Country sourdough\n- Dark rye with caraway\n- Cinnamon buns\n\n\
         ## Weekends\n\nOn Saturdays we also bake a walnut loaf. It is usualy gone by ten.\n",
    ),
    (
        "/visit",
        "Visit us",
        "We are open Tuesday to Saturday, from 7:00 until 14:00.\n\n\
         There are six seats inside, and a bench in the sun. Dogs are welcome.\n",
    ),
    ("/news", "News", "What is new at the bakery.\n"),
];

/// The pending edits: a path, a text, and its replacement.
const EDITS: [(&str, &str, &str); 2] = [
    ("/bread", "usualy", "usually"),
    ("/visit", "Saturday, from 7:00 until 14:00", "Sunday, from 7:00 until 16:00"),
];

fn build_sample_page(path: &str, title: &str, body: &str) -> Result<Entry> {
    let mut entry = Entry::new(Kind::Page, path.parse()?);
    entry.fields.extend([("title".into(), json!(title)), ("body".into(), json!(body))]);
    Ok(entry)
}

/// Adds the samples, unless the site has pages.
pub(crate) fn install_samples(conn: &mut Conn, site: &Site, by: &Caller) -> Result<()> {
    let operation = site.begin_operation(by);
    let mut publication = Publication::begin(conn, operation, "Sample pages")?;
    if !Layer::Published.list_by_path(conn, Kind::Page, None, 1)?.is_empty() {
        return Ok(());
    }
    publication.sample = true;
    let mut edited = Vec::new();
    for (order, (path, title, body)) in (0..).zip(PAGES) {
        let id = ItemId::generate();
        let order = Some(order);
        publication.put(conn, &id, Entry { order, ..build_sample_page(path, title, body)? })?;
        if let Some((_, old, new)) = EDITS.iter().find(|(edited, ..)| *edited == path) {
            edited.push((id, Entry { order, ..build_sample_page(path, title, &body.replace(old, new))? }));
        }
    }
    publication.finish(conn, operation)?;

    let note = "An agent's work arrives like this. Read the changes, then publish or discard them.";
    let set = ChangeSet::start(conn, operation, "Announce the summer hours", note)?;
    diesel::update(change_sets::table.find(&set.id)).set(change_sets::sample.eq(true)).execute(conn)?;
    let mut stage = Stage::for_set(conn, operation, ChangeSet { sample: true, ..set })?;
    let news = "From June we stay open until four, and on Sundays too. [Come and see us](/visit).\n";
    edited.push((
        ItemId::generate(),
        build_sample_page("/news/summer-hours", "Longer days this summer", news)?,
    ));
    edited.into_iter().try_for_each(|(id, entry)| stage.put_trusted(&id, entry))?;
    stage.finish("page.edit").map(drop)
}

/// Removes the samples that nobody has edited, and their change set.
pub(crate) fn remove_samples(conn: &mut Conn, operation: Operation<'_>) -> Result<()> {
    let mut publication = Publication::begin(conn, operation, "Remove the sample pages")?;
    let open = change_sets::table.filter(change_sets::state.eq(SetState::Open.as_str()));
    let untouched = open.filter(change_sets::sample.and(change_sets::version.eq(1_i64)));
    for id in untouched.select(change_sets::id).load::<ChangeSetId>(conn)? {
        ChangeSet::load(conn, &id)?.close(conn, operation.at, SetState::Discarded)?;
    }
    let current = cards::table.inner_join(revisions::table.on(revisions::id.eq(cards::revision)));
    let samples: Vec<ItemId> =
        current.filter(revisions::sample.and(cards::scope.eq(""))).select(cards::id).load(conn)?;
    samples.iter().try_for_each(|id| publication.remove(conn, id))?;
    publication.finish(conn, operation).map(drop)
}
