//! Two sites in one app, or on one database, share nothing.

use std::{net::TcpListener, sync::Arc};

use actix_web::{App, HttpRequest, HttpServer, guard, web};
use diesel::{QueryableByName, RunQueryDsl, sql_types::Text};
use mandate::{
    Account, Caller, Conn, Consent, Directory, Error, Mandate, PermissionInfo, Result, Role, Settings, Site,
    UserId,
    panel::{Login, SignedIn},
    resource, tool,
};
use parking_lot::Mutex;
use reqwest::header::{HOST, HeaderMap, HeaderName};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::held_calls::{REFUND, Runs};
use crate::support::{
    agent::{JsonReply, TestAgent},
    browser::Browser,
    database::TestDb,
    host::EventReader,
};

/// The clerks' role. The user `manager` is an admin who approves refunds.
#[derive(Clone)]
pub(super) struct SharedRoleDirectory(pub(super) Arc<Mutex<Role>>);

impl Directory for SharedRoleDirectory {
    fn permissions(&self) -> Vec<PermissionInfo> {
        vec![PermissionInfo::new(REFUND, "Refund orders", Consent::Unticked)]
    }

    fn account(&self, _: &mut Conn, id: &UserId) -> Result<Option<Account>> {
        let admin = id.as_str() == "manager";
        let role = if admin { Role::new("Manager", ["orders:approve"]) } else { self.0.lock().clone() };
        Ok(Some(Account { id: id.clone(), name: id.to_string(), role, admin }))
    }
}

impl Login for SharedRoleDirectory {
    async fn signed_in(&self, request: &HttpRequest) -> Result<Option<SignedIn>> {
        Ok(request.headers().get("x-user").map(|user| SignedIn::new(user.to_str().unwrap(), "session")))
    }

    fn login_url(&self, _: &str) -> String {
        "/login".into()
    }
}

/// A ticket, which only its owner may read.
#[resource(uri = "ticket://{owner}/{id}")]
async fn ticket(owner: String, id: u32, caller: Caller) -> Result<String> {
    match (owner == caller.name(), id) {
        (true, _) => Ok("Open.".into()),
        (false, 1) => Err(Error::forbidden("This is not your ticket.")),
        (false, _) => Err(Error::not_found("There is no such ticket.")),
    }
}

/// Runs as a task.
#[tool(task)]
async fn count_tickets() -> String {
    "3".into()
}

/// One help desk site.
pub(super) struct SiteFixture {
    pub(super) site: Site,
    pub(super) staff: SharedRoleDirectory,
    pub(super) runs: mpsc::UnboundedReceiver<oneshot::Receiver<()>>,
    mandate: Mandate,
    _db: Arc<TestDb>,
}

impl SiteFixture {
    async fn open(db: &Arc<TestDb>, key: &str, url: &str, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = db.settings();
        settings.url = url.parse().ok();
        change(&mut settings);
        let staff = SharedRoleDirectory(Arc::new(Role::new("Clerk", [REFUND]).into()));
        let site = Site::builder(format!("Desk {key}"), settings).key(key).open(staff.clone()).await.unwrap();
        let (sender, runs): (Runs, _) = mpsc::unbounded_channel();
        let builder =
            Mandate::builder("desk", "1").site(&site).discover([module_path!(), "it::library::held_calls"]);
        Self { mandate: builder.state(sender).build().unwrap(), site, staff, runs, _db: Arc::clone(db) }
    }

    pub(super) async fn start_alone() -> Self {
        Self::start_alone_with(|_| ()).await
    }

    pub(super) async fn start_alone_with(change: impl FnOnce(&mut Settings)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let fixture = Self::open(
            &Arc::new(TestDb::new()),
            "",
            &format!("http://{}", listener.local_addr().unwrap()),
            change,
        )
        .await;
        serve_sites(listener, &[&fixture], false);
        fixture
    }

    /// Two desks in one app and on one database, at `/a` and `/b`.
    async fn start_pair() -> [Self; 2] {
        let db = Arc::new(TestDb::new());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let first = Self::open(&db, "", &format!("http://{address}/a"), |_| ()).await;
        let second = Self::open(&db, "b", &format!("http://{address}/b"), |_| ()).await;
        serve_sites(listener, &[&first, &second], false);
        [first, second]
    }

    pub(super) fn sign_in(&self, user: &str) -> Browser {
        let header = (HeaderName::from_static("x-user"), user.parse().unwrap());
        Browser::with_headers(self.site.url().as_str(), HeaderMap::from_iter([header]))
    }

    pub(super) async fn connect_clerk(&self) -> TestAgent {
        TestAgent::connect(&self.sign_in("clerk"), &[REFUND]).await
    }

    pub(super) async fn list_audited_call_actions(&self) -> Vec<String> {
        #[derive(QueryableByName)]
        struct Row {
            #[diesel(sql_type = Text)]
            action: String,
        }
        let query =
            diesel::sql_query("SELECT action FROM mandate_audit WHERE action LIKE 'call.%' ORDER BY id");
        let rows: Vec<Row> = self.site.db().read(|conn| Ok(query.load(conn)?)).await.unwrap();
        rows.into_iter().map(|row| row.action).collect()
    }
}

fn serve_sites(listener: TcpListener, fixtures: &[&SiteFixture], by_host: bool) {
    let parts: Vec<_> = fixtures
        .iter()
        .map(|fixture| (fixture.mandate.clone(), fixture.staff.clone(), fixture.site.clone()))
        .collect();
    let build_app = move || {
        parts.iter().fold(App::new(), |app, (mandate, staff, site)| {
            let routes = mandate.mount(staff.clone());
            let url = reqwest::Url::parse(&site.url().join("")).unwrap();
            let host = guard::Host(url.host_str().unwrap());
            if by_host {
                app.service(web::scope("").guard(host).configure(routes))
            } else {
                app.configure(routes)
            }
        })
    };
    tokio::spawn(HttpServer::new(build_app).workers(1).disable_signals().listen(listener).unwrap().run());
}

