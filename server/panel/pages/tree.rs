//! The page tree, one level at a time, and search.

use actix_web::{HttpResponse, web::Query};
use askama::Template;
use mandate::{
    Result,
    panel::{PageContext, UserContext},
};
use serde::Deserialize;

use crate::{
    content::{ItemSummary, Kind, PagePath, Search, SearchPage, SearchPosition, Status},
    panel::{
        get_content_db,
        query::{ItemQuery, Paging, format_count},
    },
    permissions::PREPARE,
};

#[derive(Deserialize)]
pub(in crate::panel) struct TreeSearchQuery {
    #[serde(default)]
    q: String,
}

struct TreeRow {
    card: ItemSummary,
    has_children: bool,
    snippet: String,
}

#[derive(Default)]
struct TreeLevel {
    own: Option<ItemSummary>,
    pages: Vec<TreeRow>,
    /// Those that are no page themselves.
    folders: Vec<PagePath>,
    files: Vec<ItemSummary>,
    templates: Vec<String>,
    /// Of a search.
    total: usize,
    more: bool,
}

#[derive(Template)]
#[template(path = "review/tree.html")]
struct TreePage<'a> {
    view: &'a PageContext,
    place: &'a ItemQuery,
    path: PagePath,
    words: &'a str,
    level: TreeLevel,
    paging: Paging,
    may_edit: bool,
}

impl TreePage<'_> {
    fn trail(&self) -> Vec<PagePath> {
        self.path.ancestors().collect::<Vec<_>>().into_iter().rev().collect()
    }

    fn found(&self) -> String {
        format_count(self.level.total, "page")
    }
}

pub(in crate::panel) async fn show_tree(
    person: UserContext,
    place: Query<ItemQuery>,
    words: Query<TreeSearchQuery>,
    Query(paging): Query<Paging>,
) -> Result<HttpResponse> {
    let path = place.path()?;
    let set = place.set.clone();
    let search = Search { text: words.q.trim().into(), ..Search::default() };
    let parent = path.clone();
    let content_db = get_content_db(&person)?;
    let level = content_db.compute(set, move |conn, view| {
        let mut level = TreeLevel::default();
        if !search.text.is_empty() {
            let position = SearchPosition::Offset(paging.offset());
            let SearchPage { summaries: cards, total, .. } =
                view.search(conn, &search, Kind::Page, &position, Paging::SIZE)?;
            let snippet = search.create_snippet_builder();
            for card in cards {
                level.pages.push(TreeRow {
                    snippet: snippet(&view.load_item(conn, &card)?.entry.fields),
                    has_children: false,
                    card,
                });
            }
            return Ok(TreeLevel { total, more: paging.offset() + Paging::SIZE < total, ..level });
        }
        let (pages, folders) =
            view.list_pages_and_directories(conn, &parent, paging.offset(), Paging::SIZE + 1)?;
        level.files = view.list_files(conn, &parent, paging.offset(), Paging::SIZE + 1)?;
        level.more = (pages.len() + folders.len()).max(level.files.len()) > Paging::SIZE;
        level.files.truncate(Paging::SIZE);
        for card in pages.into_iter().take(Paging::SIZE) {
            level.pages.push(TreeRow {
                has_children: view.has_descendants(conn, &card.path)?,
                snippet: String::new(),
                card,
            });
        }
        level.folders = folders.into_iter().take(Paging::SIZE - level.pages.len()).collect();
        level.templates =
            view.load_blueprints(conn)?.page_templates().map(|(name, _)| name.to_owned()).collect();
        Ok(TreeLevel { own: view.find_card(conn, Kind::Page, &parent)?, ..level })
    });
    let level = level.await?;
    let may_edit = person.caller().can(PREPARE);
    person.render(&TreePage {
        view: &person,
        place: &place,
        path,
        words: words.q.trim(),
        level,
        paging,
        may_edit,
    })
}
