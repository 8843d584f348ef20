//! The form of the review page. Without JavaScript, its checkboxes survive only if every button submits them.

use mandate::{Error, Result, panel};
use serde::Deserialize;

use crate::content::{ItemId, SelectionForm};

pub(super) type FormFields = Vec<(String, String)>;

/// What the person sent, which is shown again after a refusal.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub(in crate::panel) struct ReviewForm {
    version: Option<i64>,
    /// Whether the page had checkboxes. A browser sends nothing for one that is not ticked.
    ticks: bool,
    #[serde(skip)]
    pub(super) selection: Option<SelectionForm>,
    /// The change whose page to open.
    pub(super) open: Option<ItemId>,
    /// The cursor of the page of changes that the form is on.
    pub(super) after: String,
    /// The cursor of the page of changes to go to.
    pub(super) go_after: Option<String>,
    /// The comment.
    pub(super) text: String,
    pub(super) at: String,
    pub(super) time_zone: String,
}

impl Default for ReviewForm {
    fn default() -> Self {
        Self {
            version: None,
            ticks: false,
            selection: None,
            open: None,
            after: String::new(),
            go_after: None,
            text: String::new(),
            at: String::new(),
            time_zone: "UTC".into(),
        }
    }
}

impl ReviewForm {
    pub(super) fn parse(fields: FormFields) -> Result<Self> {
        let encoded = serde_html_form::to_string(fields)?;
        let form: Self = panel::parse_form(encoded.as_bytes())?;
        Ok(Self { selection: form.ticks.then(|| panel::parse_form(encoded.as_bytes())).transpose()?, ..form })
    }

    pub(super) fn require_version(&self) -> Result<i64> {
        self.version.ok_or_else(|| Error::invalid("The request is malformed: missing field `version`."))
    }

    pub(super) fn has_typed_text(&self) -> bool {
        !self.text.is_empty() || !self.at.is_empty()
    }

    pub(super) fn parse_schedule_time(&self) -> Result<jiff::ZonedDateTime> {
        let local: jiff::civil::DateTime = self
            .at
            .trim()
            .parse()
            .map_err(|_| Error::invalid("Give a date and a time, such as 2030-12-31 09:00."))?;
        let zone = jiff::tz::TimeZone::get(self.time_zone.trim())
            .map_err(|_| Error::invalid("Give a time zone such as Europe/Berlin or UTC."))?;
        zone.to_ambiguous_zoned_datetime(local).unambiguous().map_err(|_| {
            Error::invalid("The clocks change then, so that time comes twice or not at all. Choose another.")
        })
    }
}
