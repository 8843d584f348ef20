//! [`ItemQuery`]: the query that says which page or file a Panel page is about.

use mandate::{Result, panel::PageContext};
use serde::{Deserialize, Serialize};

use crate::content::{ChangeSet, ChangeSetId, ItemSummary, Kind, PagePath};

/// A page, a file or the site, seen through a change set.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ItemQuery {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) kind: Option<Kind>,
    /// The person's current one, if none is named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) set: Option<ChangeSetId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) language: Option<String>,
}

impl ItemQuery {
    pub(super) fn in_set(set: &ChangeSet) -> Self {
        Self { set: Some(set.id.clone()), ..Self::default() }
    }

    pub(super) fn kind(&self) -> Kind {
        self.kind.unwrap_or(Kind::Page)
    }

    pub(super) fn path(&self) -> Result<PagePath> {
        parse_path_input(&self.path)
    }

    /// Another item in the same change set.
    pub(super) fn at(&self, kind: Kind, path: &PagePath) -> Self {
        Self {
            path: path.to_string(),
            kind: (kind != Kind::Page).then_some(kind),
            set: self.set.clone(),
            language: None,
        }
    }

    pub(super) fn page(&self, path: &PagePath) -> Self {
        self.at(Kind::Page, path)
    }

    pub(super) fn of(&self, card: &ItemSummary) -> Self {
        self.at(card.kind, &card.path)
    }

    /// The path `/panel/pages{under}`, with `self` as its query string.
    pub(super) fn address(&self, under: &str) -> String {
        format!("/panel/pages{under}?{}", serde_html_form::to_string(self).unwrap_or_default())
    }

    pub(super) fn link(&self, view: &PageContext, under: &str) -> String {
        view.url(&self.address(under))
    }
}

/// A path as a person types it, whose first `/` may be missing.
pub(super) fn parse_path_input(text: &str) -> Result<PagePath> {
    format!("/{}", text.trim().trim_start_matches('/')).parse()
}

/// One page of a list, counted from 1.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Paging {
    page: Option<u16>,
}

impl Paging {
    pub(super) const SIZE: usize = 50;

    pub(super) fn number(self) -> usize {
        self.page.unwrap_or(1).max(1).into()
    }

    pub(super) fn offset(self) -> usize {
        (self.number() - 1) * Self::SIZE
    }

    /// The link to this request's page, `step` pages on.
    pub(super) fn link(self, view: &PageContext, step: isize) -> String {
        let (path, query) = view.here().split_once('?').unwrap_or((view.here(), ""));
        let kept: String = query
            .split('&')
            .filter(|pair| !pair.is_empty() && !pair.starts_with("page="))
            .flat_map(|pair| [pair, "&"])
            .collect();
        view.url(&format!("{path}?{kept}page={}", self.number().saturating_add_signed(step)))
    }
}

/// Such as "1 page" or "3 pages".
pub(super) fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
