//! Passwords, one-time codes, and login throttling.

use futures_util::future::join_all;
use reqwest::header::{HeaderMap, HeaderName};

use super::*;

const EMAIL: &str = "editor@example.com";

/// Creates a browser that sends `address` in `X-Forwarded-For`.
fn create_browser_at_address(site: &TestSite, address: &str) -> Browser {
    let forwarded = (HeaderName::from_static("x-forwarded-for"), address.parse().unwrap());
    Browser::with_headers(&site.url, HeaderMap::from_iter([forwarded]))
}

async fn sign_in_with_code(site: &TestSite, code: &str) -> BrowserPage {
    site.create_browser().sign_in(EMAIL, PASSWORD).await.form("Sign in").set("code", code).submit().await
}

#[tokio::test]
async fn a_sign_in_lasts_until_sign_out_or_for_two_weeks() {
    let site = TestSite::start().await;
    let first = site.create_user("editor").await;
    let second = site.create_browser();
    second.sign_in(" Editor@Example.COM ", PASSWORD).await.assert_contains(EMAIL);

    first.get("/panel/account").await.press("Sign out").await.assert_contains("You have signed out");
    assert_eq!(first.get("/panel/account").await.url.path(), "/panel/login");
    assert_eq!(second.get("/panel/account").await.url.path(), "/panel/account");
    site.advance_clock(DAY * 14);
    assert_eq!(second.get("/panel/account").await.url.path(), "/panel/login");
}

#[tokio::test]
async fn no_response_reveals_whether_an_account_exists() {
    let site = TestSite::start().await;
    site.create_user("editor").await;
    for attempt in 1..=11 {
        let known = site.create_browser().sign_in(EMAIL, "a wrong guess").await;
        let unknown = site.create_browser().sign_in("nobody@example.com", "a wrong guess").await;
        assert_eq!(known.status, if attempt <= 10 { 403 } else { 429 });
        assert_eq!((known.status, known.text()), (unknown.status, unknown.text()));
    }
}

#[tokio::test]
async fn failed_logins_are_throttled_without_locking_out_the_owner() {
    let site = start_site_behind_proxy().await;
    let owner = site.create_user("editor").await;
    owner.get("/panel/account").await.press("Sign out").await;

    let anonymous_browser = site.create_browser();
    let other_node = site.start_node(|_| ()).await;
    let form = anonymous_browser
        .get("/panel/login")
        .await
        .form("Sign in")
        .set("email", EMAIL)
        .set("password", "guess");
    let guesses = join_all((0..14).map(|_| form.clone().submit())).await;
    assert_eq!(guesses.iter().filter(|page| page.status == 403).count(), 10);
    let refused = other_node.create_browser().sign_in(EMAIL, PASSWORD).await;
    assert_eq!(
        refused.assert_status(429).assert_contains("Try again in a minute").header("retry-after"),
        "60"
    );

    // Allowed: a known browser at the throttled address, and a new browser at another address.
    owner.sign_in(EMAIL, PASSWORD).await.assert_contains("Sign out");
    create_browser_at_address(&site, "198.51.100.7")
        .sign_in(EMAIL, PASSWORD)
        .await
        .assert_contains("Sign out");
    site.advance_clock(MINUTE);
    anonymous_browser.sign_in(EMAIL, PASSWORD).await.assert_contains("Sign out");
}

#[tokio::test]
async fn a_forwarded_address_counts_only_as_a_trusted_proxy_wrote_it() {
    for (site, proxy_suffix) in
        [(TestSite::start().await, ""), (start_site_behind_proxy().await, ", 203.0.113.9")]
    {
        let guess = async |n| {
            create_browser_at_address(&site, &format!("198.51.100.{n}{proxy_suffix}"))
                .sign_in(EMAIL, "guess")
                .await
                .status
        };
        assert_eq!(join_all((0..10).map(guess)).await, [403; 10]);
        assert_eq!(guess(10).await, 429);
    }
}

