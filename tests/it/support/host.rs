//! A host app whose own middleware authenticates the caller.

use std::{net::TcpListener, time::Duration};

use actix_web::{App, HttpMessage, HttpServer, dev::Service, web::ServiceConfig};
use mandate::{Builder, Caller, Mandate, Permissions, Settings};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

use super::agent::{JsonReply, TestAgent};

/// A server with the items of one module.
pub fn create_module_builder(module: &str) -> Builder {
    Mandate::builder("test", "1").discover([module])
}

pub fn build_test_settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    change(&mut settings);
    settings
}

/// Parses `caller_spec`: a user name followed by permissions, separated by spaces.
pub fn parse_caller(caller_spec: &str) -> Caller {
    let (name, permissions) = caller_spec.split_once(' ').unwrap_or((caller_spec, ""));
    Caller::new(name, name, Permissions::from_scope(permissions))
}

pub struct Host {
    pub url: String,
    pub mandate: Mandate,
    server: actix_web::dev::ServerHandle,
}

impl Host {
    pub fn start(builder: Builder) -> Self {
        Self::with_routes(builder.build().unwrap(), |mandate, config| mandate.route()(config))
    }

    pub fn with_routes(
        mandate: Mandate,
        routes: impl Fn(&Mandate, &mut ServiceConfig) + Clone + Send + 'static,
    ) -> Self {
        Self::serve(mandate, true, routes)
    }

    /// Starts a host in which Mandate validates the tokens.
    pub fn without_middleware(mandate: Mandate) -> Self {
        Self::serve(mandate, false, |mandate, config| mandate.route()(config))
    }

    fn serve(
        mandate: Mandate,
        identifies: bool,
        routes: impl Fn(&Mandate, &mut ServiceConfig) + Clone + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let own = mandate.clone();
        let server = HttpServer::new(move || {
            App::new().configure(|config| routes(&own, config)).wrap_fn(move |request, service| {
                let header = request.headers().get("authorization").map(|value| value.to_str().unwrap());
                if let Some(caller) = header
                    .and_then(|header| header.strip_prefix("Bearer "))
                    .filter(|token_text| identifies && !token_text.is_empty())
                    .map(parse_caller)
                {
                    request.extensions_mut().insert(caller);
                }
                service.call(request)
            })
        });
        let server =
            server.workers(1).disable_signals().h1_allow_half_closed(false).listen(listener).unwrap().run();
        let handle = server.handle();
        tokio::spawn(server);
        Self { url, mandate, server: handle }
    }

    /// An agent of the newest revision, for the [`parse_caller`] that `caller_spec` describe.
    pub fn agent(&self, caller_spec: &str) -> TestAgent {
        TestAgent { token: caller_spec.to_owned(), ..TestAgent::with_client_id(&self.url, "") }
    }

    /// Posts `body` with none of MCP's headers.
    pub fn post(&self, caller_spec: &str, body: &Value) -> RequestBuilder {
        self.agent(caller_spec).http.post(format!("{}/mcp", self.url)).bearer_auth(caller_spec).json(body)
    }

    /// Opens a session of an older revision, and returns its id.
    pub async fn initialize(&self, caller_spec: &str, revision: &str, capabilities: Value) -> String {
        let params = json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": { "name": "test", "version": "1" } });
        let reply =
            JsonReply::from_request(self.post(caller_spec, &build_rpc_request(0, "initialize", params)))
                .await;
        assert_eq!(reply.body["result"]["protocolVersion"], revision);
        reply.header("mcp-session-id").to_owned()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        drop(self.server.stop(false));
    }
}

pub fn build_rpc_request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

/// The messages of an event stream.
pub struct EventReader(Response, String);

impl EventReader {
    pub async fn open(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream", "{response:?}");
        Self(response, String::new())
    }

    /// The next message, or `None` at the end.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            match self.1.clone().split_once("\n\n") {
                Some((event, rest)) => {
                    self.1 = rest.to_owned();
                    if let Some(data) = event.strip_prefix("data: ") {
                        return Some(serde_json::from_str(data).unwrap());
                    }
                }
                None => self.1 += str::from_utf8(&run_with_timeout(self.0.chunk()).await.unwrap()?).unwrap(),
            }
        }
    }

    pub async fn next_method(&mut self) -> Value {
        self.next().await.unwrap()["method"].take()
    }
}

/// Awaits `future`, and panics on timeout so that the test cannot hang.
pub async fn run_with_timeout<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("it happens")
}

/// Polls `probe` until it returns `Some`.
pub async fn wait_until_some<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    run_with_timeout(async {
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await
}
