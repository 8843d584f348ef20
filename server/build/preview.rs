//! A change set's built site, with its URLs rewritten to lie below its preview path.

use mandate::{Conn, Error, ErrorKind, Result, Site};
use url::{Position, Url};

use super::{
    html::{find_links, rewrite_css, rewrite_html},
    outputs::{Manifest, OutputStore},
    site_urls::{SiteUrls, is_page},
    workspace::Workspace,
};
use crate::{
    config::get_config,
    content::{ChangeSet, MAX_FILE_BYTES, SetState, View, load_build_project},
};

/// The path in the Panel of `relative_path` in the preview of `set`.
pub(crate) fn get_preview_path(set: &ChangeSet, relative_path: &str) -> String {
    format!("{}/preview/{relative_path}", set.review_path())
}

pub(crate) enum PreviewResponse {
    File { media_type: String, bytes: Vec<u8> },
    Redirect(String),
}

pub(crate) struct Preview {
    store: OutputStore,
    urls: SiteUrls,
    files: Manifest,
    /// The path of its root, from the host.
    prefix: String,
}

impl Preview {
    /// `None` if what `set` would publish has yet to be built. The caller must be allowed to see the set.
    pub(crate) fn load(conn: &mut Conn, site: &Site, view: &View, set: &ChangeSet) -> Result<Option<Self>> {
        if !view.can_read_whole_site() {
            return Err(Error::forbidden(
                "A preview has the whole site, and your role cannot access all of that.",
            ));
        }
        let project = get_config(site)
            .build
            .as_ref()
            .zip(load_build_project(conn)?)
            .filter(|_| set.state == SetState::Open);
        let (config, tree) = project.ok_or_else(|| {
            Error::not_found("Only an open change set has a preview, and only with a build.")
        })?;
        let store = OutputStore::new(&Workspace::locate(site, config, &tree.root));
        let selection = set.compute_build_key(conn)?.selection;
        let Some(stored) = store.load_preview(&set.id).filter(|stored| stored.selection == selection) else {
            return Ok(None);
        };
        let prefix = format!("{}{}", site.url().prefix(), get_preview_path(set, ""));
        Ok(Some(Self {
            store,
            urls: SiteUrls::new(site, view.get_generator())?,
            files: stored.files,
            prefix,
        }))
    }

    /// `relative_path` is percent-encoded.
    pub(crate) fn respond(&self, relative_path: &str) -> Result<PreviewResponse> {
        let file =
            SiteUrls::find_file(&self.files, relative_path).and_then(|name| self.files.get_key_value(name));
        let (name, blob) =
            file.ok_or_else(|| Error::not_found("The built site has nothing at this address."))?;
        if blob.size > MAX_FILE_BYTES {
            return Err(Error::new(ErrorKind::TooLarge, "This file is too large for a preview."));
        }
        let mut bytes = self.store.read_file(blob)?;
        let media_type = mime_guess::from_path(name).first_or_octet_stream();
        if is_page(name) {
            let page = find_links(&bytes);
            let base = self.urls.get_page_base(name, &page);
            // A browser follows no `refresh` in a sandbox.
            if let Some(target) = page.redirect.and_then(|target| self.rewrite_url(&base, &target)) {
                return Ok(PreviewResponse::Redirect(target));
            }
            bytes = rewrite_html(&bytes, &|target| self.rewrite_url(&base, target));
        } else if media_type == mime_guess::mime::TEXT_CSS {
            bytes = rewrite_css(&bytes, &|target| self.rewrite_url(&self.urls.get_url(name), target));
        }
        let charset = if media_type.type_() == "text" { "; charset=utf-8" } else { "" };
        Ok(PreviewResponse::File { media_type: format!("{media_type}{charset}"), bytes })
    }

    /// A path outside the base path stays in the preview too, where it finds nothing, and never reaches the Panel.
    fn rewrite_url(&self, base: &Url, target: &str) -> Option<String> {
        let url = self.urls.resolve(base, target).filter(|_| !target.starts_with('#'))?;
        let relative_path = self.urls.strip_base_path(url.path()).unwrap_or(url.path());
        Some(format!("{}{relative_path}{}", self.prefix, &url[Position::AfterPath..]))
    }
}
