//! The change sets in the Panel's inbox.

use askama::Template;
use mandate::{
    Caller, Conn, Result,
    panel::{Inbox, InboxSection, PageContext, UserContext, parse_form},
};
use serde::Deserialize;

use crate::{
    content::{Assessment, ChangeSet, ChangeSetPage, Schedule, SetState},
    panel::{get_content_db, query::format_count},
    permissions::READ,
};

const SETS_PER_PAGE: usize = 50;

pub(in crate::panel) struct ChangeSetInbox;

#[derive(Deserialize)]
struct InboxQuery {
    state: Option<SetState>,
    #[serde(default)]
    after: String,
}

struct InboxRow {
    set: ChangeSet,
    size: String,
    schedule: Option<Schedule>,
    conflicts: bool,
}

#[derive(Template)]
#[template(path = "review/inbox.html", blocks = ["toolbar", "empty_state", "entries"])]
struct InboxTemplate<'a> {
    view: &'a PageContext,
    state: SetState,
    rows: Vec<InboxRow>,
    is_first_page: bool,
    next_cursor: Option<String>,
}

impl Inbox for ChangeSetInbox {
    async fn render_section(&self, user: &UserContext) -> Result<InboxSection> {
        let InboxQuery { state, after } = parse_form(user.get_request().query_string().as_bytes())?;
        let state = state.unwrap_or(SetState::Open);
        let is_first_page = after.is_empty();
        let list_sets = move |conn: &mut Conn, caller: &Caller| {
            // This is the home page, also for a role that cannot read content.
            if !caller.can(READ) {
                return Ok((Vec::new(), None));
            }
            let ChangeSetPage { sets, next_cursor } =
                ChangeSet::list(conn, caller, state, &after, SETS_PER_PAGE)?;
            Ok((sets, next_cursor))
        };
        let load_rows = |conn: &mut Conn, _: &Caller, sets: Vec<ChangeSet>, next_cursor| {
            Ok((sets.into_iter().map(|set| InboxRow::load(conn, set)).collect::<Result<_>>()?, next_cursor))
        };
        let (rows, next_cursor) = get_content_db(user)?.compute_with_sets(list_sets, load_rows).await?;
        let template = InboxTemplate { view: user, state, rows, is_first_page, next_cursor };
        Ok(InboxSection {
            toolbar_html: template.as_toolbar().render()?,
            entries_html: template.as_entries().render()?,
            empty_state_html: template.as_empty_state().render()?,
            hides_held_calls: state != SetState::Open || !is_first_page,
        })
    }
}

impl InboxRow {
    fn load(conn: &mut Conn, set: ChangeSet) -> Result<Self> {
        Ok(Self {
            size: format_count(set.count_changes(conn)?, "change"),
            conflicts: set.state == SetState::Open && Assessment::has_visible_conflicts(conn, &set)?,
            schedule: set.find_schedule(conn)?,
            set,
        })
    }
}