#[tokio::test]
async fn an_agents_login_asks_for_the_code_and_can_finish_on_another_node() {
    let site = TestSite::start().await;
    let authenticator = Authenticator::set_up(site.site.now(), &site.create_user("editor").await).await;
    let agent = TestAgent::register(&site.url).await;
    let browser = site.create_browser();
    let other = site.start_node(|_| ()).await;
    site.advance_clock(MINUTE);

    let login = browser.get(&agent.authorize_url(&[])).await;
    let code_page = login.form("Sign in").set("email", EMAIL).set("password", PASSWORD).submit().await;
    assert_eq!(browser.get("/panel/account").await.url.path(), "/panel/login");
    let mut form = code_page.form("Sign in").set("code", &authenticator.code(site.site.now()));
    form.action.set_port(Some(other.site.settings().listen.port())).unwrap();
    let consent = form.submit().await;
    assert_eq!(agent.finish_authorization(&consent.press("Connect").await).await.get_status().await, 200);
}

#[tokio::test]
async fn no_code_is_accepted_twice_even_by_two_nodes_at_once() {
    let site = TestSite::start().await;
    let authenticator = Authenticator::set_up(site.site.now(), &site.create_user("editor").await).await;
    let other = site.start_node(|_| ()).await;
    let setup_timestamp = site.site.now().millis() as u64 / 1000 - 30;
    sign_in_with_code(&site, &authenticator.totp.generate(setup_timestamp).to_string())
        .await
        .assert_status(403);
    site.advance_clock(MINUTE);

    assert_eq!(authenticator.recovery_codes.len(), 10);
    for code in
        [authenticator.code(site.site.now()), format!(" {} ", authenticator.recovery_codes[3].to_uppercase())]
    {
        let pages = join_all([&site, &other, &site, &other].map(|node| sign_in_with_code(node, &code))).await;
        assert_eq!(pages.iter().filter(|page| page.url.path() == "/panel/account").count(), 1, "{pages:?}");
    }
    sign_in_with_code(&site, &authenticator.recovery_codes[4]).await.assert_contains("8 recovery codes left");
}

#[tokio::test]
async fn code_attempts_are_throttled_and_the_password_step_expires() {
    let site = TestSite::start().await;
    let authenticator = Authenticator::set_up(site.site.now(), &site.create_user("editor").await).await;
    let form = site.create_browser().sign_in(EMAIL, PASSWORD).await.form("Sign in");
    site.advance_clock(MINUTE);
    for _ in 0..10 {
        form.clone().set("code", "wrong").submit().await.assert_status(403);
    }
    form.clone().set("code", &authenticator.code(site.site.now())).submit().await.assert_status(429);
    site.advance_clock(MINUTE * 10);
    form.set("code", &authenticator.code(site.site.now()))
        .submit()
        .await
        .assert_contains("Start again with your email");
    sign_in_with_code(&site, &authenticator.code(site.site.now())).await.assert_contains("Sign out");
}

#[tokio::test]
async fn changing_credentials_requires_the_current_password() {
    let site = TestSite::start().await;
    let user = site.create_user("editor").await;
    let change = user.get("/panel/account").await.form("Change password");
    change.clone().set("current", "not mine").set("password", "short").submit().await.assert_status(403);
    change
        .clone()
        .set("current", PASSWORD)
        .set("password", "short")
        .submit()
        .await
        .assert_contains("8 to 1024 characters");
    let setup_form = user.get("/panel/account/codes").await.form("Turn on codes");
    setup_form
        .set("current", PASSWORD)
        .set("code", "wrong")
        .submit()
        .await
        .assert_contains("The code is wrong");

    change
        .set("current", PASSWORD)
        .set("password", "caf\u{e9} au lait")
        .submit()
        .await
        .assert_contains("has changed");
    site.create_browser().sign_in(EMAIL, PASSWORD).await.assert_status(403);
    site.create_browser().sign_in(EMAIL, "cafe\u{301} au\u{a0}lait").await.assert_contains("Sign out");
}
