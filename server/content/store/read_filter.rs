//! The items that a user may read, as a condition in SQL.

use mandate::{Conn, Result};

use super::sql::Sql;
use crate::content::{
    Blueprints, Entry, Item, Kind, Layer, find_last_change_at, model::actions::split_template_key,
};

/// Each list is of keys between bars, as in `|page:note|file:image|`.
#[derive(Clone, Debug)]
pub(crate) struct ReadFilter {
    /// The kinds whose `default` template is unreadable, which any template without a blueprint follows.
    hidden_kinds: String,
    /// The templates that differ from the default of their kind.
    exceptions: String,
}

impl ReadFilter {
    /// The condition that the item `c`, which has a kind, a template and a parent, is readable. A file needs its page to be.
    pub(in crate::content) fn build_condition(&self) -> Sql {
        let values =
            [&self.hidden_kinds, &self.hidden_kinds, &self.exceptions, &self.exceptions].map(String::as_str);
        Sql::new("(replace(?, '|' || c.kind || '|', '') = ?) = (replace(?, '|' || c.kind || ':' || c.template || '|', '') = ?)", &values).and(
            "AND (c.kind <> 'file' OR NOT EXISTS (SELECT 1 FROM mandate_cards p WHERE p.kind = 'page' AND p.path = c.parent AND p.scope = ''
             AND (replace(?, '|page|', '') = ?) <> (replace(?, '|page:' || p.template || '|', '') = ?)))",
            &values,
        )
    }
}

impl Blueprints {
    /// `None` if the caller may read everything.
    pub(in crate::content) fn build_read_filter(&self) -> Option<ReadFilter> {
        if !self.has_action_limits() {
            return None;
        }
        let is_default_readable = |kind| self.can_read(kind, "default");
        let hidden_kinds =
            [Kind::Page, Kind::File, Kind::Site].into_iter().filter(|kind| !is_default_readable(*kind));
        let templates = self.templates.keys().map(|key| split_template_key(key));
        let exceptions =
            templates.filter(|(kind, name)| self.can_read(*kind, name) != is_default_readable(*kind));
        let filter = ReadFilter {
            hidden_kinds: hidden_kinds.map(|kind| format!("|{kind}|")).collect(),
            exceptions: exceptions.map(|(kind, name)| format!("|{kind}:{name}|")).collect(),
        };
        (!filter.hidden_kinds.is_empty() || !filter.exceptions.is_empty()).then_some(filter)
    }

    /// Whether the caller may read `entry`, which need not be current.
    pub(in crate::content) fn can_read_entry(&self, conn: &mut Conn, entry: &Entry) -> Result<bool> {
        let parent = entry.path.parent().filter(|_| entry.kind == Kind::File && self.has_action_limits());
        let last_change =
            parent.map(|path| find_last_change_at(conn, Kind::Page, &path)).transpose()?.flatten();
        let page = last_change.map(|(change, _)| Item::load(conn, &change.revision)).transpose()?;
        Ok(self.can_read(entry.kind, &entry.template)
            && page.is_none_or(|page| self.can_read(Kind::Page, &page.entry.template)))
    }

    /// `layer` without what the caller may not read.
    pub(in crate::content) fn filter_layer(&self, layer: Layer) -> Layer {
        match self.build_read_filter() {
            Some(filter) => Layer::Filtered(Box::new(layer), filter),
            None => layer,
        }
    }
}
