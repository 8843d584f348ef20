//! The headers of MCP: the revision, those that mirror the body, and the session id.

use std::borrow::Cow;

use actix_web::{
    HttpRequest,
    http::{
        StatusCode,
        header::{self, HeaderName, HeaderValue},
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::HttpRejection;
use crate::{
    access::Caller,
    protocol::{Handshake, Method, Request, Revision, RpcError, RpcErrorCode},
    state::{Peer, ServerState},
};

static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
static METHOD: HeaderName = HeaderName::from_static("mcp-method");
static NAME: HeaderName = HeaderName::from_static("mcp-name");
static SESSION: HeaderName = HeaderName::from_static("mcp-session-id");

fn build_mismatch_error(name: &HeaderName, fault: &str) -> RpcError {
    RpcError::new(RpcErrorCode::HEADER_MISMATCH, format!("Header mismatch: {name} {fault}."))
}

/// A header's text. One that is sent twice must say the same, or a proxy could act on the other.
fn get_header_text<'a>(request: &'a HttpRequest, name: &HeaderName) -> Result<Option<&'a str>, RpcError> {
    let mut values = request.headers().get_all(name);
    let Some(first) = values.next() else { return Ok(None) };
    if values.any(|other| other != first) {
        return Err(build_mismatch_error(name, "is sent twice, with different values"));
    }
    first
        .to_str()
        .map(|text| Some(text.trim()))
        .map_err(|_| build_mismatch_error(name, "has characters that are not allowed"))
}

/// The text of a header that may be sent as `=?base64?…?=`.
fn decode_header<'a>(request: &'a HttpRequest, name: &HeaderName) -> Result<Option<Cow<'a, str>>, RpcError> {
    let Some(text) = get_header_text(request, name)? else { return Ok(None) };
    let Some(encoded) = text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) else {
        return Ok(Some(text.into()));
    };
    let text = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.map(|text| Some(text.into())).ok_or_else(|| build_mismatch_error(name, "is not valid base64"))
}

fn compare_with_body(name: &HeaderName, sent: Option<&str>, body: Option<&str>) -> Result<(), RpcError> {
    match sent {
        _ if sent == body => Ok(()),
        None => Err(build_mismatch_error(name, "is missing")),
        Some(_) => Err(build_mismatch_error(name, "does not match the body")),
    }
}

/// The revision that the headers announce. Under one that mirrors the body in headers, they must
/// agree with `rpc_request`, the body's one request: a proxy may have routed or allowed it by them.
pub(super) fn validate_headers(
    server_state: &ServerState,
    request: &HttpRequest,
    rpc_request: Option<&Request>,
) -> Result<Option<Revision>, RpcError> {
    let version = get_header_text(request, &VERSION)?;
    let Some((rpc_request, stated)) =
        rpc_request.and_then(|rpc_request| Some((rpc_request, rpc_request.stated_revision()?)))
    else {
        let is_handshake = rpc_request.is_some_and(|rpc_request| rpc_request.method == Method::Initialize);
        return version.filter(|_| !is_handshake).map(Revision::parse).transpose();
    };
    compare_with_body(&VERSION, version, Some(stated))?;
    let revision = Revision::parse(stated)?;
    if revision.is_modern() {
        compare_with_body(&METHOD, get_header_text(request, &METHOD)?, Some(rpc_request.method.as_str()))?;
        if let Some(target) = rpc_request
            .target
            .as_deref()
            .filter(|_| !matches!(rpc_request.method, Method::Subscribe | Method::Unsubscribe))
        {
            compare_with_body(&NAME, decode_header(request, &NAME)?.as_deref(), Some(target))?;
        }
        if rpc_request.method == Method::CallTool {
            check_arguments(server_state, request, rpc_request)?;
        }
    }
    Ok(Some(revision))
}

fn check_arguments(
    server_state: &ServerState,
    request: &HttpRequest,
    call: &Request,
) -> Result<(), RpcError> {
    let catalog = server_state.catalog();
    let mirrors = catalog.mirrors(call.target()?);
    if mirrors.is_empty() {
        return Ok(());
    }
    let arguments: Value = serde_json::from_str(call.arguments.text()).unwrap_or_default();
    for mirror in mirrors {
        let sent = decode_header(request, &mirror.header)?;
        let value = mirror.extract_value(&arguments);
        let expected = match value {
            None | Some(Value::Null) => None,
            Some(Value::String(text)) => Some(text),
            Some(Value::Number(number))
                if sent.as_ref().is_some_and(|sent| sent.parse().ok() == number.as_f64()) =>
            {
                continue;
            }
            Some(other) => Some(other.to_string()),
        };
        compare_with_body(&mirror.header, sent.as_deref(), expected.as_deref())?;
    }
    Ok(())
}

/// Whether the client accepts an event stream. True if `Accept` is absent.
pub(super) fn accepts_stream(request: &HttpRequest) -> bool {
    let mut accepted =
        request.headers().get_all(header::ACCEPT).filter_map(|value| value.to_str().ok()).peekable();
    accepted.peek().is_none()
        || accepted.any(|types| ["text/event-stream", "text/*", "*/*"].iter().any(|one| types.contains(one)))
}

/// A session id is its handshake, signed for its user. It costs no memory and survives a restart.
pub(super) fn build_session_header(
    server_state: &ServerState,
    peer: &Peer,
) -> Option<(HeaderName, HeaderValue)> {
    let signed = server_state
        .session_signer
        .sign(&["session", peer.caller.id().as_str()], peer.handshake.as_ref()?)
        .ok()?;
    Some((SESSION.clone(), signed.try_into().ok()?))
}

/// The handshake of the request's session, if it names one. Another user's is not found.
pub(super) fn verify_session(
    server_state: &ServerState,
    request: &HttpRequest,
    caller: &Caller,
) -> Result<Option<Handshake>, HttpRejection> {
    let Some(id) = request.headers().get(&SESSION).filter(|id| !id.is_empty()) else { return Ok(None) };
    let handshake = id
        .to_str()
        .ok()
        .and_then(|id| server_state.session_signer.verify(&["session", caller.id().as_str()], id));
    handshake.map(Some).ok_or_else(|| {
        HttpRejection::Status(StatusCode::NOT_FOUND, "Session not found. Initialize again.".to_owned())
    })
}
