//! Replies and refusals as HTTP responses.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{
        StatusCode,
        header::{self, HeaderValue},
    },
};

use crate::{
    access::Permissions,
    dispatch::{Reply, ReplyStatus},
    handler::Outgoing,
    http::{body::BodyError, client::get_requested_site_url, response_body},
    protocol::{Id, RpcError, RpcErrorCode, write},
    state::ServerState,
};

/// Why a request was not dispatched.
pub(super) enum HttpRejection {
    /// It has no identity. `true` if it brought a token.
    Unauthenticated(bool),
    Status(StatusCode, String),
    Rpc(Option<Id>, RpcError),
}

impl From<BodyError> for HttpRejection {
    fn from(BodyError(status, message): BodyError) -> Self {
        Self::Status(status, message)
    }
}

#[derive(Clone, Copy)]
pub(super) struct McpResponder<'a> {
    pub(super) server_state: &'a std::sync::Arc<ServerState>,
    pub(super) request: &'a HttpRequest,
}

impl McpResponder<'_> {
    pub(super) fn refuse(self, refusal: HttpRejection) -> HttpResponse {
        let error = |code, message: &str| write::encode_error(None, &RpcError::new(code, message)).into();
        match refusal {
            HttpRejection::Rpc(id, error) => self.reply(Reply::refusal(id.as_ref(), &error)),
            HttpRejection::Status(status, message) => {
                build_json_response(status, error(RpcErrorCode::INVALID_REQUEST, &message))
            }
            HttpRejection::Unauthenticated(true) => {
                self.reply(Reply::refusal(None, &RpcError::connection_ended()))
            }
            HttpRejection::Unauthenticated(false) => self.add_auth_challenge(
                build_json_response(
                    StatusCode::UNAUTHORIZED,
                    error(RpcErrorCode::UNAUTHORIZED, "Sign in to use this server."),
                ),
                None,
                None,
            ),
        }
    }

    pub(super) fn reply(self, Reply { message, status }: Reply) -> HttpResponse {
        let build_response = |status| build_json_response(status, message);
        let (error, is_strict) = match status {
            ReplyStatus::Served => return build_response(StatusCode::OK),
            ReplyStatus::SignIn => {
                return self.add_auth_challenge(build_response(StatusCode::UNAUTHORIZED), None, None);
            }
            ReplyStatus::StepUp(scope) => {
                return self.add_auth_challenge(
                    build_response(StatusCode::FORBIDDEN),
                    Some("insufficient_scope"),
                    Some(&scope),
                );
            }
            ReplyStatus::Refused(error) => (error, None),
            // The older revisions send a request's error with status 200, and take 404 for a lost session.
            ReplyStatus::Failed(error, revision) => (error, Some(revision.is_modern())),
        };
        let status = match (error.code, is_strict) {
            (RpcErrorCode::UNAUTHORIZED, _) => {
                return self.add_auth_challenge(
                    build_response(StatusCode::UNAUTHORIZED),
                    Some("invalid_token"),
                    None,
                );
            }
            (RpcErrorCode::TOO_MANY, _) => StatusCode::TOO_MANY_REQUESTS,
            (RpcErrorCode::UNAVAILABLE, _) => StatusCode::SERVICE_UNAVAILABLE,
            (RpcErrorCode::METHOD_NOT_FOUND, Some(true)) => StatusCode::NOT_FOUND,
            (RpcErrorCode::MISSING_CAPABILITY, Some(true)) | (_, None) => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        let mut response = build_response(status);
        if matches!(error.code, RpcErrorCode::TOO_MANY | RpcErrorCode::UNAVAILABLE) {
            let seconds = error.data.and_then(|data| data.get("retryAfterSeconds")?.as_u64());
            response.headers_mut().insert(header::RETRY_AFTER, seconds.unwrap_or(1).into());
        }
        response
    }

    fn add_auth_challenge(
        self,
        mut response: HttpResponse,
        error: Option<&str>,
        scope: Option<&Permissions>,
    ) -> HttpResponse {
        let challenge = self.server_state.build_challenge(
            &get_requested_site_url(self.request, &self.server_state.url),
            error,
            scope,
        );
        if let Ok(challenge) = HeaderValue::try_from(challenge) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

pub(super) fn build_json_response(status: StatusCode, message: Outgoing) -> HttpResponse {
    let mut response = HttpResponse::with_body(status, response_body::build_body(message));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
