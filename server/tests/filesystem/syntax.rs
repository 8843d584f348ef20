//! An edit changes only the bytes of the edited field.

use serde_json::{Value, json};

use crate::filesystem::Syntax::{self, Kirby, Markdown};

fn parse_fields(syntax: Syntax, file: &str) -> Value {
    syntax.read(file.as_bytes()).unwrap().into()
}

/// Returns `file` with `value` set at `pointer`. `None` removes the value.
fn apply_edit(syntax: Syntax, file: &str, pointer: &str, value: Option<Value>) -> String {
    let mut fields = parse_fields(syntax, file);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match (fields.pointer_mut(parent).unwrap(), value) {
        (Value::Array(items), Some(value)) => items.insert(key.parse().unwrap(), value),
        (Value::Array(items), None) => drop(items.remove(key.parse().unwrap())),
        (table, Some(value)) => table[key] = value,
        (table, None) => drop(table.as_object_mut().unwrap().shift_remove(key)),
    }
    let edited =
        String::from_utf8(syntax.edit(file.as_bytes(), fields.as_object().unwrap()).unwrap()).unwrap();
    assert_eq!(parse_fields(syntax, &edited), fields, "{edited}");
    edited
}

/// Each case is a pointer, its new value, and the expected text replacement (old, new).
#[track_caller]
fn assert_edits(syntax: Syntax, file: &str, cases: &[(&str, Option<Value>, &str, &str)]) {
    for (pointer, value, old, new) in cases {
        assert!(file.contains(old), "{old}");
        let expected = file.replacen(old, new, 1);
        assert_eq!(apply_edit(syntax, file, pointer, value.clone()), expected, "{pointer}");
        let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(
            apply_edit(syntax, &windows(file), pointer, value.clone()),
            windows(&expected),
            "{pointer}"
        );
    }
}

