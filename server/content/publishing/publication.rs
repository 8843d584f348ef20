//! Making revisions live. Every publish, revert and import is one numbered publication, so the
//! numbers are a log that others can follow.

use std::collections::BTreeSet;

use diesel::prelude::*;
use mandate::{Conn, Error, Operation, Result};
use serde_json::json;

use crate::content::{
    Blueprints, ChangeSet, Entry, ItemId, ItemSummary, Kind, Layer, PagePath, RevisionId,
    change_sets::directory_moves::{PathMove, record_published_moves},
    store::{
        index::list_translation_languages,
        item_summary::LIVE_SCOPE,
        publications::PublicationRecord,
        revisions::NewRevision,
        sql::Sql,
        tables::{self, cards, publications, redirects, revisions},
    },
};

/// The kind of the event for a published change set. An import emits none.
pub(crate) const PUBLISHED_EVENT: &str = "content.published";

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct PublishedEvent {
    pub(crate) publication: i64,
}

/// A publication under way. It holds the content lock; end it with [`Self::finish`] in the same
/// transaction. It takes content as it is, and checks no blueprint.
pub(crate) struct Publication {
    record: PublicationRecord,
    blueprints: Blueprints,
    /// The id, kind, old path and new path of each changed item.
    touched: Vec<(ItemId, Kind, Option<PagePath>, Option<PagePath>)>,
    directory_moves: Vec<PathMove>,
    languages: BTreeSet<String>,
    pub(in crate::content) sample: bool,
}

impl Publication {
    /// The title of one in which sync stores the front matter that it has written for a status or an order.
    pub(crate) const ADOPTION_TITLE: &str = "Front matter that follows status and order";
    /// The title of one in which sync takes in outside changes.
    pub(crate) const SYNC_TITLE: &str = "Changes in the folder";

    /// Starts one that needs no review, such as an import.
    pub(crate) fn begin(conn: &mut Conn, operation: Operation<'_>, title: &str) -> Result<Self> {
        tables::lock_content(conn)?;
        let (last, pages, files) = PublicationRecord::find_latest(conn)?
            .map(|last| (last.number, last.pages, last.files))
            .unwrap_or_default();
        let record = PublicationRecord {
            number: last + 1,
            at: operation.at,
            change_set: None,
            title: title.into(),
            author: operation.by.name().into(),
            agent: None,
            approver: crate::content::change_sets::change_set::format_author(operation.by),
            pages,
            files,
        };
        let blueprints = Blueprints::load(conn)?;
        Ok(Self {
            record,
            blueprints,
            touched: Vec::new(),
            directory_moves: Vec::new(),
            languages: BTreeSet::new(),
            sample: false,
        })
    }

    pub(in crate::content) fn begin_for_set(
        conn: &mut Conn,
        operation: Operation<'_>,
        set: &ChangeSet,
        directory_moves: Vec<PathMove>,
    ) -> Result<Self> {
        let mut publication = Self { directory_moves, ..Self::begin(conn, operation, &set.title)? };
        publication.languages.extend(list_translation_languages(conn, &set.id)?);
        let record = &mut publication.record;
        record.change_set = Some(set.id.clone());
        record.author = set.account.clone();
        record.agent = set.agent.clone();
        Ok(publication)
    }

    /// Makes `entry` the state of the item `id`, which may be new, and returns its revision. An
    /// entry that is there already makes no new one. A new path leaves a redirect.
    pub(crate) fn put(&mut self, conn: &mut Conn, id: &ItemId, mut entry: Entry) -> Result<RevisionId> {
        let live =
            ItemSummary::find_in_scope(conn, LIVE_SCOPE, id)?.map(|card| card.load_item(conn)).transpose()?;
        let before = live.as_ref().map(|item| &item.entry);
        if let Some(before) = before {
            entry.translated_from = before.translated_from.clone();
        }
        entry.translated_from.retain(|language, _| entry.translations.contains_key(language));
        for language in entry.translations.keys().cloned().collect::<Vec<_>>() {
            let old_fields = before.and_then(|before| before.translations.get(&language));
            let fields = entry.translations.get(&language);
            if old_fields != fields || !entry.translated_from.contains_key(&language) {
                let mut outdated = entry.list_outdated_fields(&language);
                outdated.retain(|name| {
                    old_fields.and_then(|old| old.get(name)) == fields.and_then(|new| new.get(name))
                });
                entry.mark_translated(&language, &outdated);
            }
        }
        if let Some(live) = live.as_ref().filter(|live| live.entry == entry && live.sample == self.sample) {
            return Ok(live.revision.clone());
        }
        self.languages.extend(entry.translations.keys().cloned());
        self.touched.push((
            id.clone(),
            entry.kind,
            before.map(|before| before.path.clone()),
            Some(entry.path.clone()),
        ));
        let base = live.as_ref().map(|live| &live.revision);
        let publication = Some(self.record.number);
        NewRevision {
            scope: LIVE_SCOPE,
            id,
            entry: &entry,
            removed: false,
            sample: self.sample,
            base,
            publication,
        }
        .write(conn, &self.blueprints)
    }

    /// Takes the item off the site, if it is there. Its history stays, and so does what is below it.
    pub(crate) fn remove(&mut self, conn: &mut Conn, id: &ItemId) -> Result<()> {
        let Some(card) = ItemSummary::find_in_scope(conn, LIVE_SCOPE, id)? else { return Ok(()) };
        let item = card.load_item(conn)?;
        self.touched.push((id.clone(), card.kind, Some(card.path), None));
        let base = Some(&item.revision);
        let publication = Some(self.record.number);
        NewRevision {
            scope: LIVE_SCOPE,
            id,
            entry: &item.entry,
            removed: true,
            sample: item.sample,
            base,
            publication,
        }
        .write(conn, &self.blueprints)
        .map(drop)
    }

