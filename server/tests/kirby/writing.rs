//! What Mandate writes, Kirby reads as intended. Kirby 5.6.4 read each expected text back as the value that was set.

use super::*;

const PRODUCT: &str = "site/blueprints/pages/product.yml";
const TEA: &str = "content/1_tea/product.txt";
const LANGUAGES: FileFixtures = &[
    (
        "site/languages/de.php",
        "<?php\n\nreturn [\n    'code' => 'de',\n    'default' => true,\n    'locale' => [\n        LC_ALL => 'de_DE'\n    ],\n    'url' => NULL\n];",
    ),
    ("site/languages/en.php", "<?php\n\nreturn [\n    'code' => 'en',\n    'default' => false\n];"),
];

#[tokio::test]
async fn a_structure_is_written_in_kirbys_yaml() {
    let rows = "Rows:\n\n- \n  text: >\n    Kept as\n    it is\n  note: \"it's\\n\"";
    let site = KirbySite::start(&[(TEA, rows)]).await;
    let kept = json!({ "text": "Kept as it is", "note": "it's\n" });
    assert_eq!(site.get_page_as_agent("/tea").await["fields"]["rows"], json!([kept]));
    let row = json!({ "a": "One\nTwo", "b": "no", "c": "C:\\new", "d": "it's #1: <b>", "e": "007", "f": ["x: [y", "z"], "g": true });
    site.edit_and_publish("/tea", json!({ "set": { "rows": [kept, row] } })).await;
    let added = "-\n  a: |\n    One\n    Two\n  b: 'no'\n  c: |\n    C:\\new\n  d: 'it''s #1: <b>'\n  e: '007'\n  f:\n    - |\n      x: [y\n    - z\n  g: true";
    site.wait_for_file(TEA, &format!("{rows}\n{added}")).await;
}

#[tokio::test]
async fn lists_are_written_by_their_fields_type() {
    let fields = "fields: {pages: true, files: true, tags: {separator: ';'}, entries: true}";
    let site = KirbySite::start(&[
        (PRODUCT, fields),
        (TEA, "Title: Tea\n\n----\n\nUuid: teauuid"),
        ("content/1_tea/a.png", "A"),
        ("content/1_tea/b.png", "B"),
        ("content/1_tea/b.png.txt", "Uuid: buuid"),
    ])
    .await;
    assert_contains(
        &site.expect_refusal("edit_page", "/tea", json!({ "set": { "pages": ["/none"] } })).await,
        "no such page",
    );
    let set = json!({ "pages": ["/tea", "home"], "files": "a.png, b.png", "tags": ["a,b", "c"], "entries": ["One", "Two"] });
    site.edit_and_publish("/tea", json!({ "set": set })).await;
    let expected = "Pages:\n\n- page://teauuid\n- home\n\n----\n\nFiles:\n\n- a.png\n- file://buuid\n\n----\n\nTags: a,b; c\n\n----\n\nEntries:\n\n- One\n- Two";
    site.wait_for_text(TEA, expected).await;
}

#[tokio::test]
async fn a_move_keeps_references_by_id() {
    let site = KirbySite::start(&[
        (
            "site/blueprints/pages/home.yml",
            "fields: {related: {type: pages}, cover: {type: files}, text: {type: textarea}}",
        ),
        ("content/home/home.txt", "Related: - tea\n----\nCover: - tea/a.png\n----\nText: - tea"),
        ("content/1_tea/a.png", "A"),
    ])
    .await;
    site.publish(site.stage_change("move_page", "/tea", json!({ "to": "/chai" })).await).await;
    site.wait_for_file(
        "content/home/home.txt",
        "Related: - chai\n----\nCover: - chai/a.png\n----\nText: - tea",
    )
    .await;
}

#[tokio::test]
async fn a_uuid_belongs_to_one_page() {
    let site = KirbySite::start(&[]).await;
    let fields = site.get_page_as_agent("/tea").await["fields"].take();
    site.agent.call("create_page", json!({ "path": "/copy", "fields": fields })).await;
    let uuid = site.get_page_as_agent("/copy").await["fields"]["uuid"].take();
    assert!(uuid.is_string() && uuid != "teauuid", "{uuid}");
    assert_contains(
        &site.expect_refusal("edit_page", "/copy", json!({ "set": { "Uuid": "teauuid" } })).await,
        "cannot change",
    );
}

#[tokio::test]
async fn the_number_follows_the_date() {
    let site = KirbySite::start(&[(PRODUCT, "num: date")]).await;
    site.edit_and_publish("/tea", json!({ "set": { "date": "2030-02-03 10:00:00" } })).await;
    site.wait_for_text("content/20300203_tea/product.txt", "2030").await;
    assert_contains(&site.expect_refusal("edit_page", "/tea", json!({ "order": 3 })).await, "`num`");
}

