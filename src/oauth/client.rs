//! The clients that may ask for a connection, and how they come to be known.

use std::time::Duration;

use diesel::prelude::*;
use url::Url;

use super::{
    OAuthResult,
    metadata::{ClientMetadata, MetadataDocument},
    tables::{clients, connections},
    throttle::Throttle,
    uri,
};
use crate::{
    access::Provenance,
    clock::Timestamp,
    db::{self, Conn},
    error::Result,
    secret::{Secret, generate_id},
    site::Site,
};

/// How long a client that nobody has connected with is kept, and how many such are.
const UNUSED_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_UNUSED_CLIENTS: i64 = 10_000;
pub(super) const MAX_ID_BYTES: usize = 512;

/// For each address: dynamic registrations, and fetches of metadata documents.
pub(super) const REGISTRATIONS: Throttle = Throttle {
    subject: "registrations from this address",
    burst: 200,
    refill_interval: Duration::from_secs(1),
};

/// An OAuth client.
#[derive(Clone)]
pub(crate) struct OAuthClient {
    pub(crate) id: String,
    pub(crate) provenance: Provenance,
    pub(crate) metadata: ClientMetadata,
    pub(super) secret_hash: Option<Vec<u8>>,
    /// The key set that its `jwks_uri` last gave.
    pub(super) fetched_keys: Option<String>,
    /// When its metadata document is due to be fetched again.
    pub(super) fresh_until: Timestamp,
}

impl OAuthClient {
    pub(super) fn new(id: String, provenance: Provenance, metadata: ClientMetadata) -> Self {
        Self {
            id,
            provenance,
            metadata,
            secret_hash: None,
            fetched_keys: None,
            fresh_until: Timestamp::NEVER,
        }
    }

    pub(crate) fn find(conn: &mut Conn, site: &Site, id: &str) -> Result<Option<Self>> {
        use clients::{fetched_keys, fresh_until, metadata, secret_hash, source};
        let columns = (source, metadata, secret_hash, fetched_keys, fresh_until);
        let row: Option<(String, String, _, _, _)> =
            clients::table.find((site.key(), id)).select(columns).first(conn).optional()?;
        let Some(row) = row else { return Ok(None) };
        let client = Self::new(id.to_owned(), serde_json::from_str(&row.0)?, serde_json::from_str(&row.1)?);
        Ok(Some(Self { secret_hash: row.2, fetched_keys: row.3, fresh_until: row.4, ..client }))
    }

    /// Whether it redirects only to the user's machine, where any program could pose as it.
    pub(crate) fn is_loopback_only(&self) -> bool {
        self.metadata.redirect_uris.iter().all(|uri| Url::parse(uri).is_ok_and(|url| uri::is_loopback(&url)))
    }

    /// Gives it `secret`, if it authenticates by one.
    pub(super) fn set_secret_if_required(&mut self, secret: Secret) -> Option<Secret> {
        self.metadata.methods.iter().any(|method| method.uses_secret()).then(|| {
            self.secret_hash = Some(secret.hash().as_bytes().to_vec());
            secret
        })
    }

    /// Stores it. Hold [`lock_client`] on its id.
    pub(super) fn save(&self, conn: &mut Conn, site: &Site) -> Result<()> {
        let fields = (
            clients::source.eq(serde_json::to_string(&self.provenance)?),
            clients::metadata.eq(serde_json::to_string(&self.metadata)?),
            clients::secret_hash.eq(&self.secret_hash),
            clients::fresh_until.eq(self.fresh_until),
        );
        if diesel::update(clients::table.find((site.key(), &self.id))).set(fields.clone()).execute(conn)? > 0
        {
            return Ok(());
        }
        let own = clients::table.filter(clients::site_key.eq(site.key()));
        let unused = own.filter(clients::prune_at.is_not_null()).order(clients::prune_at.desc());
        let oldest = unused.offset(MAX_UNUSED_CLIENTS - 1).select(clients::prune_at);
        if let Some(oldest) = oldest.first::<Option<Timestamp>>(conn).optional()? {
            diesel::delete(own.filter(clients::prune_at.le(oldest))).execute(conn)?;
        }
        let new = (
            clients::site_key.eq(site.key()),
            clients::id.eq(&self.id),
            clients::prune_at.eq(site.now() + UNUSED_LIFETIME),
        );
        diesel::insert_into(clients::table).values((new, fields)).execute(conn)?;
        Ok(())
    }
}

/// Takes the exclusive lock needed to change or remove client `id`.
pub(super) fn lock_client(conn: &mut Conn, id: &str) -> Result<()> {
    conn.lock(&format!("client:{id}"))
}

/// Keeps a client from being removed while a connection is made for it.
pub(super) fn lock_client_shared(conn: &mut Conn, id: &str) -> Result<()> {
    db::lock_shared(conn, &format!("client:{id}"))
}

/// Starts the retention period of client `id`, one of whose connections has ended.
pub(super) fn mark_disconnected(conn: &mut Conn, site: &Site, id: &str) -> Result<()> {
    diesel::update(clients::table.find((site.key(), id)))
        .set(clients::disconnected_at.eq(site.now()))
        .execute(conn)?;
    Ok(())
}

/// Starts the retention period of every client.
pub(super) fn mark_all_disconnected(conn: &mut Conn, at: Timestamp) -> Result<()> {
    diesel::update(clients::table).set(clients::disconnected_at.eq(at)).execute(conn)?;
    Ok(())
}

/// Deletes the clients whose last connection ended before `cutoff`, unless the operator added them.
pub(super) fn delete_disconnected_clients(conn: &mut Conn, site: &Site, cutoff: Timestamp) -> Result<()> {
    let expired =
        clients::table.filter(clients::site_key.eq(site.key()).and(clients::disconnected_at.lt(cutoff)));
    let is_connected =
        diesel::dsl::exists(connections::table.filter(
            connections::client_id.eq(clients::id.nullable()).and(connections::site_key.eq(site.key())),
        ));
    let is_self_registered = clients::source.ne(serde_json::to_string(&Provenance::Operator)?);
    diesel::delete(expired.filter(is_self_registered.and(diesel::dsl::not(is_connected)))).execute(conn)?;
    diesel::update(expired).set(clients::disconnected_at.eq(None::<i64>)).execute(conn)?;
    Ok(())
}

/// Exempts client `id` from the pruning of those that nobody has connected with.
pub(super) fn retain_client(conn: &mut Conn, site: &Site, id: &str) -> Result<()> {
    let unused = clients::table.find((site.key(), id)).filter(clients::prune_at.is_not_null());
    diesel::update(unused).set(clients::prune_at.eq(None::<i64>)).execute(conn)?;
    Ok(())
}

/// Registers a client dynamically (RFC 7591), for someone at `address`.
pub(crate) fn register_client(
    conn: &mut Conn,
    site: &Site,
    address: &str,
    json: &[u8],
) -> OAuthResult<(OAuthClient, Option<Secret>)> {
    let metadata = match MetadataDocument::parse(json)
        .and_then(|document| document.validate_metadata(site.settings(), true))
    {
        Ok(metadata) => metadata,
        Err(refusal) => return Ok(Err(refusal)),
    };
    REGISTRATIONS.consume_attempt(conn, site, address)?;
    let mut client = OAuthClient::new(generate_id(), Provenance::Unverified, metadata);
    let secret = client.set_secret_if_required(Secret::generate());
    client.save(conn, site)?;
    Ok(Ok((client, secret)))
}
