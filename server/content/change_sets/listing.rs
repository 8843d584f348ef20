//! Lists of change sets, a page at a time.

use diesel::prelude::*;
use mandate::{Caller, Conn, Error, Result};

use crate::{
    content::Blueprints,
    content::{ChangeSet, SetState, is_human_user, is_reviewer, store::tables::change_sets},
    permissions::READ,
};

/// The change sets that follow a cursor.
pub(crate) struct ChangeSetPage {
    pub(crate) sets: Vec<ChangeSet>,
    /// The cursor for the next ones, if there are any.
    pub(crate) next_cursor: Option<String>,
}

impl ChangeSet {
    /// Up to `limit` of the sets in `state` that `caller` may see, newest first: open ones by their start, and others
    /// by their end. Neither time changes, so edits between two pages skip no set.
    pub(crate) fn list(
        conn: &mut Conn,
        caller: &Caller,
        state: SetState,
        cursor: &str,
        limit: usize,
    ) -> Result<ChangeSetPage> {
        use change_sets::{created_at, id, updated_at};
        caller.require(READ)?;
        let (time, last_id) = parse_cursor(cursor)?;
        // An untitled set was opened for a write that changed nothing.
        let mut query = change_sets::table
            .filter(change_sets::state.eq(state.as_str()).and(change_sets::title.ne("")))
            .into_boxed();
        if !(is_reviewer(caller) || (is_human_user(caller) && state == SetState::Published)) {
            query = query.filter(change_sets::user_id.eq(caller.id())).filter(change_sets::user_id.ne(""));
        }
        query = if state == SetState::Open {
            let is_later = created_at.le(time).and(created_at.lt(time).or(id.lt(last_id)));
            query.filter(is_later).order((created_at.desc(), id.desc()))
        } else {
            let is_later = updated_at.le(time).and(updated_at.lt(time).or(id.lt(last_id)));
            query.filter(is_later).order((updated_at.desc(), id.desc()))
        };
        let mut sets: Vec<Self> = query.limit(limit as i64 + 1).load(conn)?;
        let has_more = sets.len() > limit;
        sets.truncate(limit);
        let next_cursor = sets.last().filter(|_| has_more).map(|last| {
            let time = if state == SetState::Open { last.created_at } else { last.updated_at };
            format!("{}.{}", time.millis(), last.id)
        });
        let mut visible_sets = Vec::new();
        let filter = Blueprints::load_for_caller(conn, caller)?.build_read_filter();
        for set in sets {
            if !set.has_unreadable_changes(conn, caller, filter.as_ref())? {
                visible_sets.push(set);
            }
        }
        Ok(ChangeSetPage { sets: visible_sets, next_cursor })
    }
}

fn parse_cursor(cursor: &str) -> Result<(i64, &str)> {
    if cursor.is_empty() {
        return Ok((i64::MAX, ""));
    }
    let parts = cursor.split_once('.').and_then(|(time, id)| Some((time.parse().ok()?, id)));
    parts.ok_or_else(build_cursor_error)
}

pub(crate) fn build_cursor_error() -> Error {
    Error::field("cursor", "must be the `cursor` of the last result. Leave it out to start again")
}
