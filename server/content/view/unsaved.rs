//! Describes the changes that colleagues have left unsaved in Kirby's Panel.

use mandate::{Caller, Conn, Result};

use crate::content::{
    Blueprints, Entry, ItemId, Layer, UnsavedVersion, View, format_differences,
    text::compare::compare_entries,
};

const MAX_DIFF_BYTES: usize = 1000;

/// A sentence for each unsaved version of `item`, with the differences that `caller` may see.
pub(in crate::content) fn describe_unsaved_versions(
    conn: &mut Conn,
    blueprints: &Blueprints,
    caller: &Caller,
    item: &ItemId,
) -> Result<Vec<String>> {
    let versions =
        if caller.is_anonymous() { Vec::new() } else { UnsavedVersion::list_for_item(conn, item)? };
    let mut descriptions = Vec::new();
    for version in versions {
        let Some(published) = Layer::Published.get_by_id(conn, item)? else { break };
        let published = published.entry;
        let mut unsaved: Entry = published.clone();
        let fields = unsaved.own_fields_mut(version.language.as_deref());
        *fields = version.restore_blanks(fields);
        let path = published.path.clone();
        let [published, unsaved] =
            [published, unsaved].map(|entry| blueprints.redact_for_caller(caller, entry));
        let diff = format_differences(&compare_entries(Some(&published), Some(&unsaved)), MAX_DIFF_BYTES);
        let state = if version.is_locked() { "is editing" } else { "has unsaved changes to" };
        descriptions
            .push(format!("{} {state} {path} in Kirby's Panel. Not saved yet: {diff}", version.author));
    }
    Ok(descriptions)
}

impl View {
    pub(crate) fn describe_unsaved_versions(&self, conn: &mut Conn, item: &ItemId) -> Result<Vec<String>> {
        describe_unsaved_versions(conn, &self.blueprints, self.caller(), item)
    }
}
