//! Unique strings in hidden fields, drafts, pending sets and the database's secrets, looked for in the
//! response of every route, tool, resource and subscription, as each role and as a visitor.
//!
//! The routes are those of [`ROUTES`], which another test keeps complete. Tools and resources come
//! from the server's own lists, and one whose arguments this cannot fill fails the test.

use std::{collections::BTreeSet, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use diesel::{QueryableByName, RunQueryDsl, sql_types::Text};
use serde_json::{Value, json};

use super::rules::ROUTES;
use crate::tests::{
    filesystem::support::TestDirectory,
    site::TestSite,
    support::{agent::TestAgent, browser::Browser, database::TestDb, host::EventReader},
};

const PICTURE: &[u8] = include_bytes!("../../../examples/conformance/pixel.png");
const HIDDEN: &str = "canaryhidden";
const DRAFT: &str = "canarydraft";
const PENDING: &str = "canarypending";

const FILES: &[(&str, &str)] = &[
    (
        "content/live.md",
        "---\ntitle: Live\nlayout: note\nmemo: canaryhidden [a](/other)\nrows:\n  - {text: Row, token: canaryhidden}\n---\nText, [a link](/draft).\n",
    ),
    ("content/live.de.md", "---\ntitle: canarydraft\ndraft: true\n---\ncanarydraft\n"),
    ("content/broken.md", "---\ntitle: Broken\nlayout: note\nrows: 'token: canaryhidden'\n---\n"),
    ("content/other.md", "---\ntitle: Other\n---\nText.\n"),
    ("content/other.de.md", "---\ntitle: Andere\n---\n"),
    (
        "content/draft/_index.md",
        "---\ntitle: canarydraft\ndraft: true\nlayout: canarydraft\ncanarydraft: 1\n---\n[canarydraft](/live)\n",
    ),
    ("content/draft/canarydraft.md", "---\ntitle: canarydraft\n---\ncanarydraft\n"),
    ("content/draft/file.pdf", "canarydraft"),
    (
        "blueprints/pages/note.yml",
        "fields:\n  memo: {type: hidden}\n  rows:\n    type: structure\n    fields:\n      text: {type: text}\n      token: {type: hidden}\n",
    ),
];

/// The paths that requests target. None contains a canary, since responses may echo them.
const PATHS: [&str; 9] = [
    "/",
    "/live",
    "/broken",
    "/other",
    "/draft",
    "/draft/file.pdf",
    "/pending",
    "/live/pending.png",
    "/mandate.db",
];

struct CanaryFixture {
    site: TestSite,
    owner: TestAgent,
    /// The owner's open set and their discarded one.
    sets: [String; 2],
    item: String,
    /// Of a pending file, and of a published page.
    revisions: [String; 2],
    secrets: Vec<String>,
    _folder: TestDirectory,
}

fn get_text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

impl CanaryFixture {
    async fn start() -> Self {
        let folder = TestDirectory::with_files(FILES);
        let content = folder.join("content");
        let site = TestSite::start_on_database(Arc::new(TestDb::new()), Default::default(), |settings| {
            settings.site_public = true;
            settings.http_public = true;
            settings.calls_per_minute = 0;
            settings.sync_dir = Some(content.clone());
        })
        .await;
        site.run_ok(
            &[
                "import",
                content.to_str().unwrap(),
                "--blueprints",
                folder.join("blueprints").to_str().unwrap(),
            ],
            "",
        )
        .await;
        let owner_browser = site.create_named_user("owner", "author").await;
        let owner = TestAgent::connect(&owner_browser, &["content:prepare"]).await;
        site.run_ok(&["backup", content.join("mandate.db").to_str().unwrap()], "").await;

        let page = owner.call("get_page", json!({ "path": "/live" })).await;
        let mut staged = Vec::new();
        for is_discarded in [true, false] {
            owner.call("start_changes", json!({ "title": PENDING, "note": PENDING })).await;
            owner.call("add_comment", json!({ "text": PENDING })).await;
            owner
                .call(
                    "edit_page",
                    json!({ "path": "/live", "revision": page["revision"], "set": { "title": PENDING } }),
                )
                .await;
            for path in ["/pending", "/canarypending"] {
                owner
                    .call(
                        "create_page",
                        json!({ "path": path, "fields": { PENDING: PENDING, "body": "[a](/other)" } }),
                    )
                    .await;
            }
            let upload = json!({ "path": "/live/pending.png", "base64": STANDARD.encode([PICTURE, PENDING.as_bytes()].concat()), "fields": { "alt": PENDING } });
            staged.push(owner.call("upload_file", upload).await);
            if is_discarded {
                owner.call("discard_changes", json!({})).await;
            }
        }
        let review = owner_browser.get(&get_text(&staged[1]["review_url"])).await;
        Self {
            item: review.attributes("section.change", "id").swap_remove(1),
            sets: [1, 0].map(|index| get_text(&staged[index]["change_set"])),
            revisions: [get_text(&staged[1]["revision"]), get_text(&page["revision"])],
            secrets: load_secrets(&site).await,
            site,
            owner,
            _folder: folder,
        }
    }

    /// Every response to `browser`, each with its request.
    async fn request_all_routes(&self, browser: &Browser) -> Vec<(String, String)> {
        let csrf = browser.get("/panel/account").await.attribute("[name=csrf]", "value");
        // A stale version, so that a refusal renders the set and nothing is published.
        let fields =
            [("csrf", csrf.as_str()), ("version", "0"), ("revision", &self.revisions[1]), ("to", "/live")];
        let mut routes = ROUTES.to_vec();
        routes.sort_by_key(|(method, path, _)| (*path == "/panel/logout", *method != "get"));
        let mut responses = Vec::new();
        for (method, pattern, _) in routes {
            // Reopening takes no version, so it targets only the open set.
            let set_count = if pattern.ends_with("/reopen") { 1 } else { 2 };
            for url in self.list_urls(pattern, &self.sets[..set_count]) {
                let url = format!("{}{url}", self.site.url);
                let request = match method {
                    "post" => browser.client.post(&url).form(&fields),
                    "put" => browser.client.put(&url).body("bytes"),
                    _ => browser.client.get(&url),
                };
                let response = browser.send(request).await;
                assert!(response.status < 500, "{method} {response:?}");
                responses.push((format!("{method} {url}"), response.body));
            }
        }
        responses
    }

    fn list_urls(&self, pattern: &str, sets: &[String]) -> BTreeSet<String> {
        let takes_place = pattern.starts_with("/panel/pages");
        let mut urls = BTreeSet::new();
        for (path, set) in PATHS.iter().flat_map(|path| sets.iter().map(move |set| (path, set))) {
            let values = [
                ("{set}", set.as_str()),
                ("{item}", &self.item),
                ("{revision}", &self.revisions[0]),
                ("{path:.*}", &path[1..]),
                ("{id}", "none"),
                ("{name}", "none"),
                ("{token}", "none"),
            ];
            let url = values.iter().fold(pattern.to_owned(), |url, (name, value)| url.replace(name, value));
            assert!(!url.contains('{'), "give {pattern} its values");
            let kind = if path.contains('.') { "file" } else { "page" };
            let queries = match takes_place {
                true => vec![
                    format!("path={path}&kind={kind}"),
                    format!("path={path}&kind={kind}&set={set}"),
                    "q=canary".into(),
                ],
                false if pattern.contains("{path") => vec![String::new(), "language=de".into()],
                false if pattern == "/panel/changes" => {
                    ["open", "published", "discarded"].map(|state| format!("state={state}")).into()
                }
                false => vec![String::new()],
            };
            urls.extend(queries.into_iter().map(|query| format!("{url}?{query}")));
        }
        urls
    }

    /// Every response to `agent` from the tools and resources that it can list.
    async fn call_all_tools(&self, agent: &TestAgent) -> Vec<(String, String)> {
        let mut responses = Vec::new();
        let mut request = async |method: &str, parameters: Value| {
            let body = agent.request(method, parameters.clone()).await.body;
            assert!(!body.to_string().contains("\"Tool execution failed"), "{parameters}");
            responses.push((format!("{method} {parameters}"), body.to_string()));
            body["result"].clone()
        };
        assert_eq!(request("prompts/list", json!({})).await["prompts"], json!([]));
        let templates = request("resources/templates/list", json!({})).await["resourceTemplates"].take();
        assert_eq!(
            Vec::from_iter(templates.as_array().unwrap().iter().map(|template| &template["uriTemplate"])),
            ["page://{+path}"]
        );
        let fixed = request("resources/list", json!({})).await["resources"].take();
        let uris = fixed.as_array().unwrap().iter().map(|resource| get_text(&resource["uri"]));
        for uri in uris.chain(PATHS.map(|path| format!("page://{path}"))) {
            request("resources/read", json!({ "uri": uri })).await;
        }

        for tool in request("tools/list", json!({})).await["tools"].as_array().unwrap() {
            for arguments in self.list_arguments(tool) {
                let staged = request("tools/call", json!({ "name": tool["name"], "arguments": arguments }))
                    .await["structuredContent"]
                    .take();
                if staged["state"].is_null() && staged["review_url"].is_string() {
                    let own_set = json!({ "change_set": staged["change_set"] });
                    request("tools/call", json!({ "name": "get_changes", "arguments": own_set })).await;
                    request("tools/call", json!({ "name": "discard_changes", "arguments": own_set })).await;
                }
            }
        }
        responses
    }

    /// The tool's required arguments for each path, alone and with each optional one.
    fn list_arguments(&self, tool: &Value) -> Vec<Value> {
        let schema = &tool["inputSchema"];
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        let mut all = Vec::new();
        for path in PATHS {
            let get_value = |name: &str| match name {
                "path" | "under" | "links_to" => json!(path),
                "change_set" => json!(self.sets[0]),
                "revision" => json!(self.revisions[1]),
                "query" | "find" | "section" => json!("canary"),
                "language" => json!("de"),
                "to" => json!("/moved"),
                "redirect_to" => json!(path),
                "status" => json!("draft"),
                "translation" => json!("missing"),
                "permission" => json!("content:read"),
                "title" | "note" | "text" | "template" | "empty_field" | "cursor" | "base64" => json!("rows"),
                "fields" if tool["name"] == "get_page" => json!(["memo", "rows"]),
                "set" | "fields" => json!({ "title": "Mine" }),
                "replace" if tool["name"] == "replace_text" => json!("mine"),
                "replace" => json!([{ "field": "rows", "old": "canary", "new": "mine" }]),
                "blocks" => json!([{ "field": "rows", "action": "remove", "id": "0" }]),
                "except" => json!([]),
                "version" | "order" | "limit" | "size" => json!(1),
                "dry_run" | "whole_word" | "skip_code" | "include_urls" | "images_only" | "with_children" => {
                    json!(true)
                }
                _ => panic!("give the argument {name} of {} a value", tool["name"]),
            };
            let base: Value =
                required.iter().map(|name| (get_text(name), get_value(name.as_str().unwrap()))).collect();
            for name in schema["properties"].as_object().unwrap().keys() {
                let mut arguments = base.clone();
                arguments[name] = get_value(name);
                if !all.contains(&arguments) {
                    all.push(arguments);
                }
            }
        }
        all
    }

    /// Fails if a response has a canary that is not `allowed`, or if no response has one that is.
    fn assert_canaries(&self, caller_name: &str, responses: &[(String, String)], allowed: &[&str]) {
        let canaries = [HIDDEN, DRAFT, PENDING].into_iter().chain(self.secrets.iter().map(String::as_str));
        for canary in canaries {
            let found = responses.iter().find(|(_, body)| body.contains(canary));
            assert_eq!(found.is_some(), allowed.contains(&canary), "{caller_name} and {canary}: {found:?}");
        }
    }
}

async fn load_secrets(site: &TestSite) -> Vec<String> {
    #[derive(QueryableByName)]
    struct Row {
        #[diesel(sql_type = Text)]
        secret: String,
    }
    let query =
        diesel::sql_query("SELECT secret FROM mandate_keys UNION SELECT password_hash FROM mandate_users");
    let rows: Vec<Row> = site.site.db().read(|conn| Ok(query.load(conn)?)).await.unwrap();
    rows.into_iter().map(|row| row.secret).collect()
}

#[tokio::test]
async fn no_route_shows_a_canary_to_someone_who_may_not_see_it() {
    let fixture = CanaryFixture::start().await;
    fixture.assert_canaries(
        "a visitor",
        &fixture.request_all_routes(&fixture.site.create_browser()).await,
        &[],
    );
    for role in ["viewer", "author", "editor", "admin"] {
        let allowed: &[_] =
            if matches!(role, "editor" | "admin") { &[HIDDEN, DRAFT, PENDING] } else { &[HIDDEN, DRAFT] };
        let responses = fixture.request_all_routes(&fixture.site.create_user(role).await).await;
        fixture.assert_canaries(role, &responses, allowed);
        let outside_panel: Vec<_> =
            responses.into_iter().filter(|(request, _)| !request.contains("/panel")).collect();
        fixture.assert_canaries(role, &outside_panel, &[]);
    }
}

#[tokio::test]
async fn no_tool_or_resource_shows_a_canary_to_an_agent_that_may_not_see_it() {
    let fixture = CanaryFixture::start().await;
    fixture.assert_canaries(
        "a visitor",
        &fixture.call_all_tools(&TestAgent::with_client_id(&fixture.site.url, "")).await,
        &[],
    );
    for role in ["viewer", "author", "editor", "admin"] {
        fixture.assert_canaries(
            role,
            &fixture.call_all_tools(&fixture.site.create_user_with_agent(role).await.1).await,
            &[DRAFT],
        );
    }
    fixture.assert_canaries("the owner", &fixture.call_all_tools(&fixture.owner).await, &[DRAFT, PENDING]);
}

#[tokio::test]
async fn a_subscription_does_not_reveal_drafts_to_a_visitor() {
    let fixture = CanaryFixture::start().await;
    let uris = PATHS.map(|path| format!("page://{path}"));
    let parameters = json!({ "notifications": { "resourceSubscriptions": uris } });
    let mut events = EventReader::open(
        TestAgent::with_client_id(&fixture.site.url, "").build_request("subscriptions/listen", parameters),
    )
    .await;
    // A draft is acknowledged exactly as a path with nothing at it is.
    let acknowledged =
        events.next().await.unwrap()["params"]["notifications"]["resourceSubscriptions"].take();
    assert_eq!(acknowledged.as_array().unwrap().len(), uris.len());

    let (_, editor) = fixture.site.create_user_with_agent("editor").await;
    for (path, edit) in [
        ("/draft", json!({ "set": { "title": "Still" } })),
        ("/other", json!({ "status": "draft" })),
        ("/other", json!({ "set": { "title": "Unseen" } })),
        ("/live", json!({ "set": { "title": "Last" } })),
    ] {
        let mut arguments = edit;
        arguments["revision"] = editor.call("get_page", json!({ "path": path })).await["revision"].take();
        arguments["path"] = path.into();
        let staged = editor.call("edit_page", arguments).await;
        editor.call("publish_changes", json!({ "version": staged["version"] })).await;
    }
    let notified =
        [events.next().await, events.next().await].map(|event| get_text(&event.unwrap()["params"]["uri"]));
    assert_eq!(BTreeSet::from(notified), ["page:///live", "page:///other"].map(String::from).into());
}
