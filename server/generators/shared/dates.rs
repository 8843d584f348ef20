//! Dates in front matter.

use jiff::{
    ZonedDateTime,
    fmt::{strtime::BrokenDownTime, temporal::Pieces},
    tz::TimeZone,
};
use mandate::Timestamp;

/// The date formats that Hugo or Jekyll accepts. Jekyll parses `01/02/2024` day first.
const DATE_FORMATS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d-%m-%Y",
    "%d/%m/%Y",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d %b %Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%a, %d %b %Y",
];

/// Parses the time at the start of `text`, in its own offset or else in `zone`. A date without a time is midnight.
pub(crate) fn parse_time(text: &str, zone: &TimeZone) -> Option<ZonedDateTime> {
    let (day, length) = DATE_FORMATS.iter().find_map(|format| {
        let (day, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        // A year below 1000 is a misparsed day, or year 1, which is Go's zero date.
        Some((day.to_date().ok().filter(|day| day.year() >= 1000)?, length))
    })?;
    let iso_text = format!("{day}T{}", text.get(length..)?.trim_start_matches('T').replace(' ', ""));
    let pieces = Pieces::parse(&iso_text).unwrap_or_else(|_| day.into());
    let zone = pieces.to_numeric_offset().map_or_else(|| zone.clone(), TimeZone::fixed);
    zone.to_zoned_datetime(day.to_datetime(pieces.time().unwrap_or_default())).ok()
}

pub(crate) fn parse_timestamp(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    parse_time(text, zone).map(|time| time.timestamp().into())
}
