//! A site's generator with its settings. They are stored with the blueprints, so every node has them.

use std::{collections::BTreeSet, fmt, ops::Deref, sync::Arc};

use mandate::{Error, Result, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Address, Conventions, Document, Generator, Languages, split_suffix};
use crate::content::{Entry, Kind, PagePath, Status, is_draft, is_same_field_name};

/// Makes a generator from its stored settings. Each one submits its own to `inventory`.
pub(crate) struct GeneratorFactory {
    pub(crate) name: &'static str,
    pub(crate) build: fn(&Value) -> serde_json::Result<Arc<dyn Generator>>,
}

inventory::collect!(GeneratorFactory);

impl GeneratorFactory {
    /// For a generator that is its own settings.
    pub(crate) const fn of<G: Generator + serde::de::DeserializeOwned + 'static>(name: &'static str) -> Self {
        Self { name, build: |settings| Ok(Arc::new(G::deserialize(settings)?)) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GeneratorConfig {
    /// Empty for a site that came from no directory.
    pub(crate) name: String,
    pub(crate) settings: Value,
    pub(crate) languages: Languages,
    /// Whether a translation into any other language would not be built.
    pub(crate) has_fixed_languages: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "GeneratorConfig", into = "GeneratorConfig")]
pub(crate) struct ConfiguredGenerator {
    pub(crate) config: GeneratorConfig,
    pub(crate) conventions: Conventions,
    /// The names of the fields that the blueprints declare as lists of pages or files.
    pub(in crate::content) reference_fields: BTreeSet<String>,
    instance: Arc<dyn Generator>,
}

struct NoGenerator;

impl Generator for NoGenerator {
    fn get_conventions(&self) -> Conventions {
        Conventions::NONE
    }
}

impl Default for ConfiguredGenerator {
    fn default() -> Self {
        Self {
            config: GeneratorConfig::default(),
            conventions: Conventions::NONE,
            reference_fields: BTreeSet::new(),
            instance: Arc::new(NoGenerator),
        }
    }
}

impl TryFrom<GeneratorConfig> for ConfiguredGenerator {
    type Error = Error;

    fn try_from(config: GeneratorConfig) -> Result<Self> {
        if config.name.is_empty() {
            return Ok(Self::default());
        }
        let factory = inventory::iter::<GeneratorFactory>().find(|factory| factory.name == config.name);
        let factory =
            factory.ok_or_else(|| Error::invalid(format!("The generator {} is not known.", config.name)))?;
        let instance = (factory.build)(&config.settings)?;
        Ok(Self {
            config,
            conventions: instance.get_conventions(),
            reference_fields: BTreeSet::new(),
            instance,
        })
    }
}

impl From<ConfiguredGenerator> for GeneratorConfig {
    fn from(generator: ConfiguredGenerator) -> Self {
        generator.config
    }
}

impl PartialEq for ConfiguredGenerator {
    fn eq(&self, other: &Self) -> bool {
        self.config == other.config
    }
}

impl fmt::Debug for ConfiguredGenerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.config.fmt(f)
    }
}

impl Deref for ConfiguredGenerator {
    type Target = dyn Generator;

    fn deref(&self) -> &Self::Target {
        &*self.instance
    }
}

impl ConfiguredGenerator {
    /// The file of `entry` in `language`, or in the default language if there is no such translation.
    pub(crate) fn get_document<'a>(&'a self, entry: &'a Entry, language: Option<&str>) -> Document<'a> {
        self.get_document_at(entry, language, &entry.path)
    }

