//! Sign-in, consent, roles, and revocation of connections.

mod agents_view;
mod clients;
mod consent;
mod documents;
mod grants;
mod host;
mod limits;
mod mock;
mod official_client;
mod providers;
mod revocation;
mod roles;
mod scopes;
mod sign_in;
mod stale_forms;
mod users;
mod web;

use std::time::Duration;

use diesel::connection::SimpleConnection;
use serde_json::{Value, json};

use crate::tests::{
    site::TestSite,
    support::{
        PASSWORD,
        agent::{JsonReply, REDIRECT_URI, TestAgent, get_query_parameter},
        authenticator::Authenticator,
        browser::{Browser, BrowserPage},
    },
};

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);

const READ: &str = "content:read";
const PREPARE: &str = "content:prepare";
const PUBLISH: &str = "content:publish";
const DELETE: &str = "content:delete";

/// Returns the parsed output of `mandate connection list --json`.
async fn list_connections(site: &TestSite) -> Vec<Value> {
    serde_json::from_str(&site.run_ok(&["connection", "list", "--json"], "").await).unwrap()
}

/// Runs `mandate client add` with `metadata`, and returns its stdout.
async fn add_client(site: &TestSite, metadata: Value) -> String {
    let file = site.db.dir().join("client.json");
    std::fs::write(&file, metadata.to_string()).unwrap();
    site.run_ok(&["client", "add", file.to_str().unwrap()], "").await
}

async fn add_trusted_agent(site: &TestSite) -> TestAgent {
    add_client(site, json!({ "client_id": "desk", "client_name": "Desk", "redirect_uris": [REDIRECT_URI] }))
        .await;
    TestAgent::with_client_id(&site.url, "desk")
}

async fn register_client(browser: &Browser, metadata: Value) -> JsonReply {
    JsonReply::from_request(browser.client.post(browser.url("/oauth/register")).json(&metadata)).await
}

async fn start_site_behind_proxy() -> TestSite {
    TestSite::with_config(|settings| settings.trusted_proxies = vec!["127.0.0.1/32".parse().unwrap()]).await
}

/// Consents as `user`, and returns the authorization code issued to `agent`.
async fn obtain_authorization_code(user: &Browser, agent: &TestAgent) -> String {
    get_query_parameter(&user.get(&agent.authorize_url(&[])).await.press("Connect").await.location(), "code")
}

async fn execute_sql(site: &mandate::Site, sql: String) {
    site.db().write(move |conn| Ok(conn.batch_execute(&sql)?)).await.unwrap();
}

fn get_checked_permissions(page: &BrowserPage) -> Vec<String> {
    page.attributes("[name=permission][checked]", "value")
}

/// Subscribes `agent` to tool list change notifications, and returns the stream.
async fn open_notification_stream(agent: &TestAgent) -> reqwest::Response {
    let params = json!({ "notifications": { "toolsListChanged": true } });
    let mut stream = agent.build_request("subscriptions/listen", params).send().await.unwrap();
    assert!(receives_text(&mut stream, "acknowledged").await);
    stream
}

/// Returns whether a chunk containing `expected_text` arrives before `stream` ends.
async fn receives_text(stream: &mut reqwest::Response, expected_text: &str) -> bool {
    while let Ok(Some(chunk)) = tokio::time::timeout(MINUTE / 2, stream.chunk()).await.unwrap() {
        if String::from_utf8_lossy(&chunk).contains(expected_text) {
            return true;
        }
    }
    false
}
