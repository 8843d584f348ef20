//! Prevents agents from writing files that a site's generator or web server would execute.
//!
//! Templates and configuration that are in the directory are kept for the export, and are never
//! content. No new name may become one.

use super::scan::get_base_name;
use crate::{content::media_type, filesystem::syntax::detect_fence};

/// Jekyll's directories of templates and code.
const GENERATOR_DIRECTORIES: [&str; 6] = ["_layouts", "_includes", "_plugins", "_sass", "_data", "_site"];
const SCRIPT_EXTENSIONS: [&str; 5] = ["php", "phtml", "phar", "gotmpl", "gemspec"];
/// The text media types that are never executed.
const INERT_TEXT_TYPES: [&str; 6] =
    ["text/csv", "text/plain", "text/vtt", "text/calendar", "text/x-vcard", "text/tab-separated-values"];

pub(in crate::filesystem) fn is_generator_file(name: &str) -> bool {
    let first_component = name.split('/').next().unwrap_or_default().to_lowercase();
    GENERATOR_DIRECTORIES.contains(&first_component.as_str())
        || first_component.starts_with("_config")
        || first_component.starts_with("gemfile") && !first_component.ends_with(".md")
        || is_script(name)
}

/// Apache can be set to run `x.php.jpg` too, so every extension counts.
pub(in crate::filesystem) fn is_script(name: &str) -> bool {
    let base_name = get_base_name(name).to_lowercase();
    !base_name.ends_with(".md")
        && base_name.split('.').skip(1).any(|extension| SCRIPT_EXTENSIONS.contains(&extension))
}

/// Why new bytes, which begin with `start`, may not be written as the file `name`.
pub(in crate::filesystem) fn find_upload_rejection(name: &str, start: &[u8]) -> Option<&'static str> {
    let media_type = media_type(name);
    let is_code = media_type.starts_with("text/") && !INERT_TEXT_TYPES.contains(&media_type)
        || ["script", "/json", "html", "/xml", "x-sh", "x-httpd"]
            .iter()
            .any(|kind| media_type.contains(kind));
    // Jekyll runs any file that has front matter as a template.
    (is_code || detect_fence(start) == Some("---")).then_some("the site's generator could run it")
}
