//! The state of a server that has a [`Site`]: the credential cache, and the actors that maintain it.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use actix::Message;
use parking_lot::RwLock;

use super::{
    ActorHandle, ActorStats, ConnectionState, ConnectionUsed, Peer, connection_state::PresentedToken,
};
use crate::{
    access::{ConnectionId, Consent, Credential, Permissions, ResolvedCredential},
    approvals, audit,
    clock::Timestamp,
    db::shared::{self, LEASE, Notice},
    error::{Error, Result},
    events,
    handler::Item,
    oauth,
    secret::Signer,
    site::Site,
};

/// After this time without a response from the database, callers are refused at once and do not queue for it.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(2);
/// A connection's last use is stored at most this often, so that most calls cost no write.
const RECORD_USE_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct SiteState {
    pub(crate) site: Site,
    /// Written by the permission actor alone.
    pub(crate) credential_cache: RwLock<CredentialCache>,
    pub(crate) permission: ActorHandle<ResolveCredential>,
    pub(crate) revocation: ActorHandle<AccessChanged>,
}

/// The credentials that were resolved under the current lease.
#[derive(Default)]
pub(crate) struct CredentialCache {
    /// The access counter that the entries were read under.
    pub(crate) counter: Option<i64>,
    /// When the newest read of that counter was requested. The lease runs from here.
    pub(crate) read_at: Option<Instant>,
    pub(crate) entries: HashMap<Credential, CacheEntry>,
    /// When the first renewal since the last success was requested.
    pub(crate) unanswered_since: Option<Instant>,
}

#[derive(Clone)]
pub(crate) struct CacheEntry {
    pub(crate) standing: ResolvedCredential,
    pub(crate) connection_state: Arc<ConnectionState>,
}

/// To the permission actor: look up a credential that is not in the cache.
#[derive(Message)]
#[rtype("Result<Option<CacheEntry>>")]
pub(crate) struct ResolveCredential(pub(crate) Credential);

/// To the revocation actor: some connection may have ended, or have other permissions.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct AccessChanged;

impl CredentialCache {
    fn require_database(&self) -> Result<()> {
        let is_unreachable = self.unanswered_since.is_some_and(|since| since.elapsed() > OUTAGE_TIMEOUT);
        if is_unreachable { Err(Error::database_unreachable()) } else { Ok(()) }
    }
}

impl SiteState {
    pub(crate) fn new(site: Site) -> Self {
        Self {
            site,
            credential_cache: RwLock::default(),
            permission: ActorHandle::default(),
            revocation: ActorHandle::default(),
        }
    }

    pub(crate) fn get_signer(&self) -> &Signer {
        self.site.signer()
    }

    pub(crate) fn build_held_call_tool(&self) -> Item {
        approvals::get_held_call_tool().into()
    }

    /// Returns the peer that `credential` identifies now, if it is valid. A cached one costs no query.
    pub(crate) async fn authenticate(
        &self,
        credential: &Credential,
        expiry: &ActorHandle<ConnectionUsed>,
    ) -> Result<Option<Peer>> {
        let now = self.site.now();
        let entry = match self.find_cached(credential, now)? {
            Some(entry) => Some(entry),
            None => Box::pin(self.permission.ask(ResolveCredential(credential.clone()))).await??,
        };
        let Some(CacheEntry { standing: ResolvedCredential { caller, expires_at: until }, connection_state }) =
            entry
        else {
            return Ok(None);
        };
        if connection_state.last_recorded.load(Ordering::Relaxed) < (now - RECORD_USE_INTERVAL).millis()
            && let Some(agent) = caller.agent()
        {
            connection_state.last_recorded.store(now.millis(), Ordering::Relaxed);
            // The timeout keeps a busy writer from delaying the call for long.
            let _ = Box::pin(
                expiry.ask_within(LEASE, ConnectionUsed { connection: agent.connection.clone(), at: now }),
            )
            .await;
        }
        let token = match credential {
            Credential::Token(hash) => Some(PresentedToken { hash: *hash, expires_at: until }),
            Credential::Connection(_) => None,
        };
        Ok(Some(Peer { caller, connection_state, handshake: None, token }))
    }

    fn find_cached(&self, credential: &Credential, now: Timestamp) -> Result<Option<CacheEntry>> {
        let cache = self.credential_cache.read();
        cache.require_database()?;
        let has_lease = cache.read_at.is_some_and(|read_at| read_at.elapsed() < LEASE);
        let entry =
            cache.entries.get(credential).filter(|entry| has_lease && now < entry.standing.expires_at);
        // Inside the lock, so that the revocation actor sees every use of an entry that is then dropped.
        Ok(entry.inspect(|entry| entry.connection_state.record_use(now)).cloned())
    }

    /// Fails unless the database has responded recently.
    pub(crate) fn require_database(&self) -> Result<()> {
        self.credential_cache.read().require_database()
    }

    pub(crate) fn get_database_backlog(&self) -> ([(&'static str, usize); 3], Duration) {
        let backlog = self.site.db().get_backlog();
        (backlog.waiting_counts, backlog.pool_wait_time)
    }

    pub(crate) fn measure_write_stall(&self) -> Duration {
        self.site.db().measure_write_stall()
    }

    /// The permissions that consent preselects for an agent that names none.
    pub(crate) fn get_default_scope(&self) -> Permissions {
        let preselected = self.site.permissions().iter().filter(|info| info.consent != Consent::Unticked);
        preselected.map(|info| info.permission.clone()).collect()
    }

    pub(crate) fn list_actors(&self) -> [(&'static str, &ActorStats); 2] {
        [("permission", &self.permission.stats), ("revocation", &self.revocation.stats)]
    }

    /// Notifies the subscribers to `uris` in every process.
    pub(crate) async fn announce_updates(&self, uris: Vec<String>) -> Result<()> {
        self.site
            .write(|conn, site| shared::publish_notice(conn, site.key(), &Notice::ResourcesUpdated(uris)))
            .await
    }

    pub(crate) async fn record_use(&self, connection: ConnectionId, at: Timestamp) -> Result<()> {
        self.site.db().write(move |conn| oauth::record_last_use(conn, &[(connection, at)])).await
    }

    /// Deletes the site's expired rows.
    pub(crate) async fn sweep(&self, now: Timestamp) -> Result<()> {
        self.site.db().write(move |conn| approvals::delete_expired_calls(conn, now)).await?;
        self.site.write(oauth::delete_expired).await?;
        self.site.write(events::delete_expired_events).await?;
        // A stream can outlast its connection's 30 days.
        self.revocation.tell(AccessChanged);
        if let Some(cutoff) = self.site.settings().retention.audit_entries.compute_cutoff(now) {
            while self
                .site
                .write(move |conn, site| audit::delete_old_entries(conn, site.key(), cutoff))
                .await?
            {}
        }
        self.site.db().reclaim_space().await
    }
}