    /// Makes a pending revision live as it is, so that its text is neither copied nor indexed again.
    pub(in crate::content) fn promote(&mut self, conn: &mut Conn, staged: &ItemSummary) -> Result<()> {
        let live = ItemSummary::find_in_scope(conn, LIVE_SCOPE, &staged.id)?;
        live.iter().try_for_each(|live| live.delete(conn))?;
        diesel::update(revisions::table.find(&staged.revision))
            .set((revisions::pending_in.eq(None::<String>), revisions::publication.eq(self.record.number)))
            .execute(conn)?;
        if !staged.removed {
            diesel::update(cards::table.find((&staged.id, &staged.scope)))
                .set((cards::scope.eq(LIVE_SCOPE), cards::base.eq(None::<String>)))
                .execute(conn)?;
        } else {
            staged.delete(conn)?;
            if staged.kind == Kind::Page
                && let Some(successor) = staged.load_item(conn)?.entry.successor
            {
                insert_redirect(conn, Kind::Page, &staged.path, &successor)?;
            }
        }
        let new_path = (!staged.removed).then(|| staged.path.clone());
        self.touched.push((staged.id.clone(), staged.kind, live.map(|live| live.path), new_path));
        Ok(())
    }

    /// Records the publication and its audit entry, and notifies subscribers.
    /// Returns its number, or `None` if nothing changed.
    pub(crate) fn finish(mut self, conn: &mut Conn, operation: Operation<'_>) -> Result<Option<i64>> {
        if self.touched.is_empty() {
            return Ok(None);
        }
        let mut uris = BTreeSet::new();
        for (id, kind, from, to) in &self.touched {
            if let Some(path) = to.as_ref().filter(|_| from != to) {
                let cards_at_path = Layer::Published.list_case_insensitive_matches(conn, *kind, path)?;
                if cards_at_path.iter().any(|card| card.path == *path && card.id != *id) {
                    return Err(Error::conflict(format!("Another {kind} is already published at {path}.")));
                }
                from.iter().try_for_each(|from| insert_redirect(conn, *kind, from, id))?;
            }
            let count_delta = i64::from(to.is_some()) - i64::from(from.is_some());
            match kind {
                Kind::Page => {
                    self.record.pages += count_delta;
                    uris.extend(from.iter().chain(to).map(build_page_uri));
                }
                Kind::File => self.record.files += count_delta,
                Kind::Site => {}
            }
        }
        if self.blueprints.generator.conventions.tracks_sources {
            insert_address_redirects(conn, self.record.number)?;
        }
        self.languages.retain(|language| !self.blueprints.languages.contains(language));
        if !self.languages.is_empty() {
            self.blueprints = Blueprints::load(conn)?;
            self.languages.extend(self.blueprints.languages.drain(..));
            self.blueprints.languages.extend(self.languages.iter().cloned());
            self.blueprints.save(conn)?;
        }
        diesel::insert_into(publications::table).values(&self.record).execute(conn)?;
        record_published_moves(conn, self.record.number, &self.directory_moves)?;

        let PublicationRecord { number, change_set, title, author, agent, .. } = self.record;
        let detail =
            json!({ "title": title, "author": author, "agent": agent, "changes": self.touched.len() });
        match change_set {
            Some(set) => {
                operation.record_audit_entry(conn, "changes.publish", set.as_str(), detail)?;
                operation.emit_event(conn, PUBLISHED_EVENT, &PublishedEvent { publication: number })?;
            }
            None => operation.record_audit_entry(conn, "content.import", &title, detail)?,
        }
        operation.notify_resources_updated(conn, uris.into_iter().collect())?;
        Ok(Some(number))
    }
}

fn insert_redirect(conn: &mut Conn, kind: Kind, from: &PagePath, id: &ItemId) -> Result<()> {
    diesel::delete(redirects::table.find((from.to_case_folded(), kind.as_str()))).execute(conn)?;
    let row = (
        redirects::folded.eq(from.to_case_folded()),
        redirects::kind.eq(kind.as_str()),
        redirects::item.eq(id),
    );
    diesel::insert_into(redirects::table).values(row).execute(conn)?;
    Ok(())
}

/// Records each address that an item loses in the publication `number`, so that links in open sets can follow it.
fn insert_address_redirects(conn: &mut Conn, number: i64) -> Result<()> {
    let insert = "INSERT INTO mandate_redirects SELECT substr(f.fact, 4), r.kind, min(r.item)
        FROM mandate_revisions r CROSS JOIN mandate_search_facts f
        WHERE r.publication = CAST(? AS BIGINT) AND NOT r.removed
        AND f.revision = r.previous AND f.fact > 'is ' AND f.fact < 'is!'
        AND NOT EXISTS (SELECT 1 FROM mandate_search_facts n WHERE n.revision = r.id AND n.fact = f.fact)
        GROUP BY f.fact, r.kind ON CONFLICT (folded, kind) DO UPDATE SET item = excluded.item";
    Sql::new(insert, &[&number.to_string()]).execute(conn)
}

/// The URI of a published page as an MCP resource.
fn build_page_uri(path: &PagePath) -> String {
    format!("page://{}", path.encoded())
}
