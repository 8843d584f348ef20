//! Seeded property tests of the parsers, on arbitrary values and on damaged files.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::{Map, Value, json};

use super::syntax::{JSON, KIRBY, TOML, YAML};
use crate::filesystem::Syntax::{self, Kirby, Markdown};

const TEXT_FRAGMENTS: &[&str] = &[
    "\n",
    "\n\n",
    " ",
    "  ",
    "\t",
    "\r",
    "---",
    "\n---\n",
    "+++",
    "\n+++\n",
    "\n----\n",
    "...",
    "- ",
    ": ",
    ":",
    " #",
    "#",
    "\"",
    "'",
    "\\",
    "[",
    "]",
    "{",
    "}",
    ",",
    "&a ",
    "*a",
    "!",
    "|",
    ">",
    "?",
    "%",
    "@",
    "`",
    "=",
    ".",
    "<<",
    "~",
    "null",
    "no",
    "true",
    "1",
    "0x1",
    "1e3",
    "2024-03-01",
    "word",
    "é",
    "日本",
    "😀",
    "\u{feff}",
    "\u{85}",
    "\u{a0}",
    "\u{2028}",
    "\u{7f}",
    "\u{1}",
];

fn build_proptest_config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() }
}

fn generate_text() -> impl Strategy<Value = String> + Clone {
    vec(select(TEXT_FRAGMENTS), 0..6).prop_map(|fragments| fragments.concat())
}

fn generate_value(null: bool) -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        4 => generate_text().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<i16>().prop_map(|number| json!(f64::from(number) / 8.0)),
        1 => any::<bool>().prop_map(move |on| if null && on { Value::Null } else { on.into() }),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec((generate_text(), inner), 0..3).prop_map(Value::from_iter)
        ]
    })
}

/// Generates a valid Kirby field value: trimmed text, blocks, or rows.
fn generate_kirby_value() -> impl Strategy<Value = Value> {
    let block =
        generate_value(true).prop_map(|content| json!({ "content": content, "id": "1", "type": "text" }));
    // Kirby's YAML has no control characters, and no spaces at the ends of a block's lines.
    let to_cell = |text: String| {
        let text =
            text.replace(|character: char| character.is_ascii_control() && !"\n\t".contains(character), "");
        format!("a{text}z").lines().map(str::trim_ascii_end).collect::<Vec<_>>().join("\n")
    };
    let row = (generate_text().prop_map(to_cell), generate_text().prop_map(to_cell))
        .prop_map(|(platform, url)| json!({ "platform": platform, "url": url }));
    let plain_text =
        generate_text().prop_map(|text| format!("a{}z", text.replace("\\----", "").replace('\r', "")).into());
    prop_oneof![plain_text, vec(block, 0..3).prop_map(Value::from), vec(row, 1..3).prop_map(Value::from)]
}

fn write_fields(syntax: Syntax, file: &[u8], fields: &Map<String, Value>) -> String {
    String::from_utf8(syntax.edit(file, fields).unwrap()).unwrap()
}

/// Sets `field` of `file` to `value`. Checks that it round-trips and that all other lines are preserved.
fn check_field_update(syntax: Syntax, file: &str, field: Index, value: Value) -> Result<(), TestCaseError> {
    let mut fields = syntax.read(file.as_bytes()).unwrap();
    let names: Vec<_> =
        fields.keys().filter(|name| *name != "body").cloned().chain(["added".to_owned()]).collect();
    let mut without = fields.clone();
    without.shift_remove(field.get(&names));
    fields.insert(field.get(&names).clone(), value);

    let edited = write_fields(syntax, file.as_bytes(), &fields);
    let others = write_fields(syntax, file.as_bytes(), &without);
    prop_assert_eq!(syntax.read(edited.as_bytes()), Ok(fields), "{}", edited);
    prop_assert_eq!(syntax.read(others.as_bytes()), Ok(without));
    let bare =
        |text: &str| text.lines().map(|line| line.trim_end_matches(',').to_owned()).collect::<Vec<_>>();
    for text in [file, &edited] {
        let mut lines = bare(text).into_iter();
        prop_assert!(bare(&others).iter().all(|other| lines.any(|line| line == *other)), "{}", edited);
    }
    Ok(())
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn any_value_in_yaml_or_json_reads_back(file in select(&[YAML, JSON]), field: Index, value in generate_value(true)) {
        check_field_update(Markdown, file, field, value)?;
    }

    #[test]
    fn any_value_in_toml_reads_back(field: Index, value in generate_value(false)) {
        check_field_update(Markdown, TOML, field, value)?;
    }

    #[test]
    fn any_value_in_kirby_reads_back(field: Index, value in generate_kirby_value()) {
        check_field_update(Kirby, KIRBY, field, value)?;
    }

    #[test]
    fn any_body_and_keys_read_back(file in select(&[YAML, TOML, JSON, "Text"]), body in generate_text(), keys in vec((generate_text(), generate_value(false)), 0..3)) {
        let mut fields = Map::from_iter(keys);
        fields.insert("body".into(), body.replace('\r', "").into());
        for written in [Markdown.edit(file.as_bytes(), &fields), Markdown.create(file.as_bytes(), &fields)] {
            let written = written.unwrap();
            prop_assert_eq!(Markdown.read(&written), Ok(fields.clone()), "{}", String::from_utf8_lossy(&written));
        }
    }

    #[test]
    fn a_damaged_file_is_refused_or_can_be_edited(
        (syntax, file) in select(&[(Markdown, YAML), (Markdown, TOML), (Markdown, JSON), (Kirby, KIRBY)]),
        damage in vec((any::<Index>(), 0..8_usize, select(TEXT_FRAGMENTS)), 1..4),
        field: Index,
    ) {
        let mut file = file.as_bytes().to_vec();
        for (at, length, piece) in damage {
            let at = at.index(file.len());
            file.splice(at..file.len().min(at + length), piece.bytes());
        }
        match syntax.read(&file) {
            Err(flaw) => prop_assert!((1..=file.split(|&byte| byte == b'\n').count()).contains(&flaw.line), "{flaw:?}"),
            Ok(mut fields) => {
                prop_assert_eq!(&syntax.edit(&file, &fields).unwrap(), &file);
                let at = field.index(fields.len());
                *fields.values_mut().nth(at).unwrap() = json!("new words");
                let edited = write_fields(syntax, &file, &fields);
                prop_assert_eq!(syntax.read(edited.as_bytes()), Ok(fields), "{}", edited);
            }
        }
    }

    #[test]
    fn random_input_is_rejected_or_preserved(syntax in select(&[Markdown, Kirby]), fragments in vec(select(TEXT_FRAGMENTS), 0..30), bytes in vec(any::<u8>(), 0..2)) {
        let file = [b"---\n", fragments.concat().as_bytes(), &bytes, b"\n---\n"].concat();
        if let Ok(fields) = syntax.read(&file) {
            prop_assert_eq!(syntax.edit(&file, &fields).unwrap(), file);
        }
    }
}
