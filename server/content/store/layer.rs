//! Which pages and files there are: the published ones, the public ones, or those of a change set
//! laid over them. A layer hides no field, so callers read through a [`View`](crate::content::View).

use diesel::prelude::*;
use mandate::{Conn, Error, Result};

use super::{item_summary::LIVE_SCOPE, read_filter::ReadFilter, sql::Sql, tables::redirects};
use crate::content::{ChangeSetId, Item, ItemId, ItemSummary, Kind, PagePath};

/// One state of the site.
#[derive(Clone, Debug)]
pub(crate) enum Layer {
    /// What is published, without drafts, expired pages, and what lies below either.
    Public,
    /// What is published, drafts included.
    Published,
    /// The site as it would be if this change set were published.
    Through(ChangeSetId),
    /// The same, for only those of its changes that are selected.
    Selected(ChangeSetId),
    /// What one user may read of another layer.
    Filtered(Box<Layer>, ReadFilter),
}

impl Layer {
    /// The condition that the summary `c` is in this layer.
    pub(in crate::content) fn build_condition(&self) -> Sql {
        match self {
            Self::Published => Sql::new("c.scope = ''", &[]),
            Self::Filtered(layer, filter) => layer.build_condition().and("AND", &[]).then(filter.build_condition()),
            // `above` yields each ancestor path. A draft at the root hides only its own files.
            Self::Public => Sql::new(
                "c.scope = '' AND c.status <> 'draft' AND (c.expires_at <= CAST(? AS BIGINT)) IS NOT TRUE AND NOT EXISTS (
                   WITH RECURSIVE above (path) AS (
                     SELECT c.parent || '' WHERE c.parent <> '/' OR c.kind = 'file'
                     UNION ALL
                     SELECT rtrim(rtrim(path, replace(path, '/', '')), '/') FROM above WHERE path LIKE '/%/%')
                   SELECT 1 FROM above WHERE (SELECT d.status = 'draft' OR d.expires_at <= CAST(? AS BIGINT)
                     FROM mandate_cards d WHERE d.kind = 'page' AND d.path = above.path AND d.scope = '' LIMIT 1))",
                &[jiff::Timestamp::now().as_millisecond().to_string().as_str(); 2],
            ),
            Self::Through(set) => Sql::new(
                "((c.scope = ? AND NOT c.removed) OR (c.scope = '' AND NOT EXISTS
                 (SELECT 1 FROM mandate_cards s WHERE s.id = c.id AND s.scope = ?)))",
                &[set.as_str(), set.as_str()],
),
Self::Selected(set) => Sql::new(
                "(CASE WHEN EXISTS (SELECT 1 FROM mandate_cards s WHERE s.id = c.id AND s.scope = ?)
                       AND NOT EXISTS (SELECT 1 FROM mandate_exclusions x WHERE x.change_set = ? AND x.item = c.id)
                  THEN c.scope = ? AND NOT c.removed ELSE c.scope = '' END)",
&[set.as_str(), set.as_str(), set.as_str()],
),
        }
    }

    /// A `FROM` clause of the summaries `c` in this layer.
    pub(in crate::content) fn build_from_clause(&self) -> Sql {
        Sql::new("FROM mandate_cards c WHERE", &[]).then(self.build_condition())
    }

    /// The summaries in this layer for which `clause`, starting with `AND`, holds.
    pub(in crate::content) fn query_summaries(
        &self,
        conn: &mut Conn,
        clause: Sql,
    ) -> Result<Vec<ItemSummary>> {
        Sql::new("SELECT c.*", &[]).then(self.build_from_clause()).then(clause).load(conn)
    }

    pub(crate) fn find_summary(
        &self,
        conn: &mut Conn,
        kind: Kind,
        path: &PagePath,
    ) -> Result<Option<ItemSummary>> {
        Ok(self
            .list_case_insensitive_matches(conn, kind, path)?
            .into_iter()
            .find(|summary| summary.path == *path))
    }

    /// The items whose path equals `path`, ignoring case. A pending summary comes before a published one.
    pub(in crate::content) fn list_case_insensitive_matches(
        &self,
        conn: &mut Conn,
        kind: Kind,
        path: &PagePath,
    ) -> Result<Vec<ItemSummary>> {
        let clause = "AND c.folded = ? AND c.kind = ? ORDER BY c.scope DESC";
        self.query_summaries(conn, Sql::new(clause, &[&path.to_case_folded(), kind.as_str()]))
    }

    pub(crate) fn find_summary_by_id(&self, conn: &mut Conn, id: &ItemId) -> Result<Option<ItemSummary>> {
        Ok(self.query_summaries(conn, Sql::new("AND c.id = ?", &[id.as_str()]))?.pop())
    }

    pub(crate) fn get_by_id(&self, conn: &mut Conn, id: &ItemId) -> Result<Option<Item>> {
        self.find_summary_by_id(conn, id)?.map(|summary| summary.load_item(conn)).transpose()
    }

    pub(crate) fn get(&self, conn: &mut Conn, kind: Kind, path: &PagePath) -> Result<Option<Item>> {
        self.find_summary(conn, kind, path)?.map(|summary| summary.load_item(conn)).transpose()
    }

    /// Like [`Self::get`], with an error that says where to look instead.
    pub(crate) fn require(&self, conn: &mut Conn, kind: Kind, path: &PagePath) -> Result<Item> {
        if kind == Kind::Site {
            return self.load_site_item(conn);
        }
        if let Some(item) = self.get(conn, kind, path)? {
            return Ok(item);
        }
        Err(Error::not_found(match self.find_redirect(conn, kind, path)? {
            Some(summary) => format!("There is no {kind} at {path}. It is at {}.", summary.path),
            None => format!("There is no {kind} at {path}. Search to find its path."),
        }))
    }

    /// The redirect target of an unused `path`: an item whose path differs only in case, or else the
    /// item that was moved from `path`.
    pub(crate) fn find_redirect(
        &self,
        conn: &mut Conn,
        kind: Kind,
        path: &PagePath,
    ) -> Result<Option<ItemSummary>> {
        if let Some(summary) = self.list_case_insensitive_matches(conn, kind, path)?.into_iter().next() {
            return Ok(Some(summary));
        }
        let moving = match self.has_change_set() {
            true => Self::Published
                .list_case_insensitive_matches(conn, kind, path)?
                .pop()
                .map(|summary| summary.id),
            false => None,
        };
        let moved = redirects::table.find((path.to_case_folded(), kind.as_str())).select(redirects::item);
        let id = moving.or(moved.first(conn).optional()?);
        id.map_or(Ok(None), |id| self.find_summary_by_id(conn, &id))
    }

    /// Up to `limit` items of `kind` whose path follows `after`. A page precedes its descendants.
    pub(crate) fn list_by_path(
        &self,
        conn: &mut Conn,
        kind: Kind,
        after: Option<&PagePath>,
        limit: usize,
    ) -> Result<Vec<ItemSummary>> {
        let after = after.map_or("", PagePath::as_str);
        self.query_summaries(
            conn,
            Sql::new("AND c.kind = ? AND c.path > ? ORDER BY c.path", &[kind.as_str(), after])
                .paginate(0, limit),
        )
    }

    pub(in crate::content) fn scope(&self) -> &str {
        match self {
            Self::Through(set) | Self::Selected(set) => set.as_str(),
            Self::Filtered(layer, _) => layer.scope(),
            Self::Public | Self::Published => LIVE_SCOPE,
        }
    }

    pub(in crate::content) fn has_change_set(&self) -> bool {
        self.scope() != LIVE_SCOPE
    }
}
