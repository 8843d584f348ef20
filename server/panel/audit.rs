//! The audit trail, filtered, and as JSON Lines.

use std::time::Duration;

use actix_web::{
    HttpResponse,
    http::header,
    web::{Bytes, Query},
};
use askama::Template;
use futures_util::{StreamExt, stream};
use mandate::{
    Account, AuditEntry, AuditQuery, AuditScope, Conn, Error, Result, Timestamp,
    panel::{PageContext, UserContext},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{content::View, permissions::PUBLISH};

const PAGE_SIZE: i64 = 100;
const EXPORT_BATCH_SIZE: i64 = 1000;
const CONTENT_ACTION_PREFIXES: &[&str] =
    &["changes.", "page.", "file.", "content.", "folder.", "webhook.", "call."];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AuditFilterForm {
    account: String,
    action: String,
    text: String,
    from: String,
    to: String,
    #[serde(skip_serializing)]
    before: Option<String>,
}

/// An admin reads all entries. Someone who may publish reads their own, and all acts on content unless some page is
/// hidden from them, since the entries name paths.
fn load_audit_scope(conn: &mut Conn, reader: &Account) -> Result<Option<AuditScope>> {
    if reader.admin {
        return Ok(None);
    }
    let caller = reader.caller();
    caller.require(PUBLISH)?;
    let can_read_whole_site = View::of_published(conn, &caller)?.can_read_whole_site();
    let action_prefixes = if can_read_whole_site { CONTENT_ACTION_PREFIXES } else { &[] };
    Ok(Some(AuditScope { user: reader.id.clone(), action_prefixes }))
}

impl AuditFilterForm {
    async fn build_query(&self, reader: &UserContext) -> Result<AuditQuery> {
        let scope = reader.read(|conn, _, account| load_audit_scope(conn, account)).await?;
        let parse_start_of_day = |day: &str| {
            let timestamp = Some(day.trim())
                .filter(|day| !day.is_empty())
                .map(|day| format!("{day}T00:00:00Z").parse::<jiff::Timestamp>());
            timestamp
                .transpose()
                .map(|timestamp| timestamp.map(Timestamp::from))
                .map_err(|_| Error::invalid("Give dates as in 2030-12-31."))
        };
        let from = parse_start_of_day(&self.from)?;
        let until = parse_start_of_day(&self.to)?.map(|day| day + Duration::from_hours(24));
        Ok(AuditQuery {
            scope,
            before_id: None,
            account: self.account.clone(),
            action: self.action.clone(),
            text: self.text.clone(),
            from,
            until,
        })
    }
}

#[derive(Template)]
#[template(path = "review/audit.html")]
struct AuditPage<'a> {
    view: &'a PageContext,
    asked: &'a AuditFilterForm,
    query: String,
    records: Vec<AuditEntry>,
    more: bool,
}

impl AuditPage<'_> {
    fn details(record: &AuditEntry) -> String {
        let details = record.detail.as_object().into_iter().flatten().filter(|(name, value)| {
            !value.is_null() && *value != "" && !["change_set", "title"].contains(&name.as_str())
        });
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        details
            .map(|(name, value)| format!("{}: {}", name.replace('_', " "), text(value)))
            .collect::<Vec<_>>()
            .join(" · ")
    }

    /// What the act was done to, by its title if it has one.
    fn subject(record: &AuditEntry) -> &str {
        record
            .detail
            .get("title")
            .and_then(Value::as_str)
            .filter(|title| !title.is_empty())
            .unwrap_or(&record.subject)
    }

    /// The change set that an act belongs to.
    fn set(record: &AuditEntry) -> Option<&str> {
        let named = record.detail.get("change_set").and_then(Value::as_str);
        named.or(record.action.starts_with("changes.").then_some(record.subject.as_str()))
    }
}

pub(super) async fn show_audit_log(
    person: UserContext,
    asked: Query<AuditFilterForm>,
) -> Result<HttpResponse> {
    let query = AuditQuery { before_id: asked.before.clone(), ..asked.build_query(&person).await? };
    let records = person.site().list_audit_entries(query, PAGE_SIZE).await?;
    let query = serde_html_form::to_string(&asked.0)?;
    let more = records.len() as i64 == PAGE_SIZE;
    person.render(&AuditPage { view: &person, asked: &asked, query, records, more })
}

/// Reads one batch as JSON Lines, and returns the `before_id` for the next batch.
async fn read_export_batch(
    person: &UserContext,
    filter: AuditQuery,
    before_id: Option<String>,
) -> Result<(Bytes, Option<String>)> {
    let mut records =
        person.site().list_audit_entries(AuditQuery { before_id, ..filter }, EXPORT_BATCH_SIZE).await?;
    let lines =
        records.iter().map(|record| Ok(serde_json::to_string(record)? + "\n")).collect::<Result<String>>()?;
    Ok((lines.into(), records.pop().map(|last| last.id)))
}

pub(super) async fn export_audit_log(
    person: UserContext,
    asked: Query<AuditFilterForm>,
) -> Result<HttpResponse> {
    let filter = asked.build_query(&person).await?;
    // Reads the first batch before the response starts, so that an error can render as a page.
    let (first, before) = read_export_batch(&person, filter.clone(), None).await?;
    let rest = stream::try_unfold((person, filter, before), async |(person, filter, before)| {
        let Some(before) = before else { return Ok(None) };
        let (lines, before) = read_export_batch(&person, filter.clone(), Some(before)).await?;
        Result::Ok(Some((lines, (person, filter, before))))
    });
    Ok(HttpResponse::Ok()
        .content_type("application/x-ndjson")
        .insert_header((header::CONTENT_DISPOSITION, r#"attachment; filename="audit.jsonl""#))
        .streaming(
            stream::iter([Result::Ok(first)])
                .chain(rest)
                .map(|lines: Result<Bytes>| lines.map_err(actix_web::Error::from)),
        ))
}
