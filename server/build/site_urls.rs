//! Maps the built site's URLs to its files, as a web server would.

use mandate::{Result, Site};
use percent_encoding::percent_decode_str;
use url::Url;

use super::{html::PageLinks, outputs::Manifest};
use crate::{config::get_config, content::ConfiguredGenerator};

/// For a site whose configuration names no host.
const UNKNOWN_HOST: &str = "site.invalid";

pub(super) struct SiteUrls {
    /// The URL of the output directory.
    base: Url,
}

pub(super) fn is_page(name: &str) -> bool {
    name.ends_with(".html") || name.ends_with(".htm")
}

impl SiteUrls {
    pub(super) fn new(site: &Site, generator: &ConfiguredGenerator) -> Result<Self> {
        let configured_path = get_config(site).project.base_path.as_deref().unwrap_or_default();
        let (host, path) = generator.get_host_and_base_path().unwrap_or(("", configured_path));
        let origin = Some(host)
            .filter(|host| !host.is_empty())
            .and_then(|host| Url::parse(&format!("https://{host}")).ok());
        let mut base = origin.map_or_else(|| Url::parse(&format!("https://{UNKNOWN_HOST}")), Ok)?;
        base.set_path(&format!("{}/", path.trim_end_matches('/')));
        Ok(Self { base })
    }

    /// The URL of the file `name`.
    pub(super) fn get_url(&self, name: &str) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            let directory = name
                .strip_suffix("index.html")
                .filter(|directory| directory.is_empty() || directory.ends_with('/'));
            segments.pop_if_empty().extend(directory.unwrap_or(name).split('/'));
        }
        url
    }

    pub(super) fn encode_path(&self, path: &str) -> String {
        let mut url = self.base.clone();
        url.set_path(path);
        url.path().to_owned()
    }

    /// The URL that the relative links of the page `name` start from.
    pub(super) fn get_page_base(&self, name: &str, page: &PageLinks) -> Url {
        let url = self.get_url(name);
        page.base.as_ref().and_then(|base| url.join(base).ok()).unwrap_or(url)
    }

    /// The URL that `target` means on the page at `page_url`, if that is on the site's host.
    pub(super) fn resolve(&self, page_url: &Url, target: &str) -> Option<Url> {
        let url = page_url.join(target).ok()?;
        (matches!(url.scheme(), "http" | "https") && url.authority() == self.base.authority()).then_some(url)
    }

    /// The percent-encoded rest of `path`, if it lies below the base path.
    pub(super) fn strip_base_path<'a>(&self, path: &'a str) -> Option<&'a str> {
        let rest = path.strip_prefix(self.base.path().trim_end_matches('/'))?;
        rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
    }

    /// The name of the file for a path from [`Self::strip_base_path`].
    pub(super) fn find_file<'a>(manifest: &'a Manifest, relative_path: &str) -> Option<&'a str> {
        let name = percent_decode_str(relative_path).decode_utf8_lossy();
        let candidates = match name.is_empty() || name.ends_with('/') {
            true => vec![format!("{name}index.html")],
            false => vec![name.to_string(), format!("{name}/index.html"), format!("{name}.html")],
        };
        candidates.iter().find_map(|name| manifest.get_key_value(name)).map(|(name, _)| name.as_str())
    }
}
