//! Which files a template accepts.

use std::io::Cursor;

use serde::{Deserialize, Serialize};

use super::{blueprints::is_default, media_type::media_type};

/// Kirby's types of file, apart from those that a media type names, for the extensions that can be uploaded.
const EXTENSIONS_BY_TYPE: [(&str, &[&str]); 2] =
    [("archive", &["gz", "zip"]), ("document", &["csv", "docx", "odp", "ods", "odt", "pdf", "pptx", "xlsx"])];

/// An empty list accepts anything. Sizes are in bytes, and dimensions in pixels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AcceptRules {
    /// Such as `image/png` or `image/*`.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) media_types: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) extensions: Vec<String>,
    /// Such as `image` or `document`.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) types: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) min_size: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) max_size: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) min_width: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) max_width: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) min_height: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) max_height: Option<u64>,
    /// `landscape`, `portrait` or `square`.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) orientation: Option<String>,
}

impl AcceptRules {
    /// The error says what is accepted.
    pub(crate) fn check_name(&self, name: &str) -> Result<(), String> {
        let extension = name.rsplit('.').next().unwrap_or_default().to_lowercase();
        let media_type = media_type(name);
        let major_type = media_type.split('/').next().unwrap_or_default();
        let listed_type =
            EXTENSIONS_BY_TYPE.iter().find(|(_, extensions)| extensions.contains(&extension.as_str()));
        let file_type = listed_type.map_or(major_type, |(file_type, _)| file_type);
        let check = |label: &str, accepted: &[String], matches: &dyn Fn(&str) -> bool| {
            let is_accepted = accepted.is_empty() || accepted.iter().any(|item| matches(item));
            is_accepted.then_some(()).ok_or_else(|| format!("the {label} {}", accepted.join(" or ")))
        };
        check("type", &self.types, &|item| item == file_type)?;
        check("extension", &self.extensions, &|item| item == extension)?;
        check("media type", &self.media_types, &|item| {
            media_type.starts_with(item.split('*').next().unwrap_or(item))
        })
    }

    /// The error says what is accepted.
    pub(in crate::content) fn check_bytes(&self, bytes: &[u8]) -> Result<(), String> {
        let reader = image::ImageReader::new(Cursor::new(bytes)).with_guessed_format().ok();
        let (width, height) = reader.and_then(|reader| reader.into_dimensions().ok()).unwrap_or_default();
        let ranges = [
            ("bytes", bytes.len() as u64, self.min_size, self.max_size),
            ("pixels in width", width.into(), self.min_width, self.max_width),
            ("pixels in height", height.into(), self.min_height, self.max_height),
        ];
        for (unit, amount, min, max) in ranges {
            if let Some(min) = min.filter(|min| amount < *min) {
                return Err(format!("at least {min} {unit}, and this has {amount}"));
            }
            if let Some(max) = max.filter(|max| amount > *max) {
                return Err(format!("at most {max} {unit}, and this has {amount}"));
            }
        }
        let orientation = match width.cmp(&height) {
            std::cmp::Ordering::Less => "portrait",
            std::cmp::Ordering::Equal => "square",
            std::cmp::Ordering::Greater => "landscape",
        };
        let other = self.orientation.as_ref().filter(|expected| *expected != orientation);
        other.map_or(Ok(()), |expected| Err(format!("the orientation {expected}")))
    }
}
