//! `mandate client`.

use std::path::PathBuf;

use mandate::{ClientInfo, Error, Provenance, Result, Site};
use serde_json::json;

use super::format::Format;
use crate::{cli::create_operator_caller, text_io::read_text_file};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// Trust the OAuth client that a metadata document describes
    Add {
        /// JSON with client_id, client_name and redirect_uris. A client_id that is a URL is never fetched
        file: PathBuf,
    },
    /// List the clients that were added or that someone has connected with
    List(Format),
    /// Forget a client, and end its connections
    Remove {
        /// Its client_id
        id: String,
    },
}

pub(super) async fn run_command(command: Command, site: &Site) -> Result<String> {
    match command {
        Command::Add { file } => {
            let (ClientInfo { id, redirect_uris, .. }, secret) = site
                .add_client(create_operator_caller(), read_text_file(&file)?)
                .await
                .map_err(|error| Error::invalid(format!("{} was not added. {error}", file.display())))?;
            // The URIs that cannot be used here have been left out.
            let uris = redirect_uris.join(" ");
            let secret =
                secret.map(|secret| format!("Its secret, which is not shown again: {}", secret.expose()));
            Ok(format!("Added the client {id}. It may redirect to: {uris}\n{}", secret.unwrap_or_default()))
        }
        Command::List(format) => {
            let row = |client: ClientInfo| {
                let source = match client.provenance {
                    Provenance::Unverified => "Unverified".to_owned(),
                    Provenance::Host(host) => host,
                    _ => "added".to_owned(),
                };
                json!({ "id": client.id, "name": client.name, "source": source, "redirect_uris": client.redirect_uris })
            };
            let rows = site.list_clients().await?.into_iter().map(row).collect();
            Ok(format.show(&["id", "name", "source", "redirect_uris"], rows))
        }
        Command::Remove { id } => {
            let done = format!("Removed the client {id}.");
            site.remove_client(create_operator_caller(), id).await.map(|()| done)
        }
    }
}
