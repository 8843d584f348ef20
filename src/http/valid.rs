//! [`Valid`] and [`Json`] in actix-web routes.

use actix_web::{
    FromRequest, HttpRequest, HttpResponse, Responder, dev::Payload, error::InternalError, http::Method, web,
};
use futures_util::future::LocalBoxFuture;
use garde::Validate;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::body::{self, BodyError};
use crate::{
    error::{Error, ErrorKind},
    handler::{Json, Valid, read_valid},
    protocol::check_size,
    settings::Limits,
};

impl<T: DeserializeOwned + JsonSchema + Validate<Context: Default> + 'static> FromRequest for Valid<T> {
    type Error = actix_web::Error;
    type Future = LocalBoxFuture<'static, Result<Self, Self::Error>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let request = request.clone();
        let payload = payload.take();
        Box::pin(async move {
            if matches!(*request.method(), Method::GET | Method::HEAD) {
                // Each value is a string, and is converted as a client's stringified argument is.
                let query: Value = url::form_urlencoded::parse(request.query_string().as_bytes()).collect();
                return Ok(read_valid(&query.to_string())?);
            }
            let Limits { message_bytes, body_time, .. } = Limits::default();
            body::expect_json(&request)?;
            let bytes = body::read_with_limits(&request, payload, message_bytes, body_time).await?;
            let text = str::from_utf8(&bytes)
                .map_err(|error| Error::invalid(format!("The body is not UTF-8: {error}.")))?;
            check_size(text).map_err(|cause| Error::new(ErrorKind::TooLarge, cause))?;
            Ok(read_valid(text.trim_start_matches('\u{feff}'))?)
        })
    }
}

impl From<BodyError> for actix_web::Error {
    fn from(BodyError(status, message): BodyError) -> Self {
        let response = HttpResponse::build(status).json(json!({ "error": message }));
        InternalError::from_response(message, response).into()
    }
}

/// A function that returns [`Json`] can be a route as well as a tool.
impl<T: serde::Serialize> Responder for Json<T> {
    type Body = <web::Json<T> as Responder>::Body;

    fn respond_to(self, request: &HttpRequest) -> HttpResponse<Self::Body> {
        web::Json(self.0).respond_to(request)
    }
}
