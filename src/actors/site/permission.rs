//! The permission actor resolves credentials, and maintains their cache.
//!
//! - **State:** the credential cache in the `SiteState`, and the number of the last notice that it forwarded.
//! - **Handles:** [`ResolveCredential`].
//! - **Sends:** [`AccessChanged`] to the revocation actor, and other processes' notices to sessions.
//!
//! The cache has a lease, which this actor renews by reading the access counter. Whoever changes
//! access raises that counter, and waits for one lease before reporting success. So the cache is never
//! trusted after a change has been reported. If this actor or the database is lost, the lease expires
//! and calls are refused.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use actix::prelude::*;

use super::get_site_state;
use crate::{
    access::{Credential, ResolvedCredential},
    actors::supervisor::SupervisedActor,
    db::shared::{self, Counters, LEASE, Notice},
    error::Result,
    handler::CatalogItemKind,
    oauth,
    state::{
        ActorHandle, RateLimitKey, ServerState, SessionEvent,
        site::{AccessChanged, CacheEntry, CredentialCache, ResolveCredential},
    },
};

/// Short enough that one slow read does not let the lease expire.
const RENEWAL_INTERVAL: Duration = Duration::from_millis(LEASE.as_millis() as u64 * 2 / 5);
/// Bounds the cache's size, and how long it can miss an account that changes with time alone.
const CACHE_CLEAR_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct PermissionActor {
    server_state: Arc<ServerState>,
    last_notice_number: Option<i64>,
}

/// One read of the counters.
struct Renewal {
    requested_at: Instant,
    counters: Counters,
    notices: Vec<Notice>,
}

impl SupervisedActor for PermissionActor {
    const NAME: &'static str = "permission";
    type Message = ResolveCredential;

    fn new(server_state: Arc<ServerState>) -> Self {
        *get_site_state(&server_state).credential_cache.write() = CredentialCache::default();
        Self { server_state, last_notice_number: None }
    }

    fn post(server_state: &ServerState) -> &ActorHandle<ResolveCredential> {
        &get_site_state(server_state).permission
    }
}

impl Actor for PermissionActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.renew_lease(Duration::ZERO, context);
        context.run_interval(CACHE_CLEAR_INTERVAL, |this, _| {
            get_site_state(&this.server_state).credential_cache.write().entries.clear()
        });
    }
}

/// Reads the counters after `delay`, or as soon as this process has changed them.
async fn read_counters(
    server_state: Arc<ServerState>,
    delay: Duration,
    last_notice_number: Option<i64>,
) -> Result<Renewal> {
    let state = get_site_state(&server_state);
    let db = state.site.db();
    let _ = tokio::time::timeout(delay, db.announced().notified()).await;
    let requested_at = Instant::now();
    state.credential_cache.write().unanswered_since.get_or_insert(requested_at);
    let site_key = state.site.key().to_owned();
    db.probe(move |conn| {
        let counters = shared::load_counters(conn)?;
        let notices = match last_notice_number {
            Some(number) if number < counters.notices => shared::load_notices_after(conn, &site_key, number)?,
            _ => Vec::new(),
        };
        Ok(Renewal { requested_at, counters, notices })
    })
    .await
}

impl PermissionActor {
    fn renew_lease(&mut self, delay: Duration, context: &mut Context<Self>) {
        let renewal = read_counters(Arc::clone(&self.server_state), delay, self.last_notice_number);
        context.spawn(renewal.into_actor(self).map(|renewal, this, context| {
            if let Ok(Renewal { requested_at, counters, notices }) = renewal {
                this.update_cache(counters.access, requested_at, None);
                this.last_notice_number = Some(counters.notices);
                for notice in notices {
                    this.server_state.broadcast(&match notice {
                        Notice::ResourcesUpdated(uris) => SessionEvent::ResourcesUpdated(uris.into()),
                        Notice::ResourceListChanged => SessionEvent::ListChanged(CatalogItemKind::Resource),
                    });
                }
            }
            this.renew_lease(RENEWAL_INTERVAL, context);
        }));
    }

    /// Applies one read of the access counter, with the `entry` that was read in the same transaction.
    ///
    /// Each read is valid for its own lease, so the order in which they arrive does not matter.
    fn update_cache(&self, counter: i64, requested_at: Instant, entry: Option<(Credential, CacheEntry)>) {
        let state = get_site_state(&self.server_state);
        let mut cache = state.credential_cache.write();
        if cache.counter == Some(counter) {
            cache.read_at = cache.read_at.max(Some(requested_at));
        } else {
            *cache = CredentialCache {
                counter: Some(counter),
                read_at: Some(requested_at),
                ..CredentialCache::default()
            };
            state.revocation.tell(AccessChanged);
        }
        cache.unanswered_since = None;
        cache.entries.extend(entry);
    }
}

impl Handler<ResolveCredential> for PermissionActor {
    type Result = ResponseActFuture<Self, Result<Option<CacheEntry>>>;

    fn handle(
        &mut self,
        ResolveCredential(credential): ResolveCredential,
        _: &mut Context<Self>,
    ) -> Self::Result {
        let site = get_site_state(&self.server_state).site.clone();
        let requested_at = Instant::now();
        let key = credential.clone();
        let lookup = async move {
            site.read(move |conn, site| {
                Ok((shared::load_counters(conn)?, oauth::resolve_credential(conn, site, &credential)?))
            })
            .await
        };
        Box::pin(lookup.into_actor(self).map(move |lookup, this, _| {
            let (counters, standing) = lookup?;
            let entry = standing.map(|standing| {
                let standing = ResolvedCredential {
                    caller: standing.caller.with_access_counter(counters.access),
                    ..standing
                };
                let connection_state = this
                    .server_state
                    .get_connection_state(RateLimitKey::of(&standing.caller), &standing.caller);
                connection_state.record_use(this.server_state.config.clock.now());
                connection_state.has_ended.store(false, Ordering::Release);
                CacheEntry { standing, connection_state }
            });
            this.update_cache(counters.access, requested_at, entry.clone().map(|entry| (key, entry)));
            Ok(entry)
        }))
    }
}
