//! An [`Error`] as a JSON response.

use actix_web::{
    HttpResponse, ResponseError,
    http::{StatusCode, header},
};
use serde_json::json;

use crate::error::{Error, ErrorKind, log};

impl ResponseError for Error {
    fn status_code(&self) -> StatusCode {
        match self.kind() {
            ErrorKind::Invalid if self.fields().is_some() => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::TooMany => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        if matches!(self.kind(), ErrorKind::TooMany | ErrorKind::Unavailable) {
            response.insert_header((header::RETRY_AFTER, "1"));
        }
        match (self.fields(), self.public_message()) {
            (Some(fields), _) => response.json(fields),
            (None, Some(message)) => response.json(json!({ "error": message })),
            (None, None) => {
                log!(error, error = %self, "a request failed");
                response.json(json!({ "error": "Internal error" }))
            }
        }
    }
}
