//! What lies below a path in a [`Layer`].

use std::collections::BTreeSet;

use mandate::{Conn, Result};

use super::sql::Sql;
use crate::content::{ItemSummary, Kind, Layer, PagePath};

impl Layer {
    /// The pages or files directly in `parent`, by order and then by name.
    pub(crate) fn list_children(
        &self,
        conn: &mut Conn,
        kind: Kind,
        parent: &PagePath,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<ItemSummary>> {
        self.query_summaries(
            conn,
            build_child_condition(parent, kind).and("ORDER BY c.rank, c.path", &[]).paginate(offset, limit),
        )
    }

    /// Up to `limit` children of `parent` from `offset`: first pages, then directories that are not
    /// pages. In that order, the cost at offset 0 does not depend on the number of either.
    pub(crate) fn list_pages_and_directories(
        &self,
        conn: &mut Conn,
        parent: &PagePath,
        offset: usize,
        limit: usize,
    ) -> Result<(Vec<ItemSummary>, Vec<PagePath>)> {
        let pages = self.list_children(conn, Kind::Page, parent, offset, limit)?;
        let mut skip_count = 0;
        if pages.is_empty() && offset > 0 {
            skip_count = offset.saturating_sub(
                self.build_from_clause().then(build_child_condition(parent, Kind::Page)).count(conn)?,
            );
        }
        let mut cursor = DirectoryCursor::new(self, parent);
        let mut directories = Vec::new();
        while pages.len() + directories.len().saturating_sub(skip_count) < limit
            && let Some(directory) = cursor.next(conn)?
        {
            directories
                .extend(self.find_summary(conn, Kind::Page, &directory)?.is_none().then_some(directory));
        }
        Ok((pages, directories.into_iter().skip(skip_count).collect()))
    }

    /// The paths directly in `parent` that have pages below them, whether or not they are pages.
    pub(crate) fn list_directories(&self, conn: &mut Conn, parent: &PagePath) -> Result<BTreeSet<PagePath>> {
        let mut cursor = DirectoryCursor::new(self, parent);
        while cursor.next(conn)?.is_some() {}
        Ok(cursor.found)
    }

    /// The pages and files below `path`, at any depth.
    pub(in crate::content) fn list_descendants(
        &self,
        conn: &mut Conn,
        path: &PagePath,
    ) -> Result<Vec<ItemSummary>> {
        self.query_summaries(
            conn,
            build_descendant_condition(path).and("AND c.kind IN ('page', 'file') ORDER BY c.path", &[]),
        )
    }

    pub(crate) fn has_descendant_pages(&self, conn: &mut Conn, path: &PagePath) -> Result<bool> {
        self.has_any(conn, build_descendant_condition(path).and("AND c.kind = 'page'", &[]))
    }

    pub(crate) fn has_descendants(&self, conn: &mut Conn, path: &PagePath) -> Result<bool> {
        self.has_any(conn, build_descendant_condition(path).and("AND c.kind IN ('page', 'file')", &[]))
    }

    fn has_any(&self, conn: &mut Conn, condition: Sql) -> Result<bool> {
        Ok(!self.query_summaries(conn, condition.and("LIMIT 1", &[]))?.is_empty())
    }

    /// The condition that the summary `c` is at `path` or below it.
    pub(in crate::content) fn build_subtree_condition(path: &PagePath) -> Sql {
        let (start, end) = path.descendant_bounds();
        Sql::new(
            "AND c.path >= ? AND c.path < ? AND (c.path = ? OR c.path > ?)",
            &[path.as_str(), &end, path.as_str(), &start],
        )
    }
}

fn build_descendant_condition(path: &PagePath) -> Sql {
    let (start, end) = path.descendant_bounds();
    Sql::new("AND c.path > ? AND c.path < ?", &[&start, &end])
}

fn build_child_condition(parent: &PagePath, kind: Kind) -> Sql {
    Sql::new("AND c.parent = ? AND c.kind = ?", &[parent.as_str(), kind.as_str()])
}

/// Iterates over the directories in `parent` with one or two index seeks each, whatever their size.
struct DirectoryCursor<'a> {
    layer: &'a Layer,
    parent: &'a PagePath,
    after: String,
    end: String,
    found: BTreeSet<PagePath>,
}

impl<'a> DirectoryCursor<'a> {
    fn new(layer: &'a Layer, parent: &'a PagePath) -> Self {
        let (after, end) = parent.descendant_bounds();
        Self { layer, parent, after, end, found: BTreeSet::new() }
    }

    fn next(&mut self, conn: &mut Conn) -> Result<Option<PagePath>> {
        // `|| ''` stops the planner from using the index that starts with the kind.
        let next = "AND c.parent > ? AND c.parent < ? AND c.kind || '' = 'page' ORDER BY c.parent LIMIT 1";
        while let Some(summary) =
            self.layer.query_summaries(conn, Sql::new(next, &[&self.after, &self.end]))?.pop()
            && let Some(directory) =
                summary.path.ancestors().find(|path| path.parent().as_ref() == Some(self.parent))
        {
            let direct = summary.path.parent().as_ref() == Some(&directory);
            self.after = if direct { directory.to_string() } else { format!("{directory}/{}", char::MAX) };
            if self.found.insert(directory.clone()) {
                return Ok(Some(directory));
            }
        }
        Ok(None)
    }
}
