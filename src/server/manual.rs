//! Mandate's own manual, as resources.

use crate::handler::Resource;

macro_rules! pages {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../docs/", $name, ".md")))),*] };
}

pub(super) fn build_manual_resources() -> impl Iterator<Item = Resource> {
    pages![
        "architecture",
        "builds",
        "connecting",
        "content-tools",
        "deployment",
        "embedding",
        "generators",
        "kirby",
        "performance",
        "reviewing",
        "roles",
        "security",
        "settings",
        "sites",
        "tools"
    ]
    .into_iter()
    .map(|(name, text)| {
        let title = text.lines().next().unwrap_or(name).trim_start_matches("# ");
        let description = format!("{title}, from the manual of the Mandate server.");
        Resource::text(format!("mandate://docs/{name}"), name, description, text)
            .title(title)
            .mime_type("text/markdown")
    })
}
