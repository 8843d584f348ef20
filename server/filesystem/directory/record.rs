//! Stores the last known state of each file, and key-value facts about the directory.

use std::collections::HashMap;

use diesel::{dsl::Between, prelude::*};
use mandate::{Conn, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    file_role::FileRole,
    layout::DirectoryLayout,
    source::{SourceFile, SourceState},
};
use crate::content::{Blob, Blueprints, ItemId, PagePath};

diesel::table! {
    #[sql_name = "mandate_folder_sources"]
    sources (name) {
        name -> Text,
        item -> Text,
        role -> Text,
        language -> Nullable<Text>,
        path -> Nullable<Text>,
        hash -> Text,
        size -> BigInt,
        stamp -> Text,
        state -> Text,
        withheld -> Nullable<Text>,
        text -> Binary,
    }
}
diesel::table! {
    #[sql_name = "mandate_folder_facts"]
    facts (name) { name -> Text, value -> Text }
}

/// Locks out other imports and sync cycles until the transaction ends.
pub(in crate::filesystem) fn lock_directory(conn: &mut Conn) -> Result<()> {
    conn.lock("folder")
}

/// The owner of the files that belong to no page.
pub(in crate::filesystem) fn get_unowned_id() -> ItemId {
    "nobody".into()
}

#[derive(Queryable, Insertable)]
#[diesel(table_name = sources, treat_none_as_default_value = false)]
struct SourceRow {
    name: String,
    item: ItemId,
    role: String,
    language: Option<String>,
    path: Option<PagePath>,
    hash: String,
    size: i64,
    stamp: String,
    state: String,
    withheld: Option<String>,
    text: Vec<u8>,
}

fn format_variant(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}")
}

impl SourceRow {
    fn into_source(self) -> Result<SourceFile> {
        let Self { name, role, language, path, hash, size, stamp, state, withheld, text, .. } = self;
        let role = serde_json::from_value(role.into())?;
        let state = serde_json::from_value(state.into())?;
        let blob = Blob { hash, size: size as u64 };
        let withheld = serde_json::from_value(withheld.into())?;
        Ok(SourceFile { name, role, language, path, blob, stamp, state, withheld, text })
    }
}

fn to_sorted_sources(rows: Vec<SourceRow>) -> Result<Vec<SourceFile>> {
    let mut sources = rows.into_iter().map(SourceRow::into_source).collect::<Result<Vec<_>>>()?;
    sources.sort_by_cached_key(SourceFile::sort_key);
    Ok(sources)
}

/// The files of one owner, in order.
pub(in crate::filesystem) fn load_item_files(conn: &mut Conn, item: &ItemId) -> Result<Vec<SourceFile>> {
    to_sorted_sources(sources::table.filter(sources::item.eq(item)).load(conn)?)
}

/// The files of every owner, in order and without their text.
pub(in crate::filesystem) fn load_all_files(conn: &mut Conn) -> Result<HashMap<ItemId, Vec<SourceFile>>> {
    use sources::dsl::{hash, item, language, name, path, role, size, stamp, state, withheld};
    let no_text = Vec::<u8>::new().into_sql::<diesel::sql_types::Binary>();
    let mut owners: HashMap<_, Vec<_>> = HashMap::new();
    for row in sources::table
        .select((name, item, role, language, path, hash, size, stamp, state, withheld, no_text))
        .load::<SourceRow>(conn)?
    {
        owners.entry(row.item.clone()).or_default().push(row);
    }
    owners.into_iter().map(|(owner, rows)| Ok((owner, to_sorted_sources(rows)?))).collect()
}

pub(in crate::filesystem) fn find_file(conn: &mut Conn, name: &str) -> Result<Option<SourceFile>> {
    sources::table.find(name).first(conn).optional()?.map(SourceRow::into_source).transpose()
}

/// A filter for the names under `directory`.
fn filter_by_directory(directory: &str) -> Between<sources::name, String, String> {
    sources::name.between(directory.to_owned(), format!("{directory}{}", char::MAX))
}

pub(in crate::filesystem) fn load_files_under(conn: &mut Conn, directory: &str) -> Result<Vec<SourceFile>> {
    to_sorted_sources(sources::table.filter(filter_by_directory(directory)).load(conn)?)
}

/// Up to `limit` names under `directory` that have `role`, each with its owner.
pub(in crate::filesystem) fn list_files_under(
    conn: &mut Conn,
    directory: &str,
    role: FileRole,
    limit: i64,
) -> Result<Vec<(String, ItemId)>> {
    let found = sources::table
        .filter(sources::role.eq(format_variant(role)).and(filter_by_directory(directory)))
        .order(sources::name);
    Ok(found.select((sources::name, sources::item)).limit(limit).load(conn)?)
}

/// Replaces the recorded files of `item` with `files`.
pub(in crate::filesystem) fn replace_item_files(
    conn: &mut Conn,
    item: &ItemId,
    files: Vec<SourceFile>,
) -> Result<()> {
    diesel::delete(sources::table.filter(sources::item.eq(item))).execute(conn)?;
    for SourceFile { name, role, language, path, blob: Blob { hash, size }, stamp, state, withheld, text } in
        files
    {
        diesel::delete(sources::table.find(&name)).execute(conn)?;
        let item = item.clone();
        let role = format_variant(role);
        let size = size as i64;
        let state = format_variant(state);
        let row = SourceRow {
            name,
            item,
            role,
            language,
            path,
            hash,
            size,
            stamp,
            state,
            withheld: withheld.map(format_variant),
            text,
        };
        diesel::insert_into(sources::table).values(row).execute(conn)?;
    }
    Ok(())
}

