//! A type for each kind of id, so that one cannot be passed for another.

use diesel_derive_newtype::DieselNewType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! define_id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema, DieselNewType)]
        #[serde(transparent)]
        pub(crate) struct $name(String);

        impl $name {
            pub(crate) fn generate() -> Self {
                Self(mandate::generate_id())
            }

            pub(crate) fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

define_id_type! {
    /// Names a page or file permanently, wherever it moves.
    ItemId
}

define_id_type! {
    /// Names one state of a page or file.
    RevisionId
}

define_id_type! {
    /// Names a change set.
    ChangeSetId
}
