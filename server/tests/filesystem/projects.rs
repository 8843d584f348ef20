//! What a change writes into the project of each generator. The outside suite builds such projects.

use serde_json::{Value, json};

use super::support::{FileFixtures, ImportedSite, TestDirectory, run_mandate};
use crate::tests::support::database::TestDb;

const HUGO_CONFIG: (&str, &str) = ("hugo.toml", "baseURL = \"https://example.com/\"\n");
const ZOLA_CONFIG: (&str, &str) = ("config.toml", "base_url = \"https://example.com\"\n");
const JEKYLL_CONFIG: (&str, &str) = ("_config.yml", "plugins: [jekyll-redirect-from]\n");
const MKDOCS_PROJECT: FileFixtures = &[
    (
        "mkdocs.yml",
        "site_name: Docs # stays\nplugins:\n  - redirects\nnav:\n  - index.md\n  - A: a.md\n  - b.md\n",
    ),
    ("docs/index.md", "# Home\n\n[A](a.md)\n"),
    ("docs/a.md", "# First\n\n[B](b.md#top)\n"),
    ("docs/b.md", "# Second\n"),
];

async fn move_and_export(site: &ImportedSite, path: &str, to: &str) -> TestDirectory {
    site.publish(site.stage_change("move_page", path, json!({ "to": to })).await).await;
    site.export()
}

async fn get_edit_error(site: &ImportedSite, path: &str, mut arguments: Value) -> String {
    arguments["path"] = json!(path);
    arguments["revision"] = site.get_page_as_agent(path).await["revision"].take();
    site.agent.call_expecting_error("edit_page", arguments).await
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in {text:?}");
}

#[tokio::test]
async fn a_hugo_move_keeps_references_and_old_urls() {
    let site = ImportedSite::from_files(&[
        HUGO_CONFIG,
        ("content/about.md", "[a]({{< ref \"hello.md\" >}}) [b](/posts/hi/) [c](/fixed/)"),
        ("content/posts/hello.md", "---\nslug: hi\n---\n"),
        ("content/posts/pinned.md", "---\nurl: /fixed/\n---\n"),
    ])
    .await;
    assert_eq!(site.get_page_as_agent("/posts/hello").await["url"], "/posts/hi/");
    assert_eq!(site.get_page_as_agent("/posts/hi/").await["path"], "/posts/hello");
    move_and_export(&site, "/posts/pinned", "/news/pinned").await;
    let exported = move_and_export(&site, "/posts/hello", "/news/greeting").await;
    assert_eq!(
        exported.read("content/about.md"),
        "[a]({{< ref \"greeting.md\" >}}) [b](/news/hi/) [c](/fixed/)"
    );
    assert_contains(&exported.read("content/news/greeting.md"), "/posts/hi/");
    assert_eq!(exported.read("content/news/pinned.md"), "---\nurl: /fixed/\n---\n");
    assert_eq!(exported.read(HUGO_CONFIG.0), HUGO_CONFIG.1);
}

#[tokio::test]
async fn an_edit_that_would_stop_hugo_is_refused() {
    let site = ImportedSite::from_files(&[
        HUGO_CONFIG,
        ("content/a.md", "[b]({{< ref \"b.md\" >}})"),
        ("content/b.md", "---\ntitle: B\n---\n"),
    ])
    .await;
    for (arguments, expected) in [
        (json!({ "set": { "date": "March 3rd, 2024" } }), "2030-12-31"),
        (json!({ "set": { "body": "```\n{{< tabs >}}\n```\n" } }), "tabs"),
        (json!({ "set": { "body": "{{< ref \"gone.md\" >}}" } }), "gone.md"),
        (json!({ "set": { "url": "/a-b/", "URL": "/app.js" } }), "no other extension"),
        (json!({ "set": { "url": "/:title" } }), "url"),
        (json!({ "status": "draft" }), "/a would refer to"),
        (json!({ "language": "fr", "set": { "title": "B" } }), "language"),
    ] {
        assert_contains(&get_edit_error(&site, "/b", arguments).await, expected);
    }
    site.edit_and_publish("/b", json!({ "set": { "tags": "[\"tea\", \"coffee\"]" } })).await;
    assert_eq!(site.get_page_as_agent("/b").await["fields"]["tags"], json!(["tea", "coffee"]));
}

