//! What visitors would start or stop seeing. A draft page hides all that is below it, so one change
//! can affect pages and files that are not in its set.

use std::collections::HashMap;

use mandate::{Conn, Result};

use crate::content::{ItemId, ItemSummary, Kind, Layer, PagePath, Status};

/// Says which summaries of one layer are public, by the rule of [`Layer::Public`].
pub(in crate::content) struct Visibility {
    layer: Layer,
    is_draft_by_path: HashMap<PagePath, bool>,
}

impl Visibility {
    pub(in crate::content) fn new(layer: Layer) -> Self {
        Self { layer, is_draft_by_path: HashMap::new() }
    }

    /// `None` if the layer does not have the item.
    pub(in crate::content) fn is_item_public(
        &mut self,
        conn: &mut Conn,
        id: &ItemId,
    ) -> Result<Option<bool>> {
        self.layer.find_summary_by_id(conn, id)?.map(|summary| self.is_public(conn, &summary)).transpose()
    }

    pub(in crate::content) fn is_public(&mut self, conn: &mut Conn, summary: &ItemSummary) -> Result<bool> {
        if summary.status == Status::Draft {
            return Ok(false);
        }
        // A draft at the root hides only its own files.
        let is_root_file =
            summary.kind == Kind::File && summary.path.parent().is_some_and(|parent| parent.is_root());
        for path in summary.path.ancestors().filter(|path| is_root_file || !path.is_root()) {
            if self.is_draft_at(conn, path)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_draft_at(&mut self, conn: &mut Conn, path: PagePath) -> Result<bool> {
        if let Some(is_draft) = self.is_draft_by_path.get(&path) {
            return Ok(*is_draft);
        }
        let page = self.layer.find_summary(conn, Kind::Page, &path)?;
        let is_draft = page.is_some_and(|page| page.status == Status::Draft);
        self.is_draft_by_path.insert(path, is_draft);
        Ok(is_draft)
    }
}
