//! TOML front matter. A date is parsed as its source text.

use serde_json::Value;
use toml_edit::{Datetime, Document, Item, Key, Table, TableLike};

use super::{
    Fields, ParseError, is_date_key,
    outline::{
        OutlineChild, OutlineNode, Patcher, Splices, ValueFormatter, line_start, next_line, slice_text,
    },
};

pub(super) fn parse_toml(text: &str) -> Result<Fields, ParseError> {
    let document = Document::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        ParseError::at(text.as_bytes(), offset, format!("bad TOML: {}", error.message()))
    })?;
    Ok(convert_table(text, document.as_table()))
}

fn convert_table(text: &str, table: &dyn TableLike) -> Fields {
    table.iter().map(|(key, member)| (key.to_owned(), convert_item(text, member))).collect()
}

fn convert_item(text: &str, item: &Item) -> Value {
    match item {
        Item::None => Value::Null,
        Item::Value(inner) => convert_value(text, inner),
        Item::Table(inner) => convert_table(text, inner).into(),
        Item::ArrayOfTables(tables) => tables.iter().map(|inner| convert_table(text, inner)).collect(),
    }
}

fn convert_value(text: &str, toml: &toml_edit::Value) -> Value {
    use toml_edit::Value as Toml;
    match toml {
        Toml::String(string) => string.value().as_str().into(),
        Toml::Integer(number) => (*number.value()).into(),
        Toml::Float(number) if number.value().is_finite() => (*number.value()).into(),
        Toml::Boolean(switch) => (*switch.value()).into(),
        Toml::Float(_) | Toml::Datetime(_) => slice_text(text, toml.span().unwrap_or_default()).into(),
        Toml::Array(items) => items.iter().map(|inner| convert_value(text, inner)).collect(),
        Toml::InlineTable(inner) => convert_table(text, inner).into(),
    }
}

/// `text`, which ends in a newline and holds `old`, changed to hold `new`.
pub(super) fn edit_toml(text: &str, old: &Fields, new: &Fields) -> Result<String, ParseError> {
    let new = without_nulls(new);
    let patch = |text: &str, old: &Fields, in_place| {
        let document = Document::parse(text).ok()?;
        let patcher = Patcher { text, formatter: &Toml, in_place };
        let mut edit = TomlEditor { patcher, out: Splices::default(), sections: String::new() };
        edit.patch_table(document.as_table(), &InsertionPoint::default(), old, &new);
        Some(edit.out.apply(text, 0..text.len()) + &edit.sections)
    };
    // From the smallest change to a whole new text. Each counts only if it reads back as `new`.
    let no_fields = Fields::new();
    let attempts = [(text, old, true), (text, old, false), ("", &no_fields, false)];
    let mut patched = attempts.into_iter().filter_map(|(text, old, in_place)| patch(text, old, in_place));
    let verified = patched.find(|patched| parse_toml(patched).as_ref() == Ok(&new));
    verified.ok_or_else(|| ParseError::new(1, "TOML cannot hold these fields, such as an integer above 2^63"))
}

/// TOML has no null, so what is null is left out.
fn without_nulls(fields: &Fields) -> Fields {
    fn strip_nulls(value: &Value) -> Option<Value> {
        match value {
            Value::Null => None,
            Value::Array(items) => Some(items.iter().filter_map(strip_nulls).collect()),
            Value::Object(entries) => Some(without_nulls(entries).into()),
            Value::Number(number) if number.is_u64() && !number.is_i64() => Some(number.to_string().into()),
            _ => Some(value.clone()),
        }
    }
    fields.iter().filter_map(|(key, value)| Some((key.clone(), strip_nulls(value)?))).collect()
}

/// Where a table's new keys go.
#[derive(Default)]
struct InsertionPoint {
    /// The end of the last line under the nearest header.
    end: usize,
    /// The dotted keys from that header to the table.
    prefix: String,
    /// The dotted keys from the root to the table.
    path: String,
}

struct TomlEditor<'a> {
    patcher: Patcher<'a>,
    out: Splices,
    /// New tables, which go last.
    sections: String,
}

