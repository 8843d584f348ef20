//! Connection types, and the few things that differ between SQLite and PostgreSQL.

use diesel::{
    connection::AnsiTransactionManager, prelude::*, r2d2::R2D2Connection, sql_query, sql_types::Text,
};

pub use self::multi::Conn;
use crate::error::Result;

/// The kind of database behind a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// SQLite, which has one writer at a time.
    Sqlite,
    /// PostgreSQL.
    Postgres,
}

/// A diesel connection type that [`Db`](super::Db) can use: `SqliteConnection`, `PgConnection` or [`Conn`].
pub trait DbConnection: R2D2Connection + Send + 'static {
    /// The kind of database.
    fn dialect(&self) -> Dialect;

    /// Begins the outermost transaction with this statement.
    fn begin_with(&mut self, sql: &str) -> QueryResult<()>;
}

impl DbConnection for SqliteConnection {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn begin_with(&mut self, sql: &str) -> QueryResult<()> {
        AnsiTransactionManager::begin_transaction_sql(self, sql)
    }
}

#[cfg(feature = "postgres")]
impl DbConnection for PgConnection {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn begin_with(&mut self, sql: &str) -> QueryResult<()> {
        AnsiTransactionManager::begin_transaction_sql(self, sql)
    }
}

#[allow(missing_docs, reason = "the derive adds public items of its own")]
mod multi {
    /// A connection to Mandate's own database, of either kind.
    ///
    /// Diesel's query builder works on it, except for upserts, batch inserts and `for_update`. In
    /// `sql_query`, write `$1`, `$2`… in the order of first use, which both databases read alike.
    #[derive(diesel::MultiConnection)]
    pub enum Conn {
        #[cfg(feature = "postgres")]
        Postgres(diesel::PgConnection),
        Sqlite(diesel::SqliteConnection),
    }
}

impl DbConnection for Conn {
    fn dialect(&self) -> Dialect {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(conn) => conn.dialect(),
            Self::Sqlite(conn) => conn.dialect(),
        }
    }

    fn begin_with(&mut self, sql: &str) -> QueryResult<()> {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(conn) => conn.begin_with(sql),
            Self::Sqlite(conn) => conn.begin_with(sql),
        }
    }
}

impl Conn {
    /// Holds the lock called `name` until the transaction ends, in every process.
    ///
    /// SQLite's one writer already excludes all others. On PostgreSQL this is an advisory lock, which
    /// queues fairly: with row locks, overlapping sharers could starve an exclusive waiter indefinitely.
    pub fn lock(&mut self, name: &str) -> Result<()> {
        acquire_advisory_lock(
            self,
            "SELECT pg_advisory_xact_lock(hashtextextended(current_schema() || $1, 0))",
            name,
        )
    }
}

/// Like [`Conn::lock`], but excludes only the holders of that.
pub(crate) fn lock_shared(conn: &mut Conn, name: &str) -> Result<()> {
    acquire_advisory_lock(
        conn,
        "SELECT pg_advisory_xact_lock_shared(hashtextextended(current_schema() || $1, 0))",
        name,
    )
}

fn acquire_advisory_lock(conn: &mut Conn, sql: &'static str, name: &str) -> Result<()> {
    if conn.dialect() == Dialect::Postgres {
        sql_query(sql).bind::<Text, _>(name).execute(conn)?;
    }
    Ok(())
}
