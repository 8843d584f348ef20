//! Records which bytes sync wrote for which publication, so that each can become one commit, however much later.

use std::collections::HashSet;

use diesel::prelude::*;
use mandate::{Conn, Result};

use crate::{
    content::{Blob, ItemId},
    filesystem::FileChange,
};

diesel::table! {
    #[sql_name = "mandate_commits"]
    commits (publication) {
        publication -> BigInt, is_committed -> Bool, commit_id -> Nullable<Text>, branch -> Nullable<Text>,
        is_pushed -> Bool, is_complete -> Bool,
    }
}
diesel::table! {
    #[sql_name = "mandate_commit_items"]
    items (item, publication) { item -> Text, publication -> BigInt }
}
diesel::table! {
    #[sql_name = "mandate_commit_files"]
    files (publication, name) {
        publication -> BigInt, name -> Text, hash -> Nullable<Text>, size -> BigInt, text -> Nullable<Binary>,
        old_text -> Nullable<Binary>,
    }
}

/// How far one publication has come in git.
#[derive(Clone, Debug, Default, Queryable, Insertable, AsChangeset)]
#[diesel(table_name = commits, primary_key(publication), treat_none_as_default_value = false, treat_none_as_null = true)]
pub(crate) struct CommitRecord {
    pub(crate) publication: i64,
    pub(crate) is_committed: bool,
    /// `None` if it changed no file that git tracks.
    pub(crate) commit_id: Option<String>,
    /// The branch that was checked out for the commit.
    pub(crate) branch: Option<String>,
    pub(crate) is_pushed: bool,
    /// Whether it has passed the last step of the git mode.
    pub(crate) is_complete: bool,
}

impl CommitRecord {
    pub(crate) fn find(conn: &mut Conn, publication: i64) -> Result<Option<Self>> {
        Ok(commits::table.find(publication).first(conn).optional()?)
    }

    /// Oldest first.
    pub(crate) fn list_incomplete(conn: &mut Conn) -> Result<Vec<Self>> {
        Ok(commits::table.filter(commits::is_complete.eq(false)).order(commits::publication).load(conn)?)
    }

    /// Once it is committed or complete, its files are no longer kept.
    pub(crate) fn save(&self, conn: &mut Conn) -> Result<()> {
        diesel::update(commits::table.find(self.publication)).set(self).execute(conn)?;
        if self.is_committed || self.is_complete {
            diesel::delete(items::table.filter(items::publication.eq(self.publication))).execute(conn)?;
            diesel::delete(files::table.filter(files::publication.eq(self.publication))).execute(conn)?;
        }
        Ok(())
    }

    pub(crate) fn list_files(&self, conn: &mut Conn) -> Result<Vec<FileChange>> {
        let own = files::table.filter(files::publication.eq(self.publication));
        let rows =
            own.select((files::name, files::hash, files::size, files::text, files::old_text)).load(conn)?;
        let to_change = |(name, hash, size, text, old_text): (_, Option<String>, i64, _, _)| FileChange {
            name,
            blob: hash.map(|hash| Blob { hash, size: size as u64 }),
            text,
            old_text,
        };
        Ok(rows.into_iter().map(to_change).collect())
    }

    /// The names that other publications have written and not committed: the earlier ones, and the later ones.
    pub(crate) fn list_other_names(&self, conn: &mut Conn) -> Result<(HashSet<String>, HashSet<String>)> {
        let names = files::table.select(files::name);
        let earlier = names.filter(files::publication.lt(self.publication)).load(conn)?;
        let later = names.filter(files::publication.gt(self.publication)).load(conn)?;
        Ok((HashSet::from_iter(earlier), HashSet::from_iter(later)))
    }
}

/// Starts the record of `publication`, for which `queued_items` are to be written.
pub(super) fn begin_publication(
    conn: &mut Conn,
    publication: i64,
    queued_items: &HashSet<ItemId>,
) -> Result<()> {
    if CommitRecord::find(conn, publication)?.is_some() {
        return Ok(());
    }
    diesel::insert_into(commits::table)
        .values(CommitRecord { publication, ..CommitRecord::default() })
        .execute(conn)?;
    for item in queued_items {
        diesel::insert_into(items::table)
            .values((items::item.eq(item), items::publication.eq(publication)))
            .execute(conn)?;
    }
    Ok(())
}

/// The publications that wait for `item` to be written, oldest first.
pub(super) fn list_waiting_publications(conn: &mut Conn, item: &ItemId) -> Result<Vec<i64>> {
    Ok(items::table
        .filter(items::item.eq(item))
        .order(items::publication)
        .select(items::publication)
        .load(conn)?)
}

pub(super) fn finish_item(conn: &mut Conn, item: &ItemId) -> Result<()> {
    Ok(diesel::delete(items::table.filter(items::item.eq(item))).execute(conn).map(drop)?)
}

/// A deletion does not replace what the publication has written under that name for another item.
pub(super) fn record_changes(conn: &mut Conn, publication: i64, changes: Vec<FileChange>) -> Result<()> {
    for FileChange { name, blob, text, old_text } in changes {
        let row = files::table.find((publication, &name));
        let first_old_text: Option<Option<Vec<u8>>> = row.select(files::old_text).first(conn).optional()?;
        if blob.is_none() && first_old_text.is_some() {
            continue;
        }
        diesel::delete(row).execute(conn)?;
        let size = blob.as_ref().map_or(0, |blob| blob.size as i64);
        let columns = (
            files::name.eq(&name),
            files::hash.eq(blob.map(|blob| blob.hash)),
            files::size.eq(size),
            files::text.eq(text),
            files::old_text.eq(first_old_text.unwrap_or(old_text)),
        );
        diesel::insert_into(files::table)
            .values((files::publication.eq(publication), columns))
            .execute(conn)?;
    }
    Ok(())
}
