//! Content as HTML that is safe to put into a page, whatever markup the content has.

use std::{borrow::Cow, collections::HashMap};

use ammonia::{UrlRelative, UrlRelativeEvaluate, clean_text};
use mandate::{Conn, Result};
use serde_json::Value;

use crate::content::{
    Entry, ItemSummary, Kind, block_id,
    links::resolve::Resolver,
    text::{
        compare::format_plain_text,
        html_limits::{escape_html, normalize_html},
        markdown,
    },
};

/// Renders an entry's text: its Markdown `body` or `text`, and its blocks and layouts. Links and
/// images that lead to something in `resolver` get the URL that `url` gives for it.
pub(in crate::content) fn render_entry(
    conn: &mut Conn,
    resolver: &Resolver,
    entry: &Entry,
    language: Option<&str>,
    url: impl Fn(&ItemSummary) -> String,
) -> Result<String> {
    let generator = resolver.generator;
    let mut urls = LinkUrlMap(HashMap::new());
    // A translation shows the default language's fields too.
    for language in
        [None].into_iter().chain(language.filter(|code| entry.translations.contains_key(*code)).map(Some))
    {
        let document = generator.get_document(entry, language);
        for link in generator.list_distinct_links(&document, &generator.scan_document(&document)) {
            let target =
                resolver.resolve_or_follow_move(conn, link, &document)?.and_then(|target| target.item);
            let Some(item) = target.filter(|item| item.kind != Kind::Site) else { continue };
            let fragment = link.target.find('#').and_then(|at| link.target.get(at..)).unwrap_or_default();
            if let Some(summary) = resolver.layer.find_summary_by_id(conn, &item.id)? {
                urls.0.insert(link.target.to_owned(), url(&summary) + fragment);
            }
        }
    }
    let mut unsafe_html = String::new();
    let fields = entry.fields_in(language);
    for (name, value) in &fields {
        match value {
            Value::String(text) if name == "body" || name == "text" => unsafe_html += &render_markdown(text),
            Value::Array(blocks) => unsafe_html.extend(blocks.iter().map(|block| urls.render_block(block))),
            _ => {}
        }
    }
    let mut sanitizer = ammonia::Builder::new();
    let Some(bounded_html) = normalize_html(&unsafe_html, &sanitizer.clone_tags()) else {
        return Ok(render_source(&format_plain_text(&fields.into())));
    };
    Ok(sanitizer.url_relative(UrlRelative::Custom(Box::new(urls))).clean(&bounded_html).to_string())
}

fn render_markdown(text: &str) -> String {
    markdown::render_markdown(text).unwrap_or_else(|| render_source(text))
}

fn render_source(text: &str) -> String {
    format!(
        "<p>This text has too much markup to be rendered. Here is its source.</p><pre>{}</pre>",
        escape_html(text)
    )
}

struct LinkUrlMap(HashMap<String, String>);

impl<'a> UrlRelativeEvaluate<'a> for LinkUrlMap {
    fn evaluate<'url>(&self, written: &'url str) -> Option<Cow<'url, str>> {
        let decoded = percent_encoding::percent_decode_str(written).decode_utf8_lossy();
        let url = self.0.get(written).or_else(|| self.0.get(&*decoded));
        Some(url.map_or(Cow::Borrowed(written), |url| Cow::Owned(url.clone())))
    }
}

impl LinkUrlMap {
    /// One of Kirby's blocks, or a layout's row or column.
    fn render_block(&self, block: &Value) -> String {
        if block_id(block).is_none() || block.get("isHidden") == Some(&Value::Bool(true)) {
            return String::new();
        }
        if let Some(Value::Array(inner)) = block.get("columns").or(block.get("blocks")) {
            return inner.iter().map(|block| self.render_block(block)).collect();
        }
        let content = |name: &str| block.get("content").and_then(|content| content.get(name));
        let text = |name: &str| content(name).and_then(Value::as_str).unwrap_or_default();
        match block.get("type").and_then(Value::as_str).unwrap_or_default() {
            "heading" => {
                let level = ["h3", "h4", "h5", "h6"]
                    .into_iter()
                    .find(|level| *level == text("level"))
                    .unwrap_or("h2");
                format!("<{level}>{}</{level}>", text("text"))
            }
            "quote" => format!("<blockquote>{}<p>{}</p></blockquote>", text("text"), text("citation")),
            "code" => format!("<pre><code>{}</code></pre>", clean_text(text("code"))),
            "markdown" => render_markdown(text("text")),
            "line" => "<hr>".into(),
            "image" | "gallery" => {
                let files =
                    content("image").or(content("images")).and_then(Value::as_array).into_iter().flatten();
                let images = files.filter_map(Value::as_str).map(|file| {
                    let url = self.0.get(file).map_or(file, String::as_str);
                    format!(r#"<img src="{}" alt="{}">"#, clean_text(url), clean_text(text("alt")))
                });
                format!(
                    "<figure>{}<figcaption>{}</figcaption></figure>",
                    images.collect::<String>(),
                    text("caption")
                )
            }
            _ => format!("<div>{}</div>", text("text")),
        }
    }
}
