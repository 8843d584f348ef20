//! Serves a change set's built site.

use actix_web::{HttpResponse, http::header, web::Path};
use mandate::{Error, Result, panel::UserContext};

use crate::{
    build::{Preview, PreviewResponse, request_build},
    content::{ChangeSet, ChangeSetId},
    panel::get_content_db,
};

/// A preview is on the Panel's origin, so that its styles and pictures need the same sign-in as its pages. So it runs no
/// script, and sends no form.
const PREVIEW_POLICY: &str = "sandbox allow-same-origin allow-popups allow-downloads; default-src 'none'; script-src 'none'; \
    style-src * 'unsafe-inline' data:; img-src * data:; font-src * data:; media-src *; form-action 'none'; frame-ancestors 'none'";

pub(in crate::panel) async fn show_preview(
    person: UserContext,
    path: Path<(ChangeSetId, String)>,
) -> Result<HttpResponse> {
    let (id, _) = path.into_inner();
    // The router has decoded its own copy.
    let raw_path = person.get_request().uri().path().split_once(&format!("/{id}/preview/"));
    let relative_path = raw_path.map(|(_, rest)| rest.to_owned()).unwrap_or_default();
    let content_db = get_content_db(&person)?;
    let site = content_db.site.clone();
    let loaded = content_db.compute(Some(id.clone()), move |conn, view| {
        let set = ChangeSet::get(conn, view.caller(), &id)?;
        let response = Preview::load(conn, &site, &view, &set)?
            .map(|preview| preview.respond(&relative_path))
            .transpose()?;
        Ok((set, response))
    });
    match loaded.await? {
        (_, Some(PreviewResponse::Redirect(path))) => {
            Ok(HttpResponse::Found().insert_header((header::LOCATION, path)).finish())
        }
        (_, Some(PreviewResponse::File { media_type, bytes })) => Ok(HttpResponse::Ok()
            .content_type(media_type)
            .insert_header((header::CONTENT_SECURITY_POLICY, PREVIEW_POLICY))
            .insert_header((header::REFERRER_POLICY, "no-referrer"))
            .body(bytes)),
        (set, None) => {
            request_build(&content_db, set).await?;
            Err(Error::conflict(
                "These changes have no passed build yet. Their review page shows the state of the build.",
            ))
        }
    }
}
