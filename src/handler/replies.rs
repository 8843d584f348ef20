//! The server's own requests to a client, which the older revisions have, and their responses.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::protocol::Id;

pub(super) type ClientResponse = Result<Value, Value>;

/// The requests to one caller's clients that wait for a response, by their random ids.
#[derive(Clone, Default)]
pub(crate) struct Replies(Arc<Mutex<Waiters>>);

#[derive(Default)]
struct Waiters {
    by_id: HashMap<Id, oneshot::Sender<ClientResponse>>,
    closed: bool,
}

impl Replies {
    pub(crate) fn deliver(&self, id: &Id, reply: ClientResponse) {
        if let Some(waiter) = self.0.lock().by_id.remove(id) {
            let _ = waiter.send(reply);
        }
    }

    pub(crate) fn has_pending(&self) -> bool {
        !self.0.lock().by_id.is_empty()
    }

    /// Drops all waiters and refuses new ones, once no response can arrive.
    pub(crate) fn close(&self) {
        *self.0.lock() = Waiters { by_id: HashMap::new(), closed: true };
    }

    pub(super) fn unregister_waiter(&self, id: &Id) {
        self.0.lock().by_id.remove(id);
    }

    pub(super) fn register_waiter(&self, id: Id) -> oneshot::Receiver<ClientResponse> {
        let (waiter, reply) = oneshot::channel();
        let mut waiters = self.0.lock();
        if !waiters.closed {
            waiters.by_id.insert(id, waiter);
        }
        reply
    }
}
