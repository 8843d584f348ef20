//! A result as the line that is sent, with what HTTP needs to know of it.

use serde_json::json;

use super::{FinishedRequest, MethodResult, ResultType, Subscription, request_state};
use crate::{
    access::Permissions,
    handler::{Call, Outgoing},
    memory::MemoryReservation,
    protocol::{
        Id, Method, Revision, RpcError, RpcErrorCode, ToolResult,
        write::{self, Line, Members},
    },
    settings::SiteUrl,
    state::{ServerState, SiteState},
};

/// A smaller reply is taken by the socket's buffers at once, and is not counted against the memory budget.
const MIN_RESERVED_REPLY_BYTES: usize = 32 << 10;

pub(crate) struct Reply {
    pub(crate) message: Outgoing,
    pub(crate) status: ReplyStatus,
}

pub(crate) enum ReplyStatus {
    Served,
    /// The request was rejected before dispatch.
    Refused(RpcError),
    /// It ran under this revision, and ended in an error.
    Failed(RpcError, Revision),
    /// The caller should sign in.
    SignIn,
    /// The caller should ask for these permissions.
    StepUp(Permissions),
}

impl Reply {
    pub(crate) fn refusal(id: Option<&Id>, error: &RpcError) -> Self {
        Self { message: write::encode_error(id, error).into(), status: ReplyStatus::Refused(error.clone()) }
    }
}

impl From<Reply> for Outgoing {
    fn from(reply: Reply) -> Self {
        reply.message
    }
}

impl ServerState {
    /// A `WWW-Authenticate` value, as in RFC 6750 and RFC 9728.
    pub(crate) fn build_challenge(
        &self,
        url: &SiteUrl,
        error: Option<&str>,
        scope: Option<&Permissions>,
    ) -> String {
        // A client that has no token yet asks for the `scope` of this challenge, if it has one.
        let default_scope =
            self.config.site.as_ref().filter(|_| error.is_none()).map(SiteState::get_default_scope);
        let scope = scope.or(default_scope.as_ref()).filter(|scope| !scope.is_empty());
        let metadata = self.has_oauth().then(|| url.join("/.well-known/oauth-protected-resource/mcp"));
        let scope = scope.map(Permissions::to_string);
        let parameters =
            [("error", error), ("scope", scope.as_deref()), ("resource_metadata", metadata.as_deref())];
        let given: Vec<_> = parameters
            .iter()
            .filter_map(|(name, value)| Some(format!(" {name}=\"{}\"", (*value)?)))
            .collect();
        format!("Bearer{}", given.join(","))
    }

    /// A response, with the members that every result of `revision` has.
    pub(super) fn build_response(
        &self,
        id: &Id,
        revision: Revision,
        kind: ResultType,
        members: Members,
        meta: &Members,
    ) -> Line {
        let (kind, signature) = if revision.is_modern() {
            (kind.member(), self.server_info_meta.text())
        } else {
            Default::default()
        };
        write::encode_result(id, kind, [signature, meta.text()], members)
    }
}

impl FinishedRequest {
    pub(crate) fn id(&self) -> &Id {
        &self.call.request().id
    }

    /// The subscription that the request opened, in place of a reply.
    pub(crate) fn subscription(&self) -> Option<&Subscription> {
        if let Ok(MethodResult::Listen(subscription)) = &self.result { Some(subscription) } else { None }
    }

    /// The reply, unless the client cancelled.
    pub(crate) fn into_reply(self, server_state: &ServerState) -> Option<Reply> {
        let Self { call, result, scope } = self;
        let request = call.request();
        let revision = call.terms().revision;
        let served = |kind, members| {
            (
                server_state.build_response(&request.id, revision, kind, members, &Members::default()),
                ReplyStatus::Served,
            )
        };
        let failed = |error| {
            (write::encode_error(Some(&request.id), &error).into(), ReplyStatus::Failed(error, revision))
        };
        let (line, status) = match result {
            Ok(MethodResult::Complete(members)) => served(ResultType::Complete, members),
            Ok(MethodResult::Task(members)) => served(ResultType::Task, members),
            Ok(MethodResult::Input(questions)) => {
                match request_state::sign_request_state(server_state, &call) {
                    Ok(state) => served(
                        ResultType::InputRequired,
                        Members::from_object(&json!({ "inputRequests": questions, "requestState": state })),
                    ),
                    Err(error) => failed(error),
                }
            }
            Ok(MethodResult::Challenge { permission, message }) => {
                let required_scope = call.caller().permissions() | &Permissions::from_scope(&permission);
                let (challenge, status) = if call.caller().is_anonymous() {
                    (server_state.build_challenge(&server_state.url, None, None), ReplyStatus::SignIn)
                } else {
                    (
                        server_state.build_challenge(
                            &server_state.url,
                            Some("insufficient_scope"),
                            Some(&required_scope),
                        ),
                        ReplyStatus::StepUp(required_scope),
                    )
                };
                // Some clients look for the challenge in the body, and others show only its text.
                let meta = json!({ "mcp/www_authenticate": [challenge] });
                let line = if request.method == Method::CallTool {
                    let members = ToolResult::error(message).into_members(revision, false);
                    server_state.build_response(
                        &request.id,
                        revision,
                        ResultType::Complete,
                        members,
                        &Members::from_object(&meta),
                    )
                } else {
                    write::encode_error(
                        Some(&request.id),
                        &RpcError::new(RpcErrorCode::FORBIDDEN, message).with_data(json!({ "_meta": meta })),
                    )
                    .into()
                };
                (line, status)
            }
            Ok(MethodResult::NoResponse | MethodResult::Listen(_)) => return None,
            Err(error) => failed(error),
        };
        let scopes = Vec::from_iter(scope);
        let (line, status, reservation) = match reserve_reply_memory(server_state, &call, line.len()) {
            Ok(reservation) => (line, status, reservation),
            Err(error) => {
                let (line, status) = failed(error);
                (line, status, None)
            }
        };
        Some(Reply { message: Outgoing { line, scopes, reservations: Vec::from_iter(reservation) }, status })
    }
}

/// Counts a reply of `length` bytes until its client has read it. Past the budget it is replaced by the error,
/// unless it reports a call that could not safely be repeated.
fn reserve_reply_memory(
    server_state: &ServerState,
    call: &Call,
    length: usize,
) -> Result<Option<MemoryReservation>, RpcError> {
    if length < MIN_RESERVED_REPLY_BYTES {
        return Ok(None);
    }
    let request = call.request();
    let can_rerun = |name| server_state.catalog().tool(name).is_some_and(|tool| tool.can_rerun());
    let budget = call.get_memory_budget();
    if request.method == Method::CallTool && !request.target.as_deref().is_some_and(can_rerun) {
        return Ok(Some(budget.force_reserve(length)));
    }
    budget.reserve(length).map(Some).map_err(|error| RpcError::overloaded(&error))
}
