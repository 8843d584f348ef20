//! [`Principal`]: the unit among which the server's memory, threads and quotas are shared.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
};

use super::UserId;

/// A user, through however many connections, or else a visitor's address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Principal {
    User(UserId),
    Visitor(Option<IpAddr>),
}

impl Principal {
    /// A number that is cheap to copy and to compare. Two principals with the same one only share a queue.
    pub(crate) fn compute_hash(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

/// As it is stored.
impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(id) => id.fmt(f),
            Self::Visitor(Some(address)) => write!(f, "visitor {address}"),
            Self::Visitor(None) => f.write_str("visitor"),
        }
    }
}
