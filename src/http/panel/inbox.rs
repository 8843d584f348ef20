//! `/panel/changes`: the held calls, and the host's own entries.

use actix_web::HttpResponse;
use askama::Template;
use futures_util::future::LocalBoxFuture;

use serde::Deserialize;

use super::{PageContext, UserContext, parse_form};
use crate::{
    approvals::{self, HeldCall},
    error::Result,
};

const CALLS_PER_PAGE: usize = 100;

/// A host's own entries in the inbox, for [`Panel::with_inbox`](super::Panel::with_inbox).
pub trait Inbox: 'static {
    /// Renders the entries that `user` may see. Their request has the query, for tabs and paging.
    fn render_section(&self, user: &UserContext) -> impl Future<Output = Result<InboxSection>>;
}

/// The host's part of the inbox page. It is inserted as HTML, so the host must escape any text in it.
#[derive(Clone, Debug, Default)]
pub struct InboxSection {
    /// Shown beside the heading.
    pub toolbar_html: String,
    /// Shown below the held calls.
    pub entries_html: String,
    /// Shown if no held call is. Set it when the host has no entries.
    pub empty_state_html: String,
    /// Leaves the held calls out, as on another tab or a later page.
    pub hides_held_calls: bool,
}

/// [`Inbox`] as a trait object.
pub(super) trait AnyInbox {
    fn render_boxed<'a>(&'a self, user: &'a UserContext) -> LocalBoxFuture<'a, Result<InboxSection>>;
}

impl<I: Inbox> AnyInbox for I {
    fn render_boxed<'a>(&'a self, user: &'a UserContext) -> LocalBoxFuture<'a, Result<InboxSection>> {
        Box::pin(self.render_section(user))
    }
}

#[derive(Template)]
#[template(path = "held/inbox.html")]
struct InboxPage<'a> {
    view: &'a PageContext,
    calls: Vec<HeldCall>,
    /// The id of the last call, if there are more.
    next_cursor: Option<String>,
    section: Option<InboxSection>,
}

#[derive(Deserialize)]
struct InboxQuery {
    #[serde(default)]
    after_call: String,
}

pub(super) async fn show_inbox(user: UserContext) -> Result<HttpResponse> {
    let section = match user.get_request().app_data::<Box<dyn AnyInbox>>() {
        Some(inbox) => Some(inbox.render_boxed(&user).await?),
        None => None,
    };
    let mut calls = Vec::new();
    if !section.as_ref().is_some_and(|section| section.hides_held_calls) {
        let InboxQuery { after_call } = parse_form(user.get_request().query_string().as_bytes())?;
        calls = user
            .read(move |conn, site, account| {
                approvals::list_waiting_calls(conn, site, &account.caller(), &after_call, CALLS_PER_PAGE + 1)
            })
            .await?;
    }
    let has_more = calls.len() > CALLS_PER_PAGE;
    calls.truncate(CALLS_PER_PAGE);
    let next_cursor = calls.last().filter(|_| has_more).map(|call| call.id.clone());
    user.render(&InboxPage { view: &user, calls, next_cursor, section })
}
