//! What the official conformance suite calls, on the public API alone.
//!
//! The suite brings no identity and sends this server's own origin, so both are let in here.

mod content;
mod input;
mod protocol;
mod tasks;

use actix_web::{App, HttpServer};
use mandate::{Caller, Mandate, Permissions, Result, Settings};

#[actix_web::main]
async fn main() -> Result<()> {
    let mut settings = Settings::from_env()?;
    let listen = settings.listen;
    settings.http_public = true;
    settings
        .allowed_origins
        .extend(["localhost", "127.0.0.1"].map(|host| format!("http://{host}:{}", listen.port())));
    let mandate = Mandate::builder("mandate-conformance", env!("CARGO_PKG_VERSION"))
        .instructions("Fixtures for the MCP conformance suite.")
        .settings(settings)
        .build()?;
    if std::env::args().any(|argument| argument == "stdio") {
        return mandate.serve_stdio(Caller::new("local", "the local user", Permissions::default())).await;
    }
    let server = HttpServer::new(move || App::new().configure(mandate.route()));
    Ok(server.h1_allow_half_closed(false).shutdown_timeout(1).bind(listen)?.run().await?)
}
