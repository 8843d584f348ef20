//! Lists, as a table or as JSON.

use serde_json::Value;

/// How a list is printed.
#[derive(clap::Args)]
pub(in crate::cli) struct Format {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl Format {
    /// The objects in `rows` as JSON, or these `columns` of them as a table.
    pub(super) fn show(&self, columns: &[&str], rows: Vec<Value>) -> String {
        if self.json {
            return format!("{:#}", Value::Array(rows));
        }
        let mut lines = vec![String::new(); rows.len() + 1];
        for column in columns {
            let cells = rows.iter().map(|row| row.get(column).map(format_cell).unwrap_or_default());
            let cells: Vec<_> =
                std::iter::once(column.replace('_', " ").to_uppercase()).chain(cells).collect();
            let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or_default();
            lines.iter_mut().zip(cells).for_each(|(line, cell)| *line += &format!("{cell:width$}  "));
        }
        lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
    }
}

fn format_cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.to_owned(),
        // Values from client registration are untrusted and must not inject terminal control sequences.
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Array(items) if items.is_empty() => "-".to_owned(),
        Value::Array(items) => items.iter().map(format_cell).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}
