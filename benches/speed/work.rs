//! The work that both servers do, written once.

use serde::Deserialize;

pub const TOOL_COUNT: usize = 100;

diesel::table! { notes (id) { id -> BigInt, body -> Text } }

pub const SCHEMA: &str = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT NOT NULL)";

#[derive(Deserialize, schemars::JsonSchema, garde::Validate)]
pub struct Text {
    /// Any text.
    #[garde(length(min = 1, max = 1_000_000))]
    pub text: String,
}

#[derive(Deserialize, schemars::JsonSchema, garde::Validate)]
pub struct Row {
    #[garde(range(min = 1))]
    pub id: i64,
}

/// Names and descriptions for the tools that bring a server's three up to [`TOOL_COUNT`].
pub fn generate_filler_tools() -> impl Iterator<Item = (String, String)> {
    (3..TOOL_COUNT).map(|number| {
        (
            format!("tool_{number}"),
            format!("Says the text back, as number {number} of a long list of tools does."),
        )
    })
}

pub fn build_note_text() -> String {
    "A line of an ordinary note, with nothing to escape in it at all. ".repeat(32)[..2048].to_owned()
}

/// 64 KiB in which about one character in nine needs escaping.
pub fn build_markup_text() -> String {
    "<a href=\"/docs/\" title=\"C:\\docs\">\n\tRead the \"docs\" first, please</a>\n".repeat(1000)[..65536]
        .to_owned()
}