#[tokio::test]
async fn a_move_below_a_cascade_that_renders_nothing_warns_of_the_lost_url() {
    let section = ("content/terms/_index.md", "---\ncascade:\n  build:\n    render: never\n---\n");
    let site = ImportedSite::from_files(&[HUGO_CONFIG, section, ("content/a.md", "A")]).await;
    let staged = site.stage_change("move_page", "/a", json!({ "to": "/terms/a" })).await;
    assert_contains(&staged["warnings"].to_string(), "no redirect at /a/");
}

#[tokio::test]
async fn an_mkdocs_move_rewrites_repeated_definitions_and_related_links() {
    let post =
        "---\ndate: 2024-03-01\nlinks:\n  - a.md#top\n---\n[a]: ../../a.md\n\n[a]\n\n[a]: ../../a.md\n";
    let files = [("mkdocs.yml", "plugins: [blog]\n"), ("docs/a.md", "A"), ("docs/blog/posts/one.md", post)];
    let exported = move_and_export(&ImportedSite::from_files(&files).await, "/a", "/b").await;
    assert_eq!(exported.read("docs/blog/posts/one.md"), post.replace("a.md", "b.md"));
}

#[tokio::test]
async fn no_hugo_page_ends_up_inside_a_leaf_bundle() {
    let site = ImportedSite::from_files(&[
        HUGO_CONFIG,
        ("content/docs/leaf.md", "Leaf"),
        ("content/trip/index.md", "Trip"),
        ("content/trip/map.png", "Map"),
        ("content/other/index.md", "Other"),
    ])
    .await;
    let exported = move_and_export(&site, "/trip", "/docs/leaf/trip").await;
    assert_eq!(exported.read("content/docs/leaf.md"), "Leaf");
    site.upload_and_publish("/docs/leaf/photo.png", "Photo").await;
    assert_contains(&site.export().read("content/docs/leaf/_index.md"), "Leaf");
    move_and_export(&site, "/other", "/docs/other").await;
    site.call_and_publish(
        "create_page",
        json!({ "path": "/docs/other/child", "fields": { "title": "Child" } }),
    )
    .await;
    assert_contains(&site.export().read("content/docs/other/_index.md"), "Other");
}

#[tokio::test]
async fn hugo_languages_come_from_the_configuration() {
    let config =
        "[languages.en]\ncontentDir = \"content/english\"\n[languages.fr]\ncontentDir = \"content/french\"\n";
    let site = ImportedSite::from_files(&[
        ("hugo.toml", config),
        ("content/english/a.md", "---\ntitle: One\n---\n"),
        ("content/french/a.md", "---\ntitle: Un\n---\n"),
    ])
    .await;
    assert_eq!(site.get_page_as_agent("/fr/a/").await["fields"]["title"], "Un");
    assert_contains(&move_and_export(&site, "/a", "/b").await.read("content/french/b.md"), "title: Un");
}

#[tokio::test]
async fn replace_text_leaves_urls_and_template_code_alone() {
    let page = "---\nslug: widget\n---\nA widget. [a](https://example.org/widget) {{< widget >}}";
    let site = ImportedSite::from_files(&[HUGO_CONFIG, ("content/a.md", page)]).await;
    site.call_and_publish("replace_text", json!({ "find": "widget", "replace": "gadget" })).await;
    assert_eq!(site.export().read("content/a.md"), page.replace("A widget", "A gadget"));
}

