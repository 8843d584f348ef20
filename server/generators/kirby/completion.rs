//! Completes an edit as Kirby's Panel would: with a UUID, a file's template, and a page's number.

use mandate::{Error, Result, generate_id};
use serde_json::Value;

use super::{
    Kirby, check_slug,
    values::{ValueEncoder, add_defaults},
};
use crate::content::{
    Address, AddressKind, EditContext, Entry, Fields, Kind, Numbering, Status, Template, is_same_field_name,
};

const UUID_FIELD: &str = "uuid";

pub(super) fn complete_edit(kirby: &Kirby, entry: &mut Entry, mut context: EditContext) -> Result<()> {
    if entry.kind == Kind::File && context.before.is_none_or(|before| before.template != entry.template) {
        choose_file_template(entry, &mut context)?;
    }
    if context.before.is_none() {
        add_defaults(context.blueprints.get_rules(entry), &mut entry.fields);
        if entry.kind == Kind::Page
            && context.blueprints.generator.config.languages.list_others().next().is_some()
        {
            require_free_slug(entry, "path", entry.path.name(), None, &mut context)?;
        }
    }
    ValueEncoder::encode_entry(entry, &mut context)?;
    assign_uuid(kirby, entry, context.before)?;
    for (language, fields) in entry.languages() {
        let old_fields = context.before.and_then(|before| before.own_fields(language));
        let find_changed = |name| {
            find_value(fields, name)
                .filter(|value| old_fields.and_then(|old| find_value(old, name)) != Some(value))
        };
        if entry.kind != Kind::File
            && find_changed("title")
                .is_some_and(|title| title.as_str().is_some_and(|title| title.trim().is_empty()))
        {
            return Err(Error::field("title", "must not be empty"));
        }
        if find_changed("lock").is_some() {
            return Err(Error::field("lock", "is a name that Kirby uses itself"));
        }
        if let Some((code, slug)) = language.zip(find_changed("slug")).filter(|_| entry.kind == Kind::Page) {
            check_translated_slug(kirby, entry, code, slug.as_str().unwrap_or_default(), &mut context)?;
        }
    }
    assign_number(entry, &context)
}

fn find_value<'a>(fields: &'a Fields, name: &str) -> Option<&'a Value> {
    fields.iter().find(|(key, _)| is_same_field_name(key, name)).map(|(_, value)| value)
}

/// A UUID is one item's for good, and only the default language has it.
fn assign_uuid(kirby: &Kirby, entry: &mut Entry, before: Option<&Entry>) -> Result<()> {
    let remove_uuid = |fields: &mut Fields| fields.retain(|name, _| !is_same_field_name(name, UUID_FIELD));
    if before
        .is_some_and(|before| find_value(&before.fields, UUID_FIELD) != find_value(&entry.fields, UUID_FIELD))
    {
        return Err(Error::field(UUID_FIELD, "cannot change, since references depend on it. Leave it out"));
    }
    entry.change_without_outdating(|entry| {
        for (code, fields) in &mut entry.translations {
            if before.and_then(|before| find_value(before.translations.get(code)?, UUID_FIELD)).is_none() {
                remove_uuid(fields);
            }
        }
        if before.is_none() {
            remove_uuid(&mut entry.fields);
            entry.fields.extend(kirby.has_uuids.then(|| (UUID_FIELD.into(), generate_id().into())));
        }
    });
    Ok(())
}

