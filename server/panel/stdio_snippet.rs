//! The client configuration for `mandate stdio`, which the Agents view shows to admins.

use mandate::{Account, Db, Dialect, Site};
use serde_json::json;

/// A client starts the program in a directory of its own choosing, so the paths are absolute.
pub(super) fn build_stdio_snippet(site: &Site, account: &Account) -> Option<String> {
    if !account.admin {
        return None;
    }
    let database = match site.db().dialect() {
        Dialect::Sqlite => {
            std::path::absolute(Db::get_sqlite_path(site.settings().database_url.expose())).ok()?
        }
        // That URL may hold a password.
        Dialect::Postgres => "postgres://… (as the server has it)".into(),
    };
    let server = json!({
        "command": std::env::current_exe().ok()?.to_str()?,
        "args": ["stdio", "--user", account.name],
        "env": { "DATABASE_URL": database.to_str()?, "MANDATE_URL": site.url().as_str() },
    });
    Some(format!("{:#}", json!({ "mcpServers": { "mandate": server } })))
}