#[tokio::test]
async fn a_jekyll_move_rewrites_tags_and_urls() {
    let site = ImportedSite::from_files(&[
        JEKYLL_CONFIG,
        ("index.md", "---\n---\n{% link about.md %} {% post_url 2024-03-01-hello %} [a](/about.html)"),
        ("about.md", "---\ntitle: About\n---\n"),
        ("_posts/2024-03-01-hello.md", "---\nlayout: post\n---\n"),
    ])
    .await;
    move_and_export(&site, "/_posts/2024-03-01-hello", "/_posts/2024-03-01-hi").await;
    let exported = move_and_export(&site, "/about", "/team").await;
    assert_eq!(
        exported.read("index.md"),
        "---\n---\n{% link team.md %} {% post_url 2024-03-01-hi %} [a](/team.html)"
    );
    assert_contains(&exported.read("team.md"), "redirect_from");

    let fields = json!({ "title": "Summer", "date": "2024-06-01" });
    site.call_and_publish(
        "create_page",
        json!({ "path": "/_posts/summer", "status": "listed", "fields": fields }),
    )
    .await;
    assert_contains(&site.export().read("_posts/2024-06-01-summer.md"), "layout: post");
}

#[tokio::test]
async fn an_mkdocs_move_updates_links_navigation_and_redirects() {
    let site = ImportedSite::start_with_sync(MKDOCS_PROJECT).await;
    site.publish(site.stage_change("move_page", "/a", json!({ "to": "/guide/a" })).await).await;
    site.wait_for_file("docs/index.md", "# Home\n\n[A](guide/a.md)\n").await;
    site.wait_for_file("docs/guide/a.md", "# First\n\n[B](../b.md#top)\n").await;
    let plugins =
        "site_name: Docs # stays\nplugins:\n  - redirects:\n      redirect_maps:\n        a.md: guide/a.md\n";
    site.wait_for_file("mkdocs.yml", &format!("{plugins}nav:\n  - index.md\n  - A: guide/a.md\n  - b.md\n"))
        .await;
    site.publish(site.stage_change("delete_page", "/guide/a", json!({ "redirect_to": "/b" })).await).await;
    let redirects = "        a.md: b.md\n        guide/a.md: b.md\n";
    assert_contains(&site.export().read("mkdocs.yml"), &format!("{redirects}nav:\n  - index.md\n  - b.md\n"));
    let injection = json!({ "set": { "status": "x\" onmouseover=\"go()" } });
    assert_contains(&get_edit_error(&site, "/b", injection).await, "onmouseover");
    assert_eq!(site.get_public_page("/b").await["title"], "Second");
    assert_contains(&get_edit_error(&site, "/b", json!({ "status": "draft" })).await, "MkDocs would build");
}

#[tokio::test]
async fn a_content_directory_imported_alone_leaves_its_configuration_alone() {
    let project = TestDirectory::with_files(MKDOCS_PROJECT);
    let site = crate::tests::site::TestSite::with_config(|_| ()).await;
    site.run_ok(&["import", &format!("{}/docs", project.path())], "").await;
    let site = ImportedSite::from_parts(project, site).await;
    let staged = site.stage_change("move_page", "/a", json!({ "to": "/c" })).await;
    assert_contains(&staged["warnings"].to_string(), "no redirect at /a/");
    assert_contains(&staged["warnings"].to_string(), "Mandate does not change mkdocs.yml");

    let preview = TestDirectory::with_files(&[]);
    let change_set = staged["change_set"].as_str().unwrap();
    run_mandate(&site.site.db, &["export", preview.path(), "--change-set", change_set]).unwrap();
    assert_eq!(preview.list_names(), ["b.md", "c.md", "index.md"]);
    assert_eq!(site.export().list_names(), ["a.md", "b.md", "index.md"]);
}

