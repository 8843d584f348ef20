//! Collects what a project provides and refers to outside its content.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{
    config::{has_extension, is_script},
    javascript::list_tokens,
    links::BaseUrl,
};
use crate::{
    content::{Address, AddressKind, ProjectAddress, ProjectRelation},
    filesystem::ProjectInput,
};

/// A path from the root in quotes, in a Markdown link, or as a YAML value.
static URL_PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:["'(]|: +|\}\})(/[^\s"'()<>{}#?]+)"#).expect("the pattern is valid"));
const TEXT_EXTENSIONS: [&str; 8] = ["html", "toml", "yaml", "yml", "json", "md", "mdx", "astro"];
const MAX_REFERENCE_BYTES: usize = 500;

pub(crate) struct ReferenceCollector<'a> {
    input: &'a ProjectInput<'a>,
    site_url: &'a BaseUrl,
    pub(crate) addresses: BTreeSet<ProjectAddress>,
}

impl<'a> ReferenceCollector<'a> {
    pub(crate) fn new(input: &'a ProjectInput<'a>, site_url: &'a BaseUrl) -> Self {
        Self { input, site_url, addresses: BTreeSet::new() }
    }

    pub(crate) fn add(&mut self, address: &Address, relation: ProjectRelation, file: &str) {
        if address.text.len() <= MAX_REFERENCE_BYTES {
            self.addresses.insert(ProjectAddress::new(address, relation, file));
        }
    }

    /// Adds the files in `directory`, which are copied to the root of the built site.
    pub(crate) fn add_static_files(&mut self, directory: &str) {
        for name in self.input.list_files(directory) {
            let url = self.site_url.join(name.strip_prefix(directory).unwrap_or(&name));
            self.add(&Address::for_url(&url), ProjectRelation::Provides, &name);
        }
    }

    /// Adds the files outside the content, which pages can import. A script can be named without its extension.
    pub(crate) fn add_importable_files(&mut self) {
        for name in self.input.listing.project_files.keys() {
            let stem = name
                .rsplit_once('.')
                .filter(|_| is_script(name))
                .map(|(stem, _)| stem.trim_end_matches("/index"));
            for text in stem.into_iter().chain([name.as_str()]) {
                self.add(&Address::new(AddressKind::File, text), ProjectRelation::Provides, name);
            }
        }
    }

    /// The texts of the templates, scripts and data whose names start with one of `prefixes`, by name.
    pub(crate) fn read_texts(&self, prefixes: &[&str]) -> Vec<(String, String)> {
        let names = prefixes
            .iter()
            .filter(|prefix| !prefix.is_empty())
            .flat_map(|prefix| self.input.list_files(prefix));
        let names = names.filter(|name| is_script(name) || has_extension(name, &TEXT_EXTENSIONS));
        names.filter_map(|name| Some((name.clone(), self.input.read_text(&name)?))).collect()
    }

    /// Adds the URL paths that are written in `texts`.
    pub(crate) fn add_url_links(&mut self, texts: &[(String, String)], relation: ProjectRelation) {
        for (name, text) in texts {
            let paths: Vec<_> = match is_script(name) {
                true => list_tokens(text)
                    .into_iter()
                    .filter(|token| token.is_string)
                    .map(|token| token.text)
                    .collect(),
                false => {
                    URL_PATH.captures_iter(text).filter_map(|parts| Some(parts.get(1)?.as_str())).collect()
                }
            };
            for path in paths.into_iter().filter(|path| path.starts_with('/') && path.len() > 1) {
                let path = path.split(['#', '?']).next().unwrap_or(path);
                let url = self.site_url.join(self.site_url.strip_base_path(path).unwrap_or(path));
                Address::list_for_request(&url).iter().for_each(|address| self.add(address, relation, name));
            }
        }
    }

    /// Adds, as required, the address that `convert` makes of the first group of each match of `pattern` in `texts`.
    pub(crate) fn add_matches(
        &mut self,
        texts: &[(String, String)],
        pattern: &Regex,
        convert: impl Fn(&str) -> Address,
    ) {
        for (name, text) in texts {
            for target in pattern.captures_iter(text).filter_map(|parts| parts.get(1)) {
                self.add(&convert(target.as_str()), ProjectRelation::Requires, name);
            }
        }
    }
}