pub const YAML: &str = "---
# Shown in the menu
title:   'Café'   # short
date: 2024-03-01T10:00:00+01:00
tags: [a,  \"b\"]
empty:
summary: >-
  One long line that
  was wrapped by hand.

aliases:
- /old
- /older # keep
params:
    # nested
    level: 3
    links:
      - name: x
        url: /x
note: |
  First
  Second
last: \"z\"
---

Text {{< ref \"x\" >}} {% raw %}
";

pub const TOML: &str = "+++
# Shown in the menu
title   = 'Café'   # short
date = 2024-03-01
authors = [
    \"Ada\", # first
    \"Bo\",
]
site.name = \"x\"
point = { x = 1, y = 2 }

[extra]
release = true

[[menu.main]]
name = \"One\"

[[menu.main]]
name = \"Two\"
+++
Text";

pub const JSON: &str = "{\n  \"title\": \"Caf\\u00e9\",\n  \"tags\": [\"a\",\"b\"],\n  \"params\": { \"level\": 1.50 }\n}\n\nText\n";

pub const KIRBY: &str = r#"Title:   Café

----

Sub-Title: 

----

Text:

One
\----
Two

----
Blocks: [{"content":{"text":"<p>Far away<\/p>","src":"a\/b"},"id":"1","isHidden":false,"type":"text"}]
----

Social:

-
  platform: Mastodon
  url: https://example.com/@a

----

Cover: - file://abc

----

Uuid: x1"#;

#[test]
fn yaml_keeps_comments_quotes_and_layout() {
    assert_edits(
        Markdown,
        YAML,
        &[
            ("/title", Some(json!("It's")), "'Café'", "'It''s'"),
            ("/date", Some(json!("2025-01-02")), "2024-03-01T10:00:00+01:00", "2025-01-02"),
            ("/tags/2", Some(json!("c")), "\"b\"]", "\"b\",  \"c\"]"),
            ("/tags/0", None, "a,  ", ""),
            ("/empty", Some(json!("no")), "empty:", "empty: \"no\""),
            ("/empty", None, "empty:\n", ""),
            (
                "/summary",
                Some(json!("One short line that was wrapped by foot.")),
                "long line that\n  was wrapped by hand",
                "short line that\n  was wrapped by foot",
            ),
            ("/summary", None, "summary: >-\n  One long line that\n  was wrapped by hand.\n", ""),
            ("/aliases/0", Some(json!("/new")), "- /old\n", "- /new\n- /old\n"),
            ("/aliases/2", Some(json!("/new")), "# keep\n", "# keep\n- /new\n"),
            ("/aliases/0", None, "- /old\n", ""),
            ("/params/level", Some(json!(4)), "level: 3", "level: 4"),
            ("/params/links/0/url", Some(json!("/y")), "/x", "/y"),
            ("/params/new", Some(json!(["a"])), "/x\n", "/x\n    new:\n      - a\n"),
            ("/note", Some(json!("First\nThird\n")), "Second", "Third"),
            ("/last", Some(json!("y")), "\"z\"", "\"y\""),
            ("/added", Some(json!("a: b")), "\"z\"\n", "\"z\"\nadded: \"a: b\"\n"),
            ("/body", Some(json!("\nNew {{< ref \"x\" >}} {% raw %}\n")), "Text", "New"),
        ],
    );
}

#[test]
fn toml_keeps_comments_dates_and_tables() {
    assert_edits(
        Markdown,
        TOML,
        &[
            ("/title", Some(json!("Tea")), "'Café'", "'Tea'"),
            ("/date", Some(json!("2025-01-02")), "2024-03-01", "2025-01-02"),
            ("/authors/2", Some(json!("Cy")), "\"Bo\",\n", "\"Bo\",\n    \"Cy\",\n"),
            ("/authors/0", None, "\"Ada\", # first\n    ", ""),
            ("/site/name", Some(json!("y")), "\"x\"", "\"y\""),
            ("/point/y", Some(json!(3)), "y = 2", "y = 3"),
            ("/updated", Some(json!("2025-01-02")), "2 }\n", "2 }\nupdated = 2025-01-02\n"),
            ("/extra/team", Some(json!("Core")), "true\n", "true\nteam = \"Core\"\n"),
            ("/extra", None, "[extra]\nrelease = true\n", ""),
            ("/menu/main/1/name", Some(json!("2")), "Two", "2"),
            (
                "/menu/main/2",
                Some(json!({ "name": "3" })),
                "\"Two\"\n",
                "\"Two\"\n\n[[menu.main]]\nname = \"3\"\n",
            ),
            (
                "/taxonomies",
                Some(json!({ "tags": ["a"] })),
                "\"Two\"\n",
                "\"Two\"\n\n[taxonomies]\ntags = [\"a\"]\n",
            ),
        ],
    );
}

#[test]
fn json_keeps_its_spacing_and_escapes() {
    assert_edits(
        Markdown,
        JSON,
        &[
            ("/tags/2", Some(json!("c")), "\"b\"", "\"b\",\"c\""),
            ("/params/on", Some(json!(true)), "1.50", "1.50, \"on\": true"),
            ("/tags", None, "\"tags\": [\"a\",\"b\"],\n  ", ""),
            ("/draft", Some(json!(true)), "50 }\n", "50 },\n  \"draft\": true\n"),
        ],
    );
}

#[test]
fn kirby_keeps_its_keys_and_dividers() {
    assert_edits(
        Kirby,
        KIRBY,
        &[
            ("/title", Some(json!("Tea")), "Café", "Tea"),
            ("/title", None, "Title:   Café\n\n----\n\n", ""),
            ("/sub_title", Some(json!("a\n---- b")), "Sub-Title: ", "Sub-Title:\n\na\n\\---- b"),
            ("/text", Some(json!("One\n----\nThree")), "Two", "Three"),
            ("/blocks/0/content/text", Some(json!("<p>Far away</p> on")), "away<\\/p>", "away</p> on"),
            ("/social/1", Some(json!({ "platform": "Web" })), "@a\n", "@a\n-\n  platform: Web\n"),
            ("/cover/1", Some(json!("file://d")), " - file://abc", "\n\n- file://abc\n- file://d"),
            ("/cover", None, "Cover: - file://abc\n\n----\n\n", ""),
            ("/uuid", None, "\n\n----\n\nUuid: x1", ""),
            ("/seo_title", Some(json!("S")), "x1", "x1\n\n----\n\nSeo-title: S"),
        ],
    );
}

#[test]
fn kirby_is_read_as_kirby_reads_it() {
    let file = "My Key-Name : a: b \n----  \nList:\n- milk\n- Note: eggs\n----\nno colon\n----\nTags: a, b\n----TAGS: c";
    assert_eq!(
        parse_fields(Kirby, file),
        json!({ "my_key_name": "a: b", "list": "- milk\n- Note: eggs", "tags": "c" })
    );
    assert_eq!(parse_fields(Kirby, "A: 1\n--------\nB: 2"), json!({ "a": "1", "b": "2" }));
}

#[test]
fn a_field_can_be_added_to_a_kirby_file_that_has_only_stray_text() {
    let fields = json!({ "title": "Tea" });
    let edited = Kirby.edit(b"Titn", fields.as_object().unwrap()).unwrap();
    assert_eq!(json!(Kirby.read(&edited).unwrap()), fields);
}

#[test]
fn an_odd_kirby_key_is_left_alone() {
    assert_edits(Kirby, "Odd\nkey: 1\n----\nB: 2", &[("/b", Some(json!("3")), "2", "3")]);
}

#[test]
fn an_alias_keeps_its_value_when_its_anchor_changes() {
    let file = "---\n# kept\na: &name One\nb: *name\nbase: &base {x: 1}\nc:\n  <<: *base\n  y: 2\n---\n";
    assert_edits(
        Markdown,
        file,
        &[
            ("/a", Some(json!("Two")), "One\nb: *name", "Two\nb: One"),
            ("/c/x", Some(json!(5)), "y: 2\n", "y: 2\n  x: 5\n"),
        ],
    );
}

#[test]
fn yaml_that_json_has_no_form_for_is_text() {
    for (yaml, value) in [
        ("!!timestamp 2024-03-01", json!("2024-03-01")),
        ("!<tag:yaml.org,2002:timestamp> 2024-03-01 10:00:00", json!("2024-03-01 10:00:00")),
        ("!!binary /9j/4A==", json!("/9j/4A==")),
        ("!binary |-\n  w6k=", json!("w6k=")),
        ("!ruby/object:Time { at: !!timestamp 2024-03-01 }", json!({ "at": "2024-03-01" })),
        ("!!omap\n- x: !!int 1", json!([{ "x": 1 }])),
        ("[!!bool yes, !!bool true, !!int 010, !!str 1]", json!(["yes", true, "010", "1"])),
        ("!!null", json!(null)),
        ("{ null: a, ~: b, 1: null }", json!({ "null": "a", "~": "b", "1": null })),
        ("123456789012345678901234567890", json!("123456789012345678901234567890")),
    ] {
        let file = format!("---\n# kept\na: {yaml}\nb: 1\n---\n");
        assert_eq!(parse_fields(Markdown, &file)["a"], value, "{yaml}");
        assert_edits(
            Markdown,
            &file,
            &[("/b", Some(json!(2)), "\nb: 1", "\nb: 2"), ("/a", Some(json!("soon")), yaml, "soon")],
        );
    }
}

#[test]
fn each_line_keeps_its_own_line_end() {
    let file = "---\r\na: 1\nb: 2\r\n---\r\nOne\nTwo\r\nThree";
    assert_eq!(apply_edit(Markdown, file, "/body", Some(json!("One\n2\nThree"))), file.replace("Two", "2"));
    assert_eq!(apply_edit(Kirby, "A: 1\r----\rB: 2", "/b", Some(json!("3"))), "A: 1\r----\rB: 3");
}

#[test]
fn front_matter_is_found_as_people_type_it() {
    let clean = json!({ "title": "No", "zip": "01067", "body": "Text" });
    for file in [
        "---\ntitle: No\nzip: 01067\n---\nText",
        "\u{feff}\r\n--- \r\ntitle: No\r\n\r\nzip: 01067\r\n---\t\r\nText",
        "---\rtitle: No\rzip: 01067\r---\rText",
        "---\ntitle: Yes\nzip: 01067\ntitle: No\n...\nText",
    ] {
        assert_eq!(parse_fields(Markdown, file), clean, "{file}");
    }
    for file in ["", "Text\n---\n", "{{< note >}}", "{% include x %}", "----\n"] {
        assert_eq!(parse_fields(Markdown, file), json!({ "body": file }));
    }
    assert_eq!(apply_edit(Markdown, "Text", "/title", Some(json!("A"))), "---\ntitle: A\n---\nText");
    assert_eq!(apply_edit(Markdown, "Text", "/body", Some(json!("+++\nx"))), "---\n---\n+++\nx");
    assert_eq!(apply_edit(Markdown, "---\nbody: a\n---", "/body", Some(json!("b"))), "---\nbody: a\n---\nb");
}

#[test]
fn dates_read_as_they_are_spelled() {
    for date in
        ["2024-03-01", "2024-03-01 10:00:00 +0100", "2024-03-01T10:00:00Z", "01.03.2024", "March 1, 2024"]
    {
        assert_eq!(parse_fields(Markdown, &format!("---\ndate: {date}\n---\n"))["date"], date);
    }
    assert_eq!(
        parse_fields(Markdown, "+++\ndate = 2024-03-01 10:00:00+01:00\n+++\n")["date"],
        "2024-03-01 10:00:00+01:00"
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = "[".repeat(100_000);
    let nested_aliases: String =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let repeated_aliases = format!("a: &a {}\nb: [{}]", "x".repeat(200_000), "*a,".repeat(90));
    for file in [
        format!("---\na: {deep}\n---\n"),
        format!("+++\na = {deep}\n+++\n"),
        format!("+++\n{}a = 1\n+++\n", "a.".repeat(100_000)),
        format!("{{\"a\": {deep}"),
        format!("{{\"a\": {}{}}}", "[".repeat(70), "]".repeat(70)),
        format!("---\na0: &a0 x\n{nested_aliases}---\n"),
        format!("---\n{repeated_aliases}\n---\n"),
    ] {
        assert!(Markdown.read(file.as_bytes()).is_err(), "{file:.60}");
    }
    assert_eq!(parse_fields(Kirby, &format!("A: {deep}"))["a"], deep);
}
