//! What each method does. Both transports and all revisions come through here.

#[cfg_attr(not(feature = "oauth"), path = "no_approvals.rs")]
mod approvals;
mod finalize;
mod listen;
mod reply;
mod request_state;
mod tasks;

use std::{cell::OnceCell, collections::BTreeMap, rc::Rc, sync::Arc};

use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    error::Error,
    handler::{Call, Completion, Interruption, ScopeGuard, Stats, WireQuestion},
    protocol::{LogLevel, Method, Revision, RpcError, RpcErrorCode, TASKS_EXTENSION, write::Members},
    state::{ConnectionState, Permit, ServerState},
};

pub(crate) use self::{finalize::finalize_outcome, listen::check_readability};
pub(crate) use self::{
    listen::Subscription,
    reply::{Reply, ReplyStatus},
};

/// The spec's limit for one completion.
const MAX_COMPLETION_VALUES: usize = 100;

/// The context in which one request is dispatched.
pub(crate) struct Context<'a> {
    pub(crate) server_state: &'a Arc<ServerState>,
    pub(crate) call: &'a Call,
    pub(crate) connection_state: &'a Arc<ConnectionState>,
    pub(crate) session: Option<&'a str>,
    /// Those of the tool, once it is found.
    pub(crate) stats: OnceCell<Arc<Stats>>,
    pub(crate) run_request: RunRequest,
}

/// Runs a call in a request actor of its own, as a task or a subscription's check needs. The arguments after
/// the call are its session and its permit.
pub(crate) type RunRequest =
    fn(&Arc<ServerState>, Call, Option<String>, Rc<Permit>) -> LocalBoxFuture<'static, FinishedRequest>;

/// How a message ended. Its transactions are closed, and its scope lives on in here.
pub(crate) struct FinishedRequest {
    pub(crate) call: Call,
    pub(crate) result: Result<MethodResult, RpcError>,
    pub(crate) scope: Option<ScopeGuard>,
}

/// A message's result.
pub(crate) enum MethodResult {
    Complete(Members),
    /// The client is to call again with the answers to these.
    Input(BTreeMap<String, WireQuestion>),
    Task(Members),
    /// The stream that this opens is its answer.
    Listen(Box<Subscription>),
    /// The caller lacks this permission, or a sign-in, and can get it.
    Challenge {
        permission: String,
        message: String,
    },
    /// The client cancelled, and gets nothing.
    NoResponse,
}

pub(crate) enum DispatchError {
    Protocol(RpcError),
    Handler(Error),
}

impl From<RpcError> for DispatchError {
    fn from(error: RpcError) -> Self {
        Self::Protocol(error)
    }
}

impl From<Error> for DispatchError {
    fn from(error: Error) -> Self {
        Self::Handler(error)
    }
}

/// How a unit of work ended.
pub(crate) enum HandlerOutcome {
    Returned(Result<MethodResult, DispatchError>),
    Interrupted(Interruption),
}

pub(crate) async fn dispatch_request(context: &Context<'_>) -> Result<MethodResult, DispatchError> {
    let Context { server_state, call, .. } = *context;
    let request = call.request();
    if request.method != Method::CallTool {
        // Boxed, so that a tool call's future is no larger than it needs to be.
        return Box::pin(handle_other(context)).await;
    }
    let catalog = server_state.catalog();
    let name = request.target()?;
    let tool = catalog.tool(name).ok_or_else(|| build_unknown_item_error("tool", name))?;
    context.stats.get_or_init(|| Arc::clone(&tool.stats));
    request_state::restore_answers(server_state, call)?;
    Ok(MethodResult::Complete(tool.call(call).await?))
}

async fn handle_other(context: &Context<'_>) -> Result<MethodResult, DispatchError> {
    let Context { server_state, call, .. } = *context;
    let request = call.request();
    let revision = call.terms().revision;
    let members = match (&request.method, revision.is_modern()) {
        (Method::ListTools, _) => list_catalog_items(context, "tools").await?,
        (Method::ListResources, _) => list_catalog_items(context, "resources").await?,
        (Method::ListTemplates, _) => list_catalog_items(context, "resourceTemplates").await?,
        (Method::ListPrompts, _) => list_catalog_items(context, "prompts").await?,
        (Method::ReadResource, _) => {
            let catalog = server_state.catalog();
            let uri = request.target()?;
            let resource = catalog.resource(uri).ok_or_else(|| Error::not_found("Resource not found"))?;
            request_state::restore_answers(server_state, call)?;
            resource.read(uri, call).await?
        }
        (Method::GetPrompt, _) => {
            let catalog = server_state.catalog();
            let name = request.target()?;
            let prompt = catalog.prompt(name).ok_or_else(|| build_unknown_item_error("prompt", name))?;
            request_state::restore_answers(server_state, call)?;
            prompt.get(call).await?
        }
        (Method::Complete, _) => complete_argument(context).await?,
        (Method::Discover, true) | (Method::Initialize, false) => {
            build_initialize_result(server_state, revision)
        }
        (Method::Listen, true) => {
            return Ok(MethodResult::Listen(Box::new(listen::open_subscription(context).await?)));
        }
        (Method::GetTask, true) => tasks::get_task(context).await?,
        (Method::UpdateTask, true) => tasks::update_task(context).await?,
        (Method::CancelTask, true) => tasks::cancel_task(context).await?,
        (Method::Ping, false) => Members::default(),
        (Method::SetLevel, false) => set_level(context)?,
        (Method::Subscribe | Method::Unsubscribe, false) => {
            listen::update_resource_subscription(context).await?
        }
        (method, _) => {
            let message =
                format!("Method not found: {} under revision {}", method.as_str(), revision.as_str());
            return Err(RpcError::new(RpcErrorCode::METHOD_NOT_FOUND, message).into());
        }
    };
    Ok(MethodResult::Complete(members))
}

