//! Everything served over HTTP.

mod body;
pub(crate) mod client;
mod error;
mod health;
mod mcp;
#[cfg(feature = "oauth")]
mod mount;
#[cfg(feature = "oauth")]
mod oauth;
#[cfg(feature = "oauth")]
pub mod panel;
mod response_body;
mod valid;
