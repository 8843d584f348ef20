//! The webhook request sent after each publish.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::support::{ImportedSite, TestDirectory, wait_until};
use crate::{
    config::{Config, Webhook},
    tests::site::TestSite,
};

const KEY: &[u8] = b"twenty-four bytes of key";

/// For each request: its headers, its `body`, and the content of `file` at the time of receipt.
type ReceivedRequests = Arc<Mutex<Vec<HashMap<String, String>>>>;

const RETRY_AFTER_SECONDS: u64 = 3600;

/// Starts a receiver that first answers with `failures`. Returns its log and a closure that configures it as the webhook.
async fn start_receiver(
    failures: &'static [StatusCode],
    directory: &TestDirectory,
) -> (ReceivedRequests, impl Fn(&mut Config) + use<>) {
    let received = ReceivedRequests::default();
    let file = directory.join("a.md");
    let log = Arc::clone(&received);
    let hook = post(move |headers: HeaderMap, body: String| async move {
        let headers =
            headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()));
        let mut log = log.lock().unwrap();
        log.push(
            headers
                .chain([("body".into(), body), ("file".into(), std::fs::read_to_string(file).unwrap())])
                .collect(),
        );
        let status = failures.get(log.len() - 1).copied().unwrap_or(StatusCode::NO_CONTENT);
        let delay_seconds = if status == StatusCode::TOO_MANY_REQUESTS { RETRY_AFTER_SECONDS } else { 0 };
        (status, [("retry-after", delay_seconds.to_string())])
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/hook", hook)).into_future());
    let secret = format!("whsec_{}", STANDARD.encode(KEY));
    (received, move |settings| {
        settings.webhook = Some(Webhook { url: url.as_str().into(), secret: secret.as_str().into() })
    })
}

fn sign_request(request: &HashMap<String, String>, key: &[u8]) -> String {
    let signed = format!("{}.{}.{}", request["webhook-id"], request["webhook-timestamp"], request["body"]);
    let signature = Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(signed).finalize();
    format!("v1,{}", STANDARD.encode(signature.into_bytes()))
}

/// Waits for `count` requests, and returns the publication of each.
async fn wait_for_publications(received: &ReceivedRequests, count: usize) -> Vec<i64> {
    wait_until("the requests have come", async || received.lock().unwrap().len() >= count).await;
    let get_publication = |request: &HashMap<String, String>| {
        serde_json::from_str::<Value>(&request["body"]).unwrap()["data"]["publication"].as_i64().unwrap()
    };
    received.lock().unwrap().iter().map(get_publication).collect()
}

#[tokio::test]
async fn each_publish_sends_one_webhook_after_the_directory_is_written() {
    let directory = TestDirectory::with_files(&[("a.md", "0")]);
    let (received, hook) = start_receiver(&[], &directory).await;
    let site = TestSite::with_config(|settings| {
        hook(settings);
        settings.sync_dir = Some(directory.join(""));
    })
    .await;
    let site = ImportedSite::from_parts(directory, site).await;
    let _others = (site.site.start_node(&hook).await, site.site.start_node(&hook).await);
    for count in 1..=3 {
        site.edit_and_publish("/a", json!({ "set": { "body": count.to_string() } })).await;
        wait_until("it is announced", async || received.lock().unwrap().len() >= count).await;
    }
    let received = received.lock().unwrap();
    assert_eq!(Vec::from_iter(received.iter().map(|request| &request["file"])), ["1", "2", "3"]);

    let request = &received[0];
    assert_eq!(request["webhook-signature"], sign_request(request, KEY));
    let body: Value = serde_json::from_str(&request["body"]).unwrap();
    assert_eq!(body["type"], "content.published");
    assert_eq!(body["data"]["changes"], json!([{ "kind": "page", "path": "/a", "removed": false }]));
}

