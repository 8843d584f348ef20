//! Keeps open change sets consistent with moves, in any order of publication.
//!
//! A move includes the pages, files and links that exist when it is staged. If a publication requires
//! further changes in an open set, they are staged here as a new version of that set, so publishing
//! never adds unreviewed changes.

use std::collections::{BTreeMap, HashMap, HashSet};

use diesel::{
    prelude::*,
    sql_types::{Bool, Text},
};
use mandate::{Conn, Result};

use crate::content::{
    Assessment, ItemId, ItemSummary, Kind, Layer, PagePath, Stage,
    change_sets::directory_moves::{PathMove, list_published_directory_moves},
    edit::retarget::{FormerAddresses, Relocations, Retargeter},
    links::{find::apply_link_edits, resolve::Resolver},
    store::{revisions::load_entry_at, sql::Sql, visibility::Visibility},
};

/// Whether a publication after the one numbered `since` has moved something, or uncovered what a draft hid. Any open
/// set may have to follow that.
pub(super) fn has_published_restructuring(conn: &mut Conn, since: i64) -> Result<bool> {
    let query = "FROM (SELECT 1 FROM mandate_revisions r JOIN mandate_revisions p ON p.id = r.previous
        WHERE r.publication > CAST(? AS BIGINT) AND (p.path <> r.path OR (p.is_draft AND (r.removed OR NOT r.is_draft)))
        LIMIT 1) AS first";
    Ok(Sql::new(query, &[&since.to_string()]).count(conn)? > 0)
}

/// The changes in a range of publications that affect visibility.
#[derive(Default)]
struct PublishedChanges {
    items: HashSet<ItemId>,
    /// Where something was created, deleted, moved, drafted or undrafted.
    restructured_paths: HashSet<PagePath>,
    /// The subset of `restructured_paths` whose previous status was draft.
    uncovered_paths: HashSet<PagePath>,
}

impl PublishedChanges {
    /// Those after the publication numbered `since`.
    fn load(conn: &mut Conn, since: i64) -> Result<Self> {
        #[derive(QueryableByName)]
        struct Row {
            #[diesel(sql_type = Text)]
            item: ItemId,
            #[diesel(sql_type = Text)]
            path: PagePath,
            #[diesel(sql_type = Text)]
            previous_path: PagePath,
            #[diesel(sql_type = Bool)]
            is_created_or_removed: bool,
            #[diesel(sql_type = Bool)]
            is_draft: bool,
            #[diesel(sql_type = Bool)]
            was_draft: bool,
        }
        let query = "SELECT r.item, r.path, coalesce(p.path, r.path) AS previous_path,
                (p.id IS NULL OR r.removed) AS is_created_or_removed,
                r.is_draft, coalesce(p.is_draft, r.is_draft) AS was_draft
            FROM mandate_revisions r LEFT JOIN mandate_revisions p ON p.id = r.previous
            WHERE r.publication > CAST(? AS BIGINT)";
        let mut changes = Self::default();
        for row in Sql::new(query, &[&since.to_string()]).load::<Row>(conn)? {
            changes.items.insert(row.item);
            if row.is_created_or_removed || row.is_draft != row.was_draft || row.path != row.previous_path {
                changes.uncovered_paths.extend(row.was_draft.then(|| row.previous_path.clone()));
                changes.restructured_paths.extend([row.path, row.previous_path]);
            }
        }
        Ok(changes)
    }
}

fn is_at_or_below_any(path: &PagePath, paths: &HashSet<PagePath>) -> bool {
    paths.contains(path) || path.ancestors().any(|ancestor| paths.contains(&ancestor))
}

/// The published items that were created or moved after the publication numbered `since`.
fn list_created_or_moved_items(conn: &mut Conn, since: i64) -> Result<HashMap<ItemId, ItemSummary>> {
    let arrived = "AND c.id IN (SELECT r.item FROM mandate_revisions r LEFT JOIN mandate_revisions p ON p.id = r.previous
        WHERE r.publication > CAST(? AS BIGINT) AND (p.id IS NULL OR p.path <> r.path))";
    let summaries = Layer::Published.query_summaries(conn, Sql::new(arrived, &[&since.to_string()]))?;
    Ok(summaries.into_iter().map(|summary| (summary.id.clone(), summary)).collect())
}

