//! What a client says that it can do, and how much log it wants.

use serde::{Deserialize, Serialize, de::IgnoredAny};

pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The capabilities that Mandate acts on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Capabilities {
    pub(crate) forms: bool,
    pub(crate) links: bool,
    pub(crate) sampling: bool,
    pub(crate) roots: bool,
    pub(crate) tasks: bool,
}

/// `ClientCapabilities`, as it is on the wire.
#[derive(Default, Deserialize)]
pub(super) struct WireCapabilities {
    elicitation: Option<Elicitation>,
    sampling: Option<IgnoredAny>,
    roots: Option<IgnoredAny>,
    extensions: Option<Extensions>,
}

#[derive(Deserialize)]
struct Elicitation {
    form: Option<IgnoredAny>,
    url: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Extensions {
    #[serde(rename = "io.modelcontextprotocol/tasks")]
    tasks: Option<IgnoredAny>,
}

impl From<WireCapabilities> for Capabilities {
    fn from(declared: WireCapabilities) -> Self {
        let elicitation = declared.elicitation.as_ref();
        Self {
            // An empty `elicitation` dates from before there were modes, and means forms.
            forms: elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()),
            links: elicitation.is_some_and(|modes| modes.url.is_some()),
            sampling: declared.sampling.is_some(),
            roots: declared.roots.is_some(),
            tasks: declared.extensions.is_some_and(|extensions| extensions.tasks.is_some()),
        }
    }
}

/// The severity of a message to the client's log, as in RFC 5424.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names are the standard's")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}
