//! `/mcp` as a route of a host app: closed by default, wherever it is mounted.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use actix_web::web::{self, Data};
use mandate::{Caller, State, tool};
use reqwest::Method;
use serde_json::json;

use crate::support::{
    agent::{JsonReply, TestAgent},
    host::{Host, build_test_settings, create_module_builder},
};

/// Says who calls.
#[tool(permission = "ask")]
async fn whoami(caller: Caller, calls: State<AtomicUsize>) -> String {
    calls.fetch_add(1, SeqCst);
    format!("{} {}", caller.name(), caller.is_anonymous())
}

/// Not for visitors.
#[tool(signed_in)]
async fn members_only() {}

fn start_host(change: impl FnOnce(&mut mandate::Settings)) -> (Host, Data<AtomicUsize>) {
    let calls = Data::new(AtomicUsize::new(0));
    (
        Host::start(
            create_module_builder(module_path!())
                .settings(build_test_settings(change))
                .data(calls.clone())
                .public_permissions(["ask"]),
        ),
        calls,
    )
}

async fn call_with_headers(agent: &TestAgent, headers: &[(&'static str, &str)]) -> JsonReply {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    JsonReply::from_request(agent.build_request("tools/call", json!({ "name": "whoami" })).headers(headers))
        .await
}

#[tokio::test]
async fn without_an_identity_nothing_is_dispatched() {
    let (host, calls) = start_host(|_| ());
    let refused = call_with_headers(&host.agent(""), &[]).await;
    assert_eq!((refused.status, refused.header("www-authenticate"), calls.load(SeqCst)), (401, "Bearer", 0));
    assert_eq!(
        call_with_headers(&host.agent("ada ask"), &[]).await.body["result"]["content"][0]["text"],
        "ada false"
    );
}

#[tokio::test]
async fn a_public_server_limits_visitors_to_public_permissions() {
    let (host, _) = start_host(|settings| settings.http_public = true);
    let visitor = host.agent("");
    assert_eq!(call_with_headers(&visitor, &[]).await.body["result"]["content"][0]["text"], "a visitor true");
    assert_eq!(visitor.list_tools().await, ["whoami"]);
    assert_eq!(visitor.try_call("members_only", json!({})).await.status, 401);
}

#[tokio::test]
async fn a_foreign_origin_or_host_is_refused_before_anything_else() {
    let (host, calls) = start_host(|settings| {
        settings.allowed_origins = vec!["https://app.example".to_owned()];
        settings.url = Some("https://site.example".parse().unwrap());
    });
    let foreign = [
        ("origin", "https://app.example.evil.example"),
        ("origin", "null"),
        ("origin", &host.url),
        ("host", "evil.example"),
        ("host", "localhost.evil.example:80"),
    ];
    for header in foreign {
        for caller_spec in ["ada ask", ""] {
            assert_eq!(
                call_with_headers(&host.agent(caller_spec), &[header]).await.status,
                403,
                "{header:?}"
            );
        }
    }
    assert_eq!(calls.load(SeqCst), 0);
    for header in [("origin", "https://app.example"), ("host", "SITE.example:443"), ("host", "[::1]:8080")] {
        assert_eq!(call_with_headers(&host.agent("ada ask"), &[header]).await.status, 200, "{header:?}");
    }
}

#[tokio::test]
async fn a_page_at_an_allowed_origin_gets_its_preflight_and_can_read_the_challenge() {
    let (host, _) = start_host(|settings| settings.allowed_origins = vec!["https://app.example".to_owned()]);
    let preflight = |origin| {
        let request = host.agent("").http.request(Method::OPTIONS, format!("{}/mcp", host.url));
        JsonReply::from_request(
            request.header("origin", origin).header("access-control-request-headers", "mcp-param-region"),
        )
    };
    let allowed = preflight("https://app.example").await;
    assert_eq!((allowed.status, allowed.header("access-control-allow-headers")), (204, "mcp-param-region"));
    assert_eq!(preflight("https://other.example").await.status, 403);

    let challenge = call_with_headers(&host.agent(""), &[("origin", "https://app.example")]).await;
    assert_eq!(
        (challenge.status, challenge.header("access-control-allow-origin")),
        (401, "https://app.example")
    );
    assert!(challenge.header("access-control-expose-headers").contains("WWW-Authenticate"));
}

#[tokio::test]
async fn a_form_or_plain_text_post_runs_nothing() {
    let (host, calls) = start_host(|_| ());
    for media_type in ["text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"] {
        assert_eq!(
            call_with_headers(&host.agent("ada ask"), &[("content-type", media_type)]).await.status,
            415
        );
    }
    assert_eq!(calls.load(SeqCst), 0);
    assert_eq!(
        call_with_headers(&host.agent("ada ask"), &[("content-type", "Application/JSON ; charset=utf-8")])
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn two_servers_can_be_mounted_at_any_prefix_and_add_no_other_route() {
    let empty = create_module_builder("none").build().unwrap();
    let host =
        Host::with_routes(create_module_builder(module_path!()).build().unwrap(), move |mandate, config| {
            config
                .service(web::scope("/a/b").configure(mandate.route()))
                .service(web::scope("/c").configure(empty.route()));
        });
    let at = |prefix| TestAgent { base: format!("{}{prefix}", host.url), ..host.agent("ada") };
    assert_eq!(
        (at("/a/b").list_tools().await, at("/c").list_tools().await),
        (vec!["members_only".to_owned()], vec![])
    );
    for path in ["/mcp", "/a/b", "/a/b/panel", "/.well-known/oauth-protected-resource"] {
        assert_eq!(
            JsonReply::from_request(at("").http.get(format!("{}{path}", host.url))).await.status,
            404,
            "{path}"
        );
    }
}
