//! A published page as visible to a visitor, with a paginated list of its children and files.

use actix_web::HttpRequest;
use mandate::{Conn, Error, Result, Site, panel};
use serde::{Deserialize, Serialize};

use super::page_not_found_error;
use crate::content::{Entry, Fields, ItemSummary, Kind, PagePath, RevisionId, Status, View};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 200;

/// The path and query parameters of a request.
#[derive(Deserialize)]
pub(super) struct PublicPageQuery {
    #[serde(skip, default = "PagePath::root")]
    pub(super) path: PagePath,
    pub(super) language: Option<String>,
    /// The number of children and files to skip.
    #[serde(default)]
    offset: u32,
    limit: Option<usize>,
}

impl PublicPageQuery {
    pub(super) fn parse_request(request: &HttpRequest) -> Result<Self> {
        // Actix leaves `%25`, `%2F` and `%2B` in a path as they came.
        let path =
            percent_encoding::percent_decode_str(request.match_info().query("path")).decode_utf8_lossy();
        let path = format!("/{path}").parse().map_err(|_| page_not_found_error())?;
        let query = Self { path, ..panel::parse_form(request.query_string().as_bytes())? };
        if query.limit.is_some_and(|limit| !(1..=MAX_LIMIT).contains(&limit)) {
            return Err(Error::field("limit", format!("must be from 1 to {MAX_LIMIT}")));
        }
        Ok(query)
    }
}

/// A page. The root, and a folder that has pages, read as one with no revision.
#[derive(Serialize)]
pub(super) struct PublicPage {
    pub(super) path: PagePath,
    pub(super) title: String,
    template: String,
    status: Status,
    order: Option<i64>,
    revision: Option<RevisionId>,
    /// The language that it is in, which is the default if it has no such translation.
    pub(super) language: String,
    pub(super) languages: Vec<String>,
    fields: Fields,
    /// At the root: the fields of the site itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<Fields>,
    pub(super) children: Vec<PublicChild>,
    /// The paths in it that are no pages, but have pages below them.
    pub(super) folders: Vec<PagePath>,
    pub(super) files: Vec<PublicFile>,
    /// The `offset` of the next page of results, if there is one.
    pub(super) next_offset: Option<usize>,
    #[serde(skip)]
    pub(super) entry: Entry,
}

#[derive(Serialize)]
pub(super) struct PublicChild {
    pub(super) path: PagePath,
    pub(super) title: String,
    template: String,
    pub(super) status: Status,
}

#[derive(Serialize)]
pub(super) struct PublicFile {
    pub(super) path: PagePath,
    url: String,
    size: u64,
    fields: Fields,
}

impl PublicPage {
    pub(super) fn find(conn: &mut Conn, site: &Site, query: &PublicPageQuery) -> Result<Option<Self>> {
        let view = View::for_visitor(conn)?;
        let path = &query.path;
        let language = view.parse_language(query.language.as_deref())?;
        let language = language.as_deref();
        let load = |conn: &mut Conn, card: &ItemSummary| view.load_item(conn, card).map(|item| item.entry);
        let card = view.find_card(conn, Kind::Page, path)?;
        if card.is_none() && !path.is_root() && !view.has_descendant_pages(conn, path)? {
            return Ok(None);
        }
        let entry = card
            .as_ref()
            .map_or_else(|| Ok(Entry::new(Kind::Page, path.clone())), |card| load(conn, card))?;
        let site_item = if path.is_root() { view.find_card(conn, Kind::Site, path)? } else { None };
        let site_item = site_item.map(|card| load(conn, &card)).transpose()?;

        let offset = query.offset as usize;
        let limit = query.limit.unwrap_or(DEFAULT_LIMIT);
        let (pages, mut folders) = view.list_pages_and_directories(conn, path, offset, limit + 1)?;
        let file_cards = view.list_files(conn, path, offset, limit + 1)?;
        let next_offset =
            ((pages.len() + folders.len()).max(file_cards.len()) > limit).then_some(offset + limit);
        folders.truncate(limit.saturating_sub(pages.len()));
        let mut children = Vec::new();
        let mut files = Vec::new();
        for card in pages.into_iter().take(limit) {
            let title = if language.is_some() { load(conn, &card)?.title(language) } else { card.title };
            children.push(PublicChild {
                path: card.path,
                title,
                template: card.template,
                status: card.status,
            });
        }
        for card in file_cards.into_iter().take(limit) {
            let file = load(conn, &card)?;
            let url = site.url().join(&card.path.encoded());
            let size = file.blob.as_ref().map_or(0, |blob| blob.size);
            files.push(PublicFile { path: card.path, url, size, fields: file.fields_in(language) });
        }
        let default = view.default_language();
        Ok(Some(Self {
            path: path.clone(),
            title: site_item.as_ref().filter(|_| card.is_none()).unwrap_or(&entry).title(language),
            template: entry.template.clone(),
            status: entry.status,
            order: entry.order,
            revision: card.map(|card| card.revision),
            language: language
                .filter(|code| entry.translations.contains_key(*code))
                .unwrap_or(default)
                .to_owned(),
            languages: entry.languages().map(|(code, _)| code.unwrap_or(default).to_owned()).collect(),
            fields: entry.fields_in(language),
            site: site_item.map(|site_item| site_item.fields_in(language)),
            children,
            folders,
            files,
            next_offset,
            entry,
        }))
    }
}
