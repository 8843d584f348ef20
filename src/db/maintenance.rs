//! Returns a SQLite database's freed space to the file system. PostgreSQL's autovacuum reuses its own.

use diesel::{
    connection::SimpleConnection,
    dsl::sql,
    prelude::*,
    sql_types::{BigInt, Bool},
};

use super::{Conn, Db, Dialect, write_lock::run_without_busy_timeout};
use crate::error::Result;

/// The pages that one transaction returns: 8 MiB.
const PAGES_PER_STEP: i64 = 1024;

impl Db {
    /// Shrinks the SQLite file by its free pages, and empties its write-ahead log. Other writes are served between
    /// the steps. A [`Site`](crate::Site) does this once a minute.
    pub async fn reclaim_space(&self) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            return Ok(());
        }
        while self.read(count_reclaimable_pages).await? > 0 {
            let vacuum = format!("PRAGMA incremental_vacuum({PAGES_PER_STEP})");
            self.write(move |conn| Ok(conn.batch_execute(&vacuum)?)).await?;
        }
        // It would otherwise wait for readers, with writers blocked. What is in use is left for the next time.
        self.run_outside_transaction(|conn| {
            run_without_busy_timeout(conn, |conn| Ok(conn.batch_execute("PRAGMA wal_checkpoint(TRUNCATE)")?))
        })
        .await
    }

    /// Removes what was deleted from the SQLite file and its write-ahead log. A file that 0.1.0 created may have it in
    /// its free space, and is [compacted](Self::compact).
    pub async fn erase_deleted_content(&self) -> Result<()> {
        let is_incremental = |conn: &mut Conn| {
            Ok(diesel::select(sql::<Bool>("(SELECT auto_vacuum = 2 FROM pragma_auto_vacuum)"))
                .get_result::<bool>(conn)?)
        };
        if self.dialect() == Dialect::Sqlite && !self.read(is_incremental).await? {
            return self.compact().await;
        }
        self.reclaim_space().await
    }

    /// Rewrites the SQLite file without its free space. Writes wait meanwhile. A file that 0.1.0 created needs this
    /// once, before [`reclaim_space`](Self::reclaim_space) can shrink it.
    pub async fn compact(&self) -> Result<()> {
        if self.dialect() == Dialect::Sqlite {
            let vacuum = "PRAGMA auto_vacuum = INCREMENTAL; VACUUM";
            self.run_outside_transaction(|conn| Ok(conn.batch_execute(vacuum)?)).await?;
        }
        self.reclaim_space().await
    }
}

fn count_reclaimable_pages(conn: &mut Conn) -> Result<i64> {
    let query =
        "(SELECT iif(auto_vacuum = 2, freelist_count, 0) FROM pragma_freelist_count, pragma_auto_vacuum)";
    Ok(diesel::select(sql::<BigInt>(query)).get_result(conn)?)
}
