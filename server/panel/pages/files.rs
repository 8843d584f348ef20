//! Files by revision, pending ones included, for those who may see them.

use actix_web::{HttpRequest, HttpResponse, http::header, web::Path};
use mandate::{ErrorKind, Result, panel::UserContext};

use crate::{
    content::{self, Entry, RevisionId},
    public_site::build_file_response,
};

/// A revision is immutable, so a browser may cache it for ten minutes.
const CACHE_POLICY: &str = "private, max-age=600";

async fn load_file_entry(person: &UserContext, revision: RevisionId) -> Result<Entry> {
    person
        .read(move |conn, _, account| content::load_file_at_revision(conn, &account.caller(), &revision))
        .await
}

pub(in crate::panel) async fn serve_original(
    request: HttpRequest,
    person: UserContext,
    revision: Path<RevisionId>,
) -> Result<HttpResponse> {
    build_file_response(
        &request,
        person.site(),
        &load_file_entry(&person, revision.into_inner()).await?,
        CACHE_POLICY,
    )
}

pub(in crate::panel) async fn serve_thumbnail(
    request: HttpRequest,
    person: UserContext,
    revision: Path<RevisionId>,
) -> Result<HttpResponse> {
    let entry = load_file_entry(&person, revision.into_inner()).await?;
    let image_entry = entry.clone();
    let budget = person.get_memory_budget()?;
    let db = person.get_user_db();
    match db.compute(move |conn| content::create_thumbnail(conn, &budget, &image_entry, 320)).await {
        Ok((thumbnail_bytes, media_type)) => Ok(HttpResponse::Ok()
            .content_type(media_type)
            .insert_header((header::CACHE_CONTROL, CACHE_POLICY))
            .body(thumbnail_bytes)),
        // The browser knows more formats, such as SVG and AVIF.
        Err(error) if error.kind() == ErrorKind::Invalid => {
            build_file_response(&request, person.site(), &entry, CACHE_POLICY)
        }
        Err(error) => Err(error),
    }
}
