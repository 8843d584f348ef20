//! The revocation actor stops the work of connections that have ended.
//!
//! - **State:** whether a check is running, and whether access has changed since it began.
//! - **Handles:** [`AccessChanged`].
//! - **Sends:** `Stop` to request actors, and [`SessionEvent::End`] or [`SessionEvent::CallerChanged`] to sessions.
//!
//! The database has already decided, and new calls are refused without this actor. Whenever access has
//! changed in any process, it looks up each active connection again. A stream also ends with the
//! access token that opened it.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use actix::prelude::*;

use super::get_site_state;
use crate::{
    access::Credential,
    actors::supervisor::SupervisedActor,
    error::{Result, log},
    handler::StopReason,
    oauth,
    state::{ActorHandle, ConnectionState, RateLimitKey, ServerState, SessionEvent, site::AccessChanged},
};

/// A connection that was used this recently may have a call that is about to start.
const RECENT_USE_WINDOW: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(250);

pub(crate) struct RevocationActor {
    server_state: Arc<ServerState>,
    is_checking: bool,
    /// Access changed again during the check.
    needs_recheck: bool,
}

impl SupervisedActor for RevocationActor {
    const NAME: &'static str = "revocation";
    type Message = AccessChanged;

    fn new(server_state: Arc<ServerState>) -> Self {
        Self { server_state, is_checking: false, needs_recheck: false }
    }

    fn post(server_state: &ServerState) -> &ActorHandle<AccessChanged> {
        &get_site_state(server_state).revocation
    }
}

impl Actor for RevocationActor {
    type Context = Context<Self>;

    /// What was sent while the actor was down is lost.
    fn started(&mut self, context: &mut Context<Self>) {
        context.notify(AccessChanged);
    }
}

impl Handler<AccessChanged> for RevocationActor {
    type Result = ();

    fn handle(&mut self, _: AccessChanged, context: &mut Context<Self>) {
        if std::mem::replace(&mut self.is_checking, true) {
            self.needs_recheck = true;
            return;
        }
        context.spawn(check_active_connections(Arc::clone(&self.server_state)).into_actor(self).map(
            |found, this, context| {
                this.is_checking = false;
                match found {
                    Ok(found) => found.into_iter().for_each(CheckedConnection::apply),
                    Err(error) => {
                        log!(debug, %error, "active connections could not be checked");
                        context.notify_later(AccessChanged, RETRY_DELAY);
                    }
                }
                if std::mem::take(&mut this.needs_recheck) {
                    context.notify(AccessChanged);
                }
            },
        ));
    }
}

/// What the database says of an active connection.
struct CheckedConnection {
    connection_state: Arc<ConnectionState>,
    has_ended: bool,
    /// For a connection that goes on: its sessions, and what each group of them is to hear.
    session_events: Vec<(Vec<Recipient<SessionEvent>>, SessionEvent)>,
}

async fn check_active_connections(server_state: Arc<ServerState>) -> Result<Vec<CheckedConnection>> {
    let since = server_state.config.clock.now() - RECENT_USE_WINDOW;
    let mut active = server_state.connections.all();
    active.retain(|connection_state| connection_state.was_used_since(since) || connection_state.is_busy());
    if active.is_empty() {
        return Ok(Vec::new());
    }
    let site = get_site_state(&server_state).site.clone();
    // Before the database's snapshot, which must not be older than any of these sessions' tokens.
    let active: Vec<_> = active
        .into_iter()
        .map(|connection_state| (connection_state.group_sessions_by_token(), connection_state))
        .collect();
    let db = site.db().clone();
    db.read(move |conn| {
        let mut found = Vec::new();
        for (sessions_by_token, connection_state) in active {
            let RateLimitKey::Connection(id) = &connection_state.key else { continue };
            let standing = oauth::resolve_credential(conn, &site, &Credential::Connection(id.clone()))?;
            let mut session_events = Vec::new();
            for (token, sessions) in sessions_by_token {
                let standing = match token {
                    Some(hash) => oauth::resolve_credential(conn, &site, &Credential::Token(hash))?,
                    None => standing.clone(),
                };
                session_events.push((
                    sessions,
                    standing
                        .map_or(SessionEvent::End, |standing| SessionEvent::CallerChanged(standing.caller)),
                ));
            }
            found.push(CheckedConnection { connection_state, has_ended: standing.is_none(), session_events });
        }
        Ok(found)
    })
    .await
}

impl CheckedConnection {
    fn apply(self) {
        self.connection_state.has_ended.store(self.has_ended, Ordering::Release);
        if self.has_ended {
            self.connection_state.stop_calls(StopReason::Revoked);
            return self.connection_state.notify_sessions(&SessionEvent::End);
        }
        for (sessions, event) in self.session_events {
            sessions.iter().for_each(|session| session.do_send(event.clone()));
        }
    }
}
