//! The queue of pending deliveries. They are derived from the event log, so a crash loses none, and
//! each is claimed by one node at a time.

use std::time::Duration;

use diesel::prelude::*;
use mandate::{Caller, Conn, EventConsumer, Migration, Result, Schema, Site, Timestamp};
use serde_json::json;

use super::endpoint::AttemptOutcome;
use crate::{
    content::{PUBLISHED_EVENT, PublicationRecord, PublishedEvent},
    git,
};

pub(crate) const SCHEMA: Schema = Schema {
    name: "webhooks",
    migrations: &[
        Migration::new(&[include_str!("../../migrations/webhooks-1.sql")]),
        Migration::new(&[include_str!("../../migrations/webhooks-2.sql")]),
    ],
};

const CONSUMER: EventConsumer = EventConsumer { name: "webhooks", kinds: &[PUBLISHED_EVENT] };

/// The seconds to wait after each failure: a little over three days in all.
const RETRY_DELAYS_SECONDS: [u64; 10] = [5, 30, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400];
/// The longest `Retry-After` that is obeyed.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);
/// Time after which a claim expires, in case its node crashes.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(60);
/// Maximum number of changes listed in one request body.
const MAX_LISTED_CHANGES: usize = 100;

diesel::table! {
    #[sql_name = "mandate_webhook_deliveries"]
    deliveries (id) { id -> Text, publication -> BigInt,  attempts -> BigInt, due -> BigInt }
}

#[derive(Queryable, Insertable)]
#[diesel(table_name = deliveries)]
pub(super) struct WebhookDelivery {
    /// The same in every attempt, so that a receiver can detect duplicates.
    pub(super) id: String,
    pub(super) publication: i64,
    pub(super) attempts: i64,
    due: Timestamp,
}

/// Returns the next due delivery. Skips publications that are yet to be written, committed or pushed, since a build reads them there.
fn find_next_due(conn: &mut Conn, site: &Site) -> Result<Option<WebhookDelivery>> {
    let due = deliveries::table
        .filter(deliveries::due.le(site.now()))
        .order((deliveries::due, deliveries::publication));
    for (id, publication) in
        due.select((deliveries::id, deliveries::publication)).load::<(String, i64)>(conn)?
    {
        if git::Delivery::load(conn, site, publication)?.is_none_or(|progress| progress.is_complete) {
            return Ok(Some(deliveries::table.find(id).first(conn)?));
        }
    }
    Ok(None)
}

/// Whether publishes are being queued.
pub(super) fn is_active(conn: &mut Conn, site: &Site) -> Result<bool> {
    CONSUMER.is_registered(conn, site)
}

/// Drops the queued deliveries, and the publishes that are yet to be queued.
pub(super) fn deactivate(conn: &mut Conn, site: &Site) -> Result<()> {
    diesel::delete(deliveries::table).execute(conn)?;
    CONSUMER.unregister(conn, site)
}

/// Whether [`claim_delivery`] has anything to do.
pub(super) fn has_work(conn: &mut Conn, site: &Site) -> Result<bool> {
    Ok(!CONSUMER.is_registered(conn, site)?
        || CONSUMER.peek_event(conn, site)?.is_some()
        || find_next_due(conn, site)?.is_some())
}

/// Queues the new publishes, and takes the next delivery for this node. If no node was queueing publishes, those from
/// before `active_since` are not announced.
pub(super) fn claim_delivery(
    conn: &mut Conn,
    site: &Site,
    active_since: Timestamp,
) -> Result<Option<WebhookDelivery>> {
    let now = site.now();
    let is_new_consumer = !CONSUMER.is_registered(conn, site)?;
    // This also locks out the other nodes. A new consumer skips old events until it has reached the end.
    while let events @ [_, ..] = CONSUMER.take_events(conn, site)?.as_slice() {
        for event in events.iter().filter(|event| !is_new_consumer || event.at >= active_since) {
            let PublishedEvent { publication } = event.parse_payload()?;
            // The id must not depend on the node, or on how often the event is queued.
            let Some(change_set) = PublicationRecord::load(conn, publication)?.change_set else { continue };
            let delivery =
                WebhookDelivery { id: format!("msg_{change_set}"), publication, attempts: 0, due: now };
            diesel::insert_into(deliveries::table).values(delivery).execute(conn)?;
        }
    }

    let Some(mut delivery) = find_next_due(conn, site)? else { return Ok(None) };
    delivery.attempts += 1;
    let claimed = (deliveries::attempts.eq(delivery.attempts), deliveries::due.eq(now + CLAIM_TIMEOUT));
    diesel::update(deliveries::table.find(&delivery.id)).set(claimed).execute(conn)?;
    Ok(Some(delivery))
}

/// Builds the JSON request body. It is identical in every attempt, since publications are immutable.
pub(super) fn build_body(conn: &mut Conn, publication_number: i64) -> Result<String> {
    let publication = PublicationRecord::load(conn, publication_number)?;
    let changes = publication.list_changes(conn)?;
    let listed_changes = changes.iter().take(MAX_LISTED_CHANGES);
    let data = json!({
        "publication": publication.number,
        "change_set": publication.change_set,
        "title": publication.title,
        "total": changes.len(),
        "changes": Vec::from_iter(listed_changes.map(|change| json!({ "kind": change.kind, "path": change.path, "removed": change.removed }))),
    });
    Ok(json!({ "type": "content.published", "timestamp": publication.at, "data": data }).to_string())
}

impl WebhookDelivery {
    /// Schedules the next attempt if this one has failed, and otherwise deletes the delivery. Giving up is audited.
    pub(super) fn finish_attempt(self, conn: &mut Conn, site: &Site, outcome: AttemptOutcome) -> Result<()> {
        let row = deliveries::table.find(&self.id);
        let (action, cause) = match outcome {
            AttemptOutcome::Delivered => return Ok(diesel::delete(row).execute(conn).map(drop)?),
            AttemptOutcome::Gone => {
                deactivate(conn, site)?;
                ("webhook.disable", "the answer was 410 Gone".to_owned())
            }
            AttemptOutcome::Failed { cause, retry_after } => {
                // The receiver's wait also applies to the other deliveries that are queued.
                let earliest = site.now() + retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
                if retry_after.is_some() {
                    let earlier = deliveries::table.filter(deliveries::due.lt(earliest));
                    diesel::update(earlier).set(deliveries::due.eq(earliest)).execute(conn)?;
                }
                if let Some(&seconds) = RETRY_DELAYS_SECONDS.get(self.attempts as usize - 1) {
                    tracing::warn!(
                        error = cause,
                        self.publication,
                        self.attempts,
                        "a webhook was not delivered"
                    );
                    let due = earliest.max(site.now() + add_jitter(Duration::from_secs(seconds))?);
                    diesel::update(row).set(deliveries::due.eq(due)).execute(conn)?;
                    return Ok(());
                }
                diesel::delete(row).execute(conn)?;
                ("webhook.give_up", cause)
            }
        };
        tracing::error!(error = cause, self.publication, action, "a webhook was given up");
        let subject = format!("publication {}", self.publication);
        let detail = json!({ "reason": cause, "attempts": self.attempts });
        site.begin_operation(&Caller::system()).record_audit_entry(conn, action, &subject, detail)
    }
}

/// Shortens `delay` by up to a fifth, so that deliveries which failed together are not retried together.
fn add_jitter(delay: Duration) -> Result<Duration> {
    Ok(delay.mul_f64(1.0 - 0.2 * f64::from(getrandom::u32()?) / f64::from(u32::MAX)))
}
