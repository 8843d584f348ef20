//! Reads the literal values in JavaScript or TypeScript. Nothing is run, and what is computed is not seen.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::content::{Fields, slice_range};

/// A comment, a string, a word, or one other character. An open comment or template runs to the end.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let strings = r#""(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|`(?:[^`\\]|\\.)*`?"#;
    Regex::new(&format!(r"(?s)//[^\n\r\u{{2028}}\u{{2029}}]*|/\*.*?(?:\*/|\z)|{strings}|[\w$]+|\S"))
        .expect("the pattern is valid")
});
/// Keys that are nested deeper are not told apart.
const MAX_DEPTH: usize = 32;
/// The key of an array's items.
const ITEM_KEY: &str = "[]";

pub(crate) struct Token<'a> {
    /// A string's is without its quotes.
    pub(crate) text: &'a str,
    pub(crate) range: Range<usize>,
    pub(crate) is_string: bool,
}

/// The tokens of `source`, without comments. A template with `${` is no string.
pub(crate) fn list_tokens(source: &str) -> Vec<Token<'_>> {
    let is_comment = |text: &str| text.starts_with("//") || text.starts_with("/*") && text.ends_with("*/");
    let convert = |token: regex::Match<'_>| {
        let text = token.as_str();
        let is_quoted = ['"', '\'', '`']
            .iter()
            .any(|quote| text.strip_prefix(*quote).is_some_and(|rest| rest.ends_with(*quote)));
        let is_string = is_quoted && !(text.starts_with('`') && text.contains("${"));
        let range = if is_string { token.start() + 1..token.end() - 1 } else { token.range() };
        Token { text: slice_range(source, &range), range, is_string }
    };
    TOKEN.find_iter(source).filter(|token| !is_comment(token.as_str())).map(convert).collect()
}

/// The token at `index`, unless it is a string.
fn get_symbol<'a>(tokens: &[Token<'a>], index: Option<usize>) -> Option<&'a str> {
    tokens.get(index?).filter(|token| !token.is_string).map(|token| token.text)
}

/// Whether the expression `source` consists only of literals, arrays and objects.
pub(crate) fn is_literal_expression(source: &str) -> bool {
    let tokens = list_tokens(source);
    let is_literal = |(index, token): (usize, &Token)| {
        let previous = get_symbol(&tokens, index.checked_sub(1));
        let next = get_symbol(&tokens, Some(index + 1));
        let is_at_value = index == 0 || matches!(previous, Some("[" | "{" | "," | ":"));
        let is_digit =
            |text: Option<&str>| text.is_some_and(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
        match token.text {
            // A backslash could spell a scheme, and a template after a value calls it.
            _ if token.is_string => is_at_value && !token.text.contains('\\'),
            // After a value, a bracket would read one of its properties.
            "[" | "{" | "-" | "true" | "false" | "null" => is_at_value,
            "]" | "}" | "," | ":" => true,
            "." => is_digit(previous) && is_digit(next),
            text if is_digit(Some(text)) => true,
            text => is_at_value && next == Some(":") && text.chars().all(|c| c.is_alphanumeric() || c == '_'),
        }
    };
    // A line comment at the end would hide the closing brace from the compiler.
    tokens.iter().enumerate().all(is_literal)
        && !source.lines().last().is_some_and(|line| line.trim_start().starts_with("//"))
}

/// The strings and flags in `source` that are a whole value, as lists by the keys that lead to them, joined with dots.
/// An array's items have the key `[]`.
pub(crate) fn read_literals(source: &str) -> Fields {
    let tokens = list_tokens(source);
    let mut literals = Fields::new();
    // For each open bracket: the key of the value that is being read.
    let mut keys: Vec<Option<&str>> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let previous = get_symbol(&tokens, index.checked_sub(1));
        let next = get_symbol(&tokens, Some(index + 1));
        match get_symbol(&tokens, Some(index)) {
            Some("{" | "(") => keys.push(None),
            Some("[") => keys.push(Some(ITEM_KEY)),
            Some("}" | ")" | "]") => drop(keys.pop()),
            Some(",") => drop(keys.last_mut().map(|key| key.take_if(|key| *key != ITEM_KEY))),
            _ if next == Some(":") && matches!(previous, Some("{" | ",")) => {
                _ = keys.last_mut().map(|key| key.replace(token.text))
            }
            None | Some("true" | "false")
                if matches!(previous, Some(":" | "[" | ",")) && matches!(next, Some("," | "}" | "]")) =>
            {
                let path: Vec<_> =
                    keys.iter().skip(keys.len().saturating_sub(MAX_DEPTH)).flatten().copied().collect();
                let values = literals.entry(path.join(".")).or_insert_with(|| Vec::<String>::new().into());
                values.as_array_mut().into_iter().for_each(|values| values.push(token.text.into()));
            }
            _ => {}
        }
    }
    literals
}

/// The values in `literals` whose keys `is_selected` accepts.
pub(crate) fn select_literals(
    literals: &Fields,
    is_selected: impl Fn(&str) -> bool,
) -> impl Iterator<Item = &str> {
    let selected = literals.iter().filter(move |(path, _)| is_selected(path));
    selected
        .flat_map(|(_, values)| values.as_array().into_iter().flatten())
        .filter_map(|value| value.as_str())
}

/// The first value whose keys end with `keys`, or are `keys` if that has no dot.
pub(crate) fn find_literal<'a>(literals: &'a Fields, keys: &str) -> Option<&'a str> {
    select_literals(literals, |path| {
        path == keys || keys.contains('.') && path.ends_with(&format!(".{keys}"))
    })
    .next()
}
