//! Counts the Panel's forms and responses against the memory budget of their user or visitor.

use actix_web::{
    HttpMessage, HttpRequest,
    body::{BodySize, BoxBody, MessageBody},
    dev::ServiceResponse,
    web::Data,
};

use crate::{
    access::{Principal, UserId},
    error::{Error, Result},
    handler::Outgoing,
    http::{
        client,
        response_body::{self, CHUNK_BYTES, ReservedBody},
    },
    memory::{MemoryBudget, MemoryReservation},
    server::Mandate,
};

/// What a streamed response is taken to hold at one time.
const STREAM_BUFFER_BYTES: usize = 512 << 10;

/// In a request's extensions, once its sign-in has been looked up.
pub(super) struct SignedInUser(pub(super) UserId);

/// In a request's extensions: what stays reserved until its response is ready.
#[derive(Default)]
struct RequestReservations(Vec<MemoryReservation>);

pub(super) fn get_request_budget(request: &HttpRequest) -> Result<MemoryBudget> {
    let mandate = request.app_data::<Data<Mandate>>();
    let server_state =
        mandate.ok_or_else(|| Error::internal("the Panel is mounted without its server"))?.server_state();
    let user = request.extensions().get::<SignedInUser>().map(|user| Principal::User(user.0.clone()));
    let visitor =
        || Principal::Visitor(client::get_client_ip(request, &server_state.settings().trusted_proxies));
    Ok(server_state.memory_budgets.get_or_create(user.unwrap_or_else(visitor)))
}

/// Reserves `bytes` for as long as `request` is being handled.
pub(super) fn reserve_for_request(request: &HttpRequest, bytes: usize) -> Result<()> {
    let reservation = get_request_budget(request)?.reserve(bytes)?;
    request.extensions_mut().get_or_insert_with(RequestReservations::default).0.push(reservation);
    Ok(())
}

/// Makes a large response count until its client has read it. Past the budget, a request that changed nothing is refused.
pub(super) fn reserve_response_memory(response: ServiceResponse) -> ServiceResponse {
    response.request().extensions_mut().remove::<RequestReservations>();
    let length = match response.response().body().size() {
        BodySize::Sized(length) if length > CHUNK_BYTES as u64 => {
            usize::try_from(length).unwrap_or(usize::MAX)
        }
        BodySize::Stream => STREAM_BUFFER_BYTES,
        _ => return response,
    };
    let (request, response) = response.into_parts();
    let (head, body) = response.into_parts();
    let body = body.try_into_bytes();
    let held_bytes = if body.is_ok() { length } else { length.min(STREAM_BUFFER_BYTES) };
    let reserve = |budget: MemoryBudget| {
        if request.method().is_safe() {
            budget.reserve(held_bytes)
        } else {
            Ok(budget.force_reserve(held_bytes))
        }
    };
    let body = match (get_request_budget(&request).and_then(reserve), body) {
        (Err(error), _) => return ServiceResponse::from_err(error, request),
        (Ok(reservation), Ok(bytes)) => {
            response_body::build_body(Outgoing { reservations: vec![reservation], ..bytes.into() })
        }
        (Ok(reservation), Err(body)) => BoxBody::new(ReservedBody { body, _reservation: reservation }),
    };
    ServiceResponse::new(request, head.set_body(body))
}
