//! The changes that colleagues have left unsaved in Kirby's Panel. They stay Kirby's, and Mandate keeps a copy to show.

use std::collections::HashMap;

use diesel::prelude::*;
use mandate::{Conn, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::content::{
    Entry, Fields, ItemId, Kind, MergeChoices, PagePath, merge_entries, model::entry::is_blank,
};

diesel::table! {
    #[sql_name = "mandate_unsaved_versions"]
    unsaved_versions (item) { item -> Text, versions -> Text }
}

/// The unsaved state of one item in one language.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UnsavedVersion {
    pub(crate) language: Option<String>,
    pub(crate) author: String,
    /// By the file system's clock.
    pub(crate) locked_until: Option<jiff::Timestamp>,
    /// All fields, and not only those that changed.
    pub(crate) fields: Fields,
}

impl UnsavedVersion {
    pub(in crate::content) fn list_for_item(conn: &mut Conn, item: &ItemId) -> Result<Vec<Self>> {
        let json: Option<String> =
            unsaved_versions::table.find(item).select(unsaved_versions::versions).first(conn).optional()?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default())
    }

    pub(crate) fn list_items(conn: &mut Conn) -> Result<Vec<ItemId>> {
        Ok(unsaved_versions::table.select(unsaved_versions::item).load(conn)?)
    }

    /// Replaces the stored versions. Only the rows that differ are written.
    pub(crate) fn replace_all(conn: &mut Conn, versions_by_item: HashMap<ItemId, Vec<Self>>) -> Result<()> {
        let mut stored: HashMap<ItemId, String> = unsaved_versions::table.load(conn)?.into_iter().collect();
        for (item, versions) in versions_by_item {
            let json = serde_json::to_string(&versions)?;
            if stored.remove(&item).as_ref() != Some(&json) {
                diesel::delete(unsaved_versions::table.find(&item)).execute(conn)?;
                let row = (unsaved_versions::item.eq(item), unsaved_versions::versions.eq(json));
                diesel::insert_into(unsaved_versions::table).values(row).execute(conn)?;
            }
        }
        for item in stored.keys() {
            diesel::delete(unsaved_versions::table.find(item)).execute(conn)?;
        }
        Ok(())
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.locked_until.is_some_and(|until| until > jiff::Timestamp::now())
    }

    /// Its fields, with each blank one as `saved` has it, if that is blank or missing there too. Kirby's Panel respells those.
    pub(in crate::content) fn restore_blanks(&self, saved: &Fields) -> Fields {
        let restore = |(name, value): (&String, &Value)| match saved.get(name) {
            saved if is_blank(value) && saved.is_none_or(is_blank) => Some((name.clone(), saved?.clone())),
            _ => Some((name.clone(), value.clone())),
        };
        self.fields.iter().filter_map(restore).collect()
    }

    /// Fails with a message about `subject` if it is locked.
    pub(crate) fn require_unlocked(&self, subject: &PagePath) -> Result<(), String> {
        if self.is_locked() {
            let author = &self.author;
            return Err(format!(
                "{author} is editing {subject} in Kirby's Panel. The lock ends when they save, discard, or stop for 10 minutes."
            ));
        }
        Ok(())
    }

    /// Its fields, merged with the change of `subject` from `before` to `after`, which is `None` for a deletion. Fails
    /// with a message if it is locked, or if that would lose any of it.
    pub(crate) fn merge_change(
        &self,
        subject: &PagePath,
        before: Option<&Entry>,
        after: Option<&Entry>,
    ) -> Result<Fields, String> {
        self.require_unlocked(subject)?;
        let build_error = |effect: &str| {
            format!(
                "{} has unsaved changes to {subject} in Kirby's Panel, {effect}. Save or discard them there first.",
                self.author
            )
        };
        let get_fields = |entry: Option<&Entry>| entry?.own_fields(self.language.as_deref()).cloned();
        let base = get_fields(before);
        let published = get_fields(after);
        if after.is_none() || base.is_some() && published.is_none() {
            return Err(build_error("which this would delete"));
        }
        let base = base.unwrap_or_default();
        let [unsaved, published, base] = [self.restore_blanks(&base), published.unwrap_or_default(), base]
            .map(|fields| Entry { fields, ..Entry::new(Kind::Page, PagePath::root()) });
        let mut merged =
            merge_entries(&base, &unsaved, &published, &MergeChoices::default()).map_err(|overlaps| {
                let mut labels: Vec<_> = overlaps.into_iter().map(|overlap| overlap.label).collect();
                labels.dedup();
                build_error(&format!("which overlap with this change in {}", labels.join(", ")))
            })?;
        for (name, value) in self.fields.iter().filter(|(_, value)| is_blank(value)) {
            if merged.fields.get(name).is_none_or(is_blank) {
                merged.fields.insert(name.clone(), value.clone());
            }
        }
        Ok(merged.fields)
    }
}
