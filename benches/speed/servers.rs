//! The two servers, each as a process on the server's core.

use std::process::Command;

use actix_web::{App, HttpRequest, HttpServer};
use diesel::{connection::SimpleConnection, prelude::*};
use mandate::{
    Account, Call, Conn, Consent, Db, Directory, Mandate, PermissionInfo, Result, Role, Settings, Site, Tool,
    UserId, Valid,
    panel::{Login, SignedIn},
    tool,
};
use serde_json::{Value, json};

use crate::{
    machine, rival,
    support::{agent::TestAgent, browser::Browser, database::TestDb, process::ServerProcess},
    work::{self, Row, Text, notes},
};

pub const USER: &str = "admin@example.com";
/// Raised, so that the limit is checked on each call and never reached.
pub const CALLS_PER_MINUTE: (&str, &str) = ("MANDATE_CALLS_PER_MINUTE", "1000000000");

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Kind {
    Mandate,
    Rmcp,
}

/// Say the text back.
#[tool(permission = "content:read")]
async fn echo(Valid(Text { text }): Valid<Text>) -> String {
    text
}

/// Store a note.
#[tool(permission = "content:prepare")]
async fn insert(Valid(Text { text }): Valid<Text>, db: Db) -> Result<String> {
    db.write(|conn| {
        Ok(diesel::insert_into(notes::table).values(notes::body.eq(text)).execute(conn)?.to_string())
    })
    .await
}

/// Read a note.
#[tool(permission = "content:read")]
async fn read(Valid(Row { id }): Valid<Row>, db: Db) -> Result<String> {
    db.read(move |conn| Ok(notes::table.find(id).select(notes::body).first(conn)?)).await
}

const PERMISSIONS: [&str; 2] = ["content:read", "content:prepare"];

/// The host's users and login. Every browser is signed in as [`USER`], so that a benchmark can consent.
struct SingleUser;

impl Directory for SingleUser {
    fn permissions(&self) -> Vec<PermissionInfo> {
        PERMISSIONS.map(|name| PermissionInfo::new(name, name, Consent::Ticked)).into()
    }

    fn account(&self, _: &mut Conn, id: &UserId) -> Result<Option<Account>> {
        Ok(Some(Account {
            id: id.clone(),
            name: id.to_string(),
            role: Role::new("User", PERMISSIONS),
            admin: false,
        }))
    }
}

impl Login for SingleUser {
    async fn signed_in(&self, _: &HttpRequest) -> Result<Option<SignedIn>> {
        Ok(Some(SignedIn::new(USER, "session")))
    }

    fn login_url(&self, return_to: &str) -> String {
        return_to.to_owned()
    }
}

/// In the child process. Mandate is a library host, with the HTTP options of `mandate serve`.
pub async fn run_server(kind: Kind, stdio: bool) {
    machine::raise_file_limit();
    let mut settings = Settings::from_env().unwrap();
    if kind == Kind::Rmcp {
        return rival::serve_rmcp(settings, stdio).await;
    }
    tracing_subscriber::fmt().with_env_filter("warn,mandate=info").with_writer(std::io::stderr).init();
    // One user opens all the streams.
    settings.limits.streams = 10_000;
    settings.limits.user_memory_bytes = settings.limits.memory_bytes;
    let listen = settings.listen;
    let site = Site::open("Benchmark", settings, SingleUser).await.unwrap();
    site.db().write(|conn| Ok(conn.batch_execute(work::SCHEMA)?)).await.unwrap();
    let filler = |(name, description)| {
        Tool::new(name, description, |Text { text }, _: Call| async { text }).permission("content:read")
    };
    let builder =
        Mandate::builder("mandate", env!("CARGO_PKG_VERSION")).site(&site).discover([module_path!()]);
    let mandate =
        work::generate_filler_tools().map(filler).fold(builder, mandate::Builder::with).build().unwrap();
    if stdio {
        let caller = site.write(|conn, site| {
            let connection = site.open_local_connection(conn, &USER.into(), &PERMISSIONS.into())?;
            site.find_caller(conn, connection)
        });
        return mandate.serve_stdio(caller.await.unwrap().unwrap()).await.unwrap();
    }
    let server = HttpServer::new(move || App::new().configure(mandate.mount(SingleUser)))
        .workers(1)
        .h1_allow_half_closed(false)
        .tcp_nodelay(true)
        .h1_write_buffer_size(Mandate::WRITE_BUFFER_BYTES)
        .keep_alive(std::time::Duration::from_secs(75));
    server.bind(listen).unwrap().run().await.unwrap();
}

/// Publishes the change set that a write has returned.
pub async fn publish_change_set(agent: &TestAgent, set: &Value) {
    agent
        .call("publish_changes", json!({ "change_set": set["change_set"], "version": set["version"] }))
        .await;
}

/// The command for a server of `kind` on a new database.
pub fn build_server_command(kind: Kind) -> (Command, TestDb) {
    let db = TestDb::sqlite();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["serve", &format!("{kind:?}").to_lowercase()])
        .env("DATABASE_URL", &db.url)
        .envs([CALLS_PER_MINUTE]);
    (command, db)
}

pub struct Server {
    pub process: ServerProcess,
    /// Connected, if the server is Mandate.
    pub agent: TestAgent,
    pub db: TestDb,
}

impl Server {
    /// Starts it on the first of `cores` with one note stored, and moves this thread to the other.
    pub async fn start(kind: Kind, cores: (usize, usize)) -> Self {
        let (mut command, db) = build_server_command(kind);
        machine::pin_to_core(cores.0);
        let process = ServerProcess::start(&mut command).await;
        machine::pin_to_core(cores.1);
        let agent = if kind == Kind::Mandate {
            TestAgent::connect(&Browser::new(&process.url), &PERMISSIONS).await
        } else {
            TestAgent::with_client_id(&process.url, "")
        };
        agent.call("insert", json!({ "text": work::build_note_text() })).await;
        Self { process, agent, db }
    }
}