#[derive(QueryableByName)]
struct PublishedMove {
    #[diesel(sql_type = Text)]
    item: ItemId,
    #[diesel(sql_type = Text)]
    from_path: PagePath,
    #[diesel(sql_type = Text)]
    to_path: PagePath,
}

/// Each path that an item has left after the publication numbered `since`, and where that item is now.
fn list_published_moves(conn: &mut Conn, since: i64) -> Result<Vec<PublishedMove>> {
    let moved = "SELECT r.item, p.path AS from_path, c.path AS to_path FROM mandate_revisions r
        JOIN mandate_revisions p ON p.id = r.previous JOIN mandate_cards c ON c.id = r.item AND c.scope = ''
        WHERE r.publication > CAST(? AS BIGINT) AND p.path <> r.path AND p.path <> c.path ORDER BY r.publication";
    Sql::new(moved, &[&since.to_string()]).load(conn)
}

/// A page or file whose path or links may have to change.
struct PlannedUpdate {
    /// Where its links may have been written, most recently first.
    former_paths: Vec<PagePath>,
    new_path: Option<PagePath>,
    /// Whether to look at its published links too, and not only at those that the set adds.
    includes_published_links: bool,
}

/// A set's changes, and the updates that they need.
struct CatchUpPlan {
    /// The number of the last publication that the set has followed.
    since: i64,
    /// Without the deletions.
    staged: Vec<ItemSummary>,
    live: HashMap<ItemId, ItemSummary>,
    updates: BTreeMap<ItemId, PlannedUpdate>,
}

