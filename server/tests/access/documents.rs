//! Clients identified by a metadata document, served by a mock on loopback.

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};

use super::{mock::MockWebsite, *};

async fn start_servers() -> (TestSite, Browser, MockWebsite) {
    let site = TestSite::with_config(|settings| {
        settings.loopback_documents = true;
        settings.limits.body_time = Duration::from_secs(2);
    })
    .await;
    let user = site.create_user("editor").await;
    (site, user, MockWebsite::start().await)
}

fn build_client_document(website: &MockWebsite, path: &str) -> Value {
    json!({ "client_id": format!("{}{path}", website.url), "client_name": "Helper", "redirect_uris": [REDIRECT_URI] })
}

#[tokio::test]
async fn a_document_is_shown_with_its_host_and_fetched_only_for_consent() {
    let (site, user, website) = start_servers().await;
    let mut metadata = build_client_document(&website, "/client.json");
    let agent = TestAgent::with_client_id(&site.url, &website.set_response("/client.json", 200, &metadata));
    let host = website.url.trim_start_matches("http://");
    user.get(&agent.authorize_url(&[]))
        .await
        .assert_contains(&format!("Helper {host}"))
        .assert_contains("only to your own computer");
    let agent = agent.open_connection(&user, &[]).await;
    user.get("/panel/agents")
        .await
        .assert_contains(&format!("Helper {host}"))
        .assert_not_contains("Unverified");

    site.advance_clock(MINUTE * 11);
    assert_eq!((agent.refresh().await.status, website.requested_paths.lock().len()), (200, 1));
    metadata["redirect_uris"] = json!([REDIRECT_URI, "https://helper.example/callback"]);
    website.set_response("/client.json", 200, &metadata);
    user.get(&agent.authorize_url(&[]))
        .await
        .assert_contains("Connect Helper")
        .assert_not_contains("only to your own computer");
}

#[tokio::test]
async fn an_invalid_document_shows_the_cause_and_the_workaround() {
    let (site, user, website) = start_servers().await;
    let mut with_secret = build_client_document(&website, "/secret");
    with_secret["token_endpoint_auth_method"] = "client_secret_basic".into();
    let mut nameless = build_client_document(&website, "/nameless");
    nameless["client_name"].take();
    let blocked = website.set_response("/blocked", 403, "");
    for (url, expected_cause) in [
        (blocked.clone(), "it answered 403"),
        (website.set_response("/html", 200, "<html>Just a moment</html>"), "not a JSON object"),
        (website.set_response("/redirect", 302, ""), "it answered 302"),
        (website.set_response("/large", 200, " ".repeat(40_000)), "larger than 32 KiB"),
        (
            website.set_response("/borrowed", 200, build_client_document(&website, "/other")),
            "client_id is not its own URL",
        ),
        (website.set_response("/secret", 200, with_secret), "token_endpoint_auth_method"),
        (website.set_response("/nameless", 200, nameless), "no client_name"),
        (format!("{}/a/../html", website.url), "short and plain"),
        (format!("{}/silent", website.url), "did not answer in time"),
    ] {
        let page = user.get(&TestAgent::with_client_id(&site.url, &url).authorize_url(&[])).await;
        assert_eq!(
            page.assert_status(400)
                .assert_contains(expected_cause)
                .assert_contains("mandate client add")
                .header("location"),
            ""
        );
    }
    assert!(!website.requested_paths.lock().contains(&"/moved".to_owned()));

    website.requested_paths.lock().clear();
    add_client(&site, build_client_document(&website, "/blocked")).await;
    assert_eq!(
        TestAgent::with_client_id(&site.url, &blocked).open_connection(&user, &[]).await.get_status().await,
        200
    );
    assert!(website.requested_paths.lock().is_empty());
}

#[tokio::test]
async fn by_default_nothing_is_fetched_from_this_machine() {
    let site = TestSite::start().await;
    let mock = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = mock.local_addr().unwrap().port();
    for (origin, expected_cause) in [
        ("https://127.0.0.1", "not on the public internet"),
        ("https://localhost", "not on the public internet"),
        ("http://127.0.0.1", "not an https URL"),
    ] {
        let agent = TestAgent::with_client_id(&site.url, &format!("{origin}:{port}/client.json"));
        site.create_browser()
            .get(&agent.authorize_url(&[]))
            .await
            .assert_status(400)
            .assert_contains(expected_cause);
    }
    mock.set_nonblocking(true).unwrap();
    assert_eq!(mock.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

/// Builds an Ed25519 key from the fixed PKCS #8 prefix and a seed of `byte` repeated 32 times.
pub fn build_signing_key(byte: u8) -> EncodingKey {
    let start = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
    EncodingKey::from_ed_der(&[&start[..], &[byte; 32]].concat())
}

#[tokio::test]
async fn a_client_can_authenticate_with_a_signed_assertion() {
    let (site, user, website) = start_servers().await;
    let publish_key = |byte| {
        website.set_response(
            "/keys",
            200,
            json!({ "keys": [Jwk::from_encoding_key(&build_signing_key(byte), Algorithm::EdDSA).unwrap()] }),
        )
    };
    let client = |path, supported_methods: &[&str]| {
        let mut metadata = build_client_document(&website, path);
        metadata["token_endpoint_auth_method"] = "private_key_jwt".into();
        metadata["token_endpoint_auth_methods_supported"] = supported_methods.into();
        metadata["jwks_uri"] = publish_key(1).into();
        TestAgent::with_client_id(&site.url, &website.set_response(path, 200, metadata))
    };
    assert_eq!(
        client("/either", &["none", "private_key_jwt"]).open_connection(&user, &[]).await.get_status().await,
        200
    );

    let agent = client("/strict", &[]);
    let now = site.site.now().millis() / 1000;
    let sign_assertion = |byte, field: &str, value: Value| {
        let id = &agent.client_id;
        let audience = format!("{}/oauth/token", site.url);
        let mut claims = json!({ "iss": id, "sub": id, "aud": audience, "exp": now + 300 });
        claims[field] = value;
        jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &claims, &build_signing_key(byte)).unwrap()
    };
    let code = obtain_authorization_code(&user, &agent).await;
    for invalid_assertion in [
        String::new(),
        sign_assertion(2, "jti", "a".into()),
        sign_assertion(1, "aud", "https://other.example/oauth/token".into()),
        sign_assertion(1, "iss", "someone else".into()),
        sign_assertion(1, "exp", (now - 120).into()),
        sign_assertion(1, "exp", (now + 86_400).into()),
    ] {
        assert_eq!(agent.redeem(&code, &[("client_assertion", &invalid_assertion)]).await.status, 401);
    }
    let first = sign_assertion(1, "jti", "b".into());
    let connected =
        agent.with_tokens(&agent.redeem(&code, &[("client_assertion", &first), ("client_id", "")]).await);

    website.requested_paths.lock().clear();
    let refresh = async |jwt: &str| {
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &connected.refresh_token),
            ("client_assertion", jwt),
        ];
        connected.post("/oauth/token", &form).await.status
    };
    assert_eq!((refresh(&first).await, refresh(&sign_assertion(1, "jti", "c".into())).await), (401, 200));
    assert!(website.requested_paths.lock().is_empty());
    let without_id = sign_assertion(1, "iat", now.into());
    assert_eq!((refresh(&without_id).await, refresh(&without_id).await), (200, 401));
    publish_key(2);
    assert_eq!(refresh(&sign_assertion(2, "jti", "d".into())).await, 200);
}
