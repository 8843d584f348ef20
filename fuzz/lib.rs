//! What must hold for each parser on any input. A fuzz target cannot depend on a program or reach a private module, so
//! the parsers are included by their paths.

#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "../src/error.rs"]
mod error;
#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "../src/protocol/mod.rs"]
mod protocol;
#[allow(dead_code, reason = "the library uses the rest")]
#[path = "../src/secret.rs"]
mod secret;
#[allow(dead_code, unused_imports, reason = "the program uses the rest")]
#[path = "../server/filesystem/syntax/mod.rs"]
mod syntax;

use serde_json::Value;

pub use self::syntax::Syntax;
use self::{
    error::{Error, ErrorKind},
    protocol::{Incoming, Message, UriTemplate, write::encode_error},
};

/// `input` is a file, then after a NUL a new text. Writing the file's own fields changes no byte. Setting any one field
/// to the text is refused, or reads back with the other fields unchanged.
pub fn check_file_editing(syntax: Syntax, input: &str) {
    let (file, text) = input.split_once('\0').unwrap_or((input, "new words"));
    let Ok(fields) = syntax.read(file.as_bytes()) else { return };
    assert_eq!(syntax.edit(file.as_bytes(), &fields).as_deref(), Ok(file.as_bytes()));

    // Reading normalizes line endings, and Kirby trims a value and gives up `\----` for its escape.
    let text = format!("a{}z", text.replace('\r', "").replace("\\----", ""));
    for name in fields.keys().map(String::as_str).take(4).chain(["added"]) {
        let mut expected = fields.clone();
        expected.insert(name.to_owned(), text.as_str().into());
        if let Ok(edited) = syntax.edit(file.as_bytes(), &expected) {
            assert_eq!(syntax.read(&edited), Ok(expected), "{:?}", String::from_utf8_lossy(&edited));
        }
    }
}

/// A request is accepted only if it is JSON, and keeps its id. Each refusal can be sent as JSON.
pub fn check_message_parsing(input: &[u8]) {
    let messages = match Incoming::parse(input.to_vec().into(), 64) {
        Incoming::One(message) => vec![message],
        Incoming::Batch(messages) => messages,
    };
    for message in messages {
        match message {
            Ok(Message::Request(request)) => {
                let json = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
                let is_json = |json| serde_json::from_slice::<serde::de::IgnoredAny>(json).is_ok();
                assert!(is_json(json) && is_json(request.arguments.text().as_bytes()));
                if let Ok(Value::Object(object)) = serde_json::from_slice(json) {
                    assert_eq!(serde_json::to_value(&request.id).ok().as_ref(), object.get("id"));
                }
            }
            Ok(_) => {}
            Err(rejected) => {
                let response = encode_error(rejected.id.as_ref(), &rejected.error);
                assert!(serde_json::from_slice::<Value>(&response).is_ok());
            }
        }
    }
}

/// `input` is a template, then after a NUL a URI. No value from the URI's path may leave a directory.
pub fn check_template_matching(input: &str) {
    let Some((template, uri)) = input.split_once('\0') else { return };
    let Some(values) = UriTemplate::parse(template).ok().and_then(|template| template.matches(uri)) else {
        return;
    };
    if !template.contains("{?") {
        let mut segments =
            values.values().filter_map(Value::as_str).flat_map(|value| value.split(['/', '\\']));
        assert!(segments.all(|segment| segment != ".."), "{values:?}");
    }
}
