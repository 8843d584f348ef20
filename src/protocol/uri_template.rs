//! Matches URIs against the part of RFC 6570 that can be matched unambiguously: `{name}`
//! within a path segment, one `{+name}` across segments, and a last `{?a,b}`.
//!
//! There is no backtracking, so the time is linear in the URI. What stands before the `{+name}` is
//! matched from the left, and what stands after it from the right.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

#[derive(Clone, Debug)]
pub(crate) struct UriTemplate {
    prefix: String,
    /// Each variable with the text that follows it.
    variables: Vec<(String, String)>,
    /// The index of the `{+name}`, or else of the last variable: the one that takes what is left.
    pivot: usize,
    pivot_spans_segments: bool,
    query: Vec<String>,
}

impl UriTemplate {
    /// The template, or why it cannot be matched.
    pub(crate) fn parse(template: &str) -> Result<Self, &'static str> {
        let mut pieces = template.split('{');
        let prefix = pieces.next().unwrap_or_default().to_owned();
        let mut variables = Vec::<(String, String)>::new();
        let mut spanning = None;
        let mut query = Vec::new();
        for piece in pieces {
            let (expression, text) = piece.split_once('}').ok_or("a `{` is not closed")?;
            if !query.is_empty() || (expression.starts_with('?') && !text.is_empty()) {
                return Err("`{?…}` must come last");
            }
            if let Some(names) = expression.strip_prefix('?') {
                query = names.split(',').map(parse_variable_name).collect::<Result<_, _>>()?;
                continue;
            }
            if variables.last().is_some_and(|(_, between)| between.is_empty()) {
                return Err("two variables need some text between them");
            }
            if expression.starts_with('+') && spanning.replace(variables.len()).is_some() {
                return Err("only one variable can be `{+name}`");
            }
            variables.push((
                parse_variable_name(expression.strip_prefix('+').unwrap_or(expression))?,
                text.to_owned(),
            ));
        }
        let pivot = spanning.unwrap_or(variables.len().saturating_sub(1));
        Ok(Self { prefix, variables, pivot, pivot_spans_segments: spanning.is_some(), query })
    }

    /// Whether it has no variables, and so names one resource.
    pub(crate) fn is_fixed(&self) -> bool {
        self.variables.is_empty() && self.query.is_empty()
    }

    /// The variables' decoded values, if `uri` matches.
    pub(crate) fn matches(&self, uri: &str) -> Option<Map<String, Value>> {
        let (uri, query) = uri.split_once('?').filter(|_| !self.query.is_empty()).unwrap_or((uri, ""));
        let mut values: Map<_, _> = url::form_urlencoded::parse(query.as_bytes())
            .filter(|(name, _)| self.query.iter().any(|known| known == name))
            .map(|(name, value)| (name.into_owned(), value.into()))
            .collect();
        let mut bind_variable = |name: &str, value: &str, spans_segments: bool| {
            let is_valid = spans_segments || !(value.is_empty() || value.contains(['/', '?', '#']));
            let value = percent_decode_str(value).decode_utf8().ok()?;
            // A handler may join the value to a directory path, so reject path traversal.
            let is_traversal = value.split(['/', '\\']).any(|segment| segment == "..")
                || (!spans_segments && value.starts_with(['/', '\\']));
            values.insert(name.to_owned(), value.into());
            (is_valid && !is_traversal).then_some(())
        };

        let mut rest = uri.strip_prefix(&self.prefix)?;
        let Some((_, suffix)) = self.variables.last() else { return rest.is_empty().then_some(values) };
        rest = rest.strip_suffix(suffix)?;
        let (left, right) = self.variables.split_at(self.pivot);
        for (name, after) in left {
            let value;
            (value, rest) = rest.split_once(after)?;
            bind_variable(name, value, false)?;
        }
        for ((_, before), (name, _)) in right.iter().zip(right.iter().skip(1)).rev() {
            let value;
            (rest, value) = rest.rsplit_once(before)?;
            bind_variable(name, value, false)?;
        }
        bind_variable(&right.first()?.0, rest, self.pivot_spans_segments)?;
        Some(values)
    }
}

fn parse_variable_name(text: &str) -> Result<String, &'static str> {
    let plain =
        !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    plain.then(|| text.to_owned()).ok_or("a variable is written `{name}`, `{+name}` or `{?name,other}`")
}
