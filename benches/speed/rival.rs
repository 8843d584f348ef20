//! `rmcp` in its fastest configuration: stateless, JSON replies, one shared router, one thread, no authentication.

use std::sync::Arc;

use axum::serve::ListenerExt;
use diesel::{
    connection::SimpleConnection,
    prelude::*,
    r2d2::{ConnectionManager, CustomizeConnection, Pool},
};
use rmcp::{
    ServerHandler, ServiceExt,
    handler::server::{router::tool::ToolRouter, wrapper::Parameters},
    tool, tool_handler, tool_router,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService,
        streamable_http_server::session::never::NeverSessionManager,
    },
};

use crate::work::{self, Row, Text, notes};

type ConnectionPool = Pool<ConnectionManager<SqliteConnection>>;

#[derive(Clone)]
struct RmcpServer {
    router: Arc<ToolRouter<Self>>,
    writer: ConnectionPool,
    readers: ConnectionPool,
}

/// The same durability as Mandate's, and the same size of pages and of the log.
#[derive(Debug)]
struct DurabilityPragmas;

impl CustomizeConnection<SqliteConnection, diesel::r2d2::Error> for DurabilityPragmas {
    fn on_acquire(&self, conn: &mut SqliteConnection) -> Result<(), diesel::r2d2::Error> {
        conn.batch_execute(
            "PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 500",
        )
        .map_err(diesel::r2d2::Error::QueryError)
    }
}

async fn run_query<T: Send + 'static>(
    pool: &ConnectionPool,
    run: impl FnOnce(&mut SqliteConnection) -> QueryResult<T> + Send + 'static,
) -> T {
    let pool = pool.clone();
    tokio::task::spawn_blocking(move || run(&mut pool.get().unwrap()).unwrap()).await.unwrap()
}

#[tool_router]
impl RmcpServer {
    /// Say the text back.
    #[tool]
    async fn echo(&self, Parameters(Text { text }): Parameters<Text>) -> String {
        text
    }

    /// Store a note.
    #[tool]
    async fn insert(&self, Parameters(Text { text }): Parameters<Text>) -> String {
        run_query(&self.writer, |conn| {
            diesel::insert_into(notes::table).values(notes::body.eq(text)).execute(conn)
        })
        .await
        .to_string()
    }

    /// Read a note.
    #[tool]
    async fn read(&self, Parameters(Row { id }): Parameters<Row>) -> String {
        run_query(&self.readers, move |conn| notes::table.find(id).select(notes::body).first(conn)).await
    }
}

#[tool_handler(router = self.router)]
impl ServerHandler for RmcpServer {}

pub async fn serve_rmcp(settings: mandate::Settings, stdio: bool) {
    let path = settings.database_url.expose();
    SqliteConnection::establish(path)
        .unwrap()
        .batch_execute(&format!("PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; {}", work::SCHEMA))
        .unwrap();
    let pool = |size| {
        let builder = Pool::builder()
            .max_size(size)
            .test_on_check_out(false)
            .connection_customizer(Box::new(DurabilityPragmas));
        builder.build(ConnectionManager::new(path)).unwrap()
    };
    let mut router = RmcpServer::tool_router();
    for (name, description) in work::generate_filler_tools() {
        let mut tool = RmcpServer::echo_tool_attr();
        (tool.name, tool.description) = (name.into(), Some(description.into()));
        router = router.with_route((tool, RmcpServer::echo));
    }
    let rival = RmcpServer { router: Arc::new(router), writer: pool(1), readers: pool(8) };
    if stdio {
        rival.serve(rmcp::transport::io::stdio_pipes()).await.unwrap().waiting().await.unwrap();
        return;
    }
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let service = StreamableHttpService::new(
        move || Ok(rival.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let listener = tokio::net::TcpListener::bind(settings.listen)
        .await
        .unwrap()
        .tap_io(|socket| socket.set_nodelay(true).unwrap());
    axum::serve(listener, axum::Router::new().route_service("/mcp", service)).await.unwrap();
}
