//! A type for each kind of id, so that the compiler rejects an id of the wrong kind.

/// Declares a text id that can be stored, serialised and shown.
macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[cfg_attr(feature = "db", derive(diesel_derive_newtype::DieselNewType))]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// A new, random id.
            pub fn generate() -> Self {
                Self($crate::secret::generate_id())
            }

            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text)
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

id_type! {
    /// Names a user for as long as the account exists. A host uses its own ids.
    UserId
}

id_type! {
    /// Names one agent's connection to one user.
    ConnectionId
}
