//! Revocation and expiry of connections.

use super::*;

const EMAIL: &str = "editor@example.com";

#[tokio::test]
async fn revocation_applies_on_every_node_closes_streams_and_keeps_pending_changes() {
    let site = TestSite::start().await;
    let (user, agent) = site.create_user_with_agent("editor").await;
    let other = site.start_node(|_| ()).await;
    let second_client = TestAgent { base: other.url.clone(), ..agent.clone() };
    let staged =
        second_client.call("create_page", json!({ "path": "/new", "fields": { "title": "New" } })).await;
    let mut stream = open_notification_stream(&second_client).await;

    user.get("/panel/agents").await.press("Revoke").await.assert_contains("No agent is connected");
    assert_eq!(
        (second_client.get_status().await, agent.get_status().await, agent.refresh().await.status),
        (401, 401, 400)
    );
    assert!(!receives_text(&mut stream, "anything but its end").await);

    let next = agent.open_connection(&user, &[PREPARE]).await;
    let changes = next.call("get_changes", json!({ "change_set": staged["change_set"] })).await;
    assert_eq!(changes["changes"][0]["path"], "/new");
}

#[tokio::test]
async fn stdio_reuses_its_connection_until_that_is_revoked() {
    let site = TestSite::start().await;
    site.create_user("editor").await;
    let run_stdio = async || {
        site.run_ok(&["stdio", "--user", EMAIL], "").await;
        let listed_connections = list_connections(&site).await;
        assert_eq!(
            (listed_connections.len(), &listed_connections[0]["permissions"]),
            (1, &json!([PREPARE, READ]))
        );
        listed_connections[0]["id"].as_str().unwrap().to_owned()
    };
    let first = run_stdio().await;
    assert_eq!(run_stdio().await, first);
    site.run_ok(&["connection", "revoke", &first], "").await;
    assert_ne!(run_stdio().await, first);
}

#[tokio::test]
async fn a_connection_expires_thirty_days_after_its_last_use() {
    let site = TestSite::start().await;
    let (user, mut active_agent) = site.create_user_with_agent("editor").await;
    let idle = TestAgent::connect(&user, &[]).await;
    for _ in 0..2 {
        site.advance_clock(DAY * 29);
        active_agent = active_agent.with_tokens(&active_agent.refresh().await);
        assert_eq!(active_agent.get_status().await, 200);
    }
    assert_eq!(idle.refresh().await.text("error"), "invalid_grant");

    site.advance_clock(DAY * 30 - MINUTE);
    active_agent = active_agent.with_tokens(&active_agent.refresh().await);
    site.advance_clock(MINUTE);
    assert_eq!((active_agent.get_status().await, active_agent.refresh().await.status), (401, 400));
}

/// Asserts that `change`, made in the editor's browser or by the CLI, revokes all access that the old
/// credentials granted, and does not affect other users.
async fn assert_revokes_all_access(
    has_codes: bool,
    stays_signed_in: bool,
    change: impl AsyncFnOnce(&TestSite, &Browser),
) {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let second_client = site.create_browser();
    let authenticator =
        if has_codes { Some(Authenticator::set_up(site.site.now(), &user).await) } else { None };
    let step = second_client.sign_in(EMAIL, PASSWORD).await;
    if let Some(authenticator) = authenticator {
        step.form("Sign in").set("code", &authenticator.recovery_codes[0]).submit().await;
    }
    let agent = TestAgent::connect(&second_client, &[]).await;
    let (_, unrelated_agent) = site.create_user_with_agent("admin").await;
    let code = obtain_authorization_code(&user, &agent).await;
    assert_eq!(agent.get_status().await, 200);

    change(&site, &user).await;
    assert_eq!(
        (agent.get_status().await, agent.refresh().await.status, agent.redeem(&code, &[]).await.status),
        (401, 400, 400)
    );
    assert_eq!(second_client.get("/panel/account").await.url.path(), "/panel/login");
    assert_eq!(user.get("/panel/account").await.url.path() == "/panel/account", stays_signed_in);
    assert_eq!((unrelated_agent.get_status().await, list_connections(&site).await.len()), (200, 1));
}

#[tokio::test]
async fn a_password_change_ends_connections_and_other_sign_ins() {
    assert_revokes_all_access(false, true, async |_, user| {
        user.post("/panel/account/password", &[("current", PASSWORD), ("password", "a new password")]).await;
    })
    .await;
    assert_revokes_all_access(false, false, async |site, _| {
        site.run_ok(&["user", "password", EMAIL, "--password-stdin"], "a new password").await;
    })
    .await;
}

#[tokio::test]
async fn enabling_totp_revokes_connections_and_other_sessions() {
    assert_revokes_all_access(false, true, async |site, user| {
        drop(Authenticator::set_up(site.site.now(), user).await)
    })
    .await;
}

#[tokio::test]
async fn disabling_totp_revokes_connections_and_other_sessions() {
    assert_revokes_all_access(true, true, async |_, user| {
        user.get("/panel/account").await.form("Turn off codes").set("current", PASSWORD).submit().await;
    })
    .await;
    assert_revokes_all_access(true, false, async |site, _| {
        drop(site.run_ok(&["user", "reset-codes", EMAIL], "").await)
    })
    .await;
}

#[tokio::test]
async fn deleting_the_account_revokes_connections_and_sessions() {
    assert_revokes_all_access(false, false, async |site, _| {
        drop(site.run_ok(&["user", "delete", EMAIL], "").await)
    })
    .await;
}

#[tokio::test]
async fn a_new_site_url_invalidates_tokens_and_keeps_the_connection_listed() {
    let site = TestSite::start().await;
    let (user, agent) = site.create_user_with_agent("editor").await;
    let moved = site.start_node(|settings| settings.url = None).await;
    let user = Browser { base: moved.url.clone(), ..user };
    let agent = TestAgent { base: moved.url.clone(), ..agent };
    assert_eq!((agent.get_status().await, agent.refresh().await.status), (401, 400));
    user.get("/panel/agents")
        .await
        .assert_contains("Site URL changed")
        .press("Revoke")
        .await
        .assert_contains("No agent is connected");
}
