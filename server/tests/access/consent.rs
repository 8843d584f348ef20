//! The consent view, and the permissions that its form grants.

use super::*;

#[tokio::test]
async fn consent_shows_the_agent_site_account_and_redirect_host() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = TestAgent::register(&site.url).await;
    let page = user.get(&agent.authorize_url(&[("redirect_uri", "http://localhost:50123/callback")])).await;
    assert_eq!(page.texts("h1"), ["Connect Test Agent Unverified"]);
    assert_eq!(page.texts("dd"), [site.site.name(), "editor@example.com Editor", "localhost:50123"]);
    assert!(!page.header("content-security-policy").contains("form-action"));

    let redirect = page.press("Connect").await;
    assert_eq!((redirect.status, redirect.location().port()), (303, Some(50123)));
    assert_eq!(
        ["state", "iss"].map(|name| get_query_parameter(&redirect.location(), name)),
        ["some state", &site.url]
    );
    let cancelled = page.press("Cancel").await.location();
    assert_eq!(
        ["error", "code", "iss"].map(|name| get_query_parameter(&cancelled, name)),
        ["access_denied", "", &site.url]
    );
}

#[tokio::test]
async fn publish_and_delete_are_unchecked_for_any_scope() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = TestAgent::register(&site.url).await;
    for scope in ["", " ", "openid offline_access", " content:prepare content:publish content:delete"] {
        let page = user.get(&agent.authorize_url(&[("scope", scope)])).await;
        let labels = ["Read content", "Prepare changes", "Publish changes", "Delete content"];
        assert_eq!(page.texts(".choices span"), labels);
        assert_eq!(get_checked_permissions(&page), [READ, PREPARE]);
        assert_eq!(
            agent.finish_authorization(&page.press("Connect").await).await.scope,
            "content:prepare content:read"
        );
    }
    assert_eq!(agent.open_connection(&user, &[]).await.scope, READ);
}

#[tokio::test]
async fn a_forged_form_gets_nothing_that_the_role_lacks() {
    let site = TestSite::start().await;
    let user = site.create_user("author").await;
    let agent = TestAgent::register(&site.url).await;
    let page = user.get(&agent.authorize_url(&[])).await;
    assert_eq!(page.attributes("[name=permission][disabled]", "value"), [READ, PUBLISH, DELETE]);

    let agent = agent.open_connection(&user, &[PUBLISH, DELETE, "made:up"]).await;
    site.run_ok(&["user", "role", "author@example.com", "editor"], "").await;
    assert_eq!(agent.refresh().await.text("scope"), READ);
}

#[tokio::test]
async fn a_form_works_only_for_the_sign_in_that_it_was_shown_to() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = TestAgent::register(&site.url).await;
    let form = user.get(&agent.authorize_url(&[])).await.form("Connect");
    let second_session = site.create_browser();
    second_session.sign_in("editor@example.com", PASSWORD).await;

    for browser in [second_session, site.create_user("admin").await, site.create_browser()] {
        let mut cross_session_form = form.clone();
        cross_session_form.browser = browser;
        let page = cross_session_form.submit().await;
        assert!(page.status == 403 || page.url.path() == "/panel/login", "{page:?}");
    }
    form.clone().set_all("csrf", &[]).submit().await.assert_status(403);
    form.submit().await.assert_status(303);
}

#[tokio::test]
async fn a_verified_agent_starts_from_its_most_recently_active_connection() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = add_trusted_agent(&site).await;
    let first = agent.open_connection(&user, &[PUBLISH]).await;
    site.advance_clock(MINUTE);
    let second = agent.open_connection(&user, &[PREPARE, DELETE]).await;
    assert_eq!(get_checked_permissions(&user.get(&agent.authorize_url(&[])).await), [READ, PREPARE, DELETE]);

    site.advance_clock(MINUTE);
    assert_eq!(first.get_status().await, 200, "connecting again leaves the first connection alone");
    assert_eq!(get_checked_permissions(&user.get(&agent.authorize_url(&[])).await), [READ, PUBLISH]);
    assert_eq!(
        get_checked_permissions(&site.create_user("admin").await.get(&agent.authorize_url(&[])).await),
        [READ, PREPARE]
    );
    assert_eq!((second.get_status().await, list_connections(&site).await.len()), (200, 2));

    let unverified = TestAgent::connect(&user, &[PUBLISH]).await;
    assert_eq!(get_checked_permissions(&user.get(&unverified.authorize_url(&[])).await), [READ, PREPARE]);
}

