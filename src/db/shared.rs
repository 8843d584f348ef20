//! What the processes on one database tell each other through it: that access has changed, and
//! that resources have.

use std::{
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    time::Duration,
};

use diesel::prelude::*;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{Conn, Migration, Schema};
use crate::error::Result;

/// How long a process trusts what it knows of access, from just before it last read the counter.
pub(crate) const LEASE: Duration = Duration::from_millis(200);
/// Covers clocks that run at slightly different rates on different machines.
const LEASE_MARGIN: Duration = Duration::from_millis(5);
const MAX_STORED_NOTICES: i64 = 1000;

pub(crate) const SCHEMA: Schema = Schema {
    name: "core",
    migrations: &[
        Migration::for_each_dialect(
            &[include_str!("../../migrations/core-1.sql")],
            &[
                include_str!("../../migrations/postgres/core-1.sql"),
                include_str!("../../migrations/core-1.sql"),
            ],
        ),
        Migration::new(&[include_str!("../../migrations/core-2.sql")]),
    ],
};

diesel::table! {
    #[sql_name = "mandate_counters"]
    counters (name) { name -> Text, value -> BigInt }
}
diesel::table! {
    #[sql_name = "mandate_notices"]
    notices (number) { number -> BigInt, body -> Text, site_key -> Text }
}

const ACCESS: u8 = 1;
const NOTICE: u8 = 2;

thread_local! {
    /// What the closure that is running on this database thread has announced.
    static ANNOUNCED: Cell<u8> = const { Cell::new(0) };
}

fn increment_and_flag(conn: &mut Conn, name: &str, flag: u8) -> Result<i64> {
    ANNOUNCED.set(ANNOUNCED.get() | flag);
    increment_counter(conn, name)
}

/// Returns the new value. On PostgreSQL, others who increment it wait until this transaction ends.
pub(crate) fn increment_counter(conn: &mut Conn, name: &str) -> Result<i64> {
    diesel::update(counters::table.find(name)).set(counters::value.eq(counters::value + 1)).execute(conn)?;
    read_counter(conn, name)
}

pub(crate) fn read_counter(conn: &mut Conn, name: &str) -> Result<i64> {
    Ok(counters::table.find(name).select(counters::value).first(conn)?)
}

/// Marks this transaction as one that takes rights away or changes them. The `write` around it
/// then returns only when no process can still be acting on the old ones.
pub(crate) fn mark_access_changed(conn: &mut Conn) -> Result<()> {
    increment_and_flag(conn, "access", ACCESS).map(drop)
}

/// A notification for subscribed clients in every process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Notice {
    /// The resources with these URIs have changed.
    ResourcesUpdated(Vec<String>),
    /// Resources have come or gone.
    ResourceListChanged,
}

/// Posts `notice` to every process of the site `site_key`, if this transaction commits. Call it last: on PostgreSQL it
/// holds a row that other posters wait for, which keeps notices in the order of their commits.
pub(crate) fn publish_notice(conn: &mut Conn, site_key: &str, notice: &Notice) -> Result<()> {
    let number = increment_and_flag(conn, "notices", NOTICE)?;
    let row = (
        notices::number.eq(number),
        notices::site_key.eq(site_key),
        notices::body.eq(serde_json::to_string(notice)?),
    );
    diesel::insert_into(notices::table).values(row).execute(conn)?;
    diesel::delete(notices::table.filter(notices::number.le(number - MAX_STORED_NOTICES))).execute(conn)?;
    Ok(())
}

/// The counters, as one read saw them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counters {
    pub(crate) access: i64,
    pub(crate) notices: i64,
}

pub(crate) fn load_counters(conn: &mut Conn) -> Result<Counters> {
    let rows: Vec<(String, i64)> = counters::table.load(conn)?;
    let value = |counter_name| rows.iter().find(|(name, _)| name == counter_name).map_or(0, |row| row.1);
    Ok(Counters { access: value("access"), notices: value("notices") })
}

/// Each of an agent's writes reads this, so it goes to the connection itself, which keeps the
/// statement. `Conn` would build its text every time.
pub(crate) fn read_access_counter(conn: &mut Conn) -> Result<i64> {
    let query = counters::table.find("access").select(counters::value);
    Ok(match conn {
        #[cfg(feature = "postgres")]
        Conn::Postgres(conn) => query.get_result(conn),
        Conn::Sqlite(conn) => query.get_result(conn),
    }?)
}

pub(crate) fn load_notices_after(conn: &mut Conn, site_key: &str, number: i64) -> Result<Vec<Notice>> {
    let later = notices::table
        .filter(notices::site_key.eq(site_key))
        .filter(notices::number.gt(number))
        .order(notices::number);
    let bodies: Vec<String> = later.select(notices::body).load(conn)?;
    // A newer node may post kinds that this one does not know. Failing on one would end the lease.
    Ok(bodies.iter().filter_map(|body| serde_json::from_str(body).ok()).collect())
}

/// Carries what a transaction announced from its database thread to whoever awaits the commit, so
/// that no caller can forget to wait out the lease.
pub(super) struct CommitEffects {
    flags: Arc<AtomicU8>,
    notifier: Arc<Notify>,
}

impl CommitEffects {
    pub(super) fn new(notifier: Arc<Notify>) -> Self {
        Self { flags: Arc::default(), notifier }
    }

    pub(super) fn track_announcements<C, T, F: FnOnce(&mut C) -> T>(
        &self,
        work: F,
    ) -> impl FnOnce(&mut C) -> T + use<C, T, F> {
        let flags = Arc::clone(&self.flags);
        move |conn| {
            ANNOUNCED.set(0);
            let value = work(conn);
            flags.fetch_or(ANNOUNCED.get(), Ordering::AcqRel);
            value
        }
    }

    /// After the commit: notifies this process, and waits for the other processes' leases to expire.
    pub(super) async fn apply_after_commit(&self) {
        let flags = self.flags.load(Ordering::Acquire);
        if flags != 0 {
            self.notifier.notify_one();
        }
        if flags & ACCESS != 0 {
            tokio::time::sleep(LEASE + LEASE_MARGIN).await;
        }
    }
}
