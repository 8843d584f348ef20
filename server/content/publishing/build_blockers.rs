//! Finds the changes after which the site would not build, because of what else was published or left unticked.
//!
//! Each edit was checked when it was staged. Here the index narrows the set to what may no longer hold, and only
//! that is parsed.

use diesel::{prelude::*, sql_types::Text};
use mandate::{Conn, Result};

use crate::content::{
    ConfiguredGenerator, ItemId, ItemSummary, Layer, PagePath, links::resolve::Resolver, store::sql::Sql,
};

/// Up to this many changes are looked up one by one, so that the cost does not grow with the rest of their set.
const MAX_SINGLE_LOOKUPS: usize = 200;

/// A change, and another item or itself.
#[derive(QueryableByName)]
struct Suspect {
    #[diesel(sql_type = Text)]
    change: ItemId,
    #[diesel(sql_type = Text)]
    other: ItemId,
    #[diesel(sql_type = Text)]
    other_path: PagePath,
    #[diesel(sql_type = Text)]
    fact: String,
}

pub(super) struct BuildBlocker {
    pub(super) change: ItemId,
    /// Whether the unticked changes would remove it.
    pub(super) needs_unticked_change: bool,
    pub(super) message: String,
}

pub(super) struct BuildCheck<'a> {
    pub(super) generator: &'a ConfiguredGenerator,
    pub(super) result: &'a Layer,
    pub(super) whole_set: &'a Layer,
    pub(super) changes: &'a [ItemSummary],
}

impl BuildCheck<'_> {
    pub(super) fn list_blockers(&self, conn: &mut Conn) -> Result<Vec<BuildBlocker>> {
        let mut blockers = Vec::new();
        for Suspect { change, other_path, fact, .. } in
            self.query_suspects(conn, self.build_shared_url_query())?
        {
            let url = fact.trim_start_matches("is url:");
            let message = format!("Two pages would have the URL {url}, one of them {other_path}. Move one.");
            let holders = Sql::new(
                "AND c.revision IN (SELECT revision FROM mandate_search_facts WHERE fact = ?)",
                &[&fact],
            );
            let needs_unticked_change = self.whole_set.query_summaries(conn, holders)?.len() < 2;
            blockers.push(BuildBlocker { change, needs_unticked_change, message });
        }
        let mut suspects = self.query_suspects(conn, self.build_unmet_need_query())?;
        suspects.extend(self.query_suspects(conn, self.build_withdrawn_address_query())?);
        let mut checked = std::collections::HashSet::new();
        for suspect in suspects.into_iter().filter(|suspect| checked.insert(suspect.other.clone())) {
            if let Some(message) = self.describe_broken_reference(conn, self.result, &suspect.other)? {
                let needs_unticked_change =
                    self.describe_broken_reference(conn, self.whole_set, &suspect.other)?.is_none();
                blockers.push(BuildBlocker { change: suspect.change, needs_unticked_change, message });
            }
        }
        Ok(blockers)
    }

    fn describe_broken_reference(
        &self,
        conn: &mut Conn,
        layer: &Layer,
        id: &ItemId,
    ) -> Result<Option<String>> {
        let Some(after) = layer.get_by_id(conn, id)?.map(|item| item.entry) else { return Ok(None) };
        let published = Layer::Published.get_by_id(conn, id)?.map(|item| item.entry);
        let earlier = Resolver::new(&Layer::Published, self.generator);
        let broken = Resolver::new(layer, self.generator).find_broken_reference(
            conn,
            &earlier,
            published.as_ref(),
            &after,
        )?;
        let label = self.generator.conventions.label;
        Ok(broken.map(|broken| {
            format!("{label} would stop the build: {} would refer to {}.", after.path, broken.describe())
        }))
    }

    /// Runs `query`, whose change is `s`, for the changes that are checked.
    fn query_suspects(&self, conn: &mut Conn, query: Sql) -> Result<Vec<Suspect>> {
        let query = query.and("AND length(s.scope) > 0 AND s.scope = ?", &[self.whole_set.scope()]);
        if self.changes.len() > MAX_SINGLE_LOOKUPS {
            let ids: std::collections::HashSet<_> = self.changes.iter().map(|change| &change.id).collect();
            let mut suspects: Vec<Suspect> = query.load(conn)?;
            suspects.retain(|suspect| ids.contains(&suspect.change));
            return Ok(suspects);
        }
        let mut suspects = Vec::new();
        for change in self.changes {
            suspects.extend(query.clone().and("AND s.id = ?", &[change.id.as_str()]).load::<Suspect>(conn)?);
        }
        Ok(suspects)
    }

    /// The changes that take a URL which another built item has.
    fn build_shared_url_query(&self) -> Sql {
        let query = "SELECT s.id AS change, c.id AS other, c.path AS other_path, f.fact FROM mandate_cards s
            CROSS JOIN mandate_search_facts f CROSS JOIN mandate_search_facts o CROSS JOIN mandate_cards c
            WHERE f.revision = s.revision AND f.fact > 'is url:' AND f.fact < 'is url;' AND s.status <> 'draft'
            AND o.fact = f.fact AND c.revision = o.revision AND c.id <> s.id AND c.status <> 'draft'
            AND NOT EXISTS (SELECT 1 FROM mandate_cards l JOIN mandate_search_facts p ON p.revision = l.revision
                WHERE l.id = s.id AND l.scope = '' AND l.status <> 'draft' AND p.fact = f.fact) AND";
        Sql::new(query, &[]).then(self.result.build_condition())
    }

    /// The changes that newly need an address which no built item has.
    fn build_unmet_need_query(&self) -> Sql {
        let query = "SELECT s.id AS change, s.id AS other, s.path AS other_path, f.fact FROM mandate_cards s
            CROSS JOIN mandate_search_facts f
            WHERE f.revision = s.revision AND f.fact > 'needs ' AND f.fact < 'needs!'
            AND NOT EXISTS (SELECT 1 FROM mandate_cards l JOIN mandate_search_facts p ON p.revision = l.revision
                WHERE l.id = s.id AND l.scope = '' AND l.status = s.status AND p.fact = f.fact)
            AND NOT EXISTS (SELECT 1 FROM mandate_search_facts o CROSS JOIN mandate_cards c
                WHERE o.fact = 'is ' || substr(f.fact, 7) AND c.revision = o.revision AND c.status <> 'draft' AND";
        Sql::new(query, &[]).then(self.result.build_condition()).and(")", &[])
    }

    /// The items that need an address which a change takes away, or a short name that it makes ambiguous.
    fn build_withdrawn_address_query(&self) -> Sql {
        let query = "SELECT s.id AS change, c.id AS other, c.path AS other_path, f.fact FROM mandate_cards s
            LEFT JOIN mandate_cards l ON l.id = s.id AND l.scope = ''
            CROSS JOIN mandate_search_facts f CROSS JOIN mandate_search_facts n CROSS JOIN mandate_cards c
            WHERE f.revision IN (l.revision, s.revision) AND f.fact > 'is ' AND f.fact < 'is!'
            AND CASE WHEN f.revision = s.revision
                THEN f.fact LIKE 'is name:%' AND (l.id IS NULL OR l.path <> s.path OR l.status <> s.status)
                ELSE s.status <> l.status OR NOT EXISTS (
                    SELECT 1 FROM mandate_search_facts p WHERE p.revision = s.revision AND p.fact = f.fact) END
            AND n.fact = 'needs ' || substr(f.fact, 4) AND c.revision = n.revision AND";
        Sql::new(query, &[]).then(self.result.build_condition())
    }
}
