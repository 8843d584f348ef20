//! The site to read in a browser: each page and file at its own path.

use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mandate::{Conn, Result, Site, panel::PageContext};

use super::{
    build_file_response, build_redirect, cache, is_visitor_allowed, page_not_found_error,
    public_page::{PublicChild, PublicPage, PublicPageQuery},
};
use crate::content::{self, Entry, ItemSummary, Kind, PagePath, Status};

/// The server's own paths. What it does not serve there is not found, and asks for no sign-in.
const RESERVED_SEGMENTS: [&str; 3] = ["mcp", "oauth", "panel"];

enum ResolvedPath {
    Page(Box<PublicPage>, String),
    File(Box<Entry>),
    Moved(PagePath),
}

#[derive(Template)]
#[template(path = "site/page.html")]
struct PublicPageTemplate<'a> {
    view: &'a PageContext,
    page: &'a PublicPage,
    /// Sanitised HTML.
    content: &'a str,
    language: Option<&'a str>,
}

impl PublicPageTemplate<'_> {
    fn link(&self, path: &PagePath) -> String {
        build_page_url(self.view.site(), path, self.language)
    }

    fn next(&self) -> Option<String> {
        let separator = if self.language.is_some() { '&' } else { '?' };
        Some(format!("{}{separator}offset={}", self.link(&self.page.path), self.page.next_offset?))
    }

    fn crumbs(&self) -> Vec<PagePath> {
        let mut crumbs: Vec<_> = self.page.path.ancestors().collect();
        crumbs.reverse();
        crumbs
    }

    fn listed(&self) -> Vec<&PublicChild> {
        self.page.children.iter().filter(|child| child.status == Status::Listed).collect()
    }
}

fn build_page_url(site: &Site, path: &PagePath, language: Option<&str>) -> String {
    let query = language.map(|code| format!("?language={code}")).unwrap_or_default();
    format!("{}{}{query}", site.url().prefix(), path.encoded())
}

pub(super) async fn serve_page(request: HttpRequest, view: PageContext) -> Result<HttpResponse> {
    let page_query = PublicPageQuery::parse_request(&request)?;
    if page_query.path.names().next().is_some_and(|top| RESERVED_SEGMENTS.contains(&top)) {
        return Err(page_not_found_error());
    }
    if !is_visitor_allowed(&view)? {
        return view.redirect_to_login();
    }
    let language = page_query.language.clone();
    match super::compute_page(&view, move |conn, site| resolve_path(conn, site, &page_query)).await? {
        ResolvedPath::Page(page, content) => view.render(&PublicPageTemplate {
            view: &view,
            page: &page,
            content: &content,
            language: language.as_deref(),
        }),
        ResolvedPath::File(entry) => {
            build_file_response(&request, view.site(), &entry, cache::get_cache_policy(view.site()))
        }
        ResolvedPath::Moved(path) => Ok(build_redirect(&request, &view.url(&path.encoded()))),
    }
}

fn resolve_path(conn: &mut Conn, site: &Site, page_query: &PublicPageQuery) -> Result<ResolvedPath> {
    let public = content::View::for_visitor(conn)?;
    if let Some(file) = public.find_item(conn, Kind::File, &page_query.path)? {
        return Ok(ResolvedPath::File(Box::new(file.entry)));
    }
    if let Some(page) = PublicPage::find(conn, site, page_query)? {
        let url = |card: &ItemSummary| {
            build_page_url(
                site,
                &card.path,
                page_query.language.as_deref().filter(|_| card.kind == Kind::Page),
            )
        };
        let content = public.render_entry(conn, &page.entry, Some(&page.language), url)?;
        return Ok(ResolvedPath::Page(page.into(), content));
    }
    let target = match public.find_redirect(conn, Kind::Page, &page_query.path)? {
        None => public.find_redirect(conn, Kind::File, &page_query.path)?,
        page => page,
    };
    Ok(ResolvedPath::Moved(target.ok_or_else(page_not_found_error)?.path))
}
