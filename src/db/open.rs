//! Opens Mandate's own database by its `DATABASE_URL`.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use diesel::{
    connection::SimpleConnection,
    prelude::*,
    r2d2::{ManageConnection, Pool, R2D2Connection},
};

use super::{
    Conn, Db, Dialect,
    source::{ConnectionSource, POOL_TIMEOUT, SET_BUSY_TIMEOUT},
};
use crate::error::{Error, Result};

const POOL_SIZE: u32 = 16;

/// The key of the advisory lock that each of Mandate's PostgreSQL connections shares for as long as it is open.
#[cfg(feature = "postgres")]
const SESSION_LOCK_KEY: &str = "hashtextextended(current_schema() || 'open', 0)";

/// What to do when there is no Mandate database yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    /// Goes on, with a new file for SQLite.
    Create,
    /// Fails with an error that names the location, and modifies nothing.
    Fail,
}

impl Db {
    /// Opens Mandate's own database: a `postgres://` URL, or the path of a SQLite file. A file that
    /// is missing is created, readable by its owner only.
    pub fn open(url: &str) -> Result<Self> {
        Self::open_or(url, IfMissing::Create)
    }

    pub(crate) fn open_or(url: &str, if_missing: IfMissing) -> Result<Self> {
        let manager = UrlConnectionManager::new(url, if_missing)?;
        let dialect = manager.dialect;
        // The pool would retry silently, and hide the connection error.
        manager.open(if_missing)?;
        let pool = Pool::builder()
            .max_size(POOL_SIZE)
            .min_idle(Some(0))
            .idle_timeout(Some(Duration::from_secs(60)))
            .test_on_check_out(dialect == Dialect::Postgres)
            .build_unchecked(manager);
        Self::from_source(ConnectionSource::new(pool, |_| Ok(())))
    }

    /// Whether another process has the database at `url` open. Ask before this process opens it.
    pub fn is_in_use(url: &str) -> Result<bool> {
        match UrlConnectionManager::new(url, IfMissing::Create)?.open(IfMissing::Create)? {
            #[cfg(feature = "postgres")]
            Conn::Postgres(mut conn) => {
                let try_lock = format!("NOT pg_try_advisory_lock({SESSION_LOCK_KEY})");
                Ok(diesel::select(diesel::dsl::sql::<diesel::sql_types::Bool>(&try_lock))
                    .get_result(&mut conn)?)
            }
            // Each connection to a file in WAL mode holds a shared lock on it.
            Conn::Sqlite(mut conn) => {
                let try_lock =
                    "PRAGMA busy_timeout = 200; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK";
                match conn.batch_execute(try_lock) {
                    Err(error) if error.to_string().contains("locked") => Ok(true),
                    outcome => Ok(outcome.map(|()| false)?),
                }
            }
        }
    }

    /// The file that a SQLite `DATABASE_URL` names.
    pub fn get_sqlite_path(url: &str) -> &str {
        ["sqlite://", "sqlite:"].iter().find_map(|scheme| url.strip_prefix(scheme)).unwrap_or(url)
    }
}

fn prepare_sqlite_file(url: &str, if_missing: IfMissing) -> Result<&str> {
    let path = Db::get_sqlite_path(url);
    // Such as `host=db user=mandate`, which would become the name of a file.
    let has_keywords =
        path.split_once('=').is_some_and(|(key, _)| key.trim().chars().all(char::is_alphabetic));
    if path.contains("://") || path.starts_with("file:") || path == ":memory:" || has_keywords {
        return Err(Error::invalid("DATABASE_URL must be the path of a SQLite file, or a postgres:// URL."));
    }
    if Path::new(path).exists() {
        return Ok(path);
    }
    let absolute_path = std::path::absolute(path)?;
    let absolute_path = absolute_path.display();
    if if_missing == IfMissing::Fail {
        return Err(Error::not_found(format!(
            "There is no database at {absolute_path}. Set DATABASE_URL, or run `mandate serve` to create one."
        )));
    }
    let mut options = std::fs::OpenOptions::new();
    // SQLite gives its log files the database's mode.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path).map_err(|cause| {
        Error::unavailable(format!("The database {absolute_path} could not be created: {cause}."))
    })?;
    Ok(path)
}

/// Connects by the kind of URL. `Conn::establish` would create a SQLite file named after a
/// PostgreSQL URL that it cannot reach.
struct UrlConnectionManager {
    dialect: Dialect,
    url: String,
}

