//! Permissions, and sets of them.

use std::{borrow::Cow, collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

/// The name of something a caller may be allowed to do, such as `orders:refund`. It is also the
/// OAuth scope, so it has no spaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Permission(Cow<'static, str>);

impl Permission {
    /// The permission of this name.
    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    /// Its name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for Permission {
    fn from(name: String) -> Self {
        Self(Cow::Owned(name))
    }
}

impl From<&str> for Permission {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

impl AsRef<str> for Permission {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for Permission {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A set of permissions. It displays as an OAuth `scope`: the names, with spaces between.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Permissions(BTreeSet<Permission>);

impl Permissions {
    /// Reads an OAuth `scope`.
    pub fn from_scope(scope: &str) -> Self {
        scope.split_whitespace().collect()
    }

    /// Whether the set has `permission`.
    pub fn contains(&self, permission: impl AsRef<str>) -> bool {
        self.0.contains(permission.as_ref())
    }

    /// Whether the set has none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The permissions, by name.
    pub fn iter(&self) -> impl Iterator<Item = &Permission> {
        self.0.iter()
    }
}

macro_rules! set_operator {
    ($trait:ident, $method:ident) => {
        impl std::ops::$trait for &Permissions {
            type Output = Permissions;
            fn $method(self, other: Self) -> Permissions {
                Permissions(std::ops::$trait::$method(&self.0, &other.0))
            }
        }
    };
}
set_operator!(BitAnd, bitand);
set_operator!(BitOr, bitor);
set_operator!(Sub, sub);

impl<P: Into<Permission>> FromIterator<P> for Permissions {
    fn from_iter<I: IntoIterator<Item = P>>(permissions: I) -> Self {
        Self(permissions.into_iter().map(Into::into).collect())
    }
}

impl<P: Into<Permission>, const N: usize> From<[P; N]> for Permissions {
    fn from(permissions: [P; N]) -> Self {
        permissions.into_iter().collect()
    }
}

impl fmt::Display for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Permission::as_str).collect::<Vec<_>>().join(" "))
    }
}

/// A permission as the consent view offers it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PermissionInfo {
    /// Its name.
    pub permission: Permission,
    /// What a person reads beside its checkbox.
    pub label: &'static str,
    /// How its checkbox starts.
    pub consent: Consent,
}

impl PermissionInfo {
    /// Declares a permission.
    pub const fn new(name: &'static str, label: &'static str, consent: Consent) -> Self {
        Self { permission: Permission::new(name), label, consent }
    }
}

/// How a permission's checkbox starts in the consent view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consent {
    /// On, and cannot be turned off.
    Always,
    /// Ticked.
    Ticked,
    /// Unticked, even if the agent asks for it.
    Unticked,
}
