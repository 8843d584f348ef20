//! The smallest server. `/mcp` answers 401 until a middleware supplies a caller, or `MCP_HTTP_PUBLIC=true`.

use actix_web::{App, HttpServer};
use mandate::{Caller, Mandate, Result, Settings, tool};

/// Say the text back.
#[tool(read_only)]
async fn echo(text: String) -> String {
    text
}

#[actix_web::main]
async fn main() -> Result<()> {
    let settings = Settings::from_env()?;
    let mandate = Mandate::builder("hello", "1.0.0").settings(settings.clone()).build()?;
    if std::env::args().any(|argument| argument == "stdio") {
        return mandate.serve_stdio(Caller::new("local", "the local user", ["echo"])).await;
    }
    let server = HttpServer::new(move || App::new().configure(mandate.route()));
    Ok(server.h1_allow_half_closed(false).bind(settings.listen)?.run().await?)
}
