//! Dynamic registration, and clients that the operator adds.

use super::*;
use crate::tests::support::agent::VERIFIER;

#[tokio::test]
async fn the_redirects_of_real_agents_are_accepted() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let uris = [
        "cursor://anysphere.cursor-mcp/oauth/callback",
        "https://claude.ai/api/mcp/auth_callback",
        "http://127.0.0.1:33418/",
        "http://[::1]/callback?app=1",
    ];
    let metadata = json!({
        "redirect_uris": ([&uris[..], &["other-app://callback"]].concat()),
        "grant_types": ["authorization_code", "urn:ietf:params:oauth:grant-type:device_code"],
        "application_type": "native",
        "logo_uri": null,
    });
    let reply = register_client(&user, metadata).await;
    assert_eq!((reply.status, &reply.body["redirect_uris"]), (201, &json!(uris)));
    assert_eq!(reply.body["grant_types"], json!(["authorization_code", "refresh_token"]));

    let agent = TestAgent::with_client_id(&site.url, &reply.text("client_id"));
    for uri in [uris[0], uris[1], "http://127.0.0.1:5000/", "http://[::1]:5000/callback?app=1"] {
        let redirect = user.get(&agent.authorize_url(&[("redirect_uri", uri)])).await.press("Connect").await;
        assert!(redirect.location().as_str().starts_with(uri), "{uri}");
        agent.finish_authorization(&redirect).await;
    }

    // Registration is unauthenticated, so an error must not redirect to an https URI automatically.
    let page = user.get(&agent.authorize_url(&[("redirect_uri", uris[1]), ("code_challenge", "")])).await;
    assert_eq!(page.assert_status(400).assert_contains("Return to claude.ai").header("location"), "");
}

#[tokio::test]
async fn unsafe_metadata_is_refused_whatever_the_settings() {
    let site = TestSite::with_config(|settings| {
        settings.redirect_schemes = ["javascript", "data", "file"].map(Into::into).into()
    })
    .await;
    let browser = site.create_browser();
    for uris in [
        json!(["JavaScript:alert(1)", REDIRECT_URI]),
        json!(["data:text/html,hello"]),
        json!(["file:///notes.txt"]),
        json!(["http://app.example/callback"]),
        json!(["https://app.example/#fragment"]),
        json!(["https://claude.ai@app.example/"]),
        json!(["cursor://not-in-the-list"]),
        json!([]),
    ] {
        assert_eq!(
            register_client(&browser, json!({ "redirect_uris": uris })).await.text("error"),
            "invalid_redirect_uri"
        );
    }
    for (field, value) in
        [("grant_types", json!(["implicit"])), ("token_endpoint_auth_method", json!("private_key_jwt"))]
    {
        let reply = register_client(&browser, json!({ "redirect_uris": [REDIRECT_URI], field: value })).await;
        assert_eq!(reply.text("error"), "invalid_client_metadata");
    }
    assert_eq!(register_client(&browser, json!({ "client_name": "x".repeat(40_000) })).await.status, 413);
}

#[tokio::test]
async fn a_registered_client_name_is_escaped_and_marked_unverified() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let reply = register_client(
        &user,
        json!({ "client_name": "<b>Claude</b>\n\u{202e}\0", "redirect_uris": [REDIRECT_URI] }),
    )
    .await;
    let agent = TestAgent::with_client_id(&site.url, &reply.text("client_id"));
    user.get(&agent.authorize_url(&[])).await.assert_contains("<b>Claude</b> Unverified");
    agent.open_connection(&user, &[]).await;

    let marked_name = "<b>Claude</b> (Unverified)";
    user.get("/panel/agents")
        .await
        .assert_contains("<b>Claude</b> Unverified")
        .follow("Change permissions")
        .await
        .assert_contains(marked_name);
    let listed = &list_connections(&site).await[0];
    assert_eq!((&listed["agent"], &listed["verified"]), (&json!(marked_name), &json!(false)));
    assert!(site.run_ok(&["client", "list"], "").await.contains("Unverified"));
}

#[tokio::test]
async fn a_client_with_a_secret_must_present_it() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let reply = register_client(
        &user,
        json!({ "redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "client_secret_post" }),
    )
    .await;
    let agent = TestAgent::with_client_id(&site.url, &reply.text("client_id"));
    let secret = reply.text("client_secret");
    let code = obtain_authorization_code(&user, &agent).await;
    for wrong_secret in ["", "wrong"] {
        assert_eq!(agent.redeem(&code, &[("client_secret", wrong_secret)]).await.status, 401);
    }
    let request = agent.http.post(user.url("/oauth/token")).basic_auth(&agent.client_id, Some(&secret));
    let form = [("grant_type", "authorization_code"), ("code", &code), ("code_verifier", VERIFIER)];
    let agent = agent.with_tokens(&JsonReply::from_request(request.form(&form)).await);

    assert_eq!(agent.refresh().await.status, 401);
    let form = [
        ("grant_type", "refresh_token"),
        ("refresh_token", &agent.refresh_token),
        ("client_secret", &secret),
    ];
    assert_eq!(agent.post("/oauth/token", &form).await.status, 200);
}

#[tokio::test]
async fn only_a_registration_that_was_never_used_is_pruned() {
    let site = TestSite::start().await;
    let (_, used) = site.create_user_with_agent("editor").await;
    let unused = TestAgent::register(&site.url).await;
    site.advance_clock(DAY * 200);
    let user = site.create_browser();
    user.sign_in("editor@example.com", PASSWORD).await;
    let wait_until_pruned = async {
        while user.get(&unused.authorize_url(&[])).await.status != 400 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(MINUTE / 2, wait_until_pruned).await.unwrap();
    assert_eq!(used.open_connection(&user, &[]).await.get_status().await, 200);
}

#[tokio::test]
async fn adding_a_client_prints_the_accepted_redirect_uris() {
    let site = TestSite::start().await;
    let stdout =
        add_client(&site, json!({ "client_id": " bot ", "redirect_uris": [REDIRECT_URI, "app://back"] }))
            .await;
    assert_eq!(stdout, format!("Added the client bot. It may redirect to: {REDIRECT_URI}\n"));
    site.create_user("editor")
        .await
        .get(&TestAgent::with_client_id(&site.url, "bot").authorize_url(&[]))
        .await
        .assert_contains("Connect bot");
}

#[tokio::test]
async fn redirect_scheme_setting_is_normalized() {
    let site = TestSite::start().await;
    let uris = ["one://back", "two://back"];
    std::fs::write(site.db.dir().join(".env"), "MANDATE_REDIRECT_SCHEMES=One://,two:").unwrap();
    assert!(
        add_client(&site, json!({ "client_id": "bot", "redirect_uris": uris }))
            .await
            .contains(&uris.join(" "))
    );
}

#[tokio::test]
async fn removing_a_client_ends_its_connections() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let added_agent = add_trusted_agent(&site).await.open_connection(&user, &[]).await;
    let other = TestAgent::connect(&user, &[]).await;
    user.get(&added_agent.authorize_url(&[]))
        .await
        .assert_contains("Connect Desk")
        .assert_not_contains("Unverified");
    assert_eq!(added_agent.get_status().await, 200);

    site.run_ok(&["client", "remove", "desk"], "").await;
    assert_eq!((added_agent.get_status().await, other.get_status().await), (401, 200));
    user.get(&added_agent.authorize_url(&[])).await.assert_status(400);
}
