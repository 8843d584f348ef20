//! Subscriptions: the client's notification filters, and the notifications that match them.

use std::{collections::BTreeSet, rc::Rc, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Context, DispatchError, MethodResult, ResultType, RunRequest};
use crate::{
    access::Caller,
    error::Error,
    handler::{Call, CallOrigin, CatalogItemKind},
    protocol::{
        Capabilities, Id, Method, NegotiatedProtocol, Request, Revision, RpcError, RpcErrorCode,
        write::{self, Members},
    },
    state::{ConnectionState, Peer, PermitKind, ServerState, SubscribedResource, SubscribedResources},
};

/// For one subscription, or one session of an older revision.
const MAX_SUBSCRIBED_URIS: usize = 1000;
const MAX_URI_BYTES: usize = 2048;

#[derive(Clone)]
pub(crate) struct Subscription {
    /// The id of its `subscriptions/listen`. A session of an older revision has none.
    pub(crate) id: Option<Id>,
    filter: NotificationFilter,
    resources: SubscribedResources,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct NotificationFilter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    resource_subscriptions: BTreeSet<String>,
}

/// What a resource's handler answers one caller.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readability {
    Readable,
    NotFound,
    Refused,
    /// The handler failed, or the server was too busy.
    Unknown,
}

/// Reads `uri` as `caller`, and discards the contents. Only its handler knows who may see a resource.
pub(crate) fn check_readability(
    run_request: RunRequest,
    server_state: &Arc<ServerState>,
    caller: &Caller,
    connection_state: &Arc<ConnectionState>,
    uri: &str,
) -> impl Future<Output = Readability> + use<> {
    let is_served = uri.len() <= MAX_URI_BYTES
        && server_state.catalog().resource(uri).is_some_and(|resource| resource.about.allows(caller));
    let exchange = is_served.then(|| {
        // This revision has an error code of its own for a missing resource.
        let terms =
            NegotiatedProtocol { revision: Revision::V2025_11_25, capabilities: Capabilities::default() };
        let request = Request::resource_read(uri);
        let call = Call::new(
            Arc::clone(&server_state.environment),
            caller.clone(),
            connection_state.memory_budget.clone(),
            request,
            terms,
            CallOrigin::Client,
            None,
        );
        run_request(
            server_state,
            call,
            None,
            Rc::new(connection_state.force_acquire_permit(PermitKind::Call).0),
        )
    });
    async move {
        let Some(exchange) = exchange else { return Readability::Refused };
        match exchange.await.result.map_err(|error| error.code) {
            Ok(MethodResult::Complete(_)) => Readability::Readable,
            Err(RpcErrorCode::RESOURCE_NOT_FOUND) => Readability::NotFound,
            Ok(_) | Err(RpcErrorCode::FORBIDDEN | RpcErrorCode::INVALID_PARAMS) => Readability::Refused,
            Err(_) => Readability::Unknown,
        }
    }
}

fn build_subscribed_resource(
    connection_state: &ConnectionState,
    uri: &str,
    readability: Readability,
) -> Result<SubscribedResource, RpcError> {
    // The URI is in the filter, the map, the queue of updates and one notification.
    let reservation = connection_state.reserve_memory(4 * uri.len() + 1024)?;
    Ok(SubscribedResource {
        is_readable: readability == Readability::Readable,
        _reservation: Arc::new(reservation),
    })
}

fn build_uri_limit_error() -> RpcError {
    RpcError::invalid_params(format!("At most {MAX_SUBSCRIBED_URIS} resources can be subscribed to at once."))
}

/// `subscriptions/listen`. What the caller may not read is left out of the acknowledgement.
pub(super) async fn open_subscription(
    Context { server_state, call, connection_state, run_request, .. }: &Context<'_>,
) -> Result<Subscription, DispatchError> {
    #[derive(Deserialize)]
    struct Params {
        notifications: NotificationFilter,
    }
    let Params { notifications: mut filter } = call.request().params()?;
    if filter.resource_subscriptions.len() > MAX_SUBSCRIBED_URIS {
        return Err(build_uri_limit_error().into());
    }
    let mut resources = SubscribedResources::new();
    for uri in &filter.resource_subscriptions {
        let readability =
            check_readability(*run_request, server_state, call.caller(), connection_state, uri).await;
        if readability != Readability::Refused {
            resources.insert(uri.clone(), build_subscribed_resource(connection_state, uri, readability)?);
        }
    }
    filter.resource_subscriptions.retain(|uri| resources.contains_key(uri));
    Ok(Subscription { id: Some(call.request().id.clone()), filter, resources })
}

