//! What a change does, or fails to do, on the built site. Its author and its reviewer are told the same.

use std::collections::BTreeSet;

use mandate::{Conn, Result};

use super::{
    project::{ProjectAddress, ProjectRelation},
    resolve::{Resolver, subtract_addresses},
};
use crate::content::{
    AddressKind, ConfiguredGenerator, Entry, Kind, Layer, Status,
    model::path::format_truncated_list,
    store::fact::Fact,
    text::{compare::format_field_label, diff::slice_after},
};

/// The most new tags of one page that are looked up.
const MAX_CHECKED_TAGS: usize = 200;

/// The tags that `after` has and `before` lacks, and that no published page uses.
pub(in crate::content) fn list_unknown_tags(
    conn: &mut Conn,
    generator: &ConfiguredGenerator,
    before: Option<&Entry>,
    after: &Entry,
) -> Result<Vec<String>> {
    let collect_tags = |entry: &Entry| -> BTreeSet<String> {
        generator
            .list_documents(entry)
            .iter()
            .flat_map(|document| generator.scan_document(document).tags)
            .collect()
    };
    let tags = if before == Some(after) { BTreeSet::new() } else { collect_tags(after) };
    let old_tags = before.filter(|_| !tags.is_empty()).map(collect_tags).unwrap_or_default();
    let mut unknown = Vec::new();
    for (index, tag) in tags.difference(&old_tags).enumerate() {
        let users = Layer::Published.build_from_clause().then(Fact::Uses(tag).build_condition());
        if index >= MAX_CHECKED_TAGS || users.and("AND c.status <> 'draft'", &[]).count(conn)? == 0 {
            unknown.push(slice_after(tag, 0, 200).to_owned());
        }
    }
    Ok(unknown)
}

/// Warnings about the step from `published` to `after`. `resolver` has the site that results.
pub(in crate::content) fn describe_site_effects(
    conn: &mut Conn,
    resolver: &Resolver,
    published: Option<&Entry>,
    after: Option<&Entry>,
) -> Result<Vec<String>> {
    let generator = resolver.generator;
    let mut warnings = Vec::new();
    if generator.conventions.tracks_sources {
        warnings.extend(describe_lost_addresses(conn, resolver, published, after)?);
    }
    if let Some(after) = after.filter(|_| generator.conventions.has_markdown_files) {
        let moved =
            published.filter(|published| published.kind == Kind::Page && published.path != after.path);
        if let Some(moved) = moved.filter(|_| !generator.conventions.tracks_sources) {
            warnings.push(format!(
                "Lost URLs: the generator is not known, so the built site gets no redirect from {}.",
                moved.path
            ));
        }
        warnings.extend(describe_unwritten_parts(generator, published, after));
        warnings.extend(describe_publish_period(generator, published, after));
    }
    Ok(warnings)
}

fn describe_lost_addresses(
    conn: &mut Conn,
    resolver: &Resolver,
    published: Option<&Entry>,
    after: Option<&Entry>,
) -> Result<Vec<String>> {
    let generator = resolver.generator;
    let lost = subtract_addresses(
        &generator.list_built_addresses(published),
        &generator.list_built_addresses(after),
    );
    let mut urls = BTreeSet::new();
    let mut files = BTreeSet::new();
    for address in lost {
        if resolver.list_holders(conn, &address)?.iter().any(|holder| !holder.is_draft)
            || resolver.is_provided(conn, &address)?
        {
            continue;
        }
        files.extend(ProjectAddress::find_file(conn, &address, ProjectRelation::Links)?);
        if address.kind == AddressKind::Url {
            urls.insert(address.text);
        }
    }
    let mut warnings = Vec::new();
    if !urls.is_empty() {
        warnings.push(format!(
            "Lost URLs: the built site will have no page and no redirect at {}.",
            Vec::from_iter(urls).join(", ")
        ));
    }
    if let Some(published) = published.filter(|_| !files.is_empty()) {
        warnings.push(format!(
            "Mandate does not change {}, which links to {}.",
            format_truncated_list(files),
            published.path
        ));
    }
    Ok(warnings)
}

fn describe_unwritten_parts(
    generator: &ConfiguredGenerator,
    published: Option<&Entry>,
    after: &Entry,
) -> Option<String> {
    let mut parts = Vec::new();
    if after.kind == Kind::Page {
        let keys = generator.get_property_keys(&generator.get_document(after, None));
        let is_unlisted = |entry: &Entry| entry.status == Status::Unlisted;
        if keys.unlisted.is_empty() && is_unlisted(after) && !published.is_some_and(is_unlisted) {
            parts.push("the status unlisted".to_owned());
        }
        if keys.order.is_empty() && after.order != published.and_then(|entry| entry.order) {
            parts.push("the order".to_owned());
        }
    } else {
        let written =
            if after.kind == Kind::Site { generator.list_written_site_fields() } else { Vec::new() };
        for (language, fields) in after.languages() {
            let old = published.and_then(|entry| entry.own_fields(language));
            let changed =
                fields.iter().filter(|(name, value)| old.and_then(|old| old.get(*name)) != Some(value));
            let unwritten =
                changed.filter(|(name, _)| language.is_some() || !written.contains(&name.as_str()));
            parts.extend(unwritten.map(|(name, _)| format_field_label(language, name)));
        }
    }
    let subject = if after.kind == Kind::Site { "the site" } else { after.path.as_str() };
    (!parts.is_empty()).then(|| {
        format!(
            "Stays in Mandate, and does not reach the site's files: {} of {subject}.",
            format_truncated_list(parts)
        )
    })
}

fn describe_publish_period(
    generator: &ConfiguredGenerator,
    published: Option<&Entry>,
    after: &Entry,
) -> Option<String> {
    let is_outside_period = |entry: &Entry| entry.status != Status::Draft && !generator.is_built(entry, None);
    (is_outside_period(after) && !published.is_some_and(is_outside_period))
        .then(|| format!("Because of its dates, {} is not built now.", after.path))
}
