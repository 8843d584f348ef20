//! The receiver of the webhook: signing a request as Standard Webhooks describes, and reading the answer.

use std::time::{Duration, SystemTime};

use actix_web::http::header::HttpDate;
use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use mandate::{Error, Result, Timestamp};
use reqwest::{StatusCode, header};
use sha2::Sha256;
use url::Url;

use crate::{config::Webhook, http_client::build_http_client};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_KEY_BYTES: usize = 24;

pub(super) struct WebhookEndpoint {
    url: Url,
    /// Each signs every request, so that the receiver can change its key at any time during a rotation.
    keys: Vec<Hmac<Sha256>>,
    client: reqwest::Client,
}

/// What became of one attempt.
pub(super) enum AttemptOutcome {
    Delivered,
    /// The receiver wants no more requests.
    Gone,
    Failed {
        cause: String,
        /// The receiver's `Retry-After`.
        retry_after: Option<Duration>,
    },
}

impl WebhookEndpoint {
    pub(super) fn new(Webhook { url, secret }: &Webhook) -> Result<Self> {
        let url = Url::parse(url.expose()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Error::invalid("MANDATE_WEBHOOK_URL must be an http or https URL."))?;
        let parse_key = |text: &str| {
            let key = STANDARD
                .decode(text.trim_start_matches("whsec_"))
                .ok()
                .filter(|key| key.len() >= MIN_KEY_BYTES)?;
            Hmac::new_from_slice(&key).ok()
        };
        let texts = secret.expose().split([',', ' ']).filter(|text| !text.is_empty());
        let keys = texts.map(parse_key).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty()).ok_or_else(|| {
            Error::invalid(format!(
                "MANDATE_WEBHOOK_SECRET must be whsec_ and a key of {MIN_KEY_BYTES} bytes or more in base64. \
                 Make one with: echo whsec_$(openssl rand -base64 32)"
            ))
        })?;
        Ok(Self { url, keys, client: build_http_client(REQUEST_TIMEOUT)? })
    }

    pub(super) async fn send(&self, id: &str, body: String, now: Timestamp) -> AttemptOutcome {
        let timestamp = now.millis() / 1000;
        let signatures = self.keys.iter().map(|key| {
            let signature = key.clone().chain_update(format!("{id}.{timestamp}.{body}")).finalize();
            format!("v1,{}", STANDARD.encode(signature.into_bytes()))
        });
        let request = self
            .client
            .post(self.url.clone())
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signatures.collect::<Vec<_>>().join(" "))
            .body(body);
        match request.send().await {
            // The URL is often a secret itself, and must stay out of the log.
            Err(error) => AttemptOutcome::Failed {
                cause: Error::from(error.without_url()).to_string(),
                retry_after: None,
            },
            Ok(response) if response.status().is_success() => AttemptOutcome::Delivered,
            Ok(response) if response.status() == StatusCode::GONE => AttemptOutcome::Gone,
            Ok(response) => AttemptOutcome::Failed {
                cause: format!("the answer was {}", response.status()),
                retry_after: response.headers().get(header::RETRY_AFTER).and_then(parse_retry_after),
            },
        }
    }
}

/// Seconds or a date (RFC 9110, section 10.2.3).
fn parse_retry_after(value: &header::HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?;
    let until_date =
        || SystemTime::from(text.parse::<HttpDate>().ok()?).duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}