/// `resources/subscribe` and `resources/unsubscribe`, of the older revisions.
pub(super) async fn update_resource_subscription(
    Context { server_state, call, connection_state, run_request, session, .. }: &Context<'_>,
) -> Result<Members, DispatchError> {
    let uri = call.request().target()?;
    let session = session.unwrap_or_default();
    if call.request().method == Method::Unsubscribe {
        connection_state.update_preferences(session, |preferences| preferences.resources.remove(uri));
        return Ok(Members::default());
    }
    let readability =
        check_readability(*run_request, server_state, call.caller(), connection_state, uri).await;
    if readability == Readability::Refused {
        return Err(Error::not_found("Resource not found").into());
    }
    let resource = build_subscribed_resource(connection_state, uri, readability)?;
    connection_state.update_preferences(session, |preferences| {
        (preferences.resources.len() < MAX_SUBSCRIBED_URIS)
            .then(|| preferences.resources.insert(uri.to_owned(), resource))
            .ok_or_else(build_uri_limit_error)
    })?;
    Ok(Members::default())
}

impl Subscription {
    /// A session of an older revision is notified of every list change, and of the resources that it subscribes to.
    pub(crate) fn of_session() -> Self {
        let filter = NotificationFilter {
            tools_list_changed: true,
            prompts_list_changed: true,
            resources_list_changed: true,
            ..NotificationFilter::default()
        };
        Self { id: None, filter, resources: SubscribedResources::new() }
    }

    fn build_meta(&self) -> Option<Value> {
        self.id.as_ref().map(|id| serde_json::json!({ "io.modelcontextprotocol/subscriptionId": id }))
    }

    fn build_notification(&self, method: &str, member: Option<(&str, Value)>) -> Bytes {
        let members = self.build_meta().map(|meta| ("_meta", meta)).into_iter().chain(member);
        write::encode_notification(
            method,
            members.map(|(key, value)| (key.to_owned(), value)).collect::<Map<_, _>>().into(),
        )
    }

    pub(crate) fn build_acknowledgement(&self) -> Option<Bytes> {
        let filter = ("notifications", serde_json::json!(self.filter));
        self.id
            .as_ref()
            .map(|_| self.build_notification("notifications/subscriptions/acknowledged", Some(filter)))
    }

    /// The response that ends it gracefully.
    pub(crate) fn build_closing_response(&self, server_state: &ServerState) -> Option<Bytes> {
        let meta = Members::from_object(&self.build_meta()?);
        let id = self.id.as_ref()?;
        let revision = Revision::V2026_07_28;
        Some(
            server_state
                .build_response(id, revision, ResultType::Complete, Members::default(), &meta)
                .joined(),
        )
    }

    pub(crate) fn build_list_changed_notification(&self, kind: CatalogItemKind) -> Option<Bytes> {
        let is_subscribed = match kind {
            CatalogItemKind::Tool => self.filter.tools_list_changed,
            CatalogItemKind::Resource => self.filter.resources_list_changed,
            CatalogItemKind::Prompt => self.filter.prompts_list_changed,
        };
        is_subscribed.then(|| self.build_notification(&format!("notifications/{kind}s/list_changed"), None))
    }

    /// Runs `work` on the resources that it subscribes to. Those of a session outlast its streams.
    fn with_resources<T>(
        &mut self,
        peer: &Peer,
        work: impl FnOnce(&mut SubscribedResources) -> T,
    ) -> Option<T> {
        if self.id.is_some() {
            return Some(work(&mut self.resources));
        }
        let session = peer.handshake.as_ref().map_or("", |handshake| &handshake.session);
        peer.connection_state.with_preferences(session, |preferences| work(&mut preferences.resources))
    }

    /// Those of `uris` that it subscribes to.
    pub(crate) fn select_subscribed(&mut self, peer: &Peer, uris: &[String]) -> Vec<String> {
        self.with_resources(peer, |resources| {
            uris.iter().filter(|uri| resources.contains_key(*uri)).cloned().collect()
        })
        .unwrap_or_default()
    }

    /// The notification that `uri` was updated, if the client can read it or it has just disappeared.
    pub(crate) fn report_update(
        &mut self,
        peer: &Peer,
        uri: &str,
        readability: Readability,
    ) -> Option<Bytes> {
        let is_reported = self.with_resources(peer, |resources| {
            let Some(SubscribedResource { is_readable, .. }) = resources.get_mut(uri) else { return false };
            let was_readable = *is_readable;
            if readability != Readability::Unknown {
                *is_readable = readability == Readability::Readable;
            }
            match readability {
                Readability::Readable => true,
                Readability::NotFound | Readability::Unknown => was_readable,
                Readability::Refused => false,
            }
        })?;
        is_reported
            .then(|| self.build_notification("notifications/resources/updated", Some(("uri", uri.into()))))
    }
}
