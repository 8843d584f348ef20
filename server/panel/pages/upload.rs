//! Receiving files: from a person in the Panel, and at an agent's upload link.

use actix_multipart::Multipart;
use actix_web::{
    HttpMessage, HttpRequest, HttpResponse,
    http::header::ContentLength,
    web::{Bytes, Data, Path, Payload, Query},
};
use askama::Template;
use futures_util::{Stream, StreamExt};
use mandate::{
    Error, Mandate, MemoryReservation, Result, Site,
    panel::{PageContext, UserContext},
};
use serde_json::json;

use super::structure::stage_and_redirect;
use crate::{
    content::{self, ContentDb, Edit, MAX_FILE_BYTES, UploadLink, file_too_large_error},
    panel::{get_content_db, query::ItemQuery},
};

/// What a multipart form has beside its file.
const MAX_FORM_OVERHEAD_BYTES: usize = 16 << 10;

/// An upload that has room in its user's quota and memory budget, before any of its body is read.
struct AdmittedUpload {
    site: Site,
    /// The length of the request's body, or else the most that a file can have.
    max_bytes: usize,
    _reservation: MemoryReservation,
}

impl AdmittedUpload {
    /// The request's body is the file, and up to `overhead_bytes` more.
    async fn admit(request: &HttpRequest, content_db: &ContentDb, overhead_bytes: usize) -> Result<Self> {
        let declared_bytes = request.get_header::<ContentLength>().map(|length| length.0);
        let max_bytes = declared_bytes.unwrap_or(MAX_FILE_BYTES as usize);
        if max_bytes > MAX_FILE_BYTES as usize + overhead_bytes {
            return Err(file_too_large_error());
        }
        let ContentDb { site, caller, .. } = content_db.clone();
        let min_bytes = declared_bytes.unwrap_or(0).saturating_sub(overhead_bytes);
        content_db.db.read(move |conn| content::check_quota(conn, &site, caller.id(), min_bytes)).await?;
        // Removing a photo's position makes a copy.
        let reservation = content_db.memory_budget.reserve(2 * max_bytes)?;
        Ok(Self { site: content_db.site.clone(), max_bytes, _reservation: reservation })
    }

    /// Reads the next item of `body`, with the `body_time` timeout.
    async fn read_next_chunk<T, E>(
        &self,
        body: &mut (impl Stream<Item = Result<T, E>> + Unpin),
    ) -> Result<Option<T>> {
        let chunk = tokio::time::timeout(self.site.settings().limits.body_time, body.next()).await;
        let chunk = chunk.map_err(|_| Error::invalid("The upload stalled."))?;
        chunk.transpose().map_err(|_| Error::invalid("The upload was cut off, or is not a file."))
    }

    async fn read_file<E>(&self, mut body: impl Stream<Item = Result<Bytes, E>> + Unpin) -> Result<Bytes> {
        let mut file = Vec::with_capacity(self.max_bytes);
        while let Some(bytes) = self.read_next_chunk(&mut body).await? {
            if file.len() + bytes.len() > MAX_FILE_BYTES as usize {
                return Err(file_too_large_error());
            }
            file.extend_from_slice(&bytes);
        }
        Ok(file.into())
    }

    /// A form's next field, which must be a file: its name and its bytes.
    async fn read_file_field(&self, form: &mut Multipart) -> Result<(String, Bytes)> {
        let missing = || Error::invalid("Choose a file.");
        let field = self.read_next_chunk(form).await?.ok_or_else(missing)?;
        let name = field
            .content_disposition()
            .and_then(|header| header.get_filename())
            .filter(|name| !name.is_empty());
        Ok((name.ok_or_else(missing)?.to_owned(), self.read_file(field).await?))
    }
}

pub(in crate::panel) async fn upload_from_panel(
    person: UserContext,
    item_query: Query<ItemQuery>,
    mut form: Multipart,
) -> Result<HttpResponse> {
    let upload =
        AdmittedUpload::admit(person.get_request(), &get_content_db(&person)?, MAX_FORM_OVERHEAD_BYTES)
            .await?;
    // The token is the first field, so nothing is kept of a forged form.
    let mut token = Vec::new();
    if let Some(mut field) = upload.read_next_chunk(&mut form).await? {
        while token.len() < 1024
            && let Some(bytes) = upload.read_next_chunk(&mut field).await?
        {
            token.extend(bytes);
        }
    }
    person.check_csrf(&String::from_utf8_lossy(&token))?;
    let (name, file) = upload.read_file_field(&mut form).await?;
    let words: Vec<_> = name
        .split(|c: char| c.is_whitespace() || "/(),'&".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let name = words.join("-").replace("-.", ".");
    stage_and_redirect(&person, &item_query, "file.upload", move |planner, page| {
        planner.upload(&page.join(&name)?, None, Edit::default(), file.clone()).map(drop)
    })
    .await
}

#[derive(Template)]
#[template(path = "review/upload.html")]
struct UploadPage<'a> {
    view: &'a PageContext,
    link: &'a UploadLink,
    done: bool,
}

pub(in crate::panel) async fn show_upload_form(
    view: PageContext,
    token: Path<String>,
) -> Result<HttpResponse> {
    view.render(&UploadPage { view: &view, link: &UploadLink::verify(view.site(), &token)?, done: false })
}

/// The content as the agent that asked for `link`. Fails if the link cannot be used.
async fn open_link(mandate: &Mandate, site: &Site, link: &UploadLink) -> Result<ContentDb> {
    let link = link.clone();
    let caller = site.read(move |conn, site| link.resolve_caller(conn, site)).await?;
    let memory_budget = mandate.get_memory_budget(caller.id());
    Ok(ContentDb { site: site.clone(), db: site.get_caller_db(&caller), caller, memory_budget })
}

/// The link itself is the secret, so this form needs no CSRF token and no sign-in.
pub(in crate::panel) async fn upload_from_link_form(
    view: PageContext,
    mandate: Data<Mandate>,
    token: Path<String>,
    mut form: Multipart,
) -> Result<HttpResponse> {
    let link = UploadLink::verify(view.site(), &token)?;
    let content_db = open_link(&mandate, view.site(), &link).await?;
    let upload = AdmittedUpload::admit(view.get_request(), &content_db, MAX_FORM_OVERHEAD_BYTES).await?;
    let (_, file) = upload.read_file_field(&mut form).await?;
    link.clone().redeem(&content_db, file).await?;
    view.render(&UploadPage { view: &view, link: &link, done: true })
}

pub(in crate::panel) async fn upload_from_request_body(
    request: HttpRequest,
    mandate: Data<Mandate>,
    site: Data<Site>,
    token: Path<String>,
    body: Payload,
) -> Result<HttpResponse> {
    let link = UploadLink::verify(&site, &token)?;
    let path = link.path.clone();
    let content_db = open_link(&mandate, &site, &link).await?;
    let upload = AdmittedUpload::admit(&request, &content_db, 0).await?;
    let revision = link.redeem(&content_db, upload.read_file(body).await?).await?;
    Ok(HttpResponse::Created().json(json!({ "path": path, "revision": revision })))
}
