//! The Agents view.

use super::{
    mock::{MockProxy, ProxyFault},
    *,
};

const CHECK_BUTTON: &str = "Check that agents can reach it";

#[tokio::test]
async fn agents_view_shows_instructions_and_a_stdio_snippet_for_admins() {
    let site = TestSite::start().await;
    let page = site.create_user("viewer").await.get("/panel/agents").await;
    page.assert_contains("No agent is connected")
        .assert_contains(&site.site.url().mcp())
        .assert_contains("local-only");
    assert_eq!(page.texts("summary"), ["Claude", "ChatGPT", "Cursor", "VS Code"]);

    let url_scheme = if site.db.url.starts_with("postgres") { "" } else { "sqlite://" };
    let node = site
        .start_node(|settings| settings.database_url = format!("{url_scheme}{}", site.db.url).into())
        .await;
    let snippet = node.create_user("admin").await.get("/panel/agents").await.texts("pre").pop().unwrap();
    let server = &serde_json::from_str::<Value>(&snippet).unwrap()["mcpServers"]["mandate"];
    assert!(std::path::Path::new(server["command"].as_str().unwrap()).is_absolute());
    assert_eq!(server["args"], json!(["stdio", "--user", "admin@example.com"]));
    assert_eq!(server["env"]["DATABASE_URL"] == site.db.url, !url_scheme.is_empty());
}

#[tokio::test]
async fn reachability_check_reports_proxy_faults() {
    let proxy = MockProxy::start().await;
    let site = TestSite::with_config(|settings| settings.url = proxy.url.parse().ok()).await;
    proxy.upstream.lock().clone_from(&site.url);
    let page = site.create_user("editor").await.get("/panel/agents").await;
    for (fault, expected_message) in [
        (None, "The server answers as it should"),
        (Some(ProxyFault::DropsAuthorization), "a proxy drops the Authorization header"),
        (Some(ProxyFault::Hides("/.well-known/")), "Have the proxy pass on /.well-known/"),
        (Some(ProxyFault::Hides("/oauth/token")), "Have the proxy pass on POST to /oauth/"),
        (Some(ProxyFault::Hides("/oauth/register")), "Have the proxy pass on POST to /oauth/"),
    ] {
        *proxy.fault.lock() = fault;
        page.press(CHECK_BUTTON).await.assert_contains(expected_message);
    }
}

#[tokio::test]
async fn a_site_under_a_path_has_metadata_at_the_root_and_names_a_proxy_that_strips_the_path() {
    let proxy = MockProxy::start().await;
    let site =
        TestSite::with_config(|settings| settings.url = format!("{}/cms", proxy.url).parse().ok()).await;
    proxy.upstream.lock().clone_from(&site.url);
    let metadata = site.create_browser().get("/.well-known/oauth-authorization-server").await;
    assert_eq!(serde_json::from_str::<Value>(&metadata.body).unwrap()["issuer"], site.site.url().as_str());

    *proxy.fault.lock() = Some(ProxyFault::Hides("/cms/"));
    let report = String::from_utf8(site.run(&["check"], "").await.stdout).unwrap();
    assert!(report.contains("pass the path /cms on to Mandate"), "{report}");
}

#[tokio::test]
async fn agents_cannot_connect_over_plain_http() {
    let site = TestSite::start().await;
    let (user, agent) = site.create_user_with_agent("editor").await;
    let http_node = site.start_node(|settings| settings.url = "http://site.example".parse().ok()).await;
    let user = Browser { base: http_node.url.clone(), ..user };
    let agent = TestAgent { base: http_node.url.clone(), ..agent };
    user.get("/panel/agents").await.assert_contains("is plain http");
    user.get(&agent.authorize_url(&[])).await.assert_status(403).assert_contains("is plain http");
    assert_eq!(agent.refresh().await.status, 403);
}

#[tokio::test]
async fn users_list_their_connections_and_admins_revoke_any() {
    let site = TestSite::start().await;
    let (user, agent) = site.create_user_with_agent("author").await;
    let other = site.create_user("editor").await;
    let admin = site.create_user("admin").await;
    user.get("/panel/agents")
        .await
        .assert_contains("Read content Prepare changes")
        .assert_contains("Never used")
        .assert_contains("CDN");
    agent.get_status().await;
    site.advance_clock(MINUTE * 5);
    let agents_page = user.get("/panel/agents").await;
    assert_eq!(agents_page.texts("[data-label='Last active']"), ["5 minutes ago"]);

    other.get("/panel/agents").await.assert_contains("No agent is connected");
    other.post(agents_page.form("Revoke").action.as_str(), &[]).await.assert_status(404);
    assert_eq!(agent.get_status().await, 200);
    admin
        .get("/panel/agents")
        .await
        .assert_contains("author@example.com")
        .assert_not_contains("Change permissions")
        .press("Revoke")
        .await;
    assert_eq!(agent.get_status().await, 401);
}

#[tokio::test]
async fn connection_list_is_paginated() {
    let site = TestSite::start().await;
    let (user, agent) = site.create_user_with_agent("editor").await;
    let consent = user.get(&agent.authorize_url(&[])).await;
    futures_util::future::join_all(
        (0..50).map(async |_| agent.finish_authorization(&consent.press("Connect").await).await),
    )
    .await;
    let first = user.get("/panel/agents").await;
    let second = first.follow("Next").await;
    assert_eq!(
        [&first, second.assert_not_contains("Next")].map(|page| page.texts("tbody tr").len()),
        [50, 1]
    );
}

#[tokio::test]
async fn only_its_user_changes_a_connections_permissions_within_their_role() {
    let site = TestSite::start().await;
    let user = site.create_user("author").await;
    let admin = site.create_user("admin").await;
    let agent = TestAgent::connect(&user, &[]).await;
    let can_prepare =
        async || agent.try_call("request_permission", json!({ "permission": PREPARE })).await.status == 200;
    let form = user.get("/panel/agents").await.follow("Change permissions").await.form("Save");

    admin.get(form.action.as_str()).await.assert_status(404);
    admin.post(form.action.as_str(), &[("permission", PREPARE)]).await.assert_status(404);
    assert!(!can_prepare().await);
    form.clone().set_all("permission", &[PREPARE, PUBLISH]).submit().await;
    assert!(can_prepare().await);
    assert_eq!(list_connections(&site).await[0]["permissions"], json!([PREPARE, READ]));
    user.get(form.action.as_str()).await.form("Save").set_all("permission", &[]).submit().await;
    assert!(!can_prepare().await);
}

#[tokio::test]
async fn turning_agents_off_removes_their_routes_and_loses_nothing() {
    let site = TestSite::start().await;
    let (user, agent) = site.create_user_with_agent("editor").await;
    let disabled_node = site.start_node(|settings| settings.agents = false).await;
    let disabled_node_browser = Browser { base: disabled_node.url.clone(), ..user };
    let disabled_node_agent = TestAgent { base: disabled_node.url.clone(), ..agent.clone() };
    for path in
        ["/panel/agents", "/.well-known/oauth-authorization-server", &disabled_node_agent.authorize_url(&[])]
    {
        disabled_node_browser.get(path).await.assert_status(404);
    }
    assert!(!disabled_node_browser.get("/panel/account").await.texts("nav a").contains(&"Agents".to_owned()));
    assert_eq!(
        (disabled_node_agent.get_status().await, disabled_node_agent.refresh().await.status),
        (404, 404)
    );
    assert_eq!(agent.get_status().await, 200);
}
