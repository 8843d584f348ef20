//! What the operator does with clients.

use diesel::prelude::*;
use serde_json::json;

use super::{
    OAuthError,
    client::{self, OAuthClient},
    connection::belongs_to,
    metadata::MetadataDocument,
    revocation::delete_connections,
    tables::{clients, codes, connections},
};
use crate::{
    access::{Caller, Provenance},
    db::Conn,
    error::{Error, Result},
    secret::Secret,
    site::Site,
};

/// An OAuth client that a site knows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientInfo {
    /// Its `client_id`.
    pub id: String,
    /// Its `client_name`.
    pub name: String,
    /// How far its name can be trusted.
    pub provenance: Provenance,
    /// Those of its redirect URIs that the site allows.
    pub redirect_uris: Vec<String>,
}

impl From<OAuthClient> for ClientInfo {
    fn from(OAuthClient { id, provenance, metadata, .. }: OAuthClient) -> Self {
        Self { id, name: metadata.client_name, provenance, redirect_uris: metadata.redirect_uris }
    }
}

impl Site {
    /// Trusts the client that the JSON metadata `document` describes, replacing any with its id. Returns
    /// it, with the secret that was generated for it if it needs one and the document has none.
    pub async fn add_client(&self, by: Caller, document: String) -> Result<(ClientInfo, Option<Secret>)> {
        let (client, secret) = self
            .write_with_priority(move |conn, site| add_operator_client(conn, site, &by, document.as_bytes()))
            .await?;
        Ok((client.into(), secret))
    }

    /// Lists the clients that were added, or that someone has connected with.
    pub async fn list_clients(&self) -> Result<Vec<ClientInfo>> {
        Ok(self.read(list_retained_clients).await?.into_iter().map(ClientInfo::from).collect())
    }

    /// Deletes the client `id`, and ends its connections.
    pub async fn remove_client(&self, by: Caller, id: String) -> Result<()> {
        self.write_with_priority(move |conn, site| delete_client(conn, site, &by, &id)).await
    }
}

fn add_operator_client(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    json: &[u8],
) -> Result<(OAuthClient, Option<Secret>)> {
    let to_error = |refusal: OAuthError| Error::invalid(refusal.error_description);
    let mut document = MetadataDocument::parse(json).map_err(to_error)?;
    let usable =
        |id: &String| (1..=client::MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control);
    let id = document.client_id.as_ref().map(|id| id.trim().to_owned()).filter(usable).ok_or_else(|| {
        Error::invalid(format!(
            "The document needs a client_id: a name or URL of up to {} bytes.",
            client::MAX_ID_BYTES
        ))
    })?;
    if document.client_secret.as_ref().is_some_and(|secret| secret.expose().trim().is_empty()) {
        return Err(Error::invalid("client_secret is empty. Fill it in, or leave it out."));
    }
    document.client_name.get_or_insert_with(|| id.clone());
    let metadata = document.validate_metadata(site.settings(), true).map_err(to_error)?;

    let mut client = OAuthClient::new(id, Provenance::Operator, metadata);
    let secret =
        client.set_secret_if_required(document.client_secret.clone().unwrap_or_else(Secret::generate));
    client::lock_client(conn, &client.id)?;
    diesel::delete(clients::table.find((site.key(), &client.id))).execute(conn)?;
    client.save(conn, site)?;
    client::retain_client(conn, site, &client.id)?;
    let detail =
        json!({ "name": client.metadata.client_name, "redirect_uris": client.metadata.redirect_uris });
    site.begin_operation(by).record_audit_entry(conn, "client.add", &client.id, detail)?;
    Ok((client, secret.filter(|_| document.client_secret.is_none())))
}

fn list_retained_clients(conn: &mut Conn, site: &Site) -> Result<Vec<OAuthClient>> {
    let kept = clients::table
        .filter(clients::site_key.eq(site.key()))
        .filter(clients::prune_at.is_null())
        .order(clients::id);
    let ids: Vec<String> = kept.select(clients::id).load(conn)?;
    ids.iter().filter_map(|id| OAuthClient::find(conn, site, id).transpose()).collect()
}

fn delete_client(conn: &mut Conn, site: &Site, by: &Caller, id: &str) -> Result<()> {
    client::lock_client(conn, id)?;
    if diesel::delete(clients::table.find((site.key(), id))).execute(conn)? == 0 {
        return Err(Error::not_found(format!("There is no client {id}. See `mandate client list`.")));
    }
    diesel::delete(codes::table.filter(codes::site_key.eq(site.key())).filter(codes::client_id.eq(id)))
        .execute(conn)?;
    site.begin_operation(by).record_audit_entry(conn, "client.remove", id, json!({}))?;
    let client_connections =
        connections::table.filter(belongs_to(site)).filter(connections::client_id.eq(id)).load(conn)?;
    delete_connections(conn, site, by, client_connections, "client removed")
}
