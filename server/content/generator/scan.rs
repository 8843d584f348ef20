//! What a generator finds in a page's body.

use std::ops::Range;

/// The syntax that a link's target stands in, which decides how it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LinkStyle {
    /// A Markdown link or definition.
    Markdown,
    /// A Markdown image.
    Image,
    /// An attribute, which reaches the browser as it is.
    Html,
    /// The whole value of a field.
    Field,
    /// A template tag or a key that names a page or file, such as Hugo's `ref` and Jekyll's `link`.
    Reference,
    /// The same, for a page in another language.
    ForeignReference,
    /// A template tag or a key that takes a short name, such as Jekyll's `post_url`.
    Name,
    /// An item in a list of pages or files: a path from the root, or the name of one of the page's own files.
    Id,
    /// An import or an include.
    Import,
    /// A URL to which template code adds the site's base path.
    SiteRelative,
}

#[derive(Clone, Debug)]
pub(crate) struct LinkSpan {
    /// The byte range of the target.
    pub(crate) range: Range<usize>,
    pub(crate) style: LinkStyle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Link<'a> {
    /// As it is written.
    pub(crate) target: &'a str,
    pub(crate) style: LinkStyle,
}

impl<'a> Link<'a> {
    /// Splits the target before its query and fragment.
    pub(crate) fn split_path(&self) -> (&'a str, &'a str) {
        self.target.split_at(self.target.find(['#', '?']).unwrap_or(self.target.len()))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BodyScan {
    pub(crate) links: Vec<LinkSpan>,
    /// The byte ranges of template code.
    pub(crate) template_ranges: Vec<Range<usize>>,
    /// The shortcodes, components and other names that the project has to define. Each is known to be defined if a
    /// published page uses it.
    pub(crate) tags: Vec<String>,
    /// What would run in the build or the browser.
    pub(crate) code: Vec<String>,
    /// Why the build would stop.
    pub(crate) errors: Vec<String>,
    /// The body as the Markdown parser gets it from the template engine, if that changes it.
    pub(crate) expanded: Option<String>,
}