impl UrlConnectionManager {
    fn new(url: &str, if_missing: IfMissing) -> Result<Self> {
        if ["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Ok(Self { dialect: Dialect::Postgres, url: url.to_owned() });
        }
        Ok(Self { dialect: Dialect::Sqlite, url: prepare_sqlite_file(url, if_missing)?.to_owned() })
    }
    fn open(&self, if_missing: IfMissing) -> Result<Conn> {
        let (conn, name) = match self.dialect {
            Dialect::Sqlite => (self.connect_sqlite(if_missing), self.url.as_str()),
            // The URL may hold a password.
            Dialect::Postgres => (self.connect_postgres(if_missing), "on the PostgreSQL server"),
        };
        conn.map_err(|cause| {
            let cause = cause.to_string();
            let cause = cause.trim().trim_end_matches('.');
            Error::unavailable(format!(
                "The database {name} could not be opened: {cause}. Check DATABASE_URL."
            ))
        })
    }

    fn connect_sqlite(&self, if_missing: IfMissing) -> Result<Conn> {
        let mut conn = SqliteConnection::establish(&self.url)?;
        conn.batch_execute(SET_BUSY_TIMEOUT)?;
        // `secure_delete` overwrites what is deleted, so that nothing purged stays in a free page.
        conn.batch_execute(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;",
        )?;
        require_tables(&mut conn, if_missing)?;
        // For a new file. A row of 2 or 3 KB, as a page of text is, would leave up to half of a 4 KiB
        // page empty, and all of that is written twice. The log is still copied back at 4 MB.
        conn.batch_execute("PRAGMA page_size = 8192; PRAGMA wal_autocheckpoint = 500;")?;
        conn.batch_execute("PRAGMA journal_size_limit = 8388608")?;
        // On a file that has pages, setting this would take the write lock.
        if diesel::select(diesel::dsl::sql::<diesel::sql_types::Bool>(
            "(SELECT page_count = 0 FROM pragma_page_count)",
        ))
        .get_result(&mut conn)?
        {
            conn.batch_execute("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        // Two processes that switch a new file to WAL at once do not wait for each other.
        let deadline = Instant::now() + POOL_TIMEOUT;
        while let Err(error) = conn.batch_execute("PRAGMA journal_mode = WAL") {
            if !error.to_string().contains("locked") || Instant::now() > deadline {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Conn::Sqlite(conn))
    }

    #[cfg(feature = "postgres")]
    fn connect_postgres(&self, if_missing: IfMissing) -> Result<Conn> {
        // libpq takes the last of repeated parameters, so the operator's own win over these.
        let (base, query) = self.url.split_once('?').unwrap_or((&self.url, "application_name=mandate"));
        let url = format!("{base}?connect_timeout=5&tcp_user_timeout=15000&keepalives_idle=30&{query}");
        let mut conn = PgConnection::establish(&url).map_err(|error| {
            // libpq quotes the parts of a URL that it has misread, and those may be the password.
            let cause = error.to_string();
            let after_scheme = self.url.split_once("://").unwrap_or_default().1;
            let login = after_scheme.rsplit_once('@').unwrap_or_default().0;
            if login.contains(['@', '/', '?']) || cause.contains("URI") || cause.contains("percent-encoded") {
                return Error::invalid("its URL is not well formed. In a password, write % as %25, @ as %40, / as %2F and ? as %3F");
            }
            error.into()
        })?;
        require_tables(&mut conn, if_missing)?;
        conn.batch_execute("SET client_min_messages = warning; SET lock_timeout = '30s'")?;
        // An acknowledged write must be on disk. A stricter setting, such as `remote_apply`, is kept.
        conn.batch_execute(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
        )?;
        conn.batch_execute(&format!("SELECT pg_advisory_lock_shared({SESSION_LOCK_KEY})"))?;
        // Our queries follow an index, and planning or compiling one takes longer than running it. So
        // each keeps one plan. That must be no scan of a table which was small, and which one import fills.
        conn.batch_execute(
            "SET jit = off; SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off",
        )?;
        Ok(Conn::Postgres(conn))
    }

    #[cfg(not(feature = "postgres"))]
    fn connect_postgres(&self, _: IfMissing) -> Result<Conn> {
        Err(Error::invalid("this build has no PostgreSQL support; build it with `--features postgres`"))
    }
}

/// Keeps a command that should create nothing out of an empty file, and out of another program's database.
fn require_tables(conn: &mut impl SimpleConnection, if_missing: IfMissing) -> Result<()> {
    if if_missing == IfMissing::Create {
        return Ok(());
    }
    conn.batch_execute("SELECT 1 FROM mandate_schema").map_err(|cause| {
        Error::not_found(format!(
            "it has no tables of Mandate's ({cause}), which `mandate serve` would create"
        ))
    })
}

impl ManageConnection for UrlConnectionManager {
    type Connection = Conn;
    type Error = std::io::Error;

    fn connect(&self) -> std::io::Result<Conn> {
        self.open(IfMissing::Create).map_err(|error| std::io::Error::other(error.to_string()))
    }

    fn is_valid(&self, conn: &mut Conn) -> std::io::Result<()> {
        conn.ping().map_err(std::io::Error::other)
    }

    fn has_broken(&self, conn: &mut Conn) -> bool {
        std::thread::panicking() || conn.is_broken()
    }
}
