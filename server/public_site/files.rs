//! A file's bytes, a chunk at a time.

use actix_web::{
    HttpMessage, HttpRequest, HttpResponse,
    body::SizedStream,
    http::{
        StatusCode,
        header::{self, Range},
    },
    web::Bytes,
};
use futures_util::{StreamExt, stream};
use mandate::{Error, Result, Site};

use super::cache;
use crate::content::{CHUNK_BYTES, Entry, build_file_headers};

/// The file `entry`, with the headers that keep it from running script. A browser plays a video only
/// if it can ask for a range.
pub(crate) fn build_file_response(
    request: &HttpRequest,
    site: &Site,
    entry: &Entry,
    cache_control: &'static str,
) -> Result<HttpResponse> {
    let blob = entry.blob.clone().ok_or_else(|| Error::not_found("There is no such file."))?;
    let site = site.clone();
    let hash = blob.hash.clone();
    let size = blob.size;
    let mut response = HttpResponse::Ok();
    for header in build_file_headers(entry.path.name()).into_iter().chain([("accept-ranges", "bytes")]) {
        response.insert_header(header);
    }
    let is_same_file =
        request.headers().get(header::IF_RANGE).is_none_or(|tag| *tag == format!("\"{hash}\""));
    let (start, end) = match request.get_header().filter(|_| is_same_file) {
        Some(Range::Bytes(ranges)) if ranges.len() == 1 => {
            let Some((first, last)) = ranges.first().and_then(|range| range.to_satisfiable_range(size))
            else {
                return Ok(HttpResponse::RangeNotSatisfiable()
                    .insert_header((header::CONTENT_RANGE, format!("bytes */{size}")))
                    .finish());
            };
            response
                .status(StatusCode::PARTIAL_CONTENT)
                .insert_header((header::CONTENT_RANGE, format!("bytes {first}-{last}/{size}")));
            (first, last + 1)
        }
        _ => (0, size),
    };
    let chunks = stream::iter(start / CHUNK_BYTES..end.div_ceil(CHUNK_BYTES)).then(move |number| {
        let site = site.clone();
        let blob = blob.clone();
        async move {
            let chunk = Bytes::from(site.db().read(move |conn| blob.load_chunk(conn, number as i64)).await?);
            let within = |at: u64| (at.saturating_sub(number * CHUNK_BYTES) as usize).min(chunk.len());
            Ok::<_, actix_web::Error>(chunk.slice(within(start)..within(end)))
        }
    });
    cache::apply_etag(request, response.body(SizedStream::new(end - start, chunks)), &hash, cache_control)
}
