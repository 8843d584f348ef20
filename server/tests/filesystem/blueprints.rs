//! Conversion of blueprints into the templates reported to agents.

use serde_json::{Value, json};

use super::support::{ImportedSite, TestDirectory};

const NOTE: &str = "
title: { de: Notiz, en: Note }
extends: pages/base
tabs:
  main:
    columns:
      - sections:
          meta: sections/meta
          gallery: { type: files }
      - fields:
          cover: fields/cover
          photo: { extends: fields/cover, label: Photo }
          tags: true
          line: true
          seo: fields/seo
          rating: { type: stars }
          links: { type: structure, fields: { url: { type: url, required: true } } }
  old:
    fields:
      legacy: false
";

const META: &str = "
type: fields
fields:
  mood: { type: select, options: { calm: Calm, wild: Wild }, help: How it reads }
  price: { type: number, min: 1, agents: { readonly: true, hint: In euros } }
  memo: { type: text, Agents: { hidden: true } }
";

async fn get_template_fields(site: &ImportedSite, template: &str) -> Value {
    let described = site.agent.call("get_site", json!({})).await;
    described["templates"][template]["fields"].clone()
}

#[tokio::test]
async fn fields_are_gathered_from_every_part() {
    let site = ImportedSite::from_files(&[
        ("site.txt", "Title: S"),
        ("a/note.txt", "Title: A\n----\nMemo: private"),
    ])
    .await;
    let blueprints = TestDirectory::with_files(&[
        ("pages/note.yml", NOTE),
        ("pages/base.yml", "tabs: { old: { fields: { legacy: { type: text } } } }"),
        ("sections/meta.yml", META),
        ("fields/cover.yml", "\u{feff}type: files\r\nlabel: Cover\r\nmultiple: false"),
        ("fields/seo.YML", "type: group\nfields: { summary: { type: textarea, maxLength: '160' } }"),
    ]);
    site.import(&["--blueprints", blueprints.path()]).unwrap();
    site.import(&[]).unwrap();
    assert_eq!(
        get_template_fields(&site, "note").await,
        json!([
            { "name": "title", "type": "text" },
            { "name": "mood", "type": "select", "options": ["calm", "wild"], "hint": "How it reads" },
            { "name": "price", "type": "number", "min": 1.0, "hint": "In euros", "read_only": true },
            { "name": "cover", "type": "files", "label": "Cover", "max": 1.0 },
            { "name": "photo", "type": "files", "label": "Photo", "max": 1.0 },
            { "name": "tags", "type": "tags" },
            { "name": "summary", "type": "textarea", "max_length": 160 },
            { "name": "rating", "type": "stars", "read_only": true },
            { "name": "links", "type": "structure", "fields": [{ "name": "url", "type": "url", "required": true }] },
        ])
    );
    assert_eq!(site.get_public_page("/a").await["fields"], json!({ "title": "A" }));
    site.edit_and_publish("/a", json!({ "set": { "title": "B" } })).await;
    assert_eq!(site.export().read("a/note.txt"), "Title: B\n----\nMemo: private");
}

#[tokio::test]
async fn without_blueprints_fields_are_hints() {
    let site =
        ImportedSite::from_files(&[("a.md", "---\ndate: 2024-03-01\ntags: [a]\nweight: 1\n---\n")]).await;
    let kinds = [("date", "date"), ("tags", "tags"), ("weight", "number"), ("body", "markdown")];
    assert_eq!(
        get_template_fields(&site, "default").await,
        Value::from_iter(kinds.map(|(name, kind)| json!({ "name": name, "type": kind })))
    );
    site.edit_and_publish("/a", json!({ "set": { "date": "some day" } })).await;

    let blueprints = TestDirectory::with_files(&[
        ("pages/broken.yml", "title: A\nfields: a: b"),
        ("pages/circle.yml", "extends: pages/circle"),
        ("pages/typo.yml", "fields: { memo: { agents: { hiden: true } } }"),
    ]);
    let error = site.import(&["--blueprints", blueprints.path()]).unwrap_err();
    for words in
        ["pages/broken.yml:2: ", "pages/circle.yml: it extends itself", "pages/typo.yml: the field memo"]
    {
        assert!(error.contains(words), "{words} in {error}");
    }
}

#[tokio::test]
async fn fields_stay_hidden_inside_blocks_and_whatever_the_case_of_the_template() {
    let blocks = json!([{ "content": { "name": "Shown", "cost": "Secret" }, "id": "1", "type": "offer" }]);
    let layout = json!([{ "columns": [{ "blocks": blocks, "id": "c" }], "id": "r" }]);
    let text = format!("Memo: Secret\n----\nText: {blocks}\n----\nGrid: {layout}");
    let site = ImportedSite::from_files(&[("site.txt", ""), ("a/Note.txt", &text)]).await;
    let note = "
fields:
  memo: { type: hidden }
  text: { type: blocks, fieldsets: [heading, offer] }
  grid: { type: layout, fieldsets: { shop: { type: group, fieldsets: { offer: true } } } }";
    let offer = "fields: { cost: { agents: { hidden: true } }, more: { type: blocks, fieldsets: [offer] } }";
    let blueprints = TestDirectory::with_files(&[("pages/note.yml", note), ("blocks/offer.yml", offer)]);
    site.import(&["--blueprints", blueprints.path()]).unwrap();
    for page in
        [site.get_page_as_agent("/a").await, site.get_public_page("/a").await].map(|page| page.to_string())
    {
        assert!(page.matches("Shown").count() == 2 && !page.contains("Secret"), "{page}");
    }
    site.edit_and_publish("/a", json!({ "replace": [{ "field": "grid", "old": "Shown", "new": "Sold" }] }))
        .await;
    let grid = format!("Grid: {layout}");
    assert_eq!(site.export().read("a/Note.txt"), text.replace(&grid, &grid.replace("Shown", "Sold")));
}
