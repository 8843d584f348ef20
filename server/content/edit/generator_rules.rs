//! What the site's generator requires of one page by itself. Only what an edit adds is held against it.

use mandate::{Caller, FieldErrors};

use crate::content::{
    Blueprints, BodyScan, Document, Entry, Kind, Status, is_human_user,
    text::{
        diff::slice_after,
        markup::{describe_hazard, find_new_hazard},
    },
};

/// The limit on [`Generator::measure_complexity`](crate::content::Generator::measure_complexity). At the limit, the
/// costliest text takes the MDX parser a few seconds.
pub(crate) const MAX_COMPLEXITY: usize = 20_000;

/// Checks the fields, the status and the languages of `after`.
pub(super) fn check_front_matter(
    blueprints: &Blueprints,
    before: Option<&Entry>,
    after: &Entry,
    errors: &mut FieldErrors,
) {
    let generator = &blueprints.generator;
    let label = generator.conventions.label;
    for document in generator.list_documents(after) {
        let old = before.map(|before| generator.get_document(before, document.language));
        let mut problems = generator.check_fields(&document);
        if let Some(old) = old.as_ref().filter(|_| !problems.is_empty()) {
            let old_problems = generator.check_fields(old);
            let is_unchanged = |name: &str| {
                name.split('.').next().is_some_and(|top| old.fields.get(top) == document.fields.get(top))
            };
            problems.retain(|problem| !(old_problems.contains(problem) && is_unchanged(&problem.0)));
        }
        problems.into_iter().for_each(|(name, problem)| {
            errors.add(name, format!("{problem}, for {label} to build the page"))
        });

        let is_in_file = after.kind == Kind::Page || !generator.conventions.has_markdown_files;
        let is_new_translation =
            |_: &&str| is_in_file && old.as_ref().is_none_or(|old| old.language.is_none());
        if let Some(code) = document.language.filter(is_new_translation)
            && generator.config.has_fixed_languages
            && !document.languages.list_others().any(|known| known == code)
        {
            let codes: Vec<_> = std::iter::once(&document.languages.default)
                .chain(document.languages.list_others())
                .cloned()
                .collect();
            errors.add(
                "language",
                format!("must be one that the site's configuration has: {}", codes.join(", ")),
            );
        }
    }
    let is_unmarked_draft = |entry: &Entry| {
        entry.kind == Kind::Page
            && entry.status == Status::Draft
            && blueprints.get_property_keys(entry).draft.is_empty()
    };
    if is_unmarked_draft(after)
        && !before.is_some_and(|before| is_unmarked_draft(before) && before.path == after.path)
    {
        errors.add("status", format!("cannot be draft: {label} would build this page all the same. Leave it in a change set, or delete it"));
    }
}

/// Checks the template code and, for an agent, the script in the body of `after` in `language`. Returns whether the
/// generator knows the body's dialect, and so has checked it for script.
pub(super) fn check_body(
    blueprints: &Blueprints,
    by: &Caller,
    before: Option<&Entry>,
    after: &Entry,
    language: Option<&str>,
    errors: &mut FieldErrors,
) -> bool {
    let generator = &blueprints.generator;
    if after.kind != Kind::Page || !generator.conventions.has_markdown_files {
        return false;
    }
    let document = generator.get_document(after, language);
    let mut scan = generator.scan_body(&document);
    // At the start of a file, this is front matter in another language, such as `---js`.
    if document
        .get_body()
        .strip_prefix("---")
        .is_some_and(|rest| rest.trim_start_matches(' ').starts_with(char::is_alphabetic))
    {
        scan.code.push("front matter in the body".into());
    }
    // A translation may repeat what the default language has.
    let collect_known = |select: &dyn Fn(&Document, BodyScan) -> Vec<String>| {
        let languages = [None].into_iter().chain(language.map(Some));
        let documents = languages.filter_map(|language| Some(generator.get_document(before?, language)));
        documents.map(|old| select(&old, generator.scan_body(&old))).collect()
    };
    if let Some(error) = find_new_hazard(scan.errors.clone(), || collect_known(&|_, scan| scan.errors)) {
        errors.add(
            "body",
            format!(
                "would stop the build of {}: {}",
                generator.conventions.label,
                slice_after(&error, 0, 400)
            ),
        );
        return true;
    }
    if is_human_user(by) {
        return true;
    }
    if let Some(code) = find_new_hazard(scan.code.clone(), || collect_known(&|_, scan| scan.code)) {
        let message = format!(
            "an agent cannot add or change code that runs in the build or the browser ({}). Tags and components that the \
             site already uses are fine, with literal arguments. To show braces, write \\{{ in MDX, and put them between \
             {{% raw %}} and {{% endraw %}} in Jekyll or Zola",
            slice_after(&code, 0, 200)
        );
        errors.add("body", message);
        return true;
    }
    let Some(script) = generator.find_script(&document, &scan) else { return false };
    let find_old_script =
        |old: &Document, scan: BodyScan| generator.find_script(old, &scan).unwrap_or_default();
    if let Some(hazard) = find_new_hazard(script, || collect_known(&find_old_script)) {
        errors.add("body", describe_hazard(&hazard));
    }
    true
}
