//! How the names of a site's files mark their languages.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// ISO 639-1, and the few longer codes that sites use.
const CODES: &str = "aa ab ae af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da \
    de dv dz ee el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig ii \
    ik io is it iu ja jv ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn \
    mr ms mt my na nb nd ne ng nl nn no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si \
    sk sl sm sn so sq sr ss st su sv sw ta te tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi \
    yo za zh zu ckb fil gsw yue";

/// How a directory marks languages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Languages {
    pub(crate) default: String,
    /// The codes that stand before the extension, as in `about.de.md`.
    pub(crate) suffixes: BTreeSet<String>,
    /// The codes that have a directory at the top, as in `de/about.md`.
    pub(crate) folders: BTreeSet<String>,
    /// By code: those of these directories that have another name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) directory_names: BTreeMap<String, String>,
}

impl Languages {
    /// Splits `stem` into the part without a language code, and the code.
    pub(crate) fn split<'a>(&'a self, stem: &'a str) -> (&'a str, Option<&'a str>) {
        let (rest, folder) = self.split_directory(stem);
        rest.rsplit_once('.')
            .filter(|(_, code)| self.suffixes.contains(*code))
            .map_or((rest, folder), |(bare, code)| (bare, Some(code)))
    }

    pub(crate) fn split_directory<'a>(&'a self, name: &'a str) -> (&'a str, Option<&'a str>) {
        let strip_directory = |code: &'a String| {
            let rest = name.strip_prefix(self.get_directory_name(code))?.strip_prefix('/')?;
            Some((rest, Some(code.as_str())))
        };
        self.folders.iter().find_map(strip_directory).unwrap_or((name, None))
    }

    pub(crate) fn get_directory_name<'a>(&'a self, code: &'a str) -> &'a str {
        self.directory_names.get(code).map_or(code, String::as_str)
    }

    /// All codes but the default one.
    pub(crate) fn list_others(&self) -> impl Iterator<Item = &String> {
        self.suffixes.union(&self.folders).filter(|code| **code != self.default)
    }

    /// For the file at `path` such as `map.de.png`: its name in a language's directory, `de/map.png`, and the code.
    pub(crate) fn find_translated_file<'a>(&self, path: &'a str) -> Option<(String, &'a str)> {
        let (stem, extension) = path.rsplit_once('.')?;
        let (bare, code) = stem.rsplit_once('.')?;
        (code != self.default && self.folders.contains(code))
            .then(|| (format!("{}/{bare}.{extension}", self.get_directory_name(code)), code))
    }

    /// The directory and the suffix that mark a new file as being in `language`.
    pub(crate) fn get_affixes(&self, language: Option<&str>) -> (String, String) {
        let code = language.unwrap_or(&self.default);
        let joins_folders = language.is_some() && !self.folders.is_empty() && !self.suffixes.contains(code);
        if joins_folders || self.folders.contains(code) {
            (format!("{}/", self.get_directory_name(code)), String::new())
        } else if language.is_some() || self.suffixes.contains(code) {
            let folder =
                self.folders.get(&self.default).map(|code| format!("{}/", self.get_directory_name(code)));
            (folder.unwrap_or_default(), format!(".{code}"))
        } else {
            Default::default()
        }
    }

    /// Registers `code` as a directory or a suffix, matching the site's other languages.
    pub(crate) fn register_language(&mut self, code: &str) {
        let by_folder = self.get_affixes(Some(code)).1.is_empty();
        let codes = if by_folder { &mut self.folders } else { &mut self.suffixes };
        codes.insert(code.to_owned());
    }
}

pub(crate) fn split_language_suffix(stem: &str) -> Option<(&str, &str)> {
    stem.rsplit_once('.').filter(|(_, code)| is_language_code(code))
}

/// Whether `text` reads like `de`, `pt-br`, `zh-Hans` or `es_419`.
pub(crate) fn is_language_code(text: &str) -> bool {
    let mut parts = text.split(['-', '_']);
    let is_region =
        |part: &str| (2..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    parts.next().is_some_and(|language| language.len() < 4 && CODES.split(' ').any(|code| code == language))
        && parts.all(is_region)
}
