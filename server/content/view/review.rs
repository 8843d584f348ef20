//! A change set as a reviewer sees it: each change, its obstacles, and its warnings.

use mandate::{Conn, Error, Result};

use super::comparison::{Action, Comparison};
use crate::content::{
    Assessment, Blueprints, Entry, ItemId, Stage, Status, View,
    edit::authorize::list_removed_translations,
    is_draft,
    links::{
        resolve::{Resolver, list_linking_items, subtract_addresses},
        site_effects::{describe_site_effects, list_unknown_tags},
    },
    model::{entry::collect_texts, path::format_truncated_list},
    publishing::{
        assessment::{BlockerKind, VisibilityChange},
        preconditions::find_unsaved_obstacle,
    },
    text::compare::{compare_entries, format_field_label},
    text_from,
};

/// The most new links that are followed for one change.
const MAX_CHECKED_LINKS: usize = 300;

impl Stage<'_> {
    /// Removes the change to item `id` from the set. Fails if another change depends on it.
    pub(crate) fn remove_change(&mut self, id: &ItemId) -> Result<()> {
        let staged = self.set.require_change(self.conn, id)?;
        let mut exclusions = self.set.load_exclusions(self.conn)?;
        self.set.replace_exclusions(self.conn, [id])?;
        let assessment = Assessment::compute(self.conn, &self.set)?;
        if let Some(obstacle) =
            assessment.list_blockers().find(|obstacle| obstacle.kind == BlockerKind::Dependency)
        {
            return Err(Error::invalid(format!(
                "Not left out: {} Leave the other change out first, or untick both and publish the rest.",
                obstacle.message
            )));
        }
        exclusions.remove(id);
        self.set.replace_exclusions(self.conn, &exclusions)?;
        self.record_change(&staged);
        staged.delete(self.conn)
    }
}

impl View {
    /// What a reviewer should know of the change to `item` in an open set, apart from its overlaps.
    pub(crate) fn list_warnings(
        &self,
        conn: &mut Conn,
        assessment: &Assessment,
        item: &ItemId,
        comparison: &Comparison,
    ) -> Result<Vec<String>> {
        let generator = &self.blueprints.generator;
        let mut warnings = describe_findings(assessment, item, generator.conventions.hides_below_drafts);
        warnings.extend(self.describe_unsaved_versions(conn, item)?);
        warnings.extend(find_unsaved_obstacle(
            conn,
            item,
            comparison.before.as_ref(),
            comparison.after.as_ref(),
        )?);
        let result = self.blueprints.filter_layer(assessment.result.clone());
        let layer = if assessment.is_excluded(item) { &self.layer } else { &result };
        let resolver = Resolver::new(layer, generator);
        warnings.extend(describe_site_effects(
            conn,
            &resolver,
            comparison.before.as_ref(),
            comparison.after.as_ref(),
        )?);
        if let Some(before) = &comparison.before {
            let is_vacated = comparison.action() != Action::Edit
                && layer.find_summary(conn, before.kind, &before.path)?.is_none();
            if is_vacated {
                warnings.extend(describe_vacated_path(conn, &resolver, before, comparison.after.as_ref())?);
            }
            if let Some(after) = &comparison.after {
                warnings.extend(describe_large_deletions(before, after));
                warnings.extend(describe_translation_changes(before, after));
                warnings.extend(describe_uncovered_fields(&self.blueprints, before, after));
            }
        }
        if let Some(after) = &comparison.after {
            warnings.extend(describe_broken_links(conn, &resolver, comparison.before.as_ref(), after)?);
            let tags = list_unknown_tags(conn, generator, comparison.before.as_ref(), after)?;
            if !tags.is_empty() {
                let tags = format_truncated_list(tags);
                warnings.push(format!(
                    "No published page uses {tags}. The build stops if the project does not define it."
                ));
            }
        }
        Ok(warnings)
    }
}

fn describe_findings(assessment: &Assessment, item: &ItemId, hides_below_drafts: bool) -> Vec<String> {
    let Some(findings) = assessment.findings.get(item) else { return Vec::new() };
    let obstacles = findings.blockers.iter().filter(|obstacle| obstacle.kind != BlockerKind::Overlap);
    let mut warnings: Vec<_> = obstacles.take(3).map(|obstacle| obstacle.message.clone()).collect();
    for (becomes_public, effect) in
        [(true, "Becomes visible to visitors"), (false, "Becomes hidden from visitors")]
    {
        let changes =
            findings.visibility_changes.iter().filter(|change| change.becomes_public == becomes_public);
        let paths: Vec<_> = changes.map(|change| &change.card.path).collect();
        if !paths.is_empty() {
            warnings.push(format!("{effect}: {}.", format_truncated_list(paths)));
        }
    }
    let is_hidden_by_ancestor =
        |change: &VisibilityChange| !change.becomes_public && change.card.status != Status::Draft;
    if !hides_below_drafts && findings.visibility_changes.iter().any(is_hidden_by_ancestor) {
        warnings.push("The site's generator may still build what is below a draft.".into());
    }
    warnings
}

