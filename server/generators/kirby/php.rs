//! Reads the array that a PHP file returns, as data. No PHP is run.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{content::Fields, filesystem::read_project_file};

const MAX_DEPTH: usize = 32;

/// A comment, a quoted string, a word, an arrow, or any other character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)/\*.*?\*/|(?://|#)[^\n]*|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w$.]+|=>|\S"#)
        .expect("the pattern is valid")
});

/// The array that the file at `path` returns. The items of a list have their indexes as keys, and a value that is not a
/// literal is `null`.
pub(super) fn read_returned_array(path: &Path) -> Result<Fields, String> {
    let bytes = read_project_file(path).map_err(|error| error.to_string())?;
    let text = String::from_utf8_lossy(&bytes);
    let is_comment = |token: &&str| ["/*", "//", "#"].iter().any(|start| token.starts_with(start));
    let tokens: Vec<_> =
        TOKEN.find_iter(&text).map(|token| token.as_str()).filter(|token| !is_comment(token)).collect();
    // Any earlier `return` is conditional, and makes the value of this one uncertain.
    let mut depth = 0;
    let mut is_in_function = false;
    let start = tokens.iter().position(|token| {
        depth += get_depth_change(token);
        is_in_function = is_word(token, "function") || is_in_function && (depth > 0 || *token != "}");
        is_word(token, "return") && !is_in_function
    });
    let is_unconditional = |index: &usize| {
        let previous = index.checked_sub(1).and_then(|index| tokens.get(index));
        depth == 0 && previous.is_some_and(|token| [";", "}", "php"].contains(token))
    };
    let statement = start.filter(is_unconditional).and_then(|index| tokens.get(index + 1..));
    let expression = statement.and_then(|tokens| split_outside_brackets(tokens, ";").into_iter().next());
    match expression.map(|tokens| parse_literal(tokens, 0)) {
        Some(Value::Object(array)) => Ok(array),
        _ => Err("it does not return an array literal".into()),
    }
}

fn is_word(token: &str, word: &str) -> bool {
    token.eq_ignore_ascii_case(word)
}

/// How `token` changes the nesting depth.
fn get_depth_change(token: &str) -> isize {
    match token {
        "[" | "(" | "{" => 1,
        "]" | ")" | "}" => -1,
        _ => 0,
    }
}

fn split_outside_brackets<'a>(tokens: &'a [&'a str], separator: &str) -> Vec<&'a [&'a str]> {
    let mut depth = 0;
    let is_separator = |token: &&str| {
        depth += get_depth_change(token);
        depth == 0 && *token == separator
    };
    tokens.split(is_separator).collect()
}

/// Whether `tokens` close no bracket that they have not opened, and leave none open.
fn is_balanced(tokens: &[&str]) -> bool {
    let add_token =
        |depth: isize, token: &&str| Some(depth + get_depth_change(token)).filter(|depth| *depth >= 0);
    tokens.iter().try_fold(0, add_token) == Some(0)
}

fn parse_literal(tokens: &[&str], depth: usize) -> Value {
    match tokens {
        [token] => parse_scalar(token),
        ["[", items @ .., "]"] | ["array", "(", items @ .., ")"]
            if depth < MAX_DEPTH && is_balanced(items) =>
        {
            parse_items(items, depth + 1).into()
        }
        _ => Value::Null,
    }
}

fn parse_items(tokens: &[&str], depth: usize) -> Fields {
    let mut array = Fields::new();
    for item in split_outside_brackets(tokens, ",").into_iter().filter(|item| !item.is_empty()) {
        let (key, value) = match item {
            [key, "=>", value @ ..] => (parse_scalar(key).as_str().unwrap_or(key).to_owned(), value),
            value => (array.len().to_string(), value),
        };
        array.insert(key, parse_literal(value, depth));
    }
    array
}

fn parse_scalar(token: &str) -> Value {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\([\\'])").expect("the pattern is valid"));
    let strip_quotes = |quote| token.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(text) = strip_quotes('\'') {
        return ESCAPE.replace_all(text, "$1").into();
    }
    match strip_quotes('"') {
        // Between double quotes, these start an escape and a variable.
        Some(text) if !text.contains(['\\', '$']) => text.into(),
        _ => token.to_ascii_lowercase().parse().map_or(Value::Null, Value::Bool),
    }
}

/// The option at the dotted `path`. Kirby takes a key with dots for nested keys.
pub(super) fn find_option<'a>(options: &'a Fields, path: &str) -> Option<&'a Value> {
    let find_nested = |(index, _)| {
        let (key, rest) = path.split_at(index);
        find_option(options.get(key)?.as_object()?, rest.strip_prefix('.')?)
    };
    options.get(path).or_else(|| path.match_indices('.').find_map(find_nested))
}