/// The expected URLs and types are those of Zola 0.23.
#[tokio::test]
async fn zola_urls_and_types_are_those_of_its_build() {
    let site = ImportedSite::from_files(&[
        ZOLA_CONFIG,
        ("content/a.md", "+++\ntitle = \"A\"\n+++\n[a](/2024/hello/) [b](@/blog/one.md)"),
        ("content/blog/_index.md", "+++\ntitle = \"Blog\"\n+++\n"),
        ("content/blog/one.md", "+++\npath = \"2024/hello\"\n+++\n"),
        ("content/blog/2024-03-01-Über Uns.md", "+++\n+++\n"),
    ])
    .await;
    assert_eq!(site.get_page_as_agent("/blog/one").await["url"], "/2024/hello/");
    assert_eq!(site.get_page_as_agent("/blog/2024-03-01-Über Uns").await["url"], "/blog/uber-uns/");
    assert_eq!(
        site.agent.call("find_pages", json!({ "links_to": "/blog/one" })).await["pages"][0]["path"],
        "/a"
    );
    assert_contains(
        &get_edit_error(&site, "/blog", json!({ "set": { "date": "2024-03-01" } })).await,
        "left out of a section",
    );
    site.edit_and_publish(
        "/a",
        json!({ "set": { "title": "2027-01-02", "description": "2027-01-03", "date": "2024-03-01" } }),
    )
    .await;
    let exported = move_and_export(&site, "/blog/one", "/blog/two").await;
    let front_matter = "title = \"2027-01-02\"\ndescription = \"2027-01-03\"\ndate = 2024-03-01\n";
    assert_eq!(
        exported.read("content/a.md"),
        format!("+++\n{front_matter}+++\n[a](/2024/hello/) [b](@/blog/two.md)")
    );
}

#[tokio::test]
async fn an_agent_adds_no_code_to_any_generator() {
    let docusaurus = ("docusaurus.config.js", "export default {};");
    let astro = ("astro.config.mjs", "import starlight from '@astrojs/starlight';");
    let page = "---\ntitle: A\n---\nText\n";
    for (config, name, bodies) in [
        (
            JEKYLL_CONFIG,
            "a.md",
            &[
                "<{{ \"script\" }}>go()</script>",
                "{% include_relative draft.md %}",
                "{% raw %}{% endraw x %}{{ \"<\" }}script>{% raw %}{% endraw %}",
                "```\n<script>go()</script>\n\nx\n```",
                "[x](/){:\nhref=\"java&#115;cript:go()\"}",
            ][..],
        ),
        (
            HUGO_CONFIG,
            "content/a.md",
            &[
                "```a\"><script>go()</script>\nx\n```",
                "`<script>go()</script><!--more-->`",
                "## a {style=\"position:fixed\"}",
                "{{< figure caption=\"[x](javascript:go())\" >}}",
            ],
        ),
        (
            ZOLA_CONFIG,
            "content/a.md",
            &[
                "{{ get_url(path=\"@/a.md#<script>go()</script>\") }}",
                "# a {#x\n```\n#}\n<script>go()</script>\n```",
                "[a]()",
            ],
        ),
        (
            ("mkdocs.yml", "site_name: A"),
            "docs/a.md",
            &[
                "!!! note\n\n    <script>go()</script>",
                "--8<-- \".env\"",
                "<scr\u{2}ipt>go()</scr\u{2}ipt>",
                "[a](b.md){ x\\} onclick=go() }",
                "[x](javascript&#58;void go())",
                "[a](#){: onclick=\"go()\" }",
            ],
        ),
        (
            docusaurus,
            "docs/a.md",
            &[
                "export const x = go();",
                "{go()}",
                "import X from 'x';",
                ":::note[`]\n{go()}`\n:::",
                "http://a.b/`x {go()} `",
                "[a](./a.json?!./x.js!./a.json#://)",
                "## a {\"<img src=x onerror=go()>\"}",
                "```mdx-code-block\n{go()}\n```",
            ],
        ),
        (astro, "src/content/docs/a.md", &["http://a.b/`x <img src=x onerror=go()> `"]),
        (astro, "src/content/docs/a.mdx", &["{go()}", "<div set:html={go()} />"]),
        (("notes.txt", ""), "a.md", &["{{ site.secret }}", "{% include x %}", "<% go() %>"]),
    ] {
        let site = ImportedSite::from_files(&[config, (name, page)]).await;
        for body in bodies {
            let error = get_edit_error(&site, "/a", json!({ "set": { "body": body } })).await;
            let causes = ["an agent cannot add", "no published page uses", "would stop the build"];
            assert!(causes.iter().any(|cause| error.contains(cause)), "{body}: {error}");
        }
    }
}

