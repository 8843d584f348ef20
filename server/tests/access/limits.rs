//! Rate limits, and limits on the state that unauthenticated clients can create.

use argon2::{Argon2, Params, password_hash::PasswordHasher};
use futures_util::future::{join_all, select_all};
use jsonwebtoken::{Algorithm, Header};
use mandate::Site;

use super::{documents::build_signing_key, mock::MockWebsite, *};
use crate::{
    config::Oidc,
    tests::support::{browser::BrowserForm, database::TestDb, process::ServerProcess},
};

/// Asserts that `attempt` is allowed `burst` times at once, and then once every `refill_seconds`.
///
/// The site's clock keeps running, so the upper bound includes the refills since the start.
async fn assert_throttled(
    site: &TestSite,
    burst: u64,
    refill_seconds: u64,
    attempt: impl AsyncFn(u64) -> bool,
) {
    let start = site.site.now();
    let mut attempt_count = 0;
    let mut allowed_count = 0;
    while allowed_count == attempt_count {
        let batch = join_all((attempt_count..attempt_count + burst / 10).map(|number| attempt(number))).await;
        attempt_count += burst / 10;
        allowed_count += batch.into_iter().map(u64::from).sum::<u64>();
        assert!(
            allowed_count <= burst + site.site.now().since(start).as_secs() / refill_seconds,
            "{allowed_count} passed"
        );
    }
    assert!(allowed_count >= burst, "only {allowed_count} passed");
    site.advance_clock(Duration::from_secs(refill_seconds));
    assert!(attempt(attempt_count).await);
}

/// Returns whether `status` is `expected_status`. Otherwise asserts a 429 with `retry_after` set.
#[track_caller]
fn is_allowed(expected_status: u16, status: u16, retry_after: &str) -> bool {
    assert!(status == expected_status || status == 429 && !retry_after.is_empty(), "{status}");
    status == expected_status
}

/// Hashes [`PASSWORD`] with minimal Argon2 cost parameters.
fn compute_cheap_hash() -> String {
    let argon2 = Argon2::from(Params::new(8, 1, 1, None).unwrap());
    argon2.hash_password(PASSWORD.as_bytes()).unwrap().to_string()
}

/// Inserts `count` users, starting at `0@example.com`, with the password hash `hash`.
async fn add_users(site: &Site, count: u64, hash: &str) {
    let rows = (0..count).map(|n| format!("('{n}', '{n}@example.com', 'viewer', '{hash}', NULL, 0)"));
    execute_sql(
        site,
        format!(
            "INSERT INTO mandate_users (id, email, role, password_hash, totp_secret, totp_step) VALUES {}",
            rows.collect::<Vec<_>>().join(",")
        ),
    )
    .await;
}

/// Submits a wrong password for `{user}@example.com`, forwarded for `198.51.100.{address}`.
async fn submit_wrong_password(login: &BrowserForm, user: u64, address: u64) -> BrowserPage {
    let form = login.clone().set("email", &format!("{user}@example.com")).set("password", "a guess");
    let request = form.browser.client.post(form.action).form(&form.fields);
    form.browser.send(request.header("X-Forwarded-For", format!("198.51.100.{address}"))).await
}

async fn is_login_attempt_allowed(login: &BrowserForm, user: u64, address: u64) -> bool {
    let page = submit_wrong_password(login, user, address).await;
    is_allowed(403, page.status, page.header("retry-after"))
}

/// Returns a site with 20 users, and the login forms of an unknown browser and of user 0's known browser.
async fn start_site_with_login_forms() -> (TestSite, BrowserForm, BrowserForm) {
    let site = start_site_behind_proxy().await;
    add_users(&site.site, 20, &compute_cheap_hash()).await;
    let known_browser_form =
        site.create_browser().sign_in("0@example.com", PASSWORD).await.press("Sign out").await;
    let unknown_browser_page = site.create_browser().get("/panel/login").await;
    (site, unknown_browser_page.form("Sign in"), known_browser_form.form("Sign in"))
}

#[tokio::test]
async fn one_address_cannot_guess_at_many_accounts() {
    let (site, login, _) = start_site_with_login_forms().await;
    assert_throttled(&site, 100, 5, async |n| is_login_attempt_allowed(&login, n % 20, 1).await).await;
    assert!(is_login_attempt_allowed(&login, 0, 2).await);
}

#[tokio::test]
async fn many_addresses_cannot_guess_at_one_account_or_lock_out_its_browser() {
    let (site, login, known_browser_form) = start_site_with_login_forms().await;
    assert_throttled(&site, 100, 15, async |n| is_login_attempt_allowed(&login, 0, n % 250).await).await;
    assert!(is_login_attempt_allowed(&login, 1, 1).await);
    known_browser_form.browser.sign_in("0@example.com", PASSWORD).await.assert_contains("Sign out");
}

#[tokio::test]
async fn a_known_browser_is_throttled_by_itself_wherever_it_is() {
    let (site, login, known_browser_form) = start_site_with_login_forms().await;
    assert_throttled(&site, 10, 60, async |n| is_login_attempt_allowed(&known_browser_form, 0, n).await)
        .await;
    assert!(is_login_attempt_allowed(&login, 0, 1).await);
}

#[tokio::test]
async fn steps_of_single_sign_on_are_throttled() {
    let provider = MockWebsite::start().await;
    provider.set_response("/.well-known/openid-configuration", 404, "");
    let issuer = provider.url.clone();
    let client_id = "mandate".to_owned();
    let oidc = Oidc { issuer, client_id, client_secret: None, new_user_role: None, trusts_email: false };
    let site = TestSite::with_config(|settings| settings.oidc = Some(oidc)).await;
    let browser = site.create_browser();
    assert_throttled(&site, 100, 5, async |_| {
        let page = browser.get("/panel/oidc").await;
        is_allowed(503, page.status, page.header("retry-after"))
    })
    .await;
}

