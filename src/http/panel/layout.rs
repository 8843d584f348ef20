//! A host's page inside the Panel's layout.

use askama::Template;

use super::PageContext;
use crate::error::Result;

/// Escapes `text` for an HTML element or a quoted attribute.
pub fn escape_html(text: &str) -> String {
    let Ok(escaped) = askama::filters::escape(text, askama::filters::Html);
    escaped.to_string()
}

/// The parts of a host's page. They are inserted as HTML, so pass any text in them through [`escape_html`].
#[derive(Clone, Copy, Debug, Default)]
pub struct PageContent<'a> {
    /// The document's title, before the site's name.
    pub title_html: &'a str,
    /// `narrow`, `wide`, or `dialog`, which has no menu. Empty gives the default width.
    pub body_class: &'a str,
    /// Replaces the site's name and the menu, unless it is empty.
    pub header_html: &'a str,
    /// The content of the `main` element.
    pub main_html: &'a str,
}

#[derive(Template)]
#[template(path = "panel/host_page.html")]
struct HostPage<'a> {
    view: &'a PageContext,
    content: PageContent<'a>,
}

impl PageContext {
    /// Returns the whole document for `content`, to be sent with [`render`](Self::render).
    pub fn render_layout(&self, content: PageContent<'_>) -> Result<String> {
        Ok(HostPage { view: self, content }.render()?)
    }
}
