//! Every route and every tool, as nobody, as each role, and as another user's agent. A new one fails
//! here until it is given a rule.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use regex::Regex;
use serde_json::{Value, json};

use self::RequiredAccess::*;
use crate::tests::{
    site::TestSite,
    support::{agent::TestAgent, browser::Browser, sources::read_source_files},
};

/// The minimum access level for a request whose target belongs to another user.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum RequiredAccess {
    Anyone,
    Viewer,
    Author,
    Editor,
    Admin,
    /// Only the owner, or the holder of its token.
    Owner,
}

pub(super) const ROUTES: &[(&str, &str, RequiredAccess)] = &[
    ("any", "/healthz", Anyone),
    ("any", "/readyz", Anyone),
    ("get", "/metrics", Owner),
    ("get", "/.well-known/oauth-protected-resource", Anyone),
    ("get", "/.well-known/oauth-protected-resource/mcp", Anyone),
    ("get", "/.well-known/oauth-authorization-server", Anyone),
    ("post", "/oauth/register", Anyone),
    ("post", "/oauth/token", Anyone),
    ("post", "/oauth/revoke", Anyone),
    ("get", "/oauth/authorize", Viewer),
    ("post", "/oauth/authorize", Viewer),
    ("get", "/panel/style.css", Anyone),
    ("get", "/panel/setup", Owner),
    ("post", "/panel/setup", Owner),
    ("get", "/panel/login", Anyone),
    ("post", "/panel/login", Anyone),
    ("get", "/panel/login/code", Anyone),
    ("post", "/panel/login/code", Anyone),
    ("get", "/panel/oidc", Anyone),
    ("get", "/panel/oidc/callback", Anyone),
    ("post", "/panel/logout", Anyone),
    ("get", "/panel", Viewer),
    ("get", "/panel/", Viewer),
    ("get", "/panel/account", Viewer),
    ("post", "/panel/account/password", Viewer),
    ("get", "/panel/account/codes", Viewer),
    ("post", "/panel/account/codes", Viewer),
    ("post", "/panel/account/codes/off", Viewer),
    ("post", "/panel/account/link", Viewer),
    ("post", "/panel/account/unlink", Viewer),
    ("get", "/panel/agents", Viewer),
    ("post", "/panel/agents/check", Viewer),
    ("get", "/panel/agents/{id}/permissions", Owner),
    ("post", "/panel/agents/{id}/permissions", Owner),
    ("post", "/panel/agents/{id}/revoke", Admin),
    ("get", "/panel/users", Admin),
    ("post", "/panel/users", Admin),
    ("get", "/panel/users/{id}", Admin),
    ("post", "/panel/users/{id}/role", Admin),
    ("post", "/panel/users/{id}/password", Admin),
    ("post", "/panel/users/{id}/reset-codes", Admin),
    ("post", "/panel/users/{id}/delete", Admin),
    ("get", "/panel/roles", Admin),
    ("post", "/panel/roles", Admin),
    ("get", "/panel/roles/edit", Admin),
    ("post", "/panel/roles/{name}/delete", Admin),
    ("get", "/panel/changes", Viewer),
    ("get", "/panel/changes/{set}", Editor),
    ("post", "/panel/changes/{set}/publish", Editor),
    ("post", "/panel/changes/{set}/discard", Editor),
    ("post", "/panel/changes/{set}/reopen", Editor),
    ("post", "/panel/changes/{set}/select", Editor),
    ("post", "/panel/changes/{set}/comment", Editor),
    ("post", "/panel/changes/{set}/schedule", Editor),
    ("post", "/panel/changes/{set}/unschedule", Editor),
    ("post", "/panel/changes/{set}/revert", Editor),
    ("post", "/panel/changes/{set}/rebuild", Editor),
    ("post", "/panel/changes/{set}/override", Editor),
    // This site has no build. The tests of builds cover who sees a preview.
    ("get", "/panel/changes/{set}/preview/{path:.*}", Owner),
    ("get", "/panel/changes/{set}/items/{item}", Editor),
    ("post", "/panel/changes/{set}/items/{item}/settle", Editor),
    ("post", "/panel/changes/{set}/items/{item}/leave-out", Editor),
    // The server holds no calls of its own. The shop's tests cover who sees and decides one.
    ("get", "/panel/changes/held/{id}", Owner),
    ("post", "/panel/changes/held/{id}/approve", Owner),
    ("post", "/panel/changes/held/{id}/discard", Owner),
    ("get", "/panel/pages", Viewer),
    ("get", "/panel/pages/edit", Viewer),
    ("post", "/panel/pages/edit", Author),
    ("get", "/panel/pages/history", Viewer),
    ("post", "/panel/pages/move", Author),
    ("post", "/panel/pages/delete", Editor),
    ("post", "/panel/pages/upload", Author),
    ("post", "/panel/pages/purge", Admin),
    ("get", "/panel/files/{revision}", Editor),
    ("get", "/panel/files/{revision}/thumbnail", Editor),
    ("get", "/panel/audit", Editor),
    ("get", "/panel/audit/export", Editor),
    ("get", "/panel/folder", Editor),
    ("post", "/panel/folder", Editor),
    ("get", "/upload/{token}", Owner),
    ("post", "/upload/{token}", Owner),
    ("put", "/upload/{token}", Owner),
    ("get", "/api/pages", Viewer),
    ("get", "/api/pages/{path:.*}", Viewer),
    ("get", "/{path:.*}", Viewer),
];