async fn subscribe_to_resources(agent: &TestAgent, uris: &[&str]) -> (EventReader, Value) {
    let parameters = json!({ "notifications": { "resourceSubscriptions": uris } });
    let mut events = EventReader::open(agent.build_request("subscriptions/listen", parameters)).await;
    let acknowledged =
        events.next().await.unwrap()["params"]["notifications"]["resourceSubscriptions"].take();
    (events, acknowledged)
}

#[actix_web::test]
async fn each_site_in_one_app_has_its_own_discovery_and_panel() {
    for fixture in SiteFixture::start_pair().await {
        let clerk = fixture.sign_in("clerk");
        let at_root = reqwest::Url::parse(&fixture.site.url().join(""))
            .unwrap()
            .join(&format!("/.well-known/oauth-authorization-server{}", fixture.site.url().prefix()))
            .unwrap();
        for url in [at_root.into(), fixture.site.url().join("/.well-known/oauth-authorization-server")] {
            assert_eq!(
                JsonReply::from_request(clerk.client.get(url)).await.text("issuer"),
                fixture.site.url().as_str()
            );
        }
        clerk.get(&fixture.site.url().join("/panel/agents")).await.assert_contains(&fixture.site.url().mcp());
    }
}

#[actix_web::test]
async fn sites_in_one_app_can_differ_by_host() {
    let db = Arc::new(TestDb::new());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let discovery =
        format!("http://{}/.well-known/oauth-authorization-server", listener.local_addr().unwrap());
    let first = SiteFixture::open(&db, "a", "https://a.example", |_| ()).await;
    let second = SiteFixture::open(&db, "b", "https://b.example", |_| ()).await;
    serve_sites(listener, &[&first, &second], true);
    for host in ["a.example", "b.example"] {
        let reply = JsonReply::from_request(reqwest::Client::new().get(&discovery).header(HOST, host)).await;
        assert_eq!(reply.text("issuer"), format!("https://{host}"));
    }
}

#[actix_web::test]
async fn an_admin_cannot_manage_another_sites_calls_or_connections() {
    let [own, other] = SiteFixture::start_pair().await;
    let agent = own.connect_clerk().await;
    let held = agent.call("refund", json!({ "cents": 5 })).await;
    let revoke =
        own.sign_in("manager").get(&own.site.url().join("/panel/agents")).await.form("Revoke").action;
    let link = held["review_url"].as_str().unwrap();

    let stranger = other.sign_in("manager");
    stranger.get(&other.site.url().join("/panel/changes")).await.assert_contains("Nothing is waiting");
    let agents = stranger.get(&other.site.url().join("/panel/agents")).await;
    let csrf = agents.assert_not_contains("clerk").attribute("[name=csrf]", "value");
    stranger.get(&link.replace("/a/", "/b/")).await.assert_status(404);
    for url in [format!("{link}/approve"), format!("{link}/discard"), revoke.into()] {
        let request = stranger.client.post(url.replace("/a/", "/b/")).form(&[("csrf", &csrf)]);
        stranger.send(request).await.assert_status(404);
    }
    other.site.credentials_changed("clerk").await.unwrap();
    assert_eq!(agent.call("get_held_call", json!({ "id": held["held_call"] })).await["state"], "waiting");
}

#[actix_web::test]
async fn tokens_clients_and_tasks_belong_to_one_site() {
    let [own, other] = SiteFixture::start_pair().await;
    let agent = own.connect_clerk().await;
    let misdirected = TestAgent { base: other.site.url().to_string(), ..agent.clone() };
    assert_eq!(misdirected.get_status().await, 401);
    assert_eq!(misdirected.refresh().await.text("error"), "invalid_client");

    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": { "extensions": { "io.modelcontextprotocol/tasks": {} } } });
    let task =
        agent.request("tools/call", json!({ "name": "count_tickets", "_meta": meta })).await.body["result"]
            .take();
    let parameters = json!({ "taskId": task["taskId"], "_meta": meta });
    assert!(agent.request("tasks/get", parameters.clone()).await.body["result"].is_object());
    assert!(other.connect_clerk().await.request("tasks/get", parameters).await.body["error"].is_object());
}

#[actix_web::test]
async fn an_update_reaches_only_its_own_site() {
    let [own, other] = SiteFixture::start_pair().await;
    let (mut own_events, _) = subscribe_to_resources(&own.connect_clerk().await, &["ticket://clerk/1"]).await;
    let (mut other_events, _) =
        subscribe_to_resources(&other.connect_clerk().await, &["ticket://clerk/1", "ticket://clerk/2"]).await;
    own.mandate.resource_updated("ticket://clerk/1");
    own_events.next().await;
    other.mandate.resource_updated("ticket://clerk/2");
    assert_eq!(other_events.next().await.unwrap()["params"]["uri"], "ticket://clerk/2");
}

#[actix_web::test]
async fn a_resource_that_its_handler_refuses_sends_no_updates() {
    let fixture = SiteFixture::start_alone().await;
    let uris = ["ticket://boss/1", "ticket://boss/2", "ticket://clerk/1"];
    let (mut events, acknowledged) = subscribe_to_resources(&fixture.connect_clerk().await, &uris).await;
    assert_eq!(acknowledged, json!(uris[1..]));
    uris.into_iter().for_each(|uri| fixture.mandate.resource_updated(uri));
    assert_eq!(events.next().await.unwrap()["params"]["uri"], "ticket://clerk/1");
}