#[tokio::test]
async fn registrations_and_metadata_fetches_are_throttled_together() {
    let site = TestSite::with_config(|settings| settings.loopback_documents = true).await;
    let website = MockWebsite::start().await;
    let browser = site.create_browser();
    let agent = TestAgent::with_client_id(&site.url, &website.set_response("/gone", 404, ""));
    assert_throttled(&site, 200, 1, async |n| {
        if n % 2 == 0 {
            let reply = register_client(&browser, json!({ "redirect_uris": [REDIRECT_URI] })).await;
            return is_allowed(201, reply.status, reply.header("retry-after"));
        }
        let page = browser.get(&agent.authorize_url(&[])).await;
        is_allowed(400, page.status, page.header("retry-after"))
    })
    .await;
}

#[tokio::test]
async fn refreshes_are_throttled_without_ending_the_connection() {
    let site = TestSite::start().await;
    let (_, agent) = site.create_user_with_agent("editor").await;
    assert_throttled(&site, 300, 1, async |_| {
        let reply = agent.refresh().await;
        assert!(reply.status == 200 || reply.text("error") == "temporarily_unavailable");
        is_allowed(200, reply.status, reply.header("retry-after"))
    })
    .await;
}

#[tokio::test]
async fn key_fetches_for_invalid_assertions_are_throttled() {
    let site = TestSite::with_config(|settings| settings.loopback_documents = true).await;
    let website = MockWebsite::start().await;
    let metadata = json!({
        "redirect_uris": [REDIRECT_URI],
        "token_endpoint_auth_method": "private_key_jwt",
        "jwks_uri": website.set_response("/keys", 200, json!({ "keys": [] })),
    });
    let agent = TestAgent::with_client_id(
        &site.url,
        &register_client(&site.create_browser(), metadata).await.text("client_id"),
    );
    let assertion =
        jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), &json!({}), &build_signing_key(1)).unwrap();
    assert_throttled(&site, 10, 10, async |_| {
        assert_eq!(agent.redeem("code", &[("client_assertion", &assertion)]).await.status, 401);
        website.requested_paths.lock().pop().is_some()
    })
    .await;
}

#[tokio::test]
async fn the_oldest_unused_registration_is_evicted_above_ten_thousand() {
    let site = TestSite::start().await;
    let (user, used) = site.create_user_with_agent("editor").await;
    let oldest = TestAgent::register(&site.url).await;
    site.advance_clock(MINUTE);
    let next = TestAgent::register(&site.url).await;
    let copies = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9997) \
         INSERT INTO mandate_clients SELECT site_key, 'copy ' || n, source, metadata, secret_hash, fetched_keys, \
         fresh_until, prune_at + n, NULL FROM numbers, mandate_clients WHERE id = '{}'",
        next.client_id
    );
    execute_sql(&site.site, copies).await;
    site.advance_clock(MINUTE);

    let status = async |agent: &TestAgent| user.get(&agent.authorize_url(&[])).await.status;
    TestAgent::register(&site.url).await;
    assert_eq!(status(&oldest).await, 200);
    let newest = TestAgent::register(&site.url).await;
    assert_eq!(join_all([&oldest, &next, &used, &newest].map(status)).await, [400, 200, 200, 200]);
}

/// Uses a separate server process, because the hashing queue is process-wide and never drains in this test.
#[tokio::test]
async fn a_full_hashing_queue_refuses_sign_ins_and_nothing_else() {
    let db = TestDb::new();
    add_users(
        &crate::tests::site::create_database(&db).await,
        2,
        &compute_cheap_hash().replace(",t=1,", ",t=4000000000,"),
    )
    .await;
    let server =
        ServerProcess::start(db.command().arg("serve").env("MANDATE_TRUSTED_PROXIES", "127.0.0.0/8")).await;
    let login = Browser::new(&server.url).get("/panel/login").await.form("Sign in");

    let guesses = (0..129).map(|n| Box::pin(submit_wrong_password(&login, n % 2, n)));
    let (refused, _, _waiting) = tokio::time::timeout(MINUTE, select_all(guesses)).await.unwrap();
    assert_eq!(
        refused.assert_status(503).assert_contains("Too many people are signing in").header("retry-after"),
        "1"
    );
    TestAgent::register(&server.url).await;
}

#[tokio::test]
async fn a_clock_that_is_set_back_locks_nobody_out() {
    let db = std::sync::Arc::new(TestDb::new());
    let ahead = TestSite::start_on_database(db.clone(), Default::default(), |_| ()).await;
    ahead.advance_clock(Duration::from_hours(1));
    let (_, agent) = ahead.create_user_with_agent("editor").await;
    let agent = agent.with_tokens(&agent.refresh().await);
    ahead.create_browser().sign_in("editor@example.com", "a wrong password").await;

    let url = ahead.site.url().clone();
    let set_back = TestSite::start_on_database(db, Default::default(), |config| config.url = Some(url)).await;
    assert_eq!(TestAgent { base: set_back.url.clone(), ..agent }.refresh().await.status, 200);
    TestAgent::register(&set_back.url).await;
    let page = set_back.create_browser().sign_in("editor@example.com", PASSWORD).await;
    assert!(page.status == 200 && !page.url.path().contains("login"), "{page:?}");
}