#[tokio::test]
async fn an_mdx_page_is_edited_with_its_imports_intact() {
    let page = "import Tabs from '@theme/Tabs';\n\n# Setup\n\n<Tabs groupId=\"os\">Old</Tabs>\n";
    let site = ImportedSite::from_files(&[
        ("docusaurus.config.js", "export default {};"),
        ("docs/01-setup.mdx", page),
    ])
    .await;
    let found = site.agent.call("find_pages", json!({ "query": "old" })).await;
    assert_eq!(found["pages"][0]["title"], "Setup");
    assert_eq!(site.get_page_as_agent("/01-setup").await["url"], "/docs/setup");
    let sample = "New</Tabs>\n\n<details>\n\n```jsx\n<a onClick={go} />\n```\n\n</details>";
    let replace = json!([{ "field": "body", "old": "Old</Tabs>", "new": sample }]);
    site.edit_and_publish("/01-setup", json!({ "replace": replace, "status": "unlisted", "order": 2 })).await;
    let expected =
        format!("---\nunlisted: true\nsidebar_position: 2\n---\n{}", page.replace("Old</Tabs>", sample));
    assert_eq!(site.export().read("docs/01-setup.mdx"), expected);
    let reused = json!({ "path": "/new", "status": "listed", "fields": { "body": page } });
    site.call_and_publish("create_page", reused).await;
    assert_contains(&site.export().read("docs/new.mdx"), "import Tabs");
}

#[tokio::test]
async fn what_the_files_cannot_hold_is_a_warning() {
    let site = ImportedSite::from_files(MKDOCS_PROJECT).await;
    let staged = site.stage_change("edit_page", "/a", json!({ "status": "unlisted", "order": 3 })).await;
    assert_contains(&staged["warnings"].to_string(), "Stays in Mandate");
    site.publish(staged).await;
    assert_eq!(site.export().read_all_files(), site.directory.read_all_files());
}

#[test]
fn two_generators_need_a_choice_once() {
    let project = TestDirectory::with_files(&[
        HUGO_CONFIG,
        ("mkdocs.yml", ""),
        ("content/a.md", "A"),
        ("docs/b.md", "B"),
    ]);
    let db = TestDb::new();
    assert_contains(
        &run_mandate(&db, &["import", project.path()]).unwrap_err(),
        "hugo and mkdocs. Choose one with --generator",
    );
    run_mandate(&db, &["import", project.path(), "--generator", "mkdocs"]).unwrap();
    assert_contains(
        &run_mandate(&db, &["import", project.path()]).unwrap(),
        "0 new, 0 changed, 0 removed.\nGenerator: mkdocs",
    );
    project.remove("mkdocs.yml");
    project.remove("hugo.toml");
    assert_contains(
        &run_mandate(&db, &["import", project.path()]).unwrap_err(),
        "no longer has its generator's configuration",
    );
}

#[tokio::test]
async fn a_plain_import_gains_its_generator_and_keeps_pending_changes() {
    let site = ImportedSite::from_files(&[("a.md", "---\ntitle: A\n---\nOne\n"), ("b.mdx", "Two\n")]).await;
    assert_eq!(site.get_page_as_agent("/a").await["url"], Value::Null);
    let staged = site.stage_change("edit_page", "/a", json!({ "set": { "title": "B" } })).await;
    site.import(&["--generator", "docusaurus"]).unwrap();
    let version =
        site.agent.call("get_changes", json!({ "change_set": staged["change_set"] })).await["version"].take();
    site.publish(json!({ "change_set": staged["change_set"], "version": version })).await;
    assert_eq!(site.get_page_as_agent("/a").await["url"], "/docs/a");
    assert_eq!(site.export().read("a.md"), "---\ntitle: B\n---\nOne\n");
}
