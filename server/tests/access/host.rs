//! A host app with its own users, permissions and login, mounted under a path.

use std::sync::Arc;

use actix_web::{App, HttpRequest, HttpServer};
use mandate::{
    Account, Conn, Consent, Directory, Mandate, PermissionInfo, Result, Role, Site, State, UserId,
    panel::{Login, SignedIn},
    tool,
};
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName};
use tokio::sync::{mpsc, oneshot};

use super::*;
use crate::tests::support::database::TestDb;

/// A user directory that assigns the same role to every account.
#[derive(Clone)]
struct SingleRoleDirectory(Arc<Mutex<Role>>);

impl Directory for SingleRoleDirectory {
    fn permissions(&self) -> Vec<PermissionInfo> {
        vec![
            PermissionInfo::new("orders:read", "Read orders", Consent::Always),
            PermissionInfo::new("orders:refund", "Refund orders", Consent::Unticked),
        ]
    }

    fn account(&self, _: &mut Conn, id: &UserId) -> Result<Option<Account>> {
        Ok(Some(Account {
            id: id.clone(),
            name: format!("Clerk {id}"),
            role: self.0.lock().clone(),
            admin: false,
        }))
    }
}

struct HeaderLogin;

impl Login for HeaderLogin {
    async fn signed_in(&self, request: &HttpRequest) -> Result<Option<SignedIn>> {
        Ok(request.headers().get("x-session").map(|session| SignedIn::new("7", session.to_str().unwrap())))
    }

    fn login_url(&self, return_to: &str) -> String {
        format!("/login#{return_to}")
    }
}

/// Each run of `refund` sends a receiver, which closes when that run is dropped.
type RunSender = mpsc::UnboundedSender<oneshot::Receiver<()>>;

/// Never finishes.
#[tool(permission = "orders:refund", task)]
async fn refund(runs: State<RunSender>) -> String {
    let (_drop_guard, drop_receiver) = oneshot::channel();
    runs.send(drop_receiver).unwrap();
    std::future::pending().await
}

struct ShopFixture {
    site: Site,
    staff: SingleRoleDirectory,
    runs: mpsc::UnboundedReceiver<oneshot::Receiver<()>>,
    _db: TestDb,
}

impl ShopFixture {
    async fn open() -> Self {
        let db = TestDb::new();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut settings = db.settings();
        settings.url = format!("http://{}/shop", listener.local_addr().unwrap()).parse().ok();
        let staff =
            SingleRoleDirectory(Arc::new(Role::new("Clerk", ["orders:read", "orders:refund"]).into()));
        let site = Site::open("The Shop", settings, staff.clone()).await.unwrap();
        let (sender, runs): (RunSender, _) = mpsc::unbounded_channel();
        let builder = Mandate::builder("shop", "1").site(&site).discover([module_path!()]).state(sender);
        let mandate = builder.build().unwrap();
        let app = move || App::new().configure(mandate.mount(HeaderLogin));
        tokio::spawn(HttpServer::new(app).workers(1).disable_signals().listen(listener).unwrap().run());
        Self { site, staff, runs, _db: db }
    }

    fn create_browser(&self, session: &str) -> Browser {
        let header = (HeaderName::from_static("x-session"), session.parse().unwrap());
        Browser::with_headers(self.site.url().as_str(), HeaderMap::from_iter([header]))
    }
}

#[actix_web::test]
async fn the_hosts_login_users_and_permissions_are_used() {
    let shop = ShopFixture::open().await;
    let clerk = shop.create_browser("one");
    let agent = TestAgent::register(shop.site.url().as_str()).await;
    assert_eq!(Browser::new(&clerk.base).get(&agent.authorize_url(&[])).await.url.path(), "/login");

    let consent = clerk.get(&agent.authorize_url(&[])).await;
    consent.assert_contains("The Shop").assert_contains("Clerk 7");
    assert_eq!(consent.texts(".choices span"), ["Read orders", "Refund orders"]);
    let mut cross_session_form = consent.form("Connect");
    cross_session_form.browser = shop.create_browser("two");
    cross_session_form.submit().await.assert_status(403);
    assert_eq!(agent.finish_authorization(&consent.press("Connect").await).await.scope, "orders:read");

    let page = clerk.get("/shop/panel").await;
    assert_eq!(page.assert_not_contains("Sign out").texts("header nav a"), ["Changes", "Agents"]);
    page.press("Check that agents can reach it").await.assert_contains("answers as it should");
    clerk.get("/shop/panel/login").await.assert_status(404);
}

#[actix_web::test]
async fn the_host_reports_changed_roles_credentials_and_accounts() {
    let shop = ShopFixture::open().await;
    let agent = TestAgent::connect(&shop.create_browser("one"), &["orders:refund"]).await;
    let can_refund = async || agent.list_tools().await.contains(&"refund".to_owned());
    assert!(can_refund().await);
    shop.staff.0.lock().agents.withhold = ["orders:refund"].into();
    shop.site.roles_changed().await.unwrap();
    assert!(!can_refund().await);

    shop.site.credentials_changed("8").await.unwrap();
    assert_eq!(agent.get_status().await, 200);
    shop.site.credentials_changed("7").await.unwrap();
    assert_eq!(agent.get_status().await, 401);

    let agent = agent.open_connection(&shop.create_browser("one"), &[]).await;
    shop.site.account_deleted("7").await.unwrap();
    assert_eq!(agent.get_status().await, 401);
}

#[actix_web::test]
async fn revoke_cancels_calls_in_flight_and_stops_tasks() {
    let mut shop = ShopFixture::open().await;
    let clerk = shop.create_browser("one");
    let agent = TestAgent::connect(&clerk, &["orders:refund"]).await;
    let tasks = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    let as_task =
        json!({ "name": "refund", "_meta": { "io.modelcontextprotocol/clientCapabilities": tasks } });
    assert!(agent.request("tools/call", as_task).await.body["result"]["taskId"].is_string());

    let revoke = async {
        let runs = [shop.runs.recv().await.unwrap(), shop.runs.recv().await.unwrap()];
        clerk.get("/shop/panel/agents").await.press("Revoke").await;
        futures_util::future::join_all(runs).await;
    };
    let both = async { tokio::join!(agent.try_call("refund", json!({})), revoke) };
    assert_eq!(tokio::time::timeout(MINUTE / 2, both).await.unwrap().0.status, 401);
}
