//! Clients whose id is the URL of their metadata (draft-ietf-oauth-client-id-metadata-document).

use url::Url;

use super::{
    client::{self, OAuthClient, REGISTRATIONS},
    fetch::fetch_document,
    metadata::MetadataDocument,
};
use crate::{
    access::Provenance,
    error::{Error, Result},
    site::Site,
};

/// The client that an authorization request from `address` names. Its metadata document is fetched
/// if there is no fresh copy, which happens nowhere else.
pub(crate) async fn resolve_client(site: &Site, id: &str, address: &str) -> Result<OAuthClient> {
    let client_id = id.to_owned();
    let address = address.to_owned();
    let known = site.read(move |conn, site| OAuthClient::find(conn, site, &client_id)).await?;
    if let Some(client) = known.filter(|client| client.fresh_until > site.now()) {
        return Ok(client);
    }
    let url = Url::parse(id).ok().filter(Url::has_host).ok_or_else(|| {
        Error::invalid(
            "This agent is not registered here. Remove this site from the agent, and add it again.",
        )
    })?;
    site.write_with_priority(move |conn, site| REGISTRATIONS.consume_attempt(conn, site, &address)).await?;
    let client = fetch_client_document(site, id, &url).await.map_err(|cause| {
        Error::invalid(format!(
            "The agent's metadata document at {url} cannot be used: {cause}. The site's operator can trust \
             the agent without fetching it, by giving a copy of the document to `mandate client add`."
        ))
    })?;
    site.write_with_priority(move |conn, site| {
        client::lock_client(conn, &client.id)?;
        match OAuthClient::find(conn, site, &client.id)? {
            Some(added) if added.provenance == Provenance::Operator => Ok(added),
            _ => client.save(conn, site).map(|()| client),
        }
    })
    .await
}

async fn fetch_client_document(site: &Site, id: &str, url: &Url) -> Result<OAuthClient, String> {
    // Parsing removes dot segments and the like, so a URL that had any is no longer the id.
    let plain = url.as_str() == id && url.fragment().is_none() && !url.authority().contains('@');
    if !plain || url.path() == "/" || id.len() > client::MAX_ID_BYTES {
        return Err("its URL must be short and plain, with a path and no fragment or user name".to_owned());
    }
    let (json, lifetime) = fetch_document(site.settings(), url).await?;
    let document =
        MetadataDocument::parse(&json).map_err(|_| "it is not a JSON object of client metadata")?;
    if document.client_id.as_deref() != Some(id) {
        return Err("its client_id is not its own URL".to_owned());
    }
    if document.client_name.is_none() {
        return Err("it has no client_name".to_owned());
    }
    let metadata = document
        .validate_metadata(site.settings(), false)
        .map_err(|refusal| refusal.error_description.trim_end_matches('.').to_owned())?;
    let client = OAuthClient::new(id.to_owned(), Provenance::Host(url.authority().to_owned()), metadata);
    Ok(OAuthClient { fresh_until: site.now() + lifetime, ..client })
}
