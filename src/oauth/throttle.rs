//! Limits on how often something may be tried. They are kept in the database, so they hold across
//! processes and restarts.

use std::time::Duration;

use diesel::{
    prelude::*,
    sql_query,
    sql_types::{BigInt, Binary},
};

use crate::{
    clock::Timestamp,
    db::Conn,
    error::{Error, ErrorKind, Result},
    secret::SecretHash,
    site::Site,
};

/// A rate limit that is counted in the site's database, so it holds across processes and restarts.
pub struct Throttle {
    /// What is counted, in the plural. The error message names it, and it keeps this limit's counts apart from others.
    pub subject: &'static str,
    /// How many attempts are allowed at once.
    pub burst: u32,
    /// The time after which one more is allowed.
    pub refill_interval: Duration,
}

/// No count can clear later than one whole burst from now. One that is later by more than this, which allows for
/// the nodes' clocks to differ, was made before the clock was set back, and is dropped.
const CLOCK_SKEW_MARGIN: Duration = Duration::from_secs(60);

#[derive(QueryableByName)]
struct ThrottleRow {
    #[diesel(sql_type = BigInt)]
    clear_at: Timestamp,
}

impl Throttle {
    /// Counts a try by `key`. Past the limit it fails, and the rollback leaves that try uncounted.
    pub fn consume_attempt(&self, conn: &mut Conn, site: &Site, key: &str) -> Result<()> {
        let now = site.now();
        let latest_clear_at = now + self.refill_interval * self.burst;
        let row: ThrottleRow = sql_query(
            "INSERT INTO mandate_throttles AS t VALUES ($1, $2 + $3) ON CONFLICT (hash) DO UPDATE \
             SET clear_at = CASE WHEN t.clear_at BETWEEN $2 AND $4 THEN t.clear_at ELSE $2 END + $3 RETURNING clear_at",
        )
        .bind::<Binary, _>(self.hash(site.key(), key).as_bytes())
        .bind::<BigInt, _>(now)
        .bind::<BigInt, _>(i64::try_from(self.refill_interval.as_millis())?)
        .bind::<BigInt, _>(latest_clear_at + CLOCK_SKEW_MARGIN)
        .get_result(conn)?;
        let wait = row.clear_at.since(latest_clear_at);
        if wait.is_zero() {
            return Ok(());
        }
        let wait = match wait.as_secs().div_ceil(60) {
            0 | 1 => "a minute".to_owned(),
            minutes => format!("{minutes} minutes"),
        };
        Err(Error::new(ErrorKind::TooMany, format!("Too many {}. Try again in {wait}.", self.subject)))
    }

    /// Takes back an attempt by `key` that succeeded.
    pub fn refund_attempt(&self, conn: &mut Conn, site: &Site, key: &str) -> Result<()> {
        use super::tables::throttles;
        diesel::update(throttles::table.find(self.hash(site.key(), key).as_bytes()))
            .set(
                throttles::clear_at
                    .eq(throttles::clear_at - i64::try_from(self.refill_interval.as_millis())?),
            )
            .execute(conn)?;
        Ok(())
    }

    fn hash(&self, site_key: &str, key: &str) -> SecretHash {
        SecretHash::of(format!("{site_key}{}\n{key}", self.subject))
    }
}
