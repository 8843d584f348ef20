//! [`ServerState`]: what the actors and transports of one server share.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use actix::ArbiterHandle;
use parking_lot::RwLock;
use serde_json::{Value, json};

use super::{
    ActorHandle, ActorStats, ChangeCatalog, ConnectionState, ConnectionUsed, Drain, JobHandle, Peer,
    RateLimitKey, SessionEvent, SiteState, connection_state::ConnectionStates,
};
use crate::{
    access::{Caller, Credential, Permissions, Principal},
    clock::Clock,
    error::{Error, Result},
    handler::{Catalog, Environment},
    memory::MemoryBudgets,
    protocol::write::Members,
    secret::{Secret, Signer},
    settings::{Settings, SiteUrl},
    tasks,
};

/// The server's name, version and instructions.
pub(crate) struct ServerInfo {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) instructions: Option<String>,
}

impl ServerInfo {
    pub(crate) fn implementation(&self) -> Value {
        json!({ "name": self.name, "version": self.version })
    }
}

/// The configuration that the builder produces.
pub(crate) struct ServerConfig {
    pub(crate) info: ServerInfo,
    pub(crate) settings: Settings,
    pub(crate) clock: Clock,
    pub(crate) tasks: tasks::Store,
    pub(crate) public_permissions: Permissions,
    pub(crate) site: Option<SiteState>,
    pub(crate) jobs: Vec<Arc<JobHandle>>,
}

pub(crate) struct ServerState {
    pub(crate) config: ServerConfig,
    pub(crate) url: SiteUrl,
    pub(crate) environment: Arc<Environment>,
    pub(crate) connections: ConnectionStates,
    pub(crate) memory_budgets: MemoryBudgets,
    /// A caller with no identity.
    pub(crate) anonymous_caller: Caller,
    /// Signs the state of a call that waits for input.
    pub(crate) state_signer: Signer,
    /// Signs the session ids of older revisions.
    pub(crate) session_signer: Signer,
    /// `serverInfo`, as a member of a result's `_meta`.
    pub(crate) server_info_meta: Members,
    /// Written by the registry actor alone.
    pub(crate) catalog: RwLock<Arc<Catalog>>,
    pub(crate) draining: AtomicBool,
    /// Runs tasks and approved calls, so that one which blocks cannot hold up the long-lived actors.
    pub(crate) background_arbiter: OnceLock<ArbiterHandle>,
    pub(crate) supervisor: ActorHandle<Drain>,
    pub(crate) registry: ActorHandle<ChangeCatalog>,
    pub(crate) expiry: ActorHandle<ConnectionUsed>,
}

impl ServerState {
    pub(crate) fn new(parts: ServerConfig, catalog: Catalog, url: SiteUrl, environment: Environment) -> Self {
        let site_key = parts.site.as_ref().map(|site| site.get_signer().clone());
        let shared_key = site_key.or_else(|| parts.settings.secret.as_ref().map(Signer::new));
        Self {
            url,
            environment: Arc::new(environment),
            connections: ConnectionStates::new(
                parts.settings.calls_per_minute,
                parts.settings.limits.clone(),
            ),
            memory_budgets: MemoryBudgets::new(&parts.settings.limits),
            anonymous_caller: Caller::anonymous("a visitor", parts.public_permissions.clone()),
            state_signer: shared_key.clone().unwrap_or_else(|| Signer::new(&Secret::generate())),
            // A session id grants nothing: it repeats what its own client declared. So without a persistent
            // key, an empty one suffices, and sessions still survive a restart.
            session_signer: shared_key.unwrap_or_else(|| Signer::new(&"".into())),
            server_info_meta: Members::from_object(
                &json!({ "io.modelcontextprotocol/serverInfo": parts.info.implementation() }),
            ),
            catalog: RwLock::new(Arc::new(catalog)),
            draining: AtomicBool::new(false),
            background_arbiter: OnceLock::new(),
            supervisor: ActorHandle::default(),
            registry: ActorHandle::default(),
            expiry: ActorHandle::default(),
            config: parts,
        }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.config.settings
    }

    /// Whether Mandate is its own OAuth server.
    pub(crate) fn has_oauth(&self) -> bool {
        self.config.site.is_some()
    }

    /// Returns the peer that `credential` identifies now, if it is valid. Without a site, none is.
    pub(crate) async fn authenticate(&self, credential: &Credential) -> Result<Option<Peer>> {
        match &self.config.site {
            Some(site) => site.authenticate(credential, &self.expiry).await,
            None => Ok(None),
        }
    }

    /// Fails if the server has a site whose database has not responded recently.
    pub(crate) fn require_database(&self) -> Result<()> {
        self.config.site.as_ref().map_or(Ok(()), SiteState::require_database)
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Acquire)
    }

    /// The catalog as it is now.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        Arc::clone(&self.catalog.read())
    }

    /// The state of the connection `key`, which shares the memory budget of all that `caller` has.
    pub(crate) fn get_connection_state(&self, key: RateLimitKey, caller: &Caller) -> Arc<ConnectionState> {
        self.connections.get_or_create(key, |key| {
            self.memory_budgets.get_or_create(match key {
                RateLimitKey::Anonymous(address) => Principal::Visitor(*address),
                RateLimitKey::Connection(_) | RateLimitKey::User(_) => Principal::User(caller.id().clone()),
            })
        })
    }

    /// The peer for a caller that is anonymous or was authenticated by the host.
    pub(crate) fn create_peer(&self, key: RateLimitKey, caller: Caller) -> Peer {
        let connection_state = self.get_connection_state(key, &caller);
        connection_state.record_use(self.config.clock.now());
        Peer { caller, connection_state, handshake: None, token: None }
    }

    /// Tells every session in this process.
    pub(crate) fn broadcast(&self, event: &SessionEvent) {
        self.connections.all().iter().for_each(|connection_state| connection_state.notify_sessions(event));
    }

    /// Runs the future that `make` builds on the server's own thread for such work.
    pub(crate) fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        make: impl FnOnce() -> F + Send + 'static,
    ) -> Result<()> {
        let started = self
            .background_arbiter
            .get()
            .is_some_and(|arbiter| arbiter.spawn_fn(|| drop(actix::spawn(make()))));
        started.then_some(()).ok_or_else(Error::shutting_down)
    }

    /// The name and counters of each supervised actor.
    pub(crate) fn list_actors(&self) -> Vec<(&'static str, &ActorStats)> {
        let mut actors = vec![("registry", &*self.registry.stats), ("expiry", &*self.expiry.stats)];
        actors.extend(self.config.site.iter().flat_map(SiteState::list_actors));
        actors.extend(self.config.jobs.iter().map(|job| (job.name, &*job.actor.stats)));
        actors
    }
}
