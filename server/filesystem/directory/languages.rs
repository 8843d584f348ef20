//! Finds a site's languages in the names of its files.
//!
//! `crates.io.md` and a section called `it` are not translations, so a code counts as a language only if
//! other file names confirm it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::scan::{DirectoryListing, get_base_name, get_parent_directory};
use crate::{
    content::{Languages, is_language_code, split_language_suffix},
    filesystem::Syntax,
};

/// The code of a language that has not been named.
const UNDETERMINED: &str = "und";

impl Languages {
    /// Adds the languages that `stems` show, which are the names of the pages without extension.
    pub(in crate::filesystem) fn detect_languages(
        &mut self,
        syntax: Syntax,
        listing: &DirectoryListing,
        stems: &[&str],
    ) {
        let mut variant_counts: HashMap<&str, usize> = HashMap::new();
        for stem in stems {
            *variant_counts
                .entry(split_language_suffix(stem).map_or(*stem, |(bare, _)| bare))
                .or_default() += 1;
        }
        let all_marked = stems.len() > 1 && stems.iter().all(|stem| split_language_suffix(stem).is_some());
        let suffixed = stems.iter().filter_map(|stem| Some((*stem, split_language_suffix(stem)?)));
        let confirmed = suffixed.filter(|(stem, (bare, _))| match syntax {
            // `logo.ps.txt` describes `logo.ps`.
            Syntax::Kirby => !listing.contains(stem),
            Syntax::Markdown => all_marked || is_index(bare) || variant_counts.get(bare) > Some(&1),
        });
        self.suffixes.extend(confirmed.map(|(_, (_, code))| code.to_owned()));
        if syntax == Syntax::Markdown {
            self.folders.extend(find_language_directories(stems).into_iter().map(str::to_owned));
        }
        if self.default.is_empty() {
            self.default = self.guess_default(stems).to_owned();
        }
    }

    fn guess_default<'a>(&'a self, stems: &[&'a str]) -> &'a str {
        let mut pages: BTreeMap<Option<&str>, usize> = BTreeMap::new();
        for stem in stems {
            *pages.entry(self.split(stem).1).or_default() += 1;
        }
        let unmarked: HashSet<_> =
            stems.iter().copied().filter(|stem| self.split(stem).1.is_none()).collect();
        let has_english_variant =
            |stem: &&str| matches!(self.split(stem), (bare, Some("en")) if unmarked.contains(bare));
        match pages.iter().max_by_key(|(code, count)| (**count, code.is_none(), **code == Some("en"))) {
            Some((Some(code), _)) if unmarked.is_empty() => code,
            Some((None, _)) if stems.iter().any(has_english_variant) => UNDETERMINED,
            _ => "en",
        }
    }
}

/// The directories at the top that are named for a language, if all pages are in such directories, or else
/// those that repeat a page from outside.
fn find_language_directories<'a>(stems: &[&'a str]) -> BTreeSet<&'a str> {
    let top = |stem: &&'a str| stem.split_once('/').filter(|(code, _)| is_language_code(code));
    let codes: BTreeSet<_> = stems.iter().filter_map(top).map(|(code, _)| code).collect();
    let outside: HashSet<_> = stems.iter().copied().filter(|stem| top(stem).is_none()).collect();
    let only_root_files_outside = outside.iter().all(|stem| get_parent_directory(stem).is_empty());
    let mut path_counts: HashMap<&str, usize> = HashMap::new();
    stems.iter().filter_map(top).for_each(|(_, rest)| *path_counts.entry(rest).or_default() += 1);
    let is_evidence = |rest: &str| !(get_parent_directory(rest).is_empty() && is_index(rest));
    let mirrored = path_counts.iter().any(|(rest, count)| *count > 1 && is_evidence(rest));
    if outside.is_empty() && (codes.len() > 1 || codes.contains("en"))
        || only_root_files_outside && mirrored && codes.contains("en")
    {
        return codes;
    }
    stems
        .iter()
        .filter_map(top)
        .filter(|(_, rest)| is_evidence(rest) && outside.contains(rest))
        .map(|(code, _)| code)
        .collect()
}

pub(crate) fn is_index(stem: &str) -> bool {
    matches!(get_base_name(stem), "index" | "_index")
}
