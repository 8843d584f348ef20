//! The database transactions of one call.

use std::{any::Any, sync::Arc};

use super::{Call, FromCall, State};
use crate::{
    access::Caller,
    db::{Conn, Db, DbConnection, QueueKey, UnitOfWork, WriteCheck},
    error::Result,
};

/// Empty until the handler takes a [`Db`].
#[derive(Default)]
pub(super) struct Transactions(Option<Arc<UnitOfWork>>);

/// Builds the check that each write of an agent runs on the site's own database.
pub(crate) struct WriteCheckFactory {
    pub(crate) database_identity: usize,
    pub(crate) build: Box<BuildWriteCheck>,
}

type BuildWriteCheck = dyn Fn(&Caller) -> WriteCheck<Conn> + Send + Sync;

impl Transactions {
    pub(super) fn close_commits(&self) -> Option<impl Future<Output = ()> + use<>> {
        let commits = Arc::clone(&self.0.as_ref()?.commits);
        commits.close().then_some(async move { commits.wait_until_finished().await })
    }

    pub(super) fn has_committed(&self) -> bool {
        self.0.as_ref().is_some_and(|unit| unit.commits.has_committed())
    }

    pub(super) fn abandon(&self) -> bool {
        self.0.as_ref().is_some_and(|unit| unit.end())
    }

    pub(super) fn wait_for_rollbacks(&self) -> Option<impl Future<Output = ()> + use<>> {
        self.0.as_ref()?.wait_for_writes()
    }
}

impl<C: DbConnection> FromCall for Db<C> {
    fn from_call(call: &Call) -> Result<Self> {
        let db = State::<Self>::from_call(call)?;
        let unit = Arc::clone(call.0.state.lock().transactions.0.get_or_insert_default());
        if call.has_ended() {
            unit.end();
        }
        let factory = call.caller().agent().and_then(|_| call.environment().get::<WriteCheckFactory>());
        let check =
            factory.filter(|factory| factory.database_identity == db.identity()).and_then(|factory| {
                // It is the site's own database, so `C` is `Conn`.
                (&(factory.build)(call.caller()) as &dyn Any).downcast_ref().cloned()
            });
        Ok(db.with_unit_of_work(
            unit,
            check,
            QueueKey::Principal(call.get_memory_budget().get_principal_hash()),
        ))
    }
}
