//! The pages for reviewing change sets.

mod actions;
pub(super) mod change;
pub(super) mod displayed_change;
mod form;
mod inbox;
mod preview;
mod set;

use actix_web::web::{get, post};

pub(super) use self::inbox::ChangeSetInbox;
use super::RouteTable;

pub(super) fn list_routes() -> RouteTable {
    vec![
        ("/panel/changes/{set}", get().to(set::show_review)),
        ("/panel/changes/{set}/publish", post().to(actions::handle_publish)),
        ("/panel/changes/{set}/override", post().to(actions::handle_override)),
        ("/panel/changes/{set}/rebuild", post().to(actions::handle_rebuild)),
        ("/panel/changes/{set}/preview/{path:.*}", get().to(preview::show_preview)),
        ("/panel/changes/{set}/discard", post().to(actions::handle_discard)),
        ("/panel/changes/{set}/reopen", post().to(actions::handle_reopen)),
        ("/panel/changes/{set}/select", post().to(actions::handle_select)),
        ("/panel/changes/{set}/comment", post().to(actions::handle_comment)),
        ("/panel/changes/{set}/schedule", post().to(actions::handle_schedule)),
        ("/panel/changes/{set}/unschedule", post().to(actions::handle_unschedule)),
        ("/panel/changes/{set}/revert", post().to(actions::handle_revert)),
        ("/panel/changes/{set}/items/{item}", get().to(change::show_change)),
        ("/panel/changes/{set}/items/{item}/settle", post().to(change::resolve_conflicts)),
        ("/panel/changes/{set}/items/{item}/leave-out", post().to(change::remove_change)),
    ]
}
