//! Roles, and the rule that turns a role and a connection into a [`Caller`].

use serde::{Deserialize, Serialize};

use super::{Agent, Caller, Permissions, UserId};

/// What a group of users may do, and what their agents may. It deserialises from a role's blueprint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Role {
    /// What people call it.
    pub title: String,
    /// What its users may do.
    pub permissions: Permissions,
    /// The limits on their agents.
    #[serde(default)]
    pub agents: AgentPolicy,
}

/// The limits that a role puts on its users' agents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentPolicy {
    /// `false` keeps the role's agents out.
    pub connect: bool,
    /// What the role's users keep for themselves.
    pub withhold: Permissions,
}

impl Default for AgentPolicy {
    fn default() -> Self {
        Self { connect: true, withhold: Permissions::default() }
    }
}

impl Role {
    /// A role whose agents may be given all that its users have.
    pub fn new(title: impl Into<String>, permissions: impl Into<Permissions>) -> Self {
        Self { title: title.into(), permissions: permissions.into(), agents: AgentPolicy::default() }
    }

    /// The most that an agent of one of the role's users can do.
    pub fn agent_permissions(&self) -> Permissions {
        if self.agents.connect { &self.permissions - &self.agents.withhold } else { Permissions::default() }
    }
}

/// A user, as Mandate needs to know them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    /// Their id.
    pub id: UserId,
    /// What people know the account by, such as its email address.
    pub name: String,
    /// Their role now.
    pub role: Role,
    /// Whether they see, and may revoke, everyone's connections.
    pub admin: bool,
}

impl Account {
    /// The user, acting in person.
    pub fn caller(&self) -> Caller {
        Caller::new(self.id.clone(), &self.name, self.role.permissions.clone())
    }

    /// The user, acting through a connection that holds `held`. `None` if the role keeps agents out.
    pub(crate) fn build_agent_caller(&self, agent: Agent, held: &Permissions) -> Option<Caller> {
        let allowed = self.role.agent_permissions();
        self.role.agents.connect.then(|| {
            Caller::new(self.id.clone(), &self.name, held & &allowed).with_agent(agent, &allowed - held)
        })
    }
}
