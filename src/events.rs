//! The event log: a durable outbox, written in the transaction of the operation that it reports.

use diesel::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    access::Operation,
    clock::Timestamp,
    db::{Conn, Migration, Schema, shared},
    error::Result,
    site::Site,
};

pub(crate) const SCHEMA: Schema =
    Schema { name: "events", migrations: &[Migration::new(&[include_str!("../migrations/events-1.sql")])] };

const BATCH_SIZE: i64 = 1000;
const COUNTER: &str = "events";

diesel::table! {
    #[sql_name = "mandate_events"]
    events (number) { number -> BigInt, site_key -> Text, at -> BigInt, kind -> Text, payload -> Text }
}
diesel::table! {
    #[sql_name = "mandate_event_cursors"]
    cursors (site_key, consumer) { site_key -> Text, consumer -> Text, number -> BigInt }
}

/// An event in a site's log.
#[derive(Clone, Debug, Queryable)]
#[non_exhaustive]
pub struct SiteEvent {
    /// Its position in the log. Numbers rise in the order of the commits.
    pub number: i64,
    /// When its operation began.
    pub at: Timestamp,
    /// Such as `order.refunded`.
    pub kind: String,
    payload: String,
}

impl SiteEvent {
    /// The value that it was emitted with.
    pub fn parse_payload<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.payload)?)
    }
}

impl Operation<'_> {
    /// Appends an event to the log. Call it late in the transaction: on PostgreSQL, other emitters wait
    /// from then until the commit.
    pub fn emit_event(&self, conn: &mut Conn, kind: &str, payload: &impl Serialize) -> Result<()> {
        let row = (
            events::number.eq(shared::increment_counter(conn, COUNTER)?),
            events::site_key.eq(self.site_key),
            events::at.eq(self.at),
            events::kind.eq(kind),
            events::payload.eq(serde_json::to_string(payload)?),
        );
        diesel::insert_into(events::table).values(row).execute(conn)?;
        Ok(())
    }

    /// Notifies the subscribers to these resources, in every process. Call it last in the transaction.
    pub fn notify_resources_updated(&self, conn: &mut Conn, uris: Vec<String>) -> Result<()> {
        shared::publish_notice(conn, self.site_key, &shared::Notice::ResourcesUpdated(uris))
    }
}

/// A reader of the event log, with a cursor of its own. Poll it from a [`Job`](crate::Job).
///
/// Events are kept for [30 days](crate::settings::Retention::events), and beyond that until every consumer that has ever taken events has
/// passed them. A new consumer starts at the oldest event that is kept.
#[derive(Clone, Copy, Debug)]
pub struct EventConsumer {
    /// The name that its cursor is stored under.
    pub name: &'static str,
    /// The kinds that it takes. It skips all others.
    pub kinds: &'static [&'static str],
}

impl EventConsumer {
    /// Whether it has called [`take_events`](Self::take_events) on this site before.
    pub fn is_registered(&self, conn: &mut Conn, site: &Site) -> Result<bool> {
        Ok(self.load_cursor(conn, site)?.is_some())
    }

    /// The next event that it would take. This needs no write.
    pub fn peek_event(&self, conn: &mut Conn, site: &Site) -> Result<Option<SiteEvent>> {
        Ok(self.load_events(conn, site, i64::MAX, 1)?.pop())
    }

    /// Returns up to 1,000 events, oldest first, and moves the cursor past them in this transaction.
    /// Other processes wait for that to end, so what it does for an event is committed exactly once.
    pub fn take_events(&self, conn: &mut Conn, site: &Site) -> Result<Vec<SiteEvent>> {
        conn.lock(&format!("event consumer {} {}", site.key(), self.name))?;
        let newest_number = shared::read_counter(conn, COUNTER)?;
        let taken = self.load_events(conn, site, newest_number, BATCH_SIZE)?;
        let cursor = taken.get(BATCH_SIZE as usize - 1).map_or(newest_number, |last| last.number);
        self.unregister(conn, site)?;
        let row =
            (cursors::site_key.eq(site.key()), cursors::consumer.eq(self.name), cursors::number.eq(cursor));
        diesel::insert_into(cursors::table).values(row).execute(conn)?;
        Ok(taken)
    }

    /// Deletes its cursor, so that no event is kept for it. It is a new consumer if it takes events again.
    pub fn unregister(&self, conn: &mut Conn, site: &Site) -> Result<()> {
        diesel::delete(cursors::table.find((site.key(), self.name))).execute(conn)?;
        Ok(())
    }

    fn load_cursor(&self, conn: &mut Conn, site: &Site) -> Result<Option<i64>> {
        Ok(cursors::table.find((site.key(), self.name)).select(cursors::number).first(conn).optional()?)
    }

    fn load_events(
        &self,
        conn: &mut Conn,
        site: &Site,
        last_number: i64,
        limit: i64,
    ) -> Result<Vec<SiteEvent>> {
        let cursor = self.load_cursor(conn, site)?.unwrap_or(0);
        Ok(events::table
            .filter(events::number.gt(cursor).and(events::number.le(last_number)))
            .filter(events::site_key.eq(site.key()).and(events::kind.eq_any(self.kinds)))
            .order(events::number)
            .limit(limit)
            .select((events::number, events::at, events::kind, events::payload))
            .load(conn)?)
    }
}

pub(crate) fn delete_expired_events(conn: &mut Conn, site: &Site) -> Result<()> {
    let Some(cutoff) = site.settings().retention.events.compute_cutoff(site.now()) else { return Ok(()) };
    let site_cursors = cursors::table.filter(cursors::site_key.eq(site.key())).select(cursors::number);
    let slowest_cursor = site_cursors.order(cursors::number).first(conn).optional()?.unwrap_or(i64::MAX);
    let expired = events::table
        .filter(events::site_key.eq(site.key()))
        .filter(events::number.le(slowest_cursor).and(events::at.lt(cutoff)));
    diesel::delete(expired).execute(conn)?;
    Ok(())
}
