//! The requested scope limits the granted permissions, and a stream closes when its token becomes invalid.

use super::*;

async fn refresh_with_scope(agent: &TestAgent, scope: &str) -> TestAgent {
    let fields = [("grant_type", "refresh_token"), ("refresh_token", &agent.refresh_token), ("scope", scope)];
    agent.with_tokens(&agent.post("/oauth/token", &fields).await)
}

#[tokio::test]
async fn consent_preselects_nothing_beyond_the_scope() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = TestAgent::register(&site.url).await;
    for scope in [READ, " content:read openid", PUBLISH] {
        assert_eq!(
            get_checked_permissions(&user.get(&agent.authorize_url(&[("scope", scope)])).await),
            [READ],
            "{scope}"
        );
    }
}

#[tokio::test]
async fn a_refresh_with_a_narrower_scope_narrows_only_that_token() {
    let site = TestSite::start().await;
    let (_, agent) = site.create_user_with_agent("editor").await;
    let narrowed = refresh_with_scope(&agent, READ).await;
    assert_eq!(narrowed.scope, READ);
    assert_eq!(narrowed.try_call("start_changes", json!({ "title": "Mine" })).await.status, 403);
    agent.call("start_changes", json!({ "title": "Mine" })).await;
    assert_eq!(refresh_with_scope(&narrowed, "offline_access").await.scope, agent.scope);
}

#[tokio::test]
async fn a_refresh_cannot_widen_a_token() {
    let site = TestSite::start().await;
    let agent = TestAgent::connect(&site.create_user("editor").await, &[]).await;
    assert_eq!(refresh_with_scope(&agent, PUBLISH).await.scope, READ);
}

#[tokio::test]
async fn a_stream_ends_when_its_access_token_is_revoked() {
    let site = TestSite::start().await;
    let (user, agent) = site.create_user_with_agent("editor").await;
    let refreshed = agent.with_tokens(&agent.refresh().await);
    let mut revoked_stream = open_notification_stream(&agent).await;
    let mut other_stream = open_notification_stream(&refreshed).await;
    assert_eq!(agent.post("/oauth/revoke", &[("token", &agent.token)]).await.status, 200);

    let page = user.get("/panel/agents").await.follow("Change permissions").await;
    page.form("Save").set_all("permission", &[]).submit().await;
    assert!(!receives_text(&mut revoked_stream, "list_changed").await);
    assert!(receives_text(&mut other_stream, "list_changed").await);
}

#[tokio::test]
async fn a_stream_ends_when_its_access_token_expires() {
    let site = TestSite::start().await;
    let mut stream = open_notification_stream(&site.create_user_with_agent("editor").await.1).await;
    site.advance_clock(61 * MINUTE);
    assert!(!receives_text(&mut stream, "list_changed").await);
}

#[tokio::test]
async fn an_empty_path_in_a_redirect_uri_is_a_slash() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let client = register_client(&user, json!({ "redirect_uris": ["http://127.0.0.1:33418"] })).await;
    let agent = TestAgent::with_client_id(&site.url, &client.text("client_id"));
    let consent = user.get(&agent.authorize_url(&[("redirect_uri", "http://127.0.0.1:33418/")])).await;
    let code = get_query_parameter(&consent.press("Connect").await.location(), "code");
    assert_eq!(agent.redeem(&code, &[("redirect_uri", "http://127.0.0.1:33418")]).await.status, 200);

    let refused = user.get(&agent.authorize_url(&[("redirect_uri", "http://127.0.0.1:33418/other")])).await;
    refused.assert_contains(
        "http://127.0.0.1:33418/other, is not one that it has registered: http://127.0.0.1:33418.",
    );
}

#[tokio::test]
async fn an_agent_pauses_when_the_provider_has_not_confirmed_its_user_for_14_days() {
    let site = TestSite::start().await;
    let (_, agent) = site.create_user_with_agent("editor").await;
    let now = site.site.now().millis();
    let link =
        format!("INSERT INTO mandate_identities SELECT 'issuer', 'subject', id, {now} FROM mandate_users");
    execute_sql(&site.site, format!("{link}; UPDATE mandate_users SET password_hash = NULL")).await;
    site.advance_clock(13 * 24 * 60 * MINUTE);
    let agent = agent.with_tokens(&agent.refresh().await);
    assert_eq!(agent.get_status().await, 200);
    site.advance_clock(2 * 24 * 60 * MINUTE);
    assert_eq!(agent.refresh().await.text("error"), "access_denied");

    // Simulates a sign-in through the provider. The outside suite tests against a real provider.
    execute_sql(
        &site.site,
        format!("UPDATE mandate_identities SET confirmed_at = {}", site.site.now().millis()),
    )
    .await;
    assert_eq!(agent.with_tokens(&agent.refresh().await).get_status().await, 200);
}

#[test]
fn the_server_does_not_start_with_an_unknown_role_for_new_users() {
    let db = crate::tests::support::database::TestDb::new();
    let settings = [
        ("MANDATE_LISTEN", "127.0.0.1:0"),
        ("MANDATE_OIDC_ISSUER", "http://127.0.0.1:1"),
        ("MANDATE_OIDC_CLIENT_ID", "id"),
        ("MANDATE_OIDC_NEW_USER_ROLE", "boss"),
    ];
    let output = db.command().arg("serve").envs(settings).output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("Correct MANDATE_OIDC_NEW_USER_ROLE"),
        "{output:?}"
    );
}
