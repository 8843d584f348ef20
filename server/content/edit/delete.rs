//! Deleting a page, a file or a translation.

use std::collections::{BTreeSet, HashSet};

use mandate::{Error, Result};
use serde::{Deserialize, Serialize};

use super::relink::ChangeBatch;
use crate::{
    content::{
        Kind, PagePath, Planner, RevisionId, Status, links::resolve::build_backlink_condition,
        model::path::format_truncated_list,
    },
    permissions::DELETE,
};

/// The maximum length of each path list in the result.
const MAX_LISTED_PATHS: usize = 50;

/// What a deletion affects. Each list stops at 50 paths.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub(crate) struct Deleted {
    /// The number of pages and files that go, this one included.
    deleted: usize,
    children: Vec<PagePath>,
    files: Vec<PagePath>,
    /// The pages whose links would break. Edit them in the same change set.
    linked_from: Vec<PagePath>,
    /// The language of the translation that goes, if only that does.
    #[serde(skip_serializing_if = "Option::is_none")]
    translation: Option<String>,
}

impl Planner<'_> {
    /// Stages the deletion of a file, or of a page with its files. Its children go only if asked for. The links to the
    /// deleted pages, and their URLs, go to the page at `redirect_to`.
    pub(crate) fn delete(
        &mut self,
        kind: Kind,
        path: &PagePath,
        revision: &RevisionId,
        with_children: bool,
        redirect_to: Option<&PagePath>,
    ) -> Result<Deleted> {
        self.by.require(DELETE)?;
        let item = self.require_revision(kind, path, revision)?;
        let below = if kind == Kind::Page { self.list_descendants(path)? } else { Vec::new() };
        let paths = |kind| below.iter().filter(move |card| card.kind == kind).map(|card| &card.path);
        if !with_children && paths(Kind::Page).next().is_some() {
            let children = format_truncated_list(paths(Kind::Page));
            return Err(Error::conflict(format!(
                "{path} has children: {children}. Move them first, or delete it `with_children`."
            )));
        }
        let deleted_cards: Vec<_> = self
            .layer
            .find_summary_by_id(self.conn, &item.id)?
            .into_iter()
            .chain(below.iter().cloned())
            .collect();
        let deleted_ids: HashSet<_> = deleted_cards.iter().map(|card| &card.id).collect();
        let successor =
            redirect_to.map(|path| self.readable_layer.require(self.conn, Kind::Page, path)).transpose()?;
        if successor
            .as_ref()
            .is_some_and(|page| deleted_ids.contains(&page.id) || page.entry.status == Status::Draft)
        {
            return Err(Error::field("redirect_to", "must be a page that stays, and is not a draft"));
        }
        let mut batch = ChangeBatch::default();
        let mut linked_from = BTreeSet::new();
        for summary in &deleted_cards {
            let entry = summary.load_item(self.conn)?.entry;
            self.add_to_batch(&mut batch, &summary.id, Some(entry), None)?;
            match (&successor, batch.changes.get_mut(&summary.id)) {
                (Some(successor), Some(change)) if summary.kind == Kind::Page => {
                    change.successor = Some(successor.id.clone())
                }
                _ => {
                    let linking = self
                        .readable_layer
                        .query_summaries(self.conn, build_backlink_condition(summary))?
                        .into_iter();
                    let remaining =
                        linking.filter(|other| other.kind != Kind::Site && !deleted_ids.contains(&other.id));
                    linked_from.extend(remaining.map(|other| other.path));
                }
            }
        }
        self.put_batch(batch)?;
        let listed = |kind| paths(kind).take(MAX_LISTED_PATHS).cloned().collect();
        let linked_from = linked_from.into_iter().take(MAX_LISTED_PATHS).collect();
        Ok(Deleted {
            deleted: deleted_cards.len(),
            children: listed(Kind::Page),
            files: listed(Kind::File),
            linked_from,
            translation: None,
        })
    }

    /// Stages the deletion of one translation. `language` is as [`Blueprints::language`](crate::content::Blueprints::language) gives it.
    pub(crate) fn delete_translation(
        &mut self,
        kind: Kind,
        path: &PagePath,
        revision: &RevisionId,
        language: String,
    ) -> Result<Deleted> {
        self.by.require(DELETE)?;
        let item = self.require_revision(kind, path, revision)?;
        let mut entry = item.entry.clone();
        if !entry.remove_translation(&language) {
            return Err(Error::not_found(format!("{path} has no translation into {language}.")));
        }
        self.put_edit(&item.id, Some(item.entry), entry)?;
        Ok(Deleted { translation: Some(language), ..Deleted::default() })
    }
}