#[tokio::test]
async fn a_missing_permission_is_a_challenge_only_if_the_role_allows_it() {
    let site = TestSite::start().await;
    let user = site.create_user("author").await;
    let agent = TestAgent::connect(&user, &[]).await;
    let can_edit =
        async |agent: &TestAgent| agent.list_tools().await.iter().any(|tool| tool == "create_page");
    assert!(!can_edit(&agent).await);

    let page = json!({ "path": "/new", "fields": { "title": "New" } });
    for (tool, arguments) in
        [("create_page", page.clone()), ("request_permission", json!({ "permission": PREPARE }))]
    {
        let reply = agent.try_call(tool, arguments).await;
        let challenge = reply.header("www-authenticate");
        let body = reply.body.to_string();
        assert!(
            reply.status == 403 && challenge.contains("insufficient_scope") && challenge.contains(PREPARE),
            "{reply:?}"
        );
        assert!(body.contains("/panel/agents") && body.contains("mcp/www_authenticate"), "{body}");
    }
    let plain = agent.try_call("request_permission", json!({ "permission": PUBLISH })).await;
    assert_eq!((plain.status, plain.header("www-authenticate")), (200, ""));
    assert!(plain.body.to_string().contains("does not allow it"), "{plain:?}");

    let stepped_up = agent.open_connection(&user, &[PREPARE]).await;
    assert!(can_edit(&stepped_up).await);
    stepped_up.call("create_page", page).await;
}

#[tokio::test]
async fn an_unknown_client_or_redirect_gets_a_page_and_no_location() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = TestAgent::register(&site.url).await;
    let redirects = [
        "http://localhost:1/other",
        "http://localhost/callback/",
        "http://localhost/callback?x=1",
        "http://localhost/callback#x",
        "http://localhost/x/../callback",
        "http://127.0.0.1/callback",
        "https://localhost/callback",
        "http://localhost:1@app.example/callback",
        "http://localhost.app.example/callback",
    ];
    let changes = redirects
        .map(|uri| ("redirect_uri", uri))
        .into_iter()
        .chain([("client_id", "other"), ("client_id", "")]);
    for change in changes {
        for browser in [&user, &site.create_browser()] {
            let page = browser.get(&agent.authorize_url(&[change])).await;
            assert_eq!((page.status, page.header("location")), (400, ""), "{change:?}");
        }
    }
    let mut forged = user.get(&agent.authorize_url(&[])).await.form("Connect");
    forged.action = agent.authorize_url(&[("redirect_uri", "https://app.example/")]).parse().unwrap();
    forged.submit().await.assert_status(400);
}

#[tokio::test]
async fn pkce_and_our_own_resource_are_required() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let agent = TestAgent::register(&site.url).await;
    let other_resource = format!("{}/other", site.url);
    for (change, error) in [
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge", "short"), "invalid_request"),
        (("code_challenge_method", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("response_type", "token"), "unsupported_response_type"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("resource", "http://127.0.0.1:1/mcp"), "invalid_target"),
        (("resource", &other_resource), "invalid_target"),
    ] {
        let redirect = user.get(&agent.authorize_url(&[change])).await.location();
        assert_eq!(
            ["error", "state", "iss"].map(|name| get_query_parameter(&redirect, name)),
            [error, "some state", &site.url]
        );
    }
    let localhost_url = site.url.replace("http://127.0.0.1", "HTTP://LocalHost");
    for resource in [site.url.clone(), format!("{}/mcp/", site.url), format!("{localhost_url}/mcp")] {
        user.get(&agent.authorize_url(&[("resource", &resource)])).await.assert_status(200);
    }
}
