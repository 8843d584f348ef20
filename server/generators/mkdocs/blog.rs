//! The posts of Material's blog plugin.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    content::{Document, Fields, find_first_heading, split_suffix},
    filesystem::get_base_name,
    generators::shared::{
        config::{get_strings, normalize_directory},
        fields::{FieldType, FieldTypes, TEXT_LIST, check_types},
        slugs::remove_punctuation,
    },
};

const POST_TYPES: FieldTypes = &[
    ("slug", FieldType::UrlPath),
    ("date.updated", FieldType::Date),
    ("draft", FieldType::Flag),
    ("pin", FieldType::Flag),
    ("authors", TEXT_LIST),
    ("categories", TEXT_LIST),
    ("readtime", FieldType::Integer(0, i64::MAX)),
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Blog {
    directory: String,
    pub(super) post_directory: String,
    url_format: String,
    date_format: String,
    pub(super) has_fixed_categories: bool,
}

fn get_creation_date(fields: &Fields) -> Option<&Value> {
    fields.get("date").map(|date| date.get("created").unwrap_or(date))
}

impl Blog {
    pub(super) fn from_options(options: &Value) -> Self {
        let get_option =
            |key, default| options.get(key).and_then(Value::as_str).unwrap_or(default).to_owned();
        let directory = get_option("blog_dir", "blog");
        Self {
            post_directory: normalize_directory(
                &get_option("post_dir", "{blog}/posts").replace("{blog}", &directory),
            ),
            directory: normalize_directory(&directory),
            url_format: get_option("post_url_format", "{date}/{slug}"),
            date_format: get_option("post_url_date_format", "yyyy/MM/dd"),
            has_fixed_categories: options.get("categories_allowed").is_some(),
        }
    }

    /// The name, without an extension, of a page that would have the URL of `post`.
    pub(super) fn build_post_stem(&self, post: &Document) -> Option<String> {
        let date: jiff::civil::Date = get_creation_date(post.fields)?.as_str()?.get(..10)?.parse().ok()?;
        let date_format = self.date_format.replace("yyyy", "%Y").replace("MM", "%m").replace("dd", "%d");
        let file = split_suffix(get_base_name(&post.name)).0;
        let title = post.get_text("title").map(str::to_owned).or_else(|| find_first_heading(post.get_body()));
        let slug = post
            .get_text("slug")
            .map_or_else(|| remove_punctuation(title.as_deref().unwrap_or(file).trim()), str::to_owned);
        let category =
            get_strings(post.fields, "categories").next().map(remove_punctuation).unwrap_or_default();
        let path = self.url_format.replace("{date}", &jiff::fmt::strtime::format(date_format, date).ok()?);
        let path = path.replace("{categories}", &category).replace("{file}", file).replace("{slug}", &slug);
        Some(format!("{}{}", self.directory, path.trim_matches('/')))
    }

    /// The files among the posts are served from the blog's own directory.
    pub(super) fn find_asset_path(&self, name: &str) -> Option<String> {
        Some(format!("{}{}", self.directory, name.strip_prefix(&self.post_directory)?))
    }
}

pub(super) fn check_post(fields: &Fields) -> Vec<(String, String)> {
    let mut problems = check_types(fields, POST_TYPES, false);
    if !get_creation_date(fields).is_some_and(|date| FieldType::Date.accepts(date)) {
        problems.push(("date".into(), format!("must be {}", FieldType::Date.describe())));
    }
    problems
}
