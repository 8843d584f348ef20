//! The background work that deletes content: garbage, and what is past its retention period.

use std::time::Duration;

use diesel::prelude::*;
use mandate::{Conn, Result, Site, Timestamp};

use crate::{
    config::get_config,
    content::{
        ChangeSet, RevisionId, SetState,
        store::{
            garbage,
            purge::erase_revision,
            slice::TransactionSlice,
            sql::Sql,
            tables::{change_sets, lock_content},
        },
    },
};

/// An untitled set has never had a change. It may have the rows of a write that was interrupted.
const UNTITLED_SET_LIFETIME: Duration = Duration::from_hours(24);

/// Calls `step` until it returns `false`, in transactions that are short enough for others to write in between.
async fn repeat_in_slices(
    site: &Site,
    mut step: impl FnMut(&mut Conn, &mut TransactionSlice) -> Result<bool> + Send + 'static,
) -> Result<()> {
    loop {
        let transaction = site.db().write(move |conn| {
            lock_content(conn)?;
            let mut slice = TransactionSlice::begin();
            while step(conn, &mut slice)? {
                if slice.is_used_up() {
                    return Ok(Some(step));
                }
            }
            Ok(None)
        });
        match transaction.await? {
            Some(unfinished) => step = unfinished,
            None => return Ok(()),
        }
    }
}

/// Deletes superseded pending revisions, the blobs that only they had, and stale rows of the search index.
pub(crate) async fn delete_garbage(site: &Site) -> Result<()> {
    if site.db().read(garbage::has_garbage).await? {
        repeat_in_slices(site, garbage::delete_next_garbage).await?;
    }
    Ok(())
}

/// Deletes the discarded sets, and erases the revisions, that are past their retention periods.
pub(crate) async fn apply_retention(site: &Site) -> Result<()> {
    let now = site.now();
    let storage = &get_config(site).storage;
    let discard_cutoff = storage.discarded_set_retention.compute_cutoff(now);
    let find_set = move |conn: &mut Conn| find_expired_set(conn, now, discard_cutoff);
    if site.db().read(find_set).await?.is_some() {
        repeat_in_slices(site, move |conn, _| {
            Ok(find_set(conn)?.map(|set| set.delete(conn)).transpose()?.is_some())
        })
        .await?;
    }
    let Some(cutoff) = storage.revision_retention.compute_cutoff(now) else { return Ok(()) };
    let mut expired = site.db().compute(move |conn| list_expired_revisions(conn, cutoff)).await?;
    if expired.is_empty() {
        return Ok(());
    }
    repeat_in_slices(site, move |conn, _| {
        let Some(ExpiredRevision { id }) = expired.pop() else { return Ok(false) };
        // A pending change needs its base to be merged.
        let dependents =
            "FROM mandate_revisions r JOIN mandate_cards c ON c.id = r.item AND c.base = r.id WHERE r.id = ?";
        if Sql::new(dependents, &[id.as_str()]).count(conn)? == 0 {
            erase_revision(conn, &id)?;
        }
        Ok(true)
    })
    .await
}

fn find_expired_set(
    conn: &mut Conn,
    now: Timestamp,
    discard_cutoff: Option<Timestamp>,
) -> Result<Option<ChangeSet>> {
    let older_than = |state: SetState, cutoff: Timestamp| {
        change_sets::table
            .filter(change_sets::state.eq(state.as_str()).and(change_sets::updated_at.lt(cutoff)))
    };
    if let Some(cutoff) = discard_cutoff
        && let Some(set) = older_than(SetState::Discarded, cutoff).first(conn).optional()?
    {
        return Ok(Some(set));
    }
    let abandoned = older_than(SetState::Open, now - UNTITLED_SET_LIFETIME).filter(change_sets::title.eq(""));
    Ok(abandoned.first(conn).optional()?)
}

#[derive(QueryableByName)]
struct ExpiredRevision {
    #[diesel(sql_type = diesel::sql_types::Text)]
    id: RevisionId,
}

/// The revisions that were replaced before `cutoff`, and the deletions from before it, which hold the deleted entry.
fn list_expired_revisions(conn: &mut Conn, cutoff: Timestamp) -> Result<Vec<ExpiredRevision>> {
    let query =
        "SELECT old.id FROM mandate_publications p JOIN mandate_revisions r ON r.publication = p.number
        JOIN mandate_revisions old ON old.id IN (r.previous, CASE WHEN r.removed THEN r.id END)
        WHERE p.at < CAST(? AS BIGINT) AND NOT old.is_purged";
    Sql::new(query, &[&cutoff.millis().to_string()]).load(conn)
}
