//! Comments on a change set, by its author and its reviewers.

use diesel::prelude::*;
use mandate::{Caller, Conn, Error, ErrorKind, Operation, Result, Site, Timestamp};
use serde_json::json;

use super::change_set::{
    MAX_NOTE_CHARS, format_author, is_reviewer, require_edit_permission, validate_text_field,
};
use crate::content::{ChangeSet, ChangeSetId, store::tables::comments};

const MAX_COMMENT_COUNT: i64 = 500;

/// A remark on a change set.
#[derive(Clone, Debug, Queryable)]
pub(crate) struct Comment {
    pub(crate) at: Timestamp,
    pub(crate) author: String,
    pub(crate) text: String,
}

impl ChangeSet {
    /// Its comments, if `reader` is its author or a reviewer. They may name what was never published.
    pub(crate) fn list_comments_for(&self, conn: &mut Conn, reader: &Caller) -> Result<Vec<Comment>> {
        if self.user_id == *reader.id() || is_reviewer(reader) {
            self.load_comments(conn)
        } else {
            Ok(Vec::new())
        }
    }

    fn load_comments(&self, conn: &mut Conn) -> Result<Vec<Comment>> {
        let own = comments::table.filter(comments::change_set.eq(&self.id)).order(comments::number);
        Ok(own.select((comments::at, comments::author, comments::text)).load(conn)?)
    }

    pub(in crate::content) fn add_comment(
        &self,
        conn: &mut Conn,
        author: &str,
        at: Timestamp,
        text: &str,
    ) -> Result<()> {
        let count: i64 =
            comments::table.filter(comments::change_set.eq(&self.id)).count().get_result(conn)?;
        let row = (
            comments::number.eq(count),
            comments::at.eq(at),
            comments::author.eq(author),
            comments::text.eq(text),
        );
        diesel::insert_into(comments::table)
            .values((comments::change_set.eq(&self.id), row))
            .execute(conn)?;
        self.add_stored_bytes(conn, author.len() + text.len())
    }
}

/// Adds a comment to the set `id`. Ignores a repeat of the last comment's author and `text`.
pub(crate) fn post_comment(
    conn: &mut Conn,
    site: &Site,
    operation: Operation<'_>,
    id: &ChangeSetId,
    text: &str,
) -> Result<ChangeSet> {
    require_edit_permission(operation.by)?;
    let set = ChangeSet::lock_open(conn, operation.by, id)?;
    let author = format_author(operation.by);
    let text = validate_text_field("text", text, MAX_NOTE_CHARS)?;
    if text.is_empty() {
        return Err(Error::field("text", "must not be empty"));
    }
    let newest_first = comments::table.filter(comments::change_set.eq(id)).order(comments::number.desc());
    let columns = (comments::number, comments::author, comments::text);
    let last: Option<(i64, String, String)> = newest_first.select(columns).first(conn).optional()?;
    if last.as_ref().is_some_and(|(_, last_author, last_text)| *last_author == author && *last_text == text) {
        return Ok(set);
    }
    if last.is_some_and(|(number, ..)| number + 1 >= MAX_COMMENT_COUNT) {
        return Err(Error::new(
            ErrorKind::TooMany,
            format!("A change set takes at most {MAX_COMMENT_COUNT} comments."),
        ));
    }
    set.add_comment(conn, &author, operation.at, &text)?;
    // A reviewer can still answer an author who is at the quota.
    if set.user_id == *operation.by.id() {
        super::quota::enforce_quota(conn, site, &set.user_id)?;
    }
    operation.record_audit_entry(conn, "changes.comment", id.as_str(), json!({ "title": set.title }))?;
    Ok(set)
}