#[test]
fn every_route_has_a_rule() {
    let route = Regex::new(r#"\(\s*("/[^"]*"|RESOURCE|SERVER),\s*(?:[\w:]+\()?(?:web::)?(get|read|post|put|patch|delete|route|to)\("#).unwrap();
    let mut found = BTreeSet::new();
    for (_, code) in
        ["src/http", "server/panel", "server/public_site"].into_iter().flat_map(read_source_files)
    {
        let constant = |name: &str| {
            Regex::new(&format!(r#"const {}: &str = ("[^"]*")"#, regex::escape(name)))
                .unwrap()
                .captures(&code)
                .map(|found| found[1].to_owned())
        };
        for route in route.captures_iter(&code) {
            let method = match &route[2] {
                "read" => "get",
                "to" => "any",
                other => other,
            };
            found.insert((
                method.to_owned(),
                constant(&route[1]).unwrap_or(route[1].to_owned()).trim_matches('"').to_owned(),
            ));
        }
    }
    let stated = ROUTES.iter().map(|(method, path, _)| (method.to_string(), path.to_string())).collect();
    assert_eq!(found.symmetric_difference(&stated).collect::<Vec<_>>(), [] as [&(String, String); 0]);
}

/// A site with a published page and file, and an author who has changes to both waiting.
struct RulesFixture {
    site: TestSite,
    admin: Browser,
    owner: TestAgent,
    page: Value,
    set: Value,
}

fn build_image_arguments(path: &str) -> Value {
    json!({ "path": path, "base64": STANDARD.encode(include_bytes!("../../../examples/conformance/pixel.png")) })
}

impl RulesFixture {
    async fn start() -> Self {
        let test_db = std::sync::Arc::new(crate::tests::support::database::TestDb::new());
        let content = test_db.dir().join("content");
        std::fs::create_dir(&content).unwrap();
        std::fs::write(content.join("live.md"), "---\ntitle: Live\n---\nText.\n").unwrap();
        std::fs::write(content.join("live.png"), include_bytes!("../../../examples/conformance/pixel.png"))
            .unwrap();
        let site = TestSite::start_on_database(test_db, Default::default(), |settings| {
            (settings.sync_dir, settings.metrics_token) = (Some(content), Some("token".into()));
            let issuer = format!("http://{}", settings.listen);
            settings.oidc = Some(crate::config::Oidc {
                issuer,
                client_id: "id".into(),
                client_secret: None,
                new_user_role: None,
                trusts_email: false,
            });
        })
        .await;
        let admin = site.create_user("admin").await;
        let owner =
            TestAgent::connect(&site.create_named_user("owner", "author").await, &["content:prepare"]).await;
        let page = owner.call("get_page", json!({ "path": "/live" })).await;
        owner
            .call(
                "edit_page",
                json!({ "path": "/live", "revision": page["revision"], "set": { "title": "Pending" } }),
            )
            .await;
        let set = owner.call("upload_file", build_image_arguments("/live/new.png")).await;
        Self { site, admin, owner, page, set }
    }

    async fn audit(&self) -> String {
        self.admin.get("/panel/audit/export").await.body
    }

    async fn id_in(&self, list: &str) -> String {
        let all: Vec<Value> =
            serde_json::from_str(&self.site.run_ok(&[list, "list", "--json"], "").await).unwrap();
        all.iter().find(|one| one.to_string().contains("owner@")).unwrap()["id"].as_str().unwrap().to_owned()
    }
}

#[tokio::test]
async fn each_route_refuses_callers_below_its_access_level() {
    let fixture = RulesFixture::start().await;
    let RulesFixture { site, set, page, .. } = &fixture;
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let item = fixture.admin.get(&text(&set["review_url"])).await.attribute("[name=item]", "value");
    let user = fixture.id_in("user").await;
    let connection = fixture.id_in("connection").await;
    let query =
        format!("path=/live&token=guess&{}", fixture.owner.authorize_url(&[]).split_once('?').unwrap().1);
    let url = |path: &str| {
        let id = if path.contains("users") { &user } else { &connection };
        let values = [
            ("{id}", id.as_str()),
            ("{set}", &text(&set["change_set"])),
            ("{item}", &item),
            ("{revision}", &text(&set["revision"])),
        ];
        let others = [("{name}", "viewer"), ("{token}", "guess"), ("{path:.*}", "live")];
        values
            .iter()
            .chain(&others)
            .fold(format!("{}{path}?{query}", site.url), |url, (place, value)| url.replace(place, value))
    };
    let version = set["version"].to_string();
    let revision = text(&page["revision"]);
    // Enough for every form, so that it is the rule that refuses and not a missing field.
    let fields = [
        ("version", version.as_str()),
        ("revision", &revision),
        ("text", "A note"),
        ("at", "2099-01-01T00:00"),
        ("time_zone", "UTC"),
        ("to", "/moved"),
        ("role", "admin"),
        ("email", "new@example.com"),
        ("password", "a long new password"),
        ("name", "viewer"),
        ("title", "Title"),
        ("permission", "content:read"),
        ("hold", "any"),
        ("side", "theirs"),
        ("status", "listed"),
        ("field.title", "Changed"),
    ];

    let with_token = Browser::with_headers(
        &site.url,
        [("authorization".parse().unwrap(), format!("Bearer {}", fixture.owner.token).parse().unwrap())]
            .into_iter()
            .collect(),
    );
    let mut visitors =
        vec![(Anyone, site.create_browser()), (Anyone, with_token), (Admin, fixture.admin.clone())];
    for (access_level, role) in [(Viewer, "viewer"), (Author, "author"), (Editor, "editor")] {
        visitors.push((access_level, site.create_user(role).await));
    }
    let before = fixture.audit().await;
    let mut violations = Vec::new();
    for (access_level, browser) in &visitors {
        let csrf = browser.get("/panel/account").await.attribute("[name=csrf]", "value");
        for (method, path, _) in ROUTES
            .iter()
            .filter(|(method, _, rule)| access_level < rule || *method == "get" && *rule > Anyone)
        {
            let request = match *method {
                "get" => browser.client.get(url(path)),
                "put" => browser.client.put(url(path)).body("bytes"),
                _ if path.contains("upload") => {
                    let file = reqwest::multipart::Part::bytes(&b"%PDF-"[..]).file_name("a.pdf");
                    browser.client.post(url(path)).multipart(
                        reqwest::multipart::Form::new().text("csrf", csrf.clone()).part("file", file),
                    )
                }
                _ => browser.client.post(url(path)).form(&[&fields[..], &[("csrf", &csrf)]].concat()),
            };
            let response = browser.send(request).await;
            let is_refused =
                matches!(response.status, 401 | 403 | 404) || response.url.path() == "/panel/login";
            if is_refused
                != ROUTES.iter().any(|route| (route.0, route.1) == (method, path) && *access_level < route.2)
            {
                violations.push(format!(
                    "{access_level:?} {method} {path}: {} at {}",
                    response.status,
                    response.url.path()
                ));
            }
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
    assert_eq!(fixture.audit().await, before);
}

#[tokio::test]
async fn each_tool_needs_its_permission_and_keeps_out_of_other_users_change_sets() {
    let fixture = RulesFixture::start().await;
    let revision = &fixture.page["revision"];
    let version = &fixture.set["version"];
    let tools = [
        ("get_site", Viewer, json!({})),
        ("find_pages", Viewer, json!({})),
        ("get_page", Viewer, json!({ "path": "/live" })),
        ("find_files", Viewer, json!({})),
        ("view_image", Viewer, json!({ "path": "/live/new.png" })),
        ("get_history", Viewer, json!({ "path": "/live" })),
        ("get_changes", Viewer, json!({})),
        ("request_permission", Viewer, json!({ "permission": "content:read" })),
        ("start_changes", Author, json!({ "title": "Mine" })),
        ("edit_page", Author, json!({ "path": "/live", "revision": revision, "set": { "title": "Mine" } })),
        ("create_page", Author, json!({ "path": "/mine", "fields": { "title": "Mine" } })),
        ("replace_text", Author, json!({ "find": "Text", "replace": "Mine" })),
        ("move_page", Author, json!({ "path": "/live", "to": "/mine" })),
        ("upload_file", Author, build_image_arguments("/live/mine.png")),
        (
            "edit_file",
            Author,
            json!({ "path": "/live/new.png", "revision": fixture.set["revision"], "set": { "alt": "Mine" } }),
        ),
        ("add_comment", Author, json!({ "text": "Mine" })),
        ("check_changes", Author, json!({})),
        ("discard_changes", Author, json!({})),
        ("publish_changes", Editor, json!({ "version": version })),
        ("delete_page", Editor, json!({ "path": "/live", "revision": revision })),
        ("delete_file", Editor, json!({ "path": "/live/new.png", "revision": fixture.set["revision"] })),
    ];
    let mut agents = vec![(
        Admin,
        TestAgent::connect(&fixture.admin, &["content:prepare", "content:publish", "content:delete"]).await,
    )];
    for (access_level, role) in [(Viewer, "viewer"), (Author, "author"), (Editor, "editor")] {
        agents.push((access_level, fixture.site.create_user_with_agent(role).await.1));
    }
    let listed = agents[0].1.request("tools/list", json!({})).await.body["result"]["tools"].take();
    let before = fixture.audit().await;

    for (access_level, agent) in &agents {
        let allowed: BTreeSet<_> = tools
            .iter()
            .filter(|(_, rule, _)| access_level >= rule)
            .map(|(name, ..)| name.to_string())
            .collect();
        assert_eq!(BTreeSet::from_iter(agent.list_tools().await), allowed, "{access_level:?}");
        for (name, rule, arguments) in &tools {
            assert_eq!(
                TestAgent::with_client_id(&fixture.site.url, "")
                    .try_call(name, arguments.clone())
                    .await
                    .status,
                401
            );
            let schema =
                &listed.as_array().unwrap().iter().find(|tool| tool["name"] == *name).unwrap()["inputSchema"];
            if access_level < rule {
                assert!(
                    agent.call_expecting_error(name, arguments.clone()).await.contains("does not allow it"),
                    "{access_level:?} {name}"
                );
            } else if schema["properties"]["change_set"].is_object() {
                let mut theirs = arguments.clone();
                theirs["change_set"] = fixture.set["change_set"].clone();
                let refusal = agent.call_expecting_error(name, theirs).await;
                assert!(refusal.contains("no change set"), "{access_level:?} {name}: {refusal}");
            }
        }
    }
    assert_eq!(fixture.audit().await, before);
}