impl TomlEditor<'_> {
    fn patch_table(&mut self, table: &Table, outer: &InsertionPoint, old: &Fields, new: &Fields) {
        let text = self.patcher.text;
        let is_root = outer.path.is_empty();
        let (end, prefix) = if is_root || has_header(table) {
            let ends = table.get_values().into_iter().filter_map(|(_, value)| value.span());
            let last = ends.chain(table.span().filter(|_| !is_root)).map(|span| span.end).max();
            (last.map_or(if table.is_empty() { text.len() } else { 0 }, |end| next_line(text, end)), "")
        } else {
            (outer.end, outer.prefix.as_str())
        };
        for (key, item) in table.iter().filter(|(key, _)| !new.contains_key(*key)) {
            self.remove(table.key(key), item);
        }
        for (key, new) in new.iter().filter(|(key, new)| old.get(*key) != Some(new)) {
            let name = Key::new(key).to_string();
            let inner = InsertionPoint {
                end,
                prefix: format!("{prefix}{name}."),
                path: format!("{}{name}.", outer.path),
            };
            if let Some((item, old)) = table.get(key).zip(old.get(key)) {
                if self.try_patch_item(item, &inner, old, new) {
                    continue;
                }
                self.remove(table.key(key), item);
            }
            match new {
                Value::Object(entries) if is_root => {
                    self.sections += &format_section(&format!("[{name}]"), entries)
                }
                // Zola and Hugo take a date only without quotes.
                Value::String(date) if is_root && is_date_key(key) && is_date(date) => {
                    self.out.replace(end..end, format!("{name} = {date}\n"))
                }
                _ => self.out.replace(end..end, format!("{prefix}{name} = {}\n", Toml.inline(new, ""))),
            }
        }
    }

    /// Makes the change inside `item`, unless all of it has to be replaced.
    fn try_patch_item(
        &mut self,
        item: &Item,
        insertion_point: &InsertionPoint,
        old: &Value,
        new: &Value,
    ) -> bool {
        match (item, old, new) {
            (Item::Value(value), ..) => {
                self.patcher.patch_value(&build_outline(value), old, new, &mut self.out)
            }
            (Item::Table(table), Value::Object(old), Value::Object(new))
                if has_header(table) || !new.is_empty() =>
            {
                self.patch_table(table, insertion_point, old, new);
            }
            (Item::ArrayOfTables(tables), Value::Array(old), Value::Array(new))
                if !new.is_empty() && new.iter().all(Value::is_object) =>
            {
                // Skip the common suffix, so that rows can be inserted or removed before it.
                let common_suffix_length =
                    old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
                let mut rows = new.iter().take(new.len() - common_suffix_length).filter_map(Value::as_object);
                let mut offset = tables
                    .iter()
                    .find_map(Table::span)
                    .map_or(0, |span| line_start(self.patcher.text, span.start));
                for (table, old) in tables
                    .iter()
                    .zip(old.iter().filter_map(Value::as_object))
                    .take(old.len() - common_suffix_length)
                {
                    match rows.next() {
                        Some(row) => self.patch_table(table, insertion_point, old, row),
                        None => self.remove_table(table),
                    }
                    offset = next_line(self.patcher.text, find_table_end(table));
                }
                let header = format!("[[{}]]", insertion_point.path.trim_end_matches('.'));
                self.out.replace(
                    offset..offset,
                    rows.map(|row| format_section(&header, row)).collect::<String>(),
                );
            }
            _ => return false,
        }
        true
    }

    fn remove(&mut self, key: Option<&Key>, item: &Item) {
        match item {
            Item::Table(table) => self.remove_table(table),
            Item::ArrayOfTables(tables) => tables.iter().for_each(|table| self.remove_table(table)),
            _ => self.remove_lines(
                key.and_then(Key::span).zip(item.span()).map(|(key, value)| key.start..value.end),
            ),
        }
    }

    fn remove_table(&mut self, table: &Table) {
        self.remove_lines(table.span().filter(|_| has_header(table)).map(|span| span.start..span.start));
        table.iter().for_each(|(key, item)| self.remove(table.key(key), item));
    }

    fn remove_lines(&mut self, span: Option<std::ops::Range<usize>>) {
        if let Some(span) = span {
            self.out.replace(
                line_start(self.patcher.text, span.start)..next_line(self.patcher.text, span.end),
                "",
            );
        }
    }
}

fn has_header(table: &Table) -> bool {
    !table.is_implicit() && !table.is_dotted()
}

/// The end of the last thing in `table`, or in a table below it.
fn find_table_end(table: &Table) -> usize {
    let end = |(_, item): (_, &Item)| match item {
        Item::Table(table) => Some(find_table_end(table)),
        Item::ArrayOfTables(tables) => tables.iter().map(find_table_end).max(),
        _ => item.span().map(|span| span.end),
    };
    table.iter().filter_map(end).chain(table.span().map(|span| span.end)).max().unwrap_or(0)
}

fn format_section(header: &str, entries: &Fields) -> String {
    let lines = entries.iter().map(|(key, value)| Toml.block(Some(key), value, "", 0) + "\n");
    format!("\n{header}\n{}", lines.collect::<String>())
}

fn build_outline(value: &toml_edit::Value) -> OutlineNode {
    let child = |key: Option<&Key>, value| {
        let node = build_outline(value);
        let start = key.and_then(Key::span).map_or(node.span.start, |span| span.start);
        OutlineChild { key: key.map(|key| key.get().to_owned()), start, node }
    };
    let children = match value {
        toml_edit::Value::Array(items) => items.iter().map(|item| child(None, item)).collect(),
        // Dotted keys scatter an inner table, so a table that has them is replaced whole.
        toml_edit::Value::InlineTable(table)
            if table.get_values().iter().all(|(keys, _)| keys.len() == 1) =>
        {
            table.iter().map(|(key, value)| child(table.key(key), value)).collect()
        }
        _ => Vec::new(),
    };
    OutlineNode { span: value.span().unwrap_or_default(), block: false, children }
}

fn is_date(text: &str) -> bool {
    text.parse::<Datetime>().is_ok_and(|datetime| datetime.date.is_some())
}

struct Toml;

impl ValueFormatter for Toml {
    fn inline(&self, value: &Value, old: &str) -> String {
        let join = |members: Vec<String>| members.join(", ");
        match value {
            Value::String(text) if is_date(old) && is_date(text) => text.clone(),
            Value::String(text)
                if old.starts_with('\'') && !text.contains(|c: char| c == '\'' || c.is_control()) =>
            {
                format!("'{text}'")
            }
            // A JSON string is a TOML one, but for this character.
            Value::String(_) => value.to_string().replace('\u{7f}', "\\u007f"),
            Value::Array(items) => {
                format!("[{}]", join(items.iter().map(|item| self.inline(item, "")).collect()))
            }
            Value::Object(entries) => {
                format!(
                    "{{ {} }}",
                    join(entries.iter().map(|(key, value)| self.block(Some(key), value, "", 0)).collect())
                )
            }
            _ => value.to_string(),
        }
    }

    fn key(&self, key: &str) -> String {
        format!("{} = ", Key::new(key))
    }
}