#[tokio::test]
async fn a_failed_delivery_is_retried_by_any_node_under_the_same_id() {
    let site = ImportedSite::from_files(&[("a.md", "0")]).await;
    let (received, hook) = start_receiver(&[StatusCode::BAD_GATEWAY], &site.directory).await;
    let first = site.site.start_node(&hook).await;
    site.edit_and_publish("/a", json!({ "set": { "body": "1" } })).await;
    wait_until("the first attempt", async || received.lock().unwrap().len() == 1).await;
    first.stop().await;

    site.site.advance_clock(Duration::from_secs(61));
    let _second = site.site.start_node(&hook).await;
    wait_until("the second attempt", async || received.lock().unwrap().len() == 2).await;
    let received = received.lock().unwrap();
    assert_eq!(
        (&received[0]["webhook-id"], &received[0]["body"]),
        (&received[1]["webhook-id"], &received[1]["body"])
    );
    assert!(received[0]["webhook-timestamp"] < received[1]["webhook-timestamp"]);
}

#[tokio::test]
async fn the_webhook_waits_for_a_write_that_fails_at_first() {
    let directory = TestDirectory::with_files(&[("a.md", "Old.\n")]);
    let (received, point_at_receiver) = start_receiver(&[], &directory).await;
    let site = TestSite::with_config(|settings| {
        point_at_receiver(settings);
        settings.sync_dir = Some(directory.join(""));
    })
    .await;
    let site = ImportedSite::from_parts(directory, site).await;
    let temporary_directory = TestDirectory::with_files(&[]);
    std::fs::rename(site.directory.path(), temporary_directory.join("unmounted")).unwrap();
    site.edit_and_publish("/a", json!({ "set": { "body": "New.\n" } })).await;
    site.wait_for_sync_issue("Published, but not in the folder").await;
    site.wait_for_sync_issue("is missing, or cannot be read").await;

    std::fs::rename(temporary_directory.join("unmounted"), site.directory.path()).unwrap();
    wait_until("the webhook has come", async || !received.lock().unwrap().is_empty()).await;
    assert_eq!(received.lock().unwrap()[0]["file"], "New.\n");
}

#[tokio::test]
async fn retry_after_delays_the_next_attempt_and_each_key_signs() {
    const NEW_KEY: &[u8] = b"another key, which replaces it";
    let site = ImportedSite::from_files(&[("a.md", "0")]).await;
    let (received, hook) = start_receiver(&[StatusCode::TOO_MANY_REQUESTS], &site.directory).await;
    let use_both_keys = |config: &mut Config| {
        hook(config);
        let secrets = [NEW_KEY, KEY].map(|key| format!("whsec_{}", STANDARD.encode(key)));
        config.webhook.as_mut().unwrap().secret = secrets.join(",").into();
    };
    let _node = site.site.start_node(use_both_keys).await;
    let publish = async |body: &str| site.edit_and_publish("/a", json!({ "set": { "body": body } })).await;
    publish("1").await;
    let first = wait_for_publications(&received, 1).await[0];
    // Once this one has come, the failure before it is recorded.
    publish("2").await;
    wait_for_publications(&received, 2).await;
    site.site.advance_clock(Duration::from_secs(600));
    publish("3").await;
    wait_for_publications(&received, 3).await;
    site.site.advance_clock(Duration::from_secs(RETRY_AFTER_SECONDS));
    assert_eq!(wait_for_publications(&received, 4).await[..4], [first, first + 1, first + 2, first]);

    let request = &received.lock().unwrap()[0];
    assert_eq!(request["webhook-signature"], [NEW_KEY, KEY].map(|key| sign_request(request, key)).join(" "));
}

#[tokio::test]
async fn a_gone_receiver_disables_the_webhook_and_a_restart_sends_no_backlog() {
    let site = ImportedSite::from_files(&[("a.md", "0")]).await;
    let (received, hook) = start_receiver(&[StatusCode::GONE], &site.directory).await;
    let publish = async |body: &str| site.edit_and_publish("/a", json!({ "set": { "body": body } })).await;
    let node = site.site.start_node(&hook).await;
    publish("1").await;
    let admin = site.site.create_named_user("auditor", "admin").await;
    wait_until("it is disabled", async || {
        admin.get("/panel/audit/export").await.body.contains("webhook.disable")
    })
    .await;
    publish("2").await;
    wait_until("it is reported", async || {
        node.create_browser().get("/readyz").await.body.contains("webhooks")
    })
    .await;
    node.stop().await;
    let _restarted = site.site.start_node(&hook).await;
    publish("3").await;
    let publications = wait_for_publications(&received, 2).await;
    assert_eq!(publications, [publications[0], publications[0] + 2]);
}
