//! `mandate connection`.

use mandate::{ConnectionInfo, Provenance, Result, Site};
use serde_json::json;

use super::format::Format;
use crate::cli::create_operator_caller;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// List everyone's connections, the most recently active first
    List(Format),
    /// End a connection, in every process at once
    Revoke {
        /// The id that `mandate connection list` shows
        id: String,
    },
}

pub(super) async fn run_command(command: Command, site: &Site) -> Result<String> {
    match command {
        Command::List(format) => {
            let row = |connection: ConnectionInfo| {
                json!({
                    "id": connection.agent.connection,
                    "agent": connection.agent.to_string(),
                    "verified": connection.agent.provenance != Provenance::Unverified,
                    "user": connection.user_name,
                    "permissions": connection.permissions,
                    "withheld": connection.withheld,
                    "last_active": connection.last_used_at,
                    "problem": connection.inactive_reason,
                })
            };
            let all = site.list_connections(None, 0, i64::MAX).await?;
            let columns = ["id", "agent", "user", "permissions", "last_active", "problem"];
            Ok(format.show(&columns, all.into_iter().map(row).collect()))
        }
        Command::Revoke { id } => {
            site.revoke_connection(create_operator_caller(), id.as_str().into()).await?;
            Ok(format!("Revoked the connection {id}."))
        }
    }
}
