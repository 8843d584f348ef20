//! A request after each publish, so that a site can rebuild.

mod endpoint;
mod queue;

use mandate::{Error, Result, Site, Timestamp};
use parking_lot::Mutex;

use self::endpoint::{AttemptOutcome, WebhookEndpoint};
pub(crate) use self::queue::SCHEMA;
use crate::config::{Config, get_config};

/// Keeps one run of the job within its timeout, even if every request times out.
const MAX_DELIVERIES_PER_RUN: usize = 20;

/// Fails if the webhook URL or secret in `settings` is invalid.
pub(crate) fn validate_config(settings: &Config) -> Result<()> {
    settings.webhook.as_ref().map(WebhookEndpoint::new).transpose().map(drop)
}

pub(crate) struct WebhookSender {
    site: Site,
    endpoint: WebhookEndpoint,
    /// When this node started, or last saw that publishes are queued. `None` once the receiver has answered 410.
    active_since: Mutex<Option<Timestamp>>,
}

impl WebhookSender {
    /// Without a webhook it clears the queue, so that setting one later announces nothing from before.
    pub(crate) async fn start(site: &Site) -> Result<Option<Self>> {
        let Some(webhook) = &get_config(site).webhook else {
            if site.read(queue::is_active).await? {
                site.write(queue::deactivate).await?;
            }
            return Ok(None);
        };
        Ok(Some(Self {
            site: site.clone(),
            endpoint: WebhookEndpoint::new(webhook)?,
            active_since: Mutex::new(Some(site.now())),
        }))
    }

    /// Sends the webhooks that are due.
    pub(crate) async fn deliver_due(&self) -> Result<()> {
        let site = &self.site;
        for _ in 0..MAX_DELIVERIES_PER_RUN {
            let active_since = self.active_since.lock().ok_or_else(|| {
                Error::unavailable(
                    "The receiver answered 410 Gone. No webhook is sent until the server restarts.",
                )
            })?;
            let checked_at = site.now();
            if !site.read(queue::has_work).await? {
                *self.active_since.lock() = Some(checked_at);
                break;
            }
            let claim = site.write(move |conn, site| queue::claim_delivery(conn, site, active_since));
            let Some(delivery) = claim.await? else { break };
            let publication = delivery.publication;
            let body = site.db().read(move |conn| queue::build_body(conn, publication)).await?;
            let outcome = self.endpoint.send(&delivery.id, body, site.now()).await;
            *self.active_since.lock() = (!matches!(outcome, AttemptOutcome::Gone)).then_some(checked_at);
            site.write(move |conn, site| delivery.finish_attempt(conn, site, outcome)).await?;
        }
        Ok(())
    }
}