fn describe_vacated_path(
    conn: &mut Conn,
    resolver: &Resolver,
    before: &Entry,
    after: Option<&Entry>,
) -> Result<Vec<String>> {
    let is_deletion = after.is_none();
    let kept = after.map(|after| resolver.generator.list_entry_addresses(after)).unwrap_or_default();
    let mut vacated = Vec::new();
    for address in subtract_addresses(&resolver.generator.list_entry_addresses(before), &kept) {
        if resolver.list_holders(conn, &address)?.is_empty() {
            vacated.push(address);
        }
    }
    let linking = list_linking_items(conn, resolver.layer, &vacated)?;
    let paths = format_truncated_list(linking.iter().map(|summary| &summary.path));
    let mut warnings = Vec::from_iter(is_deletion.then(|| format!("Deletes this {}.", before.kind)));
    match (linking.is_empty(), is_deletion) {
        (true, _) => {}
        (false, true) => warnings.push(format!("Broken links: {paths} would still link here.")),
        (false, false) => {
            warnings.push(format!("Links to the old path: {paths} would still link to {}.", before.path))
        }
    }
    Ok(warnings)
}

fn describe_broken_links(
    conn: &mut Conn,
    resolver: &Resolver,
    before: Option<&Entry>,
    after: &Entry,
) -> Result<Vec<String>> {
    let generator = resolver.generator;
    let mut known = generator.collect_links(before);
    let documents = generator.list_documents(after);
    let links = documents.iter().flat_map(|document| {
        let links = generator.list_distinct_links(document, &generator.scan_document(document));
        links.into_iter().map(move |link| (link, document))
    });
    let mut added = links.filter(|(link, document)| {
        !generator.list_candidates(*link, document).is_empty() && known.insert(*link)
    });
    let mut broken = Vec::new();
    for (link, document) in added.by_ref().take(MAX_CHECKED_LINKS) {
        // Only Mandate's own site follows a move without a redirect in the files.
        let target = match generator.conventions.tracks_sources {
            true => resolver.resolve(conn, link, document)?,
            false => resolver.resolve_or_follow_move(conn, link, document)?,
        };
        if target.is_none_or(|target| {
            generator.conventions.tracks_sources
                && target.item.is_some_and(|item| item.is_draft)
                && after.status != Status::Draft
        }) {
            broken.push(text_from(link.target, 0, 200));
        }
    }
    let mut warnings = Vec::from_iter(
        (!broken.is_empty())
            .then(|| format!("Broken link: nothing is at {}.", format_truncated_list(broken))),
    );
    if added.next().is_some() {
        warnings.push(format!("Only the first {MAX_CHECKED_LINKS} new links were checked."));
    }
    Ok(warnings)
}

fn describe_translation_changes(before: &Entry, after: &Entry) -> Vec<String> {
    let removed = list_removed_translations(before, after)
        .map(|language| format!("Deletes the translation into {language}."));
    let toggled = after.translations.iter().filter_map(|(language, fields)| {
        let effect = match (is_draft(before.translations.get(language)?), is_draft(fields)) {
            (true, false) => "is no longer a draft",
            (false, true) => "becomes a draft",
            _ => return None,
        };
        Some(format!("The translation into {language} {effect}."))
    });
    removed.chain(toggled).collect()
}

fn describe_uncovered_fields(blueprints: &Blueprints, before: &Entry, after: &Entry) -> Option<String> {
    if before.template == after.template {
        return None;
    }
    let shown = blueprints.redact_entry(after.clone());
    let shown_before = blueprints.redact_entry(Entry { template: before.template.clone(), ..after.clone() });
    let labels: Vec<_> =
        compare_entries(Some(&Entry { template: after.template.clone(), ..shown_before }), Some(&shown))
            .into_iter()
            .map(|difference| difference.label)
            .collect();
    (!labels.is_empty()).then(|| {
        format!(
            "The new template changes which fields are hidden from agents and visitors: {}.",
            format_truncated_list(labels)
        )
    })
}

fn describe_large_deletions<'a>(before: &'a Entry, after: &'a Entry) -> impl Iterator<Item = String> + 'a {
    let length = |value| collect_texts(value).iter().map(|text| text.len()).sum::<usize>();
    before.languages().flat_map(move |(language, fields)| {
        fields.iter().filter_map(move |(name, value)| {
            let old_length = length(value);
            let removed_length = old_length.saturating_sub(
                after.own_fields(language).and_then(|fields| fields.get(name)).map_or(0, length),
            );
            let label = format_field_label(language, name);
            (removed_length > 2000 || (removed_length > 200 && removed_length * 3 > old_length)).then(|| {
                format!("Large deletion: removes {}% of {label}.", removed_length * 100 / old_length)
            })
        })
    })
}
