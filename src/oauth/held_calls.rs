//! A held call belongs to the connection that made it. It can be approved, and go on running, only
//! while that connection could still make the call.

use diesel::prelude::*;

use super::{
    connection::{Connection, format_lock_name},
    tables::connections,
};
use crate::{
    access::{Caller, Operation, Permissions},
    approvals::{self, HeldCall, HeldCallFilter},
    db::{self, Conn},
    error::{Error, Result},
    site::Site,
};

/// Whether a held call may run now.
pub(crate) enum Authorization {
    /// As its user, with those of the permissions at the time of the call that still hold.
    Granted(Caller),
    /// With the reason.
    Lost(String),
}

fn authorize_call(conn: &mut Conn, site: &Site, call: &HeldCall) -> Result<Authorization> {
    let Some(account) = site.account(conn, &call.user_id)? else {
        return Ok(Authorization::Lost(format!("the account {} is gone", call.account)));
    };
    let original_permissions = Permissions::from_scope(&call.permissions);
    let caller = match call.agent() {
        None => Caller::new(account.id, account.name, &account.role.permissions & &original_permissions),
        Some(agent) => {
            let Some(connection) = Connection::find(conn, site, &agent.connection)? else {
                return Ok(Authorization::Lost("its connection ended".into()));
            };
            let Some(caller) = account
                .build_agent_caller(agent, &(&connection.granted_permissions() & &original_permissions))
            else {
                return Ok(Authorization::Lost(format!("the role of {} keeps agents out", call.account)));
            };
            caller
        }
    };
    Ok(match &call.needs {
        Some(permission) if !caller.can(permission) => {
            Authorization::Lost(format!("its caller lost the permission {permission}"))
        }
        _ => Authorization::Granted(caller),
    })
}

/// Marks a call as running, which only one approval can do. If its authorization is lost, it is
/// withdrawn instead, and the transaction must still be committed.
pub(crate) fn approve_call(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    id: &str,
) -> Result<(HeldCall, Authorization)> {
    let call = approvals::find_held_call(conn, site, by, id)?;
    let approver = site.account(conn, by.id())?.ok_or_else(|| Error::forbidden("Your account is gone."))?;
    approver.caller().require(&call.approver)?;
    call.require_waiting(site)?;
    if let Some(agent) = call.agent() {
        // A revocation then either has been committed, or will find the call running.
        db::lock_shared(conn, &format_lock_name(&agent.connection))?;
    }
    let authorization = authorize_call(conn, site, &call)?;
    match &authorization {
        Authorization::Granted(_) => call.mark_approved(conn, site, by)?,
        Authorization::Lost(reason) => call.withdraw(conn, &Caller::system(), site.now(), reason)?,
    }
    Ok((call, authorization))
}

/// Withdraws the unfinished calls from `origin`.
pub(super) fn withdraw_all(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    origin: HeldCallFilter<'_>,
    reason: &str,
) -> Result<()> {
    approvals::list_unfinished(conn, site, origin)?
        .iter()
        .try_for_each(|call| call.withdraw(conn, by, site.now(), reason))
}

/// Withdraws those of the unfinished calls from `origin` that could not be made now.
pub(super) fn withdraw_unauthorized(
    conn: &mut Conn,
    site: &Site,
    by: &Caller,
    origin: HeldCallFilter<'_>,
) -> Result<()> {
    for call in approvals::list_unfinished(conn, site, origin)? {
        if let Authorization::Lost(reason) = authorize_call(conn, site, &call)? {
            call.withdraw(conn, by, site.now(), &reason)?;
        }
    }
    Ok(())
}

/// Ends what a role allowed before it was changed, or before a user was given another.
pub(crate) fn apply_role_change(conn: &mut Conn, site: &Site, by: &Caller) -> Result<()> {
    withdraw_unauthorized(conn, site, by, HeldCallFilter::Anyone)?;
    db::shared::mark_access_changed(conn)
}

/// In format version 1, a call was not linked to its connection, outlived it, and was `done` even if it had failed.
pub(super) fn convert_version_1(conn: &mut Conn, operation: Operation<'_>) -> Result<()> {
    for call in approvals::list_all(conn)? {
        call.convert_version_1(conn)?;
        if let Some(agent) = call.agent().filter(|_| call.is_waiting())
            && connections::table.find(&agent.connection).count().get_result::<i64>(conn)? == 0
        {
            call.withdraw(conn, operation.by, operation.at, "its connection ended")?;
        }
    }
    Ok(())
}
