//! How long old rows are kept.

use std::{num::NonZeroU32, str::FromStr, time::Duration};

use crate::{
    clock::Timestamp,
    error::{Error, Result},
};

/// How long something is kept. In the environment it is a number of days, or `forever`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetentionPeriod {
    /// It is never deleted.
    Forever,
    /// It is deleted after this many days.
    Days(u32),
}

impl RetentionPeriod {
    /// What is older than the result has expired at `now`. `None` if nothing expires.
    pub fn compute_cutoff(self, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Forever => None,
            Self::Days(day_count) => Some(now - Duration::from_hours(24) * day_count),
        }
    }
}

impl FromStr for RetentionPeriod {
    type Err = Error;

    /// Refuses 0, which some would read as "at once" and others as "never".
    fn from_str(text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case("forever") {
            return Ok(Self::Forever);
        }
        let day_count: NonZeroU32 =
            text.parse().map_err(|_| Error::invalid("expected a number of days above 0, or forever"))?;
        Ok(Self::Days(day_count.get()))
    }
}

/// The retention periods of a site's own rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Retention {
    /// `MANDATE_AUDIT_RETENTION_DAYS`: audit entries.
    pub audit_entries: RetentionPeriod,
    /// `MANDATE_EVENT_RETENTION_DAYS`: events that every consumer has passed.
    pub events: RetentionPeriod,
    /// `MANDATE_CLIENT_RETENTION_DAYS`: a client that registered itself, from the end of its last connection.
    pub unused_clients: RetentionPeriod,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            audit_entries: RetentionPeriod::Forever,
            events: RetentionPeriod::Days(30),
            // Agents cache their client id for months.
            unused_clients: RetentionPeriod::Days(365),
        }
    }
}
