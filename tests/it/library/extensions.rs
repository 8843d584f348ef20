//! What a host can add: migrations, steps in its own transactions, jobs, and Panel pages.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use actix_web::{App, HttpRequest, HttpResponse, test, web};
use mandate::{
    Account, AuditQuery, Caller, Conn, Directory, Error, EventConsumer, Job, Mandate, Migration,
    PermissionInfo, Permissions, Result, Role, Schema, Site, UserId,
    panel::{Inbox, InboxSection, Login, MenuEntry, PageContent, Panel, SignedIn, UserContext},
};
use serde_json::json;

use crate::support::{database::TestDb, host::wait_until_some, notes};

const NOTES: Schema =
    Schema { name: "notes", migrations: &[Migration::new(&["CREATE TABLE notes (text TEXT PRIMARY KEY)"])] };
const MAILER: EventConsumer = EventConsumer { name: "mailer", kinds: &["note.added"] };

struct StubDirectory;

impl Directory for StubDirectory {
    fn permissions(&self) -> Vec<PermissionInfo> {
        Vec::new()
    }

    fn account(&self, _: &mut Conn, id: &UserId) -> Result<Option<Account>> {
        Ok(Some(Account {
            id: id.clone(),
            name: id.to_string(),
            role: Role::new("Clerk", Permissions::default()),
            admin: false,
        }))
    }
}

impl Login for StubDirectory {
    async fn signed_in(&self, _: &HttpRequest) -> Result<Option<SignedIn>> {
        Ok(Some(SignedIn::new("clerk", "session")))
    }

    fn login_url(&self, _: &str) -> String {
        "/login".into()
    }

    fn logout_url(&self) -> Option<String> {
        Some("/logout".into())
    }
}

impl Inbox for StubDirectory {
    async fn render_section(&self, _: &UserContext) -> Result<InboxSection> {
        Ok(InboxSection { entries_html: "<p>Two invoices</p>".into(), ..InboxSection::default() })
    }
}

async fn open_site(db: &TestDb) -> Site {
    Site::builder("Shop", db.settings()).schemas(&[&NOTES]).open(StubDirectory).await.unwrap()
}

async fn emit_event(site: &Site, kind: &'static str, payload: u32) {
    site.write(move |conn, site| site.begin_operation(&Caller::system()).emit_event(conn, kind, &payload))
        .await
        .unwrap();
}

async fn take_payloads(site: &Site, consumer: EventConsumer) -> Vec<u32> {
    let events = site.write(move |conn, site| consumer.take_events(conn, site)).await.unwrap();
    events.iter().map(|event| event.parse_payload().unwrap()).collect()
}

#[tokio::test]
async fn a_hosts_transaction_commits_all_its_steps_or_none() {
    for is_committed in [false, true] {
        let db = TestDb::new();
        let site = open_site(&db).await;
        site.write(|conn, site| site.open_local_connection(conn, &"clerk".into(), &Permissions::default()))
            .await
            .unwrap();
        let result = site.write(move |conn, site| {
            let caller = Caller::system();
            let operation = site.begin_operation(&caller);
            notes::add_note(conn, "a note")?;
            site.revoke_user_connections(conn, &caller, &"clerk".into(), "password changed")?;
            operation.record_audit_entry(conn, "note.add", "a note", json!({}))?;
            operation.emit_event(conn, "note.added", &1)?;
            if is_committed { Ok(()) } else { Err(Error::invalid("refused")) }
        });
        assert_eq!(result.await.is_ok(), is_committed);

        let expected_count = usize::from(is_committed);
        let query = AuditQuery { action: "note".into(), ..AuditQuery::default() };
        assert_eq!(notes::list_notes(site.db()).await.len(), expected_count);
        assert_eq!(site.list_audit_entries(query, 10).await.unwrap().len(), expected_count);
        assert_eq!(take_payloads(&site, MAILER).await.len(), expected_count);
        assert_eq!(site.list_connections(None, 0, 10).await.unwrap().len(), 1 - expected_count);
    }
}

#[tokio::test]
async fn a_consumer_takes_each_event_of_its_kinds_once_on_any_node() {
    let db = TestDb::new();
    let nodes = [open_site(&db).await, open_site(&db).await];
    let other_site = Site::builder("Other", db.settings()).key("other").open(StubDirectory).await.unwrap();
    emit_event(&nodes[0], "note.added", 1).await;
    emit_event(&nodes[0], "note.removed", 2).await;
    emit_event(&other_site, "note.added", 3).await;
    emit_event(&nodes[1], "note.added", 4).await;

    let (first, second) = tokio::join!(take_payloads(&nodes[0], MAILER), take_payloads(&nodes[1], MAILER));
    assert_eq!([first, second].concat(), [1, 4]);
}

#[tokio::test]
async fn an_old_event_is_deleted_only_once_every_consumer_has_passed_it() {
    let db = TestDb::new();
    let site = open_site(&db).await;
    let _mandate = Mandate::builder("shop", "1").discover([]).site(&site).build().unwrap();
    emit_event(&site, "note.added", 1).await;
    take_payloads(&site, MAILER).await;
    emit_event(&site, "note.added", 2).await;

    site.clock().advance(Duration::from_hours(31 * 24));
    let newcomer = EventConsumer { name: "newcomer", ..MAILER };
    let find_oldest = async || site.read(move |conn, site| newcomer.peek_event(conn, site)).await.unwrap();
    wait_until_some(async || find_oldest().await.filter(|event| event.number > 1)).await;
    assert_eq!(take_payloads(&site, MAILER).await, [2]);
}

