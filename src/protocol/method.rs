//! The requests that Mandate knows.

macro_rules! methods {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub(crate) enum Method {
            $($variant,)*
            Other(String),
        }

        impl Method {
            pub(super) fn parse(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    other => Self::Other(other.to_owned()),
                }
            }

            pub(crate) fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(name) => name,
                }
            }
        }
    };
}

methods! {
    CallTool "tools/call",
    ListTools "tools/list",
    ListResources "resources/list",
    ListTemplates "resources/templates/list",
    ReadResource "resources/read",
    ListPrompts "prompts/list",
    GetPrompt "prompts/get",
    Complete "completion/complete",
    Discover "server/discover",
    Listen "subscriptions/listen",
    GetTask "tasks/get",
    UpdateTask "tasks/update",
    CancelTask "tasks/cancel",
    Initialize "initialize",
    Ping "ping",
    SetLevel "logging/setLevel",
    Subscribe "resources/subscribe",
    Unsubscribe "resources/unsubscribe",
}
