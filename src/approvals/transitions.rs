//! The changes of a held call's state. Each is a conditional update, so only one of two that race
//! takes effect, and each is audited.

use diesel::prelude::*;
use serde_json::{Map, Value};

use super::{DONE, FAILED, HeldCall, REJECTED, RUNNING, WAITING, WITHDRAWN, get_connection_id, held_calls};
use crate::{
    access::Caller,
    clock::Timestamp,
    db::Conn,
    error::{Error, Result},
    site::Site,
};

fn is_error(result: &Map<String, Value>) -> bool {
    result.get("isError") == Some(&Value::Bool(true))
}

impl HeldCall {
    pub(crate) fn require_waiting(&self, site: &Site) -> Result<()> {
        if self.is_waiting() {
            return Ok(());
        }
        Err(Error::conflict(format!("This call has already been decided. {}", self.describe_state(site))))
    }

    /// Returns whether the call was still waiting.
    fn leave_waiting(
        &self,
        conn: &mut Conn,
        by: &Caller,
        at: Timestamp,
        state: &str,
        action: &str,
    ) -> Result<bool> {
        let waiting = held_calls::table.find(&self.id).filter(held_calls::state.eq(WAITING));
        let decision = (
            held_calls::state.eq(state),
            held_calls::decided_by.eq(by.name()),
            held_calls::withdrawal_reason.eq(&self.withdrawal_reason),
            held_calls::updated_at.eq(at),
        );
        let was_waiting = diesel::update(waiting).set(decision).execute(conn)? > 0;
        if was_waiting && state == WITHDRAWN {
            // Nobody decided on them. If they were kept, holding and withdrawing would get around the quota.
            diesel::update(held_calls::table.find(&self.id))
                .set(held_calls::arguments.eq("{}"))
                .execute(conn)?;
        }
        if was_waiting {
            self.record_audit_entry(conn, by, at, action)?;
        }
        Ok(was_waiting)
    }

    fn decide(&self, conn: &mut Conn, site: &Site, by: &Caller, state: &str, action: &str) -> Result<()> {
        self.require_waiting(site)?;
        if self.leave_waiting(conn, by, site.now(), state, action)? {
            return Ok(());
        }
        Err(Error::conflict("This call has already been decided."))
    }

    /// Records its approval.
    pub(crate) fn mark_approved(&self, conn: &mut Conn, site: &Site, by: &Caller) -> Result<()> {
        self.decide(conn, site, by, RUNNING, "call.approve")
    }

    /// Ends a waiting call without running it: an approver rejects it, and its own user or
    /// connection withdraws it.
    pub(crate) fn discard(&self, conn: &mut Conn, site: &Site, by: &Caller) -> Result<()> {
        if self.can_be_decided_by(by) {
            return self.decide(conn, site, by, REJECTED, "call.reject");
        }
        if by.agent().is_some() && get_connection_id(by) != self.connection_id {
            return Err(Error::forbidden("Only the connection that made this call can withdraw it."));
        }
        self.decide(conn, site, by, WITHDRAWN, "call.withdraw")
    }

    /// Withdraws it because its caller could no longer make it. A running call is only marked:
    /// the process that runs it stops it, and stores the outcome that it really had.
    pub(crate) fn withdraw(&self, conn: &mut Conn, by: &Caller, at: Timestamp, reason: &str) -> Result<()> {
        let withdrawn = Self { withdrawal_reason: Some(reason.to_owned()), ..self.clone() };
        if !withdrawn.leave_waiting(conn, by, at, WITHDRAWN, "call.withdraw")? {
            let running = held_calls::table.find(&self.id).filter(held_calls::state.eq(RUNNING));
            diesel::update(running).set(held_calls::withdrawal_reason.eq(reason)).execute(conn)?;
        }
        Ok(())
    }

    /// Why the running call is to be stopped, if it is.
    pub(crate) fn load_withdrawal_reason(conn: &mut Conn, id: &str) -> Result<Option<String>> {
        Ok(held_calls::table.find(id).select(held_calls::withdrawal_reason).first(conn)?)
    }

    /// Notes that the process which runs the call is alive.
    pub(crate) fn record_heartbeat(conn: &mut Conn, id: &str, at: Timestamp) -> Result<()> {
        diesel::update(held_calls::table.find(id)).set(held_calls::updated_at.eq(at)).execute(conn)?;
        Ok(())
    }

    /// Stores the `result` of its run as `caller`.
    pub(crate) fn store_result(
        mut self,
        conn: &mut Conn,
        caller: &Caller,
        at: Timestamp,
        result: &Map<String, Value>,
    ) -> Result<()> {
        self.withdrawal_reason = Self::load_withdrawal_reason(conn, &self.id)?.filter(|_| is_error(result));
        let (state, action) = match (is_error(result), &self.withdrawal_reason) {
            (false, _) => (DONE, "call.done"),
            (true, None) => (FAILED, "call.fail"),
            (true, Some(_)) => (WITHDRAWN, "call.withdraw"),
        };
        let outcome = (
            held_calls::state.eq(state),
            held_calls::result.eq(serde_json::to_string(result)?),
            held_calls::withdrawal_reason.eq(&self.withdrawal_reason),
            held_calls::updated_at.eq(at),
        );
        diesel::update(held_calls::table.find(&self.id)).set(outcome).execute(conn)?;
        self.record_audit_entry(conn, caller, at, action)
    }

    /// Fills in the connection, and the state `failed`, which format version 1 did not have.
    pub(crate) fn convert_version_1(&self, conn: &mut Conn) -> Result<()> {
        let has_failed = self.result().is_some_and(|result| is_error(&result));
        let converted = (
            held_calls::connection_id
                .eq(self.agent().map(|agent| agent.connection.to_string()).unwrap_or_default()),
            held_calls::state.eq(if has_failed { FAILED } else { &self.state }),
        );
        diesel::update(held_calls::table.find(&self.id)).set(converted).execute(conn)?;
        Ok(())
    }
}