impl Stage<'_> {
    /// Stages what the publications after the one numbered `since` make necessary.
    pub(in crate::content) fn catch_up(&mut self, since: i64) -> Result<()> {
        let staged: Vec<_> = ItemSummary::list_staged(self.conn, &self.set.id)?
            .into_iter()
            .filter(|summary| !summary.removed)
            .collect();
        let live = ItemSummary::list_live_counterparts(self.conn, &self.set.id)?;
        let mut plan = CatchUpPlan { since, staged, live, updates: BTreeMap::new() };
        let has_own_moves = self.plan_own_moves(&mut plan)?;
        self.plan_published_moves(&mut plan)?;
        let mut updates = plan.updates;

        // All paths change first, so that links are resolved against the final ones.
        let mut former_addresses = FormerAddresses::new();
        for (id, update) in &updates {
            if let Some((path, item)) = update.new_path.clone().zip(self.layer.get_by_id(self.conn, id)?) {
                let addresses = self.blueprints.generator.list_entry_addresses(&item.entry);
                former_addresses.extend(addresses.iter().map(|address| (address.to_key(), id.clone())));
                self.plan_and_store(|planner| planner.put_at_path(id, item.entry, path))?;
            }
        }
        let vacated = if has_own_moves {
            self.plan_links_to_vacated_addresses(since, &mut updates)?
        } else {
            HashSet::new()
        };
        for (id, update) in updates {
            self.update_links(&id, update, &vacated, &former_addresses)?;
        }
        self.record_unreviewed_visibility_changes(since)
    }

    /// Counts it as an edit if the set would now make something public, and the review may not have
    /// shown that. A revert also counts what it would hide.
    fn record_unreviewed_visibility_changes(&mut self, since: i64) -> Result<()> {
        let published = PublishedChanges::load(self.conn, since)?;
        if published.items.is_empty() {
            return Ok(());
        }
        // These were reviewed as changes to something hidden.
        let mut visibility = Visibility::new(self.layer.clone());
        for summary in ItemSummary::list_staged(self.conn, &self.set.id)? {
            let was_hidden = is_at_or_below_any(&summary.path, &published.uncovered_paths);
            if was_hidden && !summary.removed && visibility.is_public(self.conn, &summary)? {
                self.record_change(&summary);
            }
        }
        let is_revert = self.set.reverts.is_some();
        let findings = Assessment::compute(self.conn, &self.set)?.findings;
        let changes = findings.into_values().flat_map(|findings| findings.visibility_changes);
        for change in changes.filter(|change| change.becomes_public || is_revert) {
            let Some(live) = Layer::Published.find_summary_by_id(self.conn, &change.card.id)? else {
                continue;
            };
            let exposes_new_text = change.becomes_public && published.items.contains(&live.id);
            if exposes_new_text || is_at_or_below_any(&live.path, &published.restructured_paths) {
                self.record_change(&change.card);
            }
        }
        Ok(())
    }

    /// Plans for what was published into the paths that the set vacates. Returns whether it vacates any.
    fn plan_own_moves(&mut self, plan: &mut CatchUpPlan) -> Result<bool> {
        let CatchUpPlan { since, staged, live, updates } = plan;
        let mut moves = Relocations::default();
        for (summary, live) in staged.iter().filter_map(|summary| Some((summary, live.get(&summary.id)?))) {
            if live.path != summary.path {
                moves.0.insert(live.path.clone(), summary.path.clone());
            }
        }
        if moves.0.is_empty() {
            return Ok(false);
        }
        moves.0.extend(
            self.set.list_directory_moves(self.conn)?.into_iter().map(|PathMove { from, to }| (from, to)),
        );

        for published in list_created_or_moved_items(self.conn, *since)?.into_values() {
            let Some(summary) = self
                .layer
                .find_summary_by_id(self.conn, &published.id)?
                .filter(|summary| summary.path == published.path)
            else {
                continue;
            };
            if let Some(new_path) = self.find_relocated_path(&moves, &summary.path)? {
                let update = PlannedUpdate {
                    former_paths: vec![summary.path],
                    new_path: Some(new_path),
                    includes_published_links: true,
                };
                updates.insert(summary.id, update);
            }
        }

        Ok(true)
    }

    /// Plans for what was published with links to the addresses that the set vacates, or with relative links
    /// on a page that it moves. Returns the keys of those addresses.
    fn plan_links_to_vacated_addresses(
        &mut self,
        since: i64,
        updates: &mut BTreeMap<ItemId, PlannedUpdate>,
    ) -> Result<HashSet<String>> {
        let live = ItemSummary::list_live_counterparts(self.conn, &self.set.id)?;
        let vacated_keys = Sql::new(
            "FROM mandate_cards s JOIN mandate_cards l ON l.id = s.id AND l.scope = ''
             JOIN mandate_search_facts a ON a.revision = l.revision AND a.fact > 'is ' AND a.fact < 'is!'
             WHERE length(s.scope) > 0 AND s.scope = ? AND s.path <> l.path
             AND NOT EXISTS (SELECT 1 FROM mandate_search_facts n WHERE n.revision = s.revision AND n.fact = a.fact)",
            &[self.set.id.as_str()],
        );
        let republished_with_stale_links = "AND c.id IN (SELECT item FROM mandate_revisions WHERE publication > CAST(? AS BIGINT))
            AND (c.path <> coalesce((SELECT l.path FROM mandate_cards l WHERE l.id = c.id AND l.scope = ''), c.path)
                OR EXISTS (SELECT 1 FROM mandate_search_facts f WHERE f.revision = c.revision
                    AND f.fact IN (SELECT 'links ' || substr(a.fact, 4)";
        let condition = Sql::new(republished_with_stale_links, &[&since.to_string()])
            .then(vacated_keys.clone())
            .and(")))", &[]);
        for summary in self.layer.query_summaries(self.conn, condition)? {
            let former_paths = Vec::from_iter(
                live.get(&summary.id).map(|live| live.path.clone()).filter(|path| *path != summary.path),
            );
            let includes_published_links = !former_paths.is_empty();
            updates.entry(summary.id).or_insert(PlannedUpdate {
                former_paths,
                new_path: None,
                includes_published_links,
            });
        }
        #[derive(QueryableByName)]
        struct Row {
            #[diesel(sql_type = Text)]
            address: String,
        }
        let rows: Vec<Row> =
            Sql::new("SELECT substr(a.fact, 4) AS address", &[]).then(vacated_keys).load(self.conn)?;
        Ok(rows.into_iter().map(|row| row.address).collect())
    }

    /// Plans for the set's own additions and links, where a publication has moved what they rely on.
    fn plan_published_moves(&mut self, plan: &mut CatchUpPlan) -> Result<()> {
        let CatchUpPlan { since, staged, live, updates } = plan;
        let published = list_published_moves(self.conn, *since)?;
        let item_moves = published.iter().map(|moved| (moved.from_path.clone(), moved.to_path.clone()));
        let moves = Relocations(
            item_moves
                .chain(
                    list_published_directory_moves(self.conn, *since)?
                        .into_iter()
                        .map(|PathMove { from, to }| (from, to)),
                )
                .collect(),
        );
        if moves.0.is_empty() {
            return Ok(());
        }
        let former_paths: HashMap<_, _> =
            published.into_iter().map(|moved| (moved.item, moved.from_path)).collect();
        for summary in staged {
            let update = updates.entry(summary.id.clone()).or_insert(PlannedUpdate {
                former_paths: Vec::new(),
                new_path: None,
                includes_published_links: false,
            });
            update.former_paths.extend(former_paths.get(&summary.id).cloned());
            let is_placed_by_set = summary.base.is_none()
                || live.get(&summary.id).is_some_and(|live| {
                    live.path != summary.path && summary.base.as_ref() == Some(&live.revision)
                });
            if is_placed_by_set && let Some(new_path) = self.find_relocated_path(&moves, &summary.path)? {
                update.former_paths.insert(0, summary.path.clone());
                update.new_path = Some(new_path);
                update.includes_published_links = true;
            }
        }
        Ok(())
    }

    /// The new path for an item at `path`, unless another page now occupies the vacated ancestor path.
    fn find_relocated_path(&mut self, moves: &Relocations, path: &PagePath) -> Result<Option<PagePath>> {
        let Some(vacated) = path.ancestors().find(|ancestor| moves.0.contains_key(ancestor)) else {
            return Ok(None);
        };
        let is_replaced = self.layer.find_summary(self.conn, Kind::Page, &vacated)?.is_some();
        Ok(moves.relocate(path).filter(|_| !is_replaced))
    }

    fn update_links(
        &mut self,
        id: &ItemId,
        update: PlannedUpdate,
        vacated: &HashSet<String>,
        former_addresses: &FormerAddresses,
    ) -> Result<()> {
        let Some(summary) = self.layer.find_summary_by_id(self.conn, id)? else { return Ok(()) };
        let base = if summary.is_pending() { summary.base.as_ref() } else { Some(&summary.revision) };
        let published = load_entry_at(self.conn, base.filter(|_| !update.includes_published_links))?;
        let generator = &self.blueprints.generator;
        let published_links = generator.collect_links(published.as_ref());
        let mut entry = summary.load_item(self.conn)?.entry;
        let resolver = Resolver::new(&self.layer, generator);
        let retargeter =
            Retargeter { resolver, entry: &entry, former_paths: &update.former_paths, former_addresses };
        let guards = self.blueprints.get_guards(self.operation.by, &entry);
        let edits = generator.plan_link_edits(&entry, guards, |link, document| {
            let candidates = generator.list_candidates(link, document);
            let leads_to_vacated =
                candidates.iter().flatten().any(|address| vacated.contains(&address.to_key()));
            if published_links.contains(&link) && !leads_to_vacated {
                return Ok(None);
            }
            retargeter.find_new_target(self.conn, link, document)
        })?;
        if !edits.is_empty() {
            apply_link_edits(&mut entry, &edits)?;
            self.put_relocated(id, entry)?;
        }
        Ok(())
    }
}
