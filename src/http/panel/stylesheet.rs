//! The Panel's one stylesheet.

use std::sync::LazyLock;

use actix_web::{HttpResponse, http::header};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::secret::SecretHash;

const STYLESHEET: &str = include_str!("../../../assets/panel.css");

/// Has a hash of the content, so that the response can be cached without expiry.
pub(super) static STYLESHEET_PATH: LazyLock<String> = LazyLock::new(|| {
    format!("/panel/style.css?v={:.10}", URL_SAFE_NO_PAD.encode(SecretHash::of(STYLESHEET).as_bytes()))
});

pub(super) async fn send_stylesheet() -> HttpResponse {
    HttpResponse::Ok()
        .content_type("text/css; charset=utf-8")
        .insert_header((header::CACHE_CONTROL, "public, max-age=31536000, immutable"))
        .body(STYLESHEET)
}