pub(in crate::filesystem) fn remove_file(conn: &mut Conn, name: &str) -> Result<()> {
    diesel::delete(sources::table.find(name)).execute(conn)?;
    Ok(())
}

/// Records that `file` on disk matches its recorded content.
pub(in crate::filesystem) fn confirm_file(
    conn: &mut Conn,
    file: &SourceFile,
    previous_state: SourceState,
) -> Result<()> {
    let state = format_variant(if previous_state == SourceState::Read {
        SourceState::Read
    } else {
        SourceState::Written
    });
    let changes = (
        sources::stamp.eq(&file.stamp),
        sources::state.eq(state),
        sources::withheld.eq(file.withheld.map(format_variant)),
    );
    Ok(diesel::update(sources::table.find(&file.name)).set(changes).execute(conn).map(drop)?)
}

pub(in crate::filesystem) fn mark_absent(conn: &mut Conn, item: &ItemId) -> Result<()> {
    let own = sources::table.filter(sources::item.eq(item));
    Ok(diesel::update(own)
        .set(sources::state.eq(format_variant(SourceState::Absent)))
        .execute(conn)
        .map(drop)?)
}

/// Marks the written files as unverified, because sync has switched to another copy of the directory.
pub(in crate::filesystem) fn mark_writes_unverified(conn: &mut Conn) -> Result<()> {
    let written = sources::table.filter(sources::state.eq(format_variant(SourceState::Written)));
    Ok(diesel::update(written)
        .set(sources::state.eq(format_variant(SourceState::Doubted)))
        .execute(conn)
        .map(drop)?)
}

/// Replaces the prefix `from` with `to` in the recorded names.
pub(in crate::filesystem) fn rename_directory(conn: &mut Conn, from: &str, to: &str) -> Result<()> {
    for name in sources::table.filter(filter_by_directory(from)).select(sources::name).load::<String>(conn)? {
        let new = name.replacen(from, to, 1);
        diesel::delete(sources::table.find(&new)).execute(conn)?;
        diesel::update(sources::table.find(&name)).set(sources::name.eq(new)).execute(conn)?;
    }
    Ok(())
}

pub(crate) fn get_fact<T: DeserializeOwned>(conn: &mut Conn, name: &str) -> Result<Option<T>> {
    let value: Option<String> = facts::table.find(name).select(facts::value).first(conn).optional()?;
    Ok(value.map(|value| serde_json::from_str(&value)).transpose()?)
}

pub(crate) fn set_fact(conn: &mut Conn, name: &str, value: &impl Serialize) -> Result<()> {
    diesel::delete(facts::table.find(name)).execute(conn)?;
    let row = (facts::name.eq(name), facts::value.eq(serde_json::to_string(value)?));
    Ok(diesel::insert_into(facts::table).values(row).execute(conn).map(drop)?)
}

impl DirectoryLayout {
    /// The layout of the directory that the site came from.
    pub(in crate::filesystem) fn load_recorded(conn: &mut Conn) -> Result<Option<Self>> {
        let Some(layout) = get_fact::<Self>(conn, "layout")? else { return Ok(None) };
        let generator = match Blueprints::load(conn)?.generator {
            generator if generator.config.name.is_empty() => {
                Self::for_markdown(layout.languages.default.clone())?.generator
            }
            generator => generator,
        };
        Ok(Some(Self { generator, ..layout }))
    }

    /// The layout to write in, which has a mark for each language that has been published.
    pub(in crate::filesystem) fn for_writing(conn: &mut Conn) -> Result<Self> {
        let Blueprints { default_language, languages, .. } = Blueprints::load(conn)?;
        let mut layout =
            Self::load_recorded(conn)?.map_or_else(|| Self::for_markdown(default_language), Ok)?;
        languages.iter().for_each(|code| layout.languages.register_language(code));
        Ok(layout)
    }

    pub(in crate::filesystem) fn save(&self, conn: &mut Conn) -> Result<()> {
        set_fact(conn, "layout", self)
    }
}

#[cfg(test)]
mod tests {
    use serde::{Serialize, de::DeserializeOwned};
    use serde_json::json;

    use super::format_variant;
    use crate::filesystem::{
        SyncIssueKind,
        directory::{
            file_role::FileRole,
            source::{ExclusionReason, SourceState},
        },
    };

    fn assert_round_trip<T: DeserializeOwned + Serialize + std::fmt::Debug>(stored_names: &[&str]) {
        for name in stored_names {
            let variant: T = serde_json::from_value(json!(name)).unwrap();
            assert_eq!(json!(variant), *name);
            assert_eq!(format_variant(variant), *name);
        }
    }

    #[test]
    fn stored_variants_keep_their_names() {
        assert_round_trip::<FileRole>(&["Folder", "Media", "Text", "Unsaved", "Kept"]);
        assert_round_trip::<SourceState>(&["Read", "Written", "Doubted", "Absent"]);
        assert_round_trip::<ExclusionReason>(&["Ignored", "Inherited", "Otherwise"]);
        assert_round_trip::<SyncIssueKind>(&["Unreadable", "Markers", "Conflict", "Undo", "Deletion"]);
    }
}
