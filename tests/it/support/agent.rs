//! An agent that connects by OAuth and calls tools.

use reqwest::{RequestBuilder, Url};
use serde_json::{Value, json};

use super::browser::{Browser, BrowserPage};

/// Nothing listens there: the browser stops at a redirect that leaves the site.
pub const REDIRECT_URI: &str = "http://localhost/callback";
/// The pair from RFC 7636, appendix B.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
pub const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

pub const ALL_PERMISSIONS: &[&str] = &["content:prepare", "content:publish", "content:delete"];

/// A response with a JSON body.
#[derive(Debug)]
pub struct JsonReply {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    /// `null` if it is not JSON.
    pub body: Value,
}

impl JsonReply {
    pub async fn from_request(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        Self { status, headers, body: response.json().await.unwrap_or_default() }
    }

    /// A header's value, or the empty string.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn text(&self, field: &str) -> String {
        self.body[field].as_str().unwrap_or_else(|| panic!("no {field} in {self:?}")).to_owned()
    }
}

/// A parameter of a URL's query, or the empty string.
pub fn get_query_parameter(url: &Url, name: &str) -> String {
    url.query_pairs().find(|(key, _)| key == name).unwrap_or_default().1.into_owned()
}

/// An OAuth client, with the tokens of its connection once it has one.
#[derive(Clone)]
pub struct TestAgent {
    /// The site's URL. Change it to call another node.
    pub base: String,
    pub http: reqwest::Client,
    pub client_id: String,
    pub token: String,
    pub refresh_token: String,
    pub scope: String,
}

impl TestAgent {
    /// A client that the site knows by this id, not yet connected.
    pub fn with_client_id(base: &str, client_id: &str) -> Self {
        let (token, refresh_token, scope) = Default::default();
        Self {
            base: base.to_owned(),
            http: Browser::new(base).client,
            client_id: client_id.to_owned(),
            token,
            refresh_token,
            scope,
        }
    }

    /// Registers dynamically as "Test Agent".
    pub async fn register(base: &str) -> Self {
        Self::with_client_id(base, "").register_client().await
    }

    pub async fn register_client(self) -> Self {
        let agent = self.clone();
        let base = self.base;
        let metadata = json!({ "client_name": "Test Agent", "redirect_uris": [REDIRECT_URI] });
        let registered =
            JsonReply::from_request(agent.http.post(format!("{base}/oauth/register")).json(&metadata)).await;
        Self { client_id: registered.text("client_id"), ..agent }
    }

    /// Registers, and has `user` consent with these permissions ticked.
    pub async fn connect(user: &Browser, permissions: &[&str]) -> Self {
        Self::register(&user.base).await.open_connection(user, permissions).await
    }

    /// Signs a user in at `base`, and connects an agent that has all that their role allows.
    pub async fn sign_in_and_connect(base: &str, email: &str) -> (Browser, Self) {
        let user = Browser::new(base);
        user.sign_in(email, super::PASSWORD).await;
        let agent = Self::connect(&user, ALL_PERMISSIONS).await;
        (user, agent)
    }

    /// A new connection of this client.
    pub async fn open_connection(&self, user: &Browser, permissions: &[&str]) -> Self {
        let consent = user.get(&self.authorize_url(&[])).await;
        self.finish_authorization(&consent.form("Connect").set_all("permission", permissions).submit().await)
            .await
    }

    /// A valid authorization request, modified by `overrides`. An empty value leaves its parameter out.
    pub fn authorize_url(&self, overrides: &[(&str, &str)]) -> String {
        let defaults = [
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", REDIRECT_URI),
            ("state", "some state"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ];
        Url::parse_with_params(
            &format!("{}/oauth/authorize", self.base),
            apply_overrides(&defaults, overrides),
        )
        .unwrap()
        .into()
    }

    /// Redeems the code that consent redirected with.
    pub async fn finish_authorization(&self, redirect: &BrowserPage) -> Self {
        self.with_tokens(&self.redeem(&get_query_parameter(&redirect.location(), "code"), &[]).await)
    }

    /// This client, with the tokens in `reply`.
    #[track_caller]
    pub fn with_tokens(&self, reply: &JsonReply) -> Self {
        let token = reply.text("access_token");
        let refresh_token = reply.text("refresh_token");
        Self { token, refresh_token, scope: reply.text("scope"), ..self.clone() }
    }

    pub async fn redeem(&self, code: &str, overrides: &[(&str, &str)]) -> JsonReply {
        let defaults = [("grant_type", "authorization_code"), ("code", code), ("code_verifier", VERIFIER)];
        self.post("/oauth/token", &apply_overrides(&defaults, overrides)).await
    }

    pub async fn refresh(&self) -> JsonReply {
        self.post("/oauth/token", &[("grant_type", "refresh_token"), ("refresh_token", &self.refresh_token)])
            .await
    }

    /// Posts a form with the client's id.
    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> JsonReply {
        let fields = apply_overrides(&[("client_id", &self.client_id)], fields);
        JsonReply::from_request(self.http.post(format!("{}{path}", self.base)).form(&fields)).await
    }

    /// A request to `/mcp` in revision 2026-07-28, not yet sent.
    pub fn build_request(&self, method: &str, mut params: Value) -> RequestBuilder {
        let meta = &mut params["_meta"];
        meta["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
        if meta["io.modelcontextprotocol/clientCapabilities"].is_null() {
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        let mut request = self.http.post(format!("{}/mcp", self.base)).bearer_auth(&self.token);
        if let Some(name) = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str()) {
            request = request.header("Mcp-Name", name);
        }
        request
            .header("Accept", "application/json, text/event-stream")
            .header("MCP-Protocol-Version", "2026-07-28")
            .header("Mcp-Method", method)
            .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
    }

    pub async fn request(&self, method: &str, params: Value) -> JsonReply {
        JsonReply::from_request(self.build_request(method, params)).await
    }

    /// Returns the HTTP status of a request with the current token.
    pub async fn get_status(&self) -> u16 {
        self.request("tools/list", json!({})).await.status
    }

    /// The names of the tools that it is shown.
    pub async fn list_tools(&self) -> Vec<String> {
        let reply = self.request("tools/list", json!({})).await;
        let tools = reply.body["result"]["tools"].as_array().unwrap_or_else(|| panic!("{reply:?}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Calls a tool, and returns the full reply.
    pub async fn try_call(&self, tool: &str, arguments: Value) -> JsonReply {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments })).await
    }

    /// Calls a tool that must succeed, and returns its structured result.
    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        let reply = self.try_call(tool, arguments).await;
        let result = &reply.body["result"];
        assert!(result.is_object() && result["isError"] != true, "{tool}: {} {}", reply.status, reply.body);
        result["structuredContent"].clone()
    }

    /// Calls a tool that must fail, and returns the text of its error.
    pub async fn call_expecting_error(&self, tool: &str, arguments: Value) -> String {
        let reply = self.try_call(tool, arguments).await;
        assert_eq!(reply.body["result"]["isError"], true, "{tool}: {} {}", reply.status, reply.body);
        reply.body["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }
}

fn apply_overrides<'a>(
    defaults: &[(&'a str, &'a str)],
    overrides: &[(&'a str, &'a str)],
) -> Vec<(&'a str, &'a str)> {
    let kept = defaults.iter().filter(|(name, _)| overrides.iter().all(|(changed, _)| changed != name));
    kept.chain(overrides).filter(|(_, value)| !value.is_empty()).copied().collect()
}