/// Gives a new file the first of its page's file templates that accepts it, or checks the one that it names.
fn choose_file_template(entry: &mut Entry, context: &mut EditContext) -> Result<()> {
    let blueprints = context.blueprints;
    let page = match entry.path.parent().filter(|path| !path.is_root()) {
        Some(path) => context.site.find_entry(&Address::new(AddressKind::Path, path.as_str()))?,
        None => Some(Entry::new(Kind::Site, entry.path.clone())),
    };
    let offered = page
        .and_then(|page| blueprints.get_template(&page))
        .map_or(&[][..], |template| &template.file_templates);
    let named = [entry.template.clone()];
    let is_named = context.before.is_some() || find_value(&entry.fields, "template").is_some();
    if is_named && !offered.is_empty() && !offered.contains(&entry.template) {
        return Err(Error::field("template", format!("must be one of: {}", offered.join(", "))));
    }
    let mut refusals = Vec::new();
    for name in if is_named || offered.is_empty() { &named } else { offered } {
        entry.template = name.clone();
        let accept = blueprints.get_template(entry).and_then(|template| template.accept.as_ref());
        match accept.map_or(Ok(()), |accept| accept.check_name(entry.path.name())) {
            Ok(()) => {
                entry.fields.extend(
                    (name != "default" && !is_named).then(|| ("template".into(), name.as_str().into())),
                );
                return Ok(());
            }
            Err(accepted) => refusals.push(format!("{name} accepts only {accepted}")),
        }
    }
    Err(Error::invalid(format!(
        "No file template of this page takes {}: {}.",
        entry.path.name(),
        refusals.join("; ")
    )))
}

fn check_translated_slug(
    kirby: &Kirby,
    entry: &Entry,
    code: &str,
    slug: &str,
    context: &mut EditContext,
) -> Result<()> {
    if let Some(label) = kirby.find_special_role(entry) {
        return Err(Error::field("slug", format!("cannot change on Kirby's {label} page")));
    }
    check_slug("slug", slug)?;
    require_free_slug(entry, "slug", slug, Some(code), context)
}

/// Fails if a page beside `entry` has `slug` in `language`, or in any if that is `None`.
fn require_free_slug(
    entry: &Entry,
    field: &str,
    slug: &str,
    language: Option<&str>,
    context: &mut EditContext,
) -> Result<()> {
    let has_slug = |sibling: &Entry| {
        let mut translations =
            sibling.translations.iter().filter(|(code, _)| language.is_none_or(|language| language == *code));
        // Kirby finds a page by its directory's name in every language.
        sibling.path.name() == slug
            || translations.any(|(_, fields)| find_value(fields, "slug").is_some_and(|other| other == slug))
    };
    let siblings = entry.path.parent().map(|parent| context.site.list_child_pages(&parent)).transpose()?;
    if siblings.iter().flatten().any(|sibling| sibling.path != entry.path && has_slug(sibling)) {
        return Err(Error::field(
            field,
            format!("must not end in {slug}, which is the slug of another page beside this one"),
        ));
    }
    Ok(())
}

/// Gives a listed page the order that its blueprint's `num` computes.
fn assign_number(entry: &mut Entry, context: &EditContext) -> Result<()> {
    let template = context
        .blueprints
        .get_template(entry)
        .filter(|_| entry.kind == Kind::Page && entry.status == Status::Listed);
    let Some(Template { numbering: Some(numbering), .. }) = template else { return Ok(()) };
    let old_order = context.before.and_then(|before| before.order);
    let kept_order = old_order.filter(|_| {
        context
            .before
            .is_some_and(|before| before.status == Status::Listed && before.template == entry.template)
    });
    let order = match numbering {
        Numbering::Zero => kept_order.unwrap_or(0),
        Numbering::Date { field, has_time } => {
            let date = find_value(&entry.fields, field);
            let is_same_date = context.before.is_some_and(|before| find_value(&before.fields, field) == date);
            let time = date.and_then(|date| {
                date.as_str()?.trim().trim_end_matches('Z').parse::<jiff::civil::DateTime>().ok()
            });
            let time = time.unwrap_or_else(|| jiff::tz::Offset::UTC.to_datetime(context.now.into()));
            let number = time
                .strftime(if *has_time { "%Y%m%d%H%M" } else { "%Y%m%d" })
                .to_string()
                .parse()
                .unwrap_or(0);
            kept_order.filter(|_| is_same_date).unwrap_or(number)
        }
    };
    if entry.order != old_order && entry.order != Some(order) {
        return Err(Error::field("order", "must be left out: the blueprint's `num` decides it"));
    }
    entry.order = Some(order);
    Ok(())
}