#[tokio::test]
async fn a_new_number_shifts_the_siblings() {
    let site =
        KirbySite::start(&[("content/2_a/a.txt", "Title: A"), ("content/3_b/a.txt", "Title: B")]).await;
    for (order, names) in [(3, ["1_a", "2_b", "3_tea"]), (1, ["1_tea", "2_a", "3_b"])] {
        site.edit_and_publish("/tea", json!({ "order": order })).await;
        wait_until("the new numbers", async || {
            names.iter().all(|name| site.directory.join("content").join(name).exists())
        })
        .await;
    }
}

#[tokio::test]
async fn a_new_block_gets_an_id_and_its_defaults() {
    let site = KirbySite::start(&[
        (PRODUCT, "fields: {text: {type: blocks}, link: true}"),
        ("content/1_tea/a.png", "A"),
    ])
    .await;
    let blocks = json!([{ "type": "image", "content": { "image": ["a.png"] } }]);
    site.stage_change("edit_page", "/tea", json!({ "set": { "text": blocks, "link": "/tea" } })).await;
    let fields = site.get_page_as_agent("/tea").await["fields"].take();
    assert_eq!(fields["text"][0]["content"], json!({ "image": ["a.png"], "location": "kirby" }));
    assert!(fields["text"][0]["id"].is_string());
    assert_eq!(fields["link"], "page://teauuid");
}

#[tokio::test]
async fn the_home_page_stays() {
    let site = KirbySite::start(&[("site/config/config.php", "<?php return ['home' => 'tea'];")]).await;
    for (tool, arguments) in [
        ("move_page", json!({ "to": "/a" })),
        ("delete_page", json!({})),
        ("edit_page", json!({ "status": "draft" })),
    ] {
        assert_contains(&site.expect_refusal(tool, "/tea", arguments).await, "Kirby's home page");
    }
    for path in ["/panel", "/2_b", "/Über"] {
        site.expect_refusal("move_page", "/home", json!({ "to": path })).await;
    }
    site.stage_change("delete_page", "/home", json!({})).await;
}

#[tokio::test]
async fn a_site_with_one_language_takes_no_translation() {
    let site = KirbySite::start(&[]).await;
    for path in ["/tea", "site"] {
        assert_contains(
            &site
                .expect_refusal("edit_page", path, json!({ "language": "uk", "set": { "title": "A" } }))
                .await,
            "language",
        );
    }
}

#[tokio::test]
async fn translations_follow_the_sites_languages() {
    let directory = TestDirectory::with_files(
        &[
            LANGUAGES,
            &[
                ("content/site.de.txt", "Title: Laden"),
                ("content/1_tee/product.de.txt", "Title: Tee\n----\nUuid: teauuid"),
                ("content/2_kaffee/product.de.txt", "Title: Kaffee"),
                (PRODUCT, "fields: {price: {type: number, translate: false}}"),
            ],
        ]
        .concat(),
    );
    let server = TestSite::with_config(|config| config.sync_dir = Some(directory.join(""))).await;
    let site = KirbySite(ImportedSite::from_parts(directory, server).await);
    for (language, set) in [
        ("fr", json!({ "title": "Thé" })),
        ("en", json!({ "price": 1 })),
        ("en", json!({ "slug": "a/b" })),
        ("en", json!({ "slug": "kaffee" })),
    ] {
        site.expect_refusal("edit_page", "/tee", json!({ "language": language, "set": set })).await;
    }
    site.edit_and_publish("/tee", json!({ "language": "en", "set": { "slug": "tea", "uuid": "teauuid" } }))
        .await;
    site.wait_for_file("content/1_tee/product.en.txt", "Slug: tea").await;
    assert_contains(
        &site
            .agent
            .call_expecting_error("create_page", json!({ "path": "/tea", "fields": { "title": "A" } }))
            .await,
        "slug of another page",
    );
}

#[tokio::test]
async fn only_the_withdrawn_copies_and_the_page_cache_are_removed() {
    let removed_with_file = [
        "media/pages/tea/0a1b2c3d4e-1700000000/a-100x.webp",
        "site/cache/example.com/pages/tea.latest.html.cache",
    ];
    let removed_with_page = "media/pages/tea/ffffffffff-1700000000/ab.png";
    let kept = [
        "media/pages/teapot/0a1b2c3d4e-1700000000/a.png",
        "media/panel/index.js",
        "site/cache/example.com/uuid/page/te/auuid.cache",
    ];
    let names = [&removed_with_file[..], &[removed_with_page, "content/1_tea/a.png"], &kept].concat();
    let site = KirbySite::start(&Vec::from_iter(names.into_iter().map(|name| (name, "A")))).await;
    let exists = |name: &&str| site.directory.join(name).exists();

    let revision = site.agent.call("find_files", json!({})).await["files"][0]["revision"].take();
    site.call_and_publish("delete_file", json!({ "path": "/tea/a.png", "revision": revision })).await;
    wait_until("the file's copies are gone", async || !removed_with_file.iter().any(exists)).await;
    assert!(exists(&removed_with_page));
    site.edit_and_publish("/tea", json!({ "status": "draft" })).await;
    wait_until("the page's copies are gone", async || !exists(&removed_with_page)).await;
    assert!(kept.iter().all(exists));
}
