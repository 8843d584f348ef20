//! The pages for browsing and editing content, and for uploads.

mod editor;
mod files;
mod history;
mod structure;
mod tree;
pub(super) mod upload;

use actix_web::web::{get, post};

use super::RouteTable;

pub(super) fn list_routes() -> RouteTable {
    vec![
        ("/panel/pages", get().to(tree::show_tree)),
        ("/panel/pages/edit", get().to(editor::show_editor)),
        ("/panel/pages/edit", post().to(editor::save_item)),
        ("/panel/pages/history", get().to(history::show_history)),
        ("/panel/pages/purge", post().to(history::purge_history)),
        ("/panel/pages/move", post().to(structure::move_page)),
        ("/panel/pages/delete", post().to(structure::delete_item)),
        ("/panel/pages/upload", post().to(upload::upload_from_panel)),
        ("/panel/files/{revision}", get().to(files::serve_original)),
        ("/panel/files/{revision}/thumbnail", get().to(files::serve_thumbnail)),
        ("/upload/{token}", get().to(upload::show_upload_form)),
        ("/upload/{token}", post().to(upload::upload_from_link_form)),
    ]
}
