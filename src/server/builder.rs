//! [`Builder`]: the configuration that is fixed before a server starts.

use std::sync::Arc;

use super::{Mandate, MandateHandle, manual};
use crate::{
    access::Permissions,
    actors::{self, ChildSpec, ExpiryActor, Job, RegistryActor},
    clock::Clock,
    error::{Result, catch_panic},
    handler::{Environment, Item, discover_items},
    settings::Settings,
    state::{ServerConfig, ServerInfo, ServerState},
    tasks::Store,
};

/// Sets up a [`Mandate`]. By default it has every item that the macros declared anywhere in the
/// program, and the default [`Settings`].
#[must_use]
pub struct Builder {
    pub(super) parts: ServerConfig,
    items: Vec<Item>,
    environment: Environment,
    roots: Option<Vec<String>>,
    pub(super) children: Vec<ChildSpec>,
}

impl Builder {
    pub(super) fn new(name: String, version: String) -> Self {
        let parts = ServerConfig {
            info: ServerInfo { name, version, instructions: None },
            settings: Settings::default(),
            clock: Clock::default(),
            tasks: Store::in_memory(),
            public_permissions: Permissions::default(),
            site: None,
            jobs: Vec::new(),
        };
        let children = vec![ChildSpec::of::<RegistryActor>(), ChildSpec::of::<ExpiryActor>()];
        Self { parts, items: Vec::new(), environment: Environment::default(), roots: None, children }
    }

    /// Uses these settings. The library never reads the environment implicitly: see [`Settings::from_env`].
    pub fn settings(mut self, settings: Settings) -> Self {
        self.parts.settings = settings;
        self
    }

    /// Tells agents how to use the server.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.parts.info.instructions = Some(instructions.into());
        self
    }

    /// Discovers items only in these modules and below, such as `[module_path!()]` or
    /// `["shop::admin"]`. With none, nothing is discovered.
    pub fn discover<'a>(mut self, modules: impl IntoIterator<Item = &'a str>) -> Self {
        self.roots = Some(modules.into_iter().map(str::to_owned).collect());
        self
    }

    /// Adds a tool, resource or prompt by hand.
    pub fn with(mut self, item: impl Into<Item>) -> Self {
        self.items.push(item.into());
        self
    }

    /// Offers Mandate's own manual as the resources `mandate://docs/…`.
    pub fn with_manual(self) -> Self {
        manual::build_manual_resources().fold(self, Self::with)
    }

    /// Gives handlers `value`, as a parameter of the type [`State<T>`](crate::State) or `web::Data<T>`.
    pub fn state<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.data(actix_web::web::Data::new(value))
    }

    /// Like [`state`](Self::state), for a value that the app's routes share.
    pub fn data<T: Send + Sync + 'static>(mut self, value: actix_web::web::Data<T>) -> Self {
        self.environment.insert(value.into_inner());
        self
    }

    /// What callers with no identity may do, if [`Settings::http_public`] lets them in. Without this
    /// they can use only what names no permission.
    pub fn public_permissions(mut self, permissions: impl Into<Permissions>) -> Self {
        self.parts.public_permissions = permissions.into();
        self
    }

    /// Runs `job` in the background, under supervision, until the server shuts down.
    pub fn add_job(mut self, job: Job) -> Self {
        let (handle, child) = job.into_child();
        self.parts.jobs.push(handle);
        self.children.push(child);
        self
    }

    /// Starts the server's actors, on a thread of their own. Fails if an item's declaration is wrong,
    /// if two items have one name, or if one of [`Settings::discovery_paths`] has none.
    pub fn build(self) -> Result<Mandate> {
        let Self { parts, items, mut environment, roots, children } = self;
        // Metrics are labelled by these names.
        let mut actor_names = std::collections::HashSet::new();
        if let Some(ChildSpec { name, .. }) = children.iter().find(|child| !actor_names.insert(child.name)) {
            return Err(crate::Error::invalid(format!(
                "The job name `{name}` is used twice, or is an actor's."
            )));
        }
        let declared = discover_items(roots.as_deref(), &parts.settings.discovery_paths)?;
        // Building an item runs the host's `JsonSchema` code.
        let catalog = catch_panic(|| actors::build_catalog(declared.chain(items), parts.site.as_ref()))?;
        let url = parts.settings.site_url()?;
        let mandate = Mandate(Arc::new_cyclic(|handle| {
            environment.insert(Arc::new(handle.clone()));
            MandateHandle(Arc::new(ServerState::new(parts, catalog, url, environment)))
        }));
        actors::start_supervisor(mandate.server_state(), children).map(|()| mandate)
    }
}