#[actix_web::test]
async fn a_job_runs_again_after_a_panic_an_error_or_a_timeout() {
    let run_count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&run_count);
    let run = move || {
        let run_index = counter.fetch_add(1, Ordering::SeqCst);
        async move {
            match run_index {
                0 => panic!("on request"),
                1 => std::future::pending().await,
                _ => Err(Error::unavailable("the mail server is down")),
            }
        }
    };
    let job = Job::new("mailer", Duration::from_millis(1), run).with_timeout(Duration::from_millis(20));
    let mandate = Mandate::builder("shop", "1").discover([]).add_job(job).build().unwrap();
    wait_until_some(async || (run_count.load(Ordering::SeqCst) > 3).then_some(())).await;

    let app = test::init_service(App::new().configure(mandate.mount_health())).await;
    let report = test::call_and_read_body(&app, test::TestRequest::with_uri("/readyz").to_request()).await;
    assert!(report.starts_with(b"ready\njob mailer: consecutive failures: "), "{report:?}");
}

#[tokio::test]
async fn shutdown_waits_for_the_run_in_progress() {
    let (sender, mut progress) = tokio::sync::mpsc::unbounded_channel();
    let job = Job::new("slow", Duration::from_secs(60), move || {
        let sender = sender.clone();
        async move {
            sender.send("started")?;
            tokio::time::sleep(Duration::from_millis(200)).await;
            Ok(sender.send("finished")?)
        }
    });
    let mandate = Mandate::builder("shop", "1").discover([]).add_job(job).build().unwrap();
    assert_eq!(progress.recv().await, Some("started"));
    mandate.shutdown().await;
    assert_eq!(progress.try_recv(), Ok("finished"));
}

#[actix_web::test]
async fn the_panel_shows_a_hosts_page_menu_entry_inbox_and_logout() {
    async fn show_orders(user: UserContext) -> Result<HttpResponse> {
        let content =
            PageContent { title_html: "Orders", main_html: "<p>No orders</p>", ..PageContent::default() };
        user.render(&user.render_layout(content)?)
    }
    let db = TestDb::new();
    let mandate = Mandate::builder("shop", "1").discover([]).site(&open_site(&db).await).build().unwrap();
    let panel = Panel::new(StubDirectory)
        .with_inbox(StubDirectory)
        .add_page("/panel/orders", web::get().to(show_orders))
        .add_menu_entry(MenuEntry::new("Orders", "/panel/orders"))
        .add_menu_entry(MenuEntry::new("Payroll", "/panel/payroll").visible_if(|account| account.admin));
    let app = test::init_service(App::new().configure(mandate.mount_panel(panel))).await;
    let get_page = async |path| {
        let body = test::call_and_read_body(&app, test::TestRequest::with_uri(path).to_request()).await;
        String::from_utf8(body.into()).unwrap()
    };

    let orders = get_page("/panel/orders").await;
    for expected in
        ["<title>Orders · Shop", "<p>No orders</p>", r#"aria-current="page">Orders"#, r#"action="/logout""#]
    {
        assert!(orders.contains(expected), "{expected} is not in {orders}");
    }
    assert!(!orders.contains("Payroll"));
    assert!(get_page("/panel/changes").await.contains("<p>Two invoices</p>"));
}

#[tokio::test]
async fn a_schema_cannot_take_a_name_that_is_in_use() {
    const CORE: Schema = Schema { name: "core", migrations: NOTES.migrations };
    let db = TestDb::new();
    for schemas in [&[&CORE][..], &[&NOTES, &NOTES]] {
        let result = Site::builder("Shop", db.settings()).schemas(schemas).open(StubDirectory).await;
        assert!(result.err().unwrap().to_string().contains("is used twice"));
    }
}

#[tokio::test]
async fn a_failed_migration_names_its_schema_and_number() {
    const BROKEN: Schema = Schema { name: "broken", migrations: &[Migration::new(&["CREATE TABL a"])] };
    let db = TestDb::new();
    let error =
        Site::builder("Shop", db.settings()).schemas(&[&BROKEN]).open(StubDirectory).await.err().unwrap();
    assert!(error.to_string().starts_with("migration 1 of the schema `broken` failed"), "{error}");
}

#[actix_web::test]
async fn two_jobs_cannot_share_a_name() {
    let job = Job::new("mailer", Duration::from_secs(60), || async { Ok(()) });
    let result = Mandate::builder("shop", "1").discover([]).add_job(job.clone()).add_job(job).build();
    assert!(result.err().unwrap().to_string().contains("`mailer` is used twice"));
}

#[actix_web::test]
async fn escaped_text_has_no_markup_characters() {
    assert_eq!(mandate::panel::escape_html(r#"<a b="&">"#), "&#60;a b=&#34;&#38;&#34;&#62;");
}
