//! Media types by file name, and the response headers that make files safe to serve.

/// The media type of a file, by its name.
pub(crate) fn media_type(name: &str) -> &'static str {
    mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream")
}

/// The headers with which a file cannot run script on the site's origin, whatever is in it: its
/// type is never sniffed, it opens in a sandbox, and only media opens in the browser at all.
pub(crate) fn build_file_headers(name: &str) -> [(&'static str, &'static str); 4] {
    let media_type = media_type(name);
    let inline = ["image/", "audio/", "video/", "text/plain"].iter().any(|kind| media_type.starts_with(kind));
    [
        ("content-type", if media_type.contains("script") { "application/octet-stream" } else { media_type }),
        ("x-content-type-options", "nosniff"),
        (
            "content-security-policy",
            "sandbox; default-src 'none'; media-src 'self'; style-src 'unsafe-inline'",
        ),
        ("content-disposition", if inline { "inline" } else { "attachment" }),
    ]
}
