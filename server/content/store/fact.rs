//! The facts in the search index, which filters and link queries match.

use super::sql::Sql;

/// An indexed property of a revision that a filter can match.
pub(in crate::content) enum Fact<'a> {
    Filled(Option<&'a str>, &'a str),
    Translated(&'a str),
    Outdated(&'a str),
    /// The translation into this language is a draft.
    Draft(&'a str),
    /// One of its links may mean the address with this key.
    LinksTo(&'a str),
    /// The same, for a link without whose target the site does not build.
    Needs(&'a str),
    /// Links reach it by the address with this key.
    KnownAs(&'a str),
    /// It has this shortcode, component or other tag.
    Uses(&'a str),
    Image,
}

impl Fact<'_> {
    /// The condition that the summary `c` has it.
    pub(in crate::content) fn build_condition(&self) -> Sql {
        Sql::new(
            "AND c.revision IN (SELECT revision FROM mandate_search_facts WHERE fact = ?)",
            &[&self.to_index_key()],
        )
    }
    pub(in crate::content) fn to_index_key(&self) -> String {
        let text = match self {
            Self::Filled(language, field) => format!("filled {} {field}", language.unwrap_or_default()),
            Self::Translated(language) => format!("translated {language}"),
            Self::Outdated(language) => format!("outdated {language}"),
            Self::Draft(language) => format!("draft {language}"),
            Self::LinksTo(address) => format!("links {address}"),
            Self::KnownAs(reference) => format!("is {reference}"),
            Self::Needs(address) => format!("needs {address}"),
            Self::Uses(tag) => format!("uses {tag}"),
            Self::Image => "image".into(),
        };
        text.replace('\0', " ")
    }
}
