//! OAuth discovery, CORS, security headers and CSRF protection.

use reqwest::Method;

use super::*;

const SERVER_METADATA_PATH: &str = "/.well-known/oauth-authorization-server";

#[tokio::test]
async fn discovery_names_the_loopback_host_that_was_asked() {
    let site = TestSite::start().await;
    let browser = site.create_browser();
    for url in [site.url.clone(), site.url.replace("127.0.0.1", "localhost")] {
        let get = |path| {
            JsonReply::from_request(
                browser.client.get(browser.url(path)).header("Host", &url["http://".len()..]),
            )
        };
        for path in ["/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"] {
            let resource = get(path).await;
            assert_eq!(resource.text("resource"), format!("{url}/mcp"));
            assert_eq!(resource.body["authorization_servers"], json!([url]));
        }
        let server = get(SERVER_METADATA_PATH).await;
        assert_eq!(
            (server.text("issuer"), server.text("token_endpoint")),
            (url.clone(), format!("{url}/oauth/token"))
        );
        assert_eq!(server.body["code_challenge_methods_supported"], json!(["S256"]));
    }
}

#[tokio::test]
async fn a_probe_for_metadata_that_we_lack_is_not_sent_to_the_login() {
    let site = TestSite::start().await;
    for path in ["/.well-known/openid-configuration", "/.well-known/oauth-authorization-server/mcp"] {
        site.create_browser().get(path).await.assert_status(404);
    }
}

#[tokio::test]
async fn a_browser_client_may_call_the_endpoints_but_not_the_pages() {
    let site = TestSite::start().await;
    let browser = site.create_browser();
    let build_cross_origin_request = |method, path| {
        browser.client.request(method, browser.url(path)).header("Origin", "https://app.example")
    };
    for (method, path) in [
        ("GET", SERVER_METADATA_PATH),
        ("POST", "/oauth/register"),
        ("POST", "/oauth/token"),
        ("POST", "/oauth/revoke"),
    ] {
        let preflight =
            build_cross_origin_request(Method::OPTIONS, path).header("Access-Control-Request-Method", method);
        let reply = JsonReply::from_request(
            preflight.header("Access-Control-Request-Headers", "mcp-protocol-version"),
        )
        .await;
        assert_eq!(
            (reply.status, reply.header("access-control-allow-headers")),
            (200, "mcp-protocol-version")
        );
        let reply = JsonReply::from_request(build_cross_origin_request(method.parse().unwrap(), path)).await;
        assert_eq!(reply.header("access-control-allow-origin"), "*");
        assert!(reply.header("access-control-expose-headers").contains("www-authenticate"));
    }
    for path in ["/oauth/authorize", "/panel/login"] {
        assert_eq!(
            JsonReply::from_request(build_cross_origin_request(Method::GET, path))
                .await
                .header("access-control-allow-origin"),
            ""
        );
    }
}

#[tokio::test]
async fn cookies_and_headers_follow_the_public_url() {
    let site = TestSite::start().await;
    let secure = site.start_node(|settings| settings.url = "https://site.example".parse().ok()).await;
    for (node, https) in [(&site, false), (&secure, true)] {
        let page = node.create_browser().get("/panel/login").await;
        let cookie = page.header("set-cookie");
        assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"), "{cookie}");
        assert_eq!([cookie.starts_with("__Host-"), cookie.contains("Secure")], [https; 2]);
        assert_eq!(page.header("strict-transport-security").starts_with("max-age"), https);
        let policy = page.header("content-security-policy");
        assert!(
            ["default-src 'none'", "frame-ancestors 'none'", "form-action 'self'"]
                .iter()
                .all(|rule| policy.contains(rule))
        );
        assert_eq!(page.header("cache-control"), "no-store");
    }
    let browser = secure.create_browser();
    for path in ["/panel/login", SERVER_METADATA_PATH] {
        for (host, status) in [("site.example", 200), ("rebound.example", 403)] {
            browser
                .send(browser.client.get(browser.url(path)).header("Host", host))
                .await
                .assert_status(status);
        }
    }
}

#[tokio::test]
async fn the_login_redirects_only_within_the_site() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    for next in ["//app.example", "/\\app.example", "/\t/app.example", "https://app.example", "\n"] {
        let page = user.send(user.client.get(user.url("/panel/login")).query(&[("next", next)])).await;
        assert_eq!(page.url.path(), "/panel/changes", "{next:?}");
    }
}

#[tokio::test]
async fn an_invalid_form_returns_an_error_page_with_the_cause() {
    let site = TestSite::start().await;
    let form = site.create_browser().get("/panel/login").await.form("Sign in");
    form.clone().set_all("email", &[]).submit().await.assert_status(400).assert_contains("email");
    form.clone().set("email", "a\0b").submit().await.assert_status(400).assert_contains("NUL");
    form.clone().set("email", &"x".repeat(40_000)).submit().await.assert_status(413);
    let mut cross_site = form;
    cross_site.browser = site.create_browser();
    cross_site.submit().await.assert_status(403).assert_contains("another site");
}

#[tokio::test]
async fn a_server_under_a_path_keeps_every_link_there() {
    let site = TestSite::with_config(|settings| {
        settings.url = format!("http://{}/cms", settings.listen).parse().ok()
    })
    .await;
    site.run_ok(&["user", "add", "a@example.com", "--role", "admin", "--password-stdin"], PASSWORD).await;
    let user = site.create_browser();
    let agent = TestAgent::register(site.site.url().as_str()).await;
    let login = user.get(&agent.authorize_url(&[])).await.form("Sign in");
    let consent = login.set("email", "a@example.com").set("password", PASSWORD).submit().await;
    assert_eq!(agent.finish_authorization(&consent.press("Connect").await).await.get_status().await, 200);

    for path in ["agents", "account", "users", "roles"] {
        let page = user.get(&format!("/cms/panel/{path}")).await;
        let links = [page.attributes("[href^='/']", "href"), page.attributes("form", "action")].concat();
        assert!(links.len() > 5 && links.iter().all(|link| link.starts_with("/cms/panel")), "{links:?}");
    }
    let page = user.get("/cms/panel/agents").await;
    page.press("Check that agents can reach it").await.assert_contains("answers as it should");
}