fn build_unknown_item_error(kind: &str, name: &str) -> RpcError {
    RpcError::invalid_params(format!("Unknown {kind}: {name}"))
}

/// The result of `server/discover` or `initialize`. Every kind of item is offered, since any can be
/// added while the server runs.
fn build_initialize_result(server_state: &ServerState, revision: Revision) -> Members {
    let info = &server_state.config.info;
    let mut capabilities = vec![
        ("tools", json!({ "listChanged": true })),
        ("resources", json!({ "listChanged": true, "subscribe": true })),
        ("prompts", json!({ "listChanged": true })),
        ("completions", json!({})),
        ("logging", json!({})),
    ];
    let mut members = if revision.is_modern() {
        capabilities.push(("extensions", json!({ TASKS_EXTENSION: {} })));
        vec![
            ("supportedVersions", json!(Revision::supported())),
            ("ttlMs", json!(60_000)),
            ("cacheScope", json!("public")),
        ]
    } else {
        vec![("protocolVersion", json!(revision.as_str())), ("serverInfo", info.implementation())]
    };
    members.push(("capabilities", capabilities.into_iter().collect()));
    members.extend(info.instructions.as_ref().map(|text| ("instructions", json!(text))));
    Members::from_object(&members.into_iter().collect::<Value>())
}

async fn list_catalog_items(
    Context { server_state, call, .. }: &Context<'_>,
    key: &'static str,
) -> Result<Members, DispatchError> {
    Ok(server_state.catalog().list(
        key,
        call.caller(),
        call.request().cursor.as_deref(),
        call.terms().revision,
    )?)
}

async fn complete_argument(
    Context { server_state, call, .. }: &Context<'_>,
) -> Result<Members, DispatchError> {
    #[derive(Deserialize)]
    struct Params {
        r#ref: Reference,
        argument: Argument,
        context: Option<Filled>,
    }
    #[derive(Deserialize)]
    #[serde(tag = "type")]
    enum Reference {
        #[serde(rename = "ref/prompt")]
        Prompt { name: String },
        #[serde(rename = "ref/resource")]
        Resource { uri: String },
    }
    #[derive(Deserialize)]
    struct Argument {
        name: String,
        value: String,
    }
    #[derive(Deserialize)]
    struct Filled {
        arguments: Option<BTreeMap<String, String>>,
    }

    let Params { r#ref, argument, context } = call.request().params()?;
    let catalog = server_state.catalog();
    let context = context.and_then(|filled| filled.arguments).unwrap_or_default();
    let completion = Completion { argument: argument.name, value: argument.value, context };
    let mut values = match &r#ref {
        Reference::Prompt { name } => {
            catalog
                .prompt(name)
                .ok_or_else(|| build_unknown_item_error("prompt", name))?
                .suggest(completion, call)
                .await?
        }
        Reference::Resource { uri } => {
            catalog
                .resource_declared_as(uri)
                .ok_or_else(|| build_unknown_item_error("resource", uri))?
                .suggest(completion, call)
                .await?
        }
    };
    let total = values.len();
    values.truncate(MAX_COMPLETION_VALUES);
    Ok(Members::from_object(
        &json!({ "completion": { "values": values, "total": total, "hasMore": total > MAX_COMPLETION_VALUES } }),
    ))
}

fn set_level(context: &Context<'_>) -> Result<Members, RpcError> {
    #[derive(Deserialize)]
    struct Params {
        level: LogLevel,
    }
    let Params { level } = context.call.request().params()?;
    context.connection_state.update_preferences(context.session.unwrap_or_default(), |preferences| {
        preferences.log_level = Some(level)
    });
    Ok(Members::default())
}

/// The `resultType` of a response.
#[derive(Clone, Copy)]
enum ResultType {
    Complete,
    InputRequired,
    Task,
}

impl ResultType {
    fn member(self) -> &'static [u8] {
        match self {
            Self::Complete => br#""resultType":"complete""#,
            Self::InputRequired => br#""resultType":"input_required""#,
            Self::Task => br#""resultType":"task""#,
        }
    }
}