    /// Like [`Self::get_document`], as if `entry` were at `path`.
    pub(crate) fn get_document_at<'a>(
        &'a self,
        entry: &'a Entry,
        language: Option<&str>,
        path: &'a PagePath,
    ) -> Document<'a> {
        let translation = language.and_then(|code| entry.translations.get_key_value(code));
        let language = translation.map(|(code, _)| code.as_str());
        let fields = translation.map_or(&entry.fields, |(_, fields)| fields);
        let suffix = match (&entry.source, entry.kind) {
            (Some(source), _) => source.get_suffix(language),
            (None, Kind::Page) if path.is_root() => "/index.md",
            (None, Kind::Page) => ".md",
            (None, _) => "",
        };
        let languages = &self.config.languages;
        let (directory, code) = languages.get_affixes(language);
        let (index, extension) = split_suffix(suffix);
        let stem = format!("{}{index}", path.as_str().trim_end_matches('/'));
        let name = match entry.kind {
            Kind::Page => format!("{directory}{}{code}{extension}", stem.trim_start_matches('/')),
            Kind::File => format!("{directory}{}", stem.trim_start_matches('/')),
            Kind::Site => String::new(),
        };
        let has_only_body = fields.keys().all(|name| name == "body");
        let lacks_front_matter =
            has_only_body && entry.source.as_ref().is_some_and(|source| source.lacks_front_matter);
        let mut document = Document {
            kind: entry.kind,
            path,
            language,
            languages,
            fields,
            suffix,
            lacks_front_matter,
            name,
            url: None,
        };
        document.url = self.build_url(&document);
        document
    }

    /// One for each language that `entry` has a file in.
    pub(crate) fn list_documents<'a>(&'a self, entry: &'a Entry) -> Vec<Document<'a>> {
        let is_translation_only = entry.kind == Kind::Page
            && self.conventions.tracks_sources
            && entry.fields.is_empty()
            && !entry.translations.is_empty();
        let languages = entry.languages().skip(usize::from(is_translation_only));
        languages.map(|(language, _)| self.get_document(entry, language)).collect()
    }

    /// The addresses of `entry` in all its languages, with its redirects last.
    pub(crate) fn list_entry_addresses(&self, entry: &Entry) -> Vec<Address> {
        let mut addresses = Vec::new();
        for document in self.list_documents(entry) {
            let redirects = self.list_redirects(&document).into_iter().map(|(_, address)| address);
            for address in self.list_addresses(&document).into_iter().chain(redirects) {
                let language = address.language.or(document.language.map(str::to_owned));
                addresses.push(Address { language, ..address });
            }
        }
        addresses.sort_by_key(|address| address.is_redirect);
        addresses
    }

    /// The addresses of `entry` in the languages in which it is built.
    pub(crate) fn list_built_addresses(&self, entry: Option<&Entry>) -> Vec<Address> {
        let Some(entry) = entry else { return Vec::new() };
        let mut addresses = self.list_entry_addresses(entry);
        for (language, _) in entry.languages().filter(|(language, _)| !self.is_built(entry, *language)) {
            let is_translated = |code: &&str| entry.translations.contains_key(*code);
            addresses.retain(|address| address.language.as_deref().filter(is_translated) != language);
        }
        addresses
    }

    /// The texts in the redirect field of `holder`, each with its address.
    pub(crate) fn list_redirects<'a>(&self, holder: &Document<'a>) -> Vec<(&'a str, Address)> {
        let Some(field) = self.get_redirect_field().filter(|field| field.kind == holder.kind) else {
            return Vec::new();
        };
        let texts = match holder.fields.iter().find(|(name, _)| is_same_field_name(name, field.name)) {
            Some((_, Value::String(text))) => vec![text.as_str()],
            Some((_, Value::Array(items))) => items.iter().filter_map(Value::as_str).collect(),
            Some((_, Value::Object(map))) => map.keys().map(String::as_str).collect(),
            _ => Vec::new(),
        };
        let parse = |text| {
            let address = Address::for_page_url(&self.parse_redirect(text, holder)?);
            Some((text, Address { is_redirect: true, ..address }))
        };
        texts.into_iter().filter_map(parse).collect()
    }

    /// Whether the generator builds `entry` in `language` now, as far as the entry itself shows.
    pub(crate) fn is_built(&self, entry: &Entry, language: Option<&str>) -> bool {
        let document = self.get_document(entry, language);
        let is_draft_translation = document.language.is_some() && is_draft(document.fields);
        entry.status != Status::Draft
            && !is_draft_translation
            && self.get_publish_period(&document).contains(Timestamp::from(jiff::Timestamp::now()))
    }
}
