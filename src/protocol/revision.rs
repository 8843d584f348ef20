//! The revisions of MCP, and which one a request is served under.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Capabilities, Method, Request, RpcError, RpcErrorCode, capabilities::WireCapabilities};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

impl Revision {
    const NEWEST_FIRST: [Self; 5] =
        [Self::V2026_07_28, Self::V2025_11_25, Self::V2025_06_18, Self::V2025_03_26, Self::V2024_11_05];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    pub(crate) fn parse(name: &str) -> Result<Self, RpcError> {
        Self::NEWEST_FIRST.into_iter().find(|revision| revision.as_str() == name).ok_or_else(|| {
            RpcError::new(RpcErrorCode::UNSUPPORTED_VERSION, "Unsupported protocol version")
                .with_data(json!({ "supported": Self::supported(), "requested": name }))
        })
    }

    pub(crate) fn supported() -> [&'static str; 5] {
        Self::NEWEST_FIRST.map(Self::as_str)
    }

    /// Whether each request carries its own revision and capabilities, with no `initialize` before it.
    pub(crate) fn is_modern(self) -> bool {
        self >= Self::V2026_07_28
    }
}

/// The protocol revision and client capabilities that apply to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NegotiatedProtocol {
    pub(crate) revision: Revision,
    pub(crate) capabilities: Capabilities,
}

impl NegotiatedProtocol {
    /// The revision and capabilities that `request` states, or else those of its session. `announced` is the revision
    /// that the transport names.
    pub(crate) fn from_request(
        request: &Request,
        announced: Option<Revision>,
        session: Option<&Handshake>,
    ) -> Result<Self, RpcError> {
        let missing =
            |key| RpcError::invalid_params(format!("params._meta needs io.modelcontextprotocol/{key}."));
        match request.meta.revision.clone().transpose()? {
            Some(revision) if revision.is_modern() => {
                let capabilities = request.meta.capabilities.ok_or_else(|| missing("clientCapabilities"))?;
                Ok(Self { revision, capabilities })
            }
            None if announced.is_some_and(Revision::is_modern) || request.method == Method::Discover => {
                Err(missing("protocolVersion"))
            }
            stated => Ok(session.map_or_else(
                // The first revision with this HTTP transport had no version header.
                || Self {
                    revision: stated.or(announced).unwrap_or(Revision::V2025_03_26),
                    capabilities: Capabilities::default(),
                },
                |session| session.terms,
            )),
        }
    }
}

/// What `initialize` negotiated, in the revisions that have it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub(crate) terms: NegotiatedProtocol,
    /// Distinguishes this session from the same caller's others.
    pub(crate) session: String,
}

impl Handshake {
    /// The handshake, if `request` opens one. A revision that is unknown is answered with the
    /// newest that has a handshake.
    pub(crate) fn from_request(request: &Request) -> Result<Option<Self>, RpcError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Params {
            protocol_version: String,
            #[serde(default)]
            capabilities: WireCapabilities,
        }

        if request.method != Method::Initialize || request.meta.revision.is_some() {
            return Ok(None);
        }
        let params: Params = request.params()?;
        let requested =
            Revision::parse(&params.protocol_version).ok().filter(|revision| !revision.is_modern());
        let terms = NegotiatedProtocol {
            revision: requested.unwrap_or(Revision::V2025_11_25),
            // The tasks extension is not the experimental tasks of 2025-11-25.
            capabilities: Capabilities { tasks: false, ..params.capabilities.into() },
        };
        Ok(Some(Self { terms, session: crate::secret::generate_id() }))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_protocol_that_a_task_stores_keeps_its_names() {
        let capabilities = serde_json::json!({ "forms": true, "links": false, "sampling": false, "roots": false, "tasks": true });
        let stored = serde_json::json!({ "revision": "V2026_07_28", "capabilities": capabilities });
        let protocol: super::NegotiatedProtocol = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::json!(protocol), stored);
    }
}
