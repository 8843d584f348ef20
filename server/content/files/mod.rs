//! Uploads, and images scaled for viewing.

pub(super) mod geolocation;
pub(super) mod thumbnails;
pub(super) mod upload;
pub(super) mod upload_link;
