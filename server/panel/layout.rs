//! The template filter that puts a page of the server into the library's layout.

use std::fmt::Display;

use askama::filters::Safe;
use mandate::panel::{PageContent, PageContext};

#[askama::filter_fn]
pub(crate) fn render_layout(
    main_html: impl Display,
    _: &dyn askama::Values,
    view: &PageContext,
    title_html: &str,
    body_class: &str,
    header_html: &str,
) -> askama::Result<Safe<String>> {
    let content = PageContent { title_html, body_class, header_html, main_html: &main_html.to_string() };
    view.render_layout(content).map(Safe).map_err(|error| askama::Error::custom(error.to_string()))
}
