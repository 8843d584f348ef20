//! Reading forms, within limits of size and time.

use actix_web::{FromRequest, HttpRequest, dev::Payload, http::StatusCode, web::Bytes};
use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, de::DeserializeOwned};

use super::{PageContext, budget};
use crate::{
    error::{Error, ErrorKind, Result},
    http::body,
    site::Site,
};

/// Fits a long page from the editor; percent-encoding can triple its size.
const MAX_SIGNED_IN_FORM_BYTES: usize = 8 << 20;
const MAX_ANONYMOUS_FORM_BYTES: usize = 32 << 10;
/// Each field costs far more memory than the two bytes that it can be written in.
const MAX_FORM_FIELDS: usize = 20_000;
/// A form is held as its body, as fields, and as what its handler makes of those.
const MEMORY_PER_BODY_BYTE: usize = 4;

/// A posted form whose CSRF token has been checked. A repeated field fills a `Vec`, and
/// `Vec<(String, String)>` takes all fields, `csrf` among them.
pub struct Form<T>(pub T);

/// The content of a form that is only a button.
#[derive(Deserialize)]
pub struct NoFields {}

impl<T: DeserializeOwned> FromRequest for Form<T> {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let view = PageContext::resolve(request.clone());
        let payload = payload.take();
        Box::pin(async move {
            let view = view.await?;
            let limit =
                if view.signed_in().is_some() { MAX_SIGNED_IN_FORM_BYTES } else { MAX_ANONYMOUS_FORM_BYTES };
            let body = read_body(&view.request, view.site(), payload, limit).await?;
            if body.iter().filter(|byte| **byte == b'&').count() >= MAX_FORM_FIELDS {
                return Err(Error::new(
                    ErrorKind::TooLarge,
                    format!("A form has at most {MAX_FORM_FIELDS} fields."),
                ));
            }
            let token = url::form_urlencoded::parse(&body).find(|(name, _)| name == "csrf");
            view.check_csrf(&token.unwrap_or_default().1)?;
            parse_form(&body).map(Self)
        })
    }
}

/// Reads the fields of a form or a query.
pub fn parse_form<T: DeserializeOwned>(fields: &[u8]) -> Result<T> {
    // PostgreSQL cannot store or compare such text.
    if fields.contains(&0) || fields.windows(3).any(|escape| escape == b"%00") {
        return Err(Error::invalid("The request has a NUL character in it."));
    }
    serde_html_form::from_bytes(fields)
        .map_err(|error| Error::invalid(format!("The request is malformed: {error}.")))
}

/// A request's body, if it has at most `limit` bytes and arrives in time.
pub(crate) async fn read_body(
    request: &HttpRequest,
    site: &Site,
    payload: Payload,
    limit: usize,
) -> Result<Bytes> {
    let expected_bytes = body::get_declared_length(request).unwrap_or(limit);
    if expected_bytes <= limit {
        budget::reserve_for_request(request, expected_bytes * MEMORY_PER_BODY_BYTE)?;
    }
    let read = body::read_with_limits(request, payload, limit, site.settings().limits.body_time).await;
    read.map_err(|body::BodyError(status, reason)| {
        let too_large = status == StatusCode::PAYLOAD_TOO_LARGE;
        Error::new(if too_large { ErrorKind::TooLarge } else { ErrorKind::Invalid }, reason)
    })
}
