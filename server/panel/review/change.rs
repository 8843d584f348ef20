//! One change: how it is shown in a list, and its own page, with a preview and its conflicts.

use actix_web::{HttpResponse, web::Path};
use askama::Template;
use mandate::{
    Result,
    panel::{Form, PageContext, UserContext},
};

use super::{
    actions::{ReviewAction, handle_action, respond_with_outcome},
    displayed_change::DisplayedChange,
};
use crate::{
    content::{
        Assessment, Change, ChangeSet, ChangeSetId, Conflict, Difference, ItemId, ItemSummary, Kind,
        MergeChoice, MergeChoices, RevisionId, SetState, Stage,
    },
    panel::{get_content_db, query::ItemQuery},
};

struct ChangeDetail {
    set: ChangeSet,
    shown: DisplayedChange,
    conflicts: Vec<Conflict>,
    /// The live revision that the conflicts are with.
    live: Option<RevisionId>,
    /// For each language that changed: its code, its title and its text as safe HTML.
    previews: Vec<(String, String, String)>,
}

#[derive(Template)]
#[template(path = "review/change.html")]
struct ChangePage<'a> {
    view: &'a PageContext,
    detail: &'a ChangeDetail,
    shown: &'a DisplayedChange,
    here: String,
    place: ItemQuery,
}

impl ChangePage<'_> {
    fn sides(conflict: &Conflict) -> [(&'static str, &'static str, &[Difference]); 2] {
        [("ours", "In this change set", &conflict.ours), ("theirs", "On the site now", &conflict.theirs)]
    }
}

pub(in crate::panel) async fn show_change(
    person: UserContext,
    ids: Path<(ChangeSetId, ItemId)>,
) -> Result<HttpResponse> {
    let (id, item) = ids.into_inner();
    let site = person.site().clone();
    let content_db = get_content_db(&person)?;
    let detail = content_db.compute(Some(id.clone()), move |conn, view| {
        let set = ChangeSet::get(conn, view.caller(), &id)?;
        let change = set.get_change(conn, &item)?;
        let comparison = view.compare_change(conn, &change)?;
        let mut shown = DisplayedChange::new(change, &comparison);
        shown.load_full_diff(&comparison);
        if set.state == SetState::Open {
            let assessment =
                Assessment::compute_for_changes(conn, &set, std::slice::from_ref(&shown.change))?;
            shown.warnings = view.list_warnings(conn, &assessment, &item, &comparison)?;
        }
        let url = |card: &ItemSummary| match card.kind {
            Kind::File => format!("{}/panel/files/{}", site.url().prefix(), card.revision),
            _ => format!("{}{}", site.url().prefix(), ItemQuery::in_set(&set).of(card).address("/edit")),
        };
        let mut previews = Vec::new();
        if let Some(entry) = comparison.after.as_ref().filter(|entry| entry.kind == Kind::Page) {
            let before = |language| comparison.before.as_ref()?.own_fields(language);
            let changed: Vec<_> = entry
                .languages()
                .filter(|(code, fields)| before(*code) != Some(fields))
                .map(|(code, _)| code)
                .collect();
            for language in if changed.is_empty() { vec![None] } else { changed } {
                let html = view.render_entry(conn, entry, language, url)?;
                previews.push((
                    language.unwrap_or(view.default_language()).into(),
                    entry.title(language),
                    html,
                ));
            }
        }
        let (conflicts, live) = view.list_conflicts(conn, &set, &item)?;
        Ok(ChangeDetail { set, shown, conflicts, live, previews })
    });
    let detail = detail.await?;
    let Change { id, kind, path, .. } = &detail.shown.change;
    let here = person.url(&format!("{}/items/{id}", detail.set.review_path()));
    let place = ItemQuery::in_set(&detail.set).at(*kind, path);
    person.render(&ChangePage { view: &person, detail: &detail, shown: &detail.shown, here, place })
}

type FormPairs = Vec<(String, String)>;

fn get_form_value<'a>(fields: &'a FormPairs, name: &str) -> &'a str {
    fields.iter().find(|(field, _)| field == name).map_or("", |(_, value)| value)
}

/// The version of the set that the form was made from. No set has the version of a form without one.
fn parse_version(form: &FormPairs) -> i64 {
    get_form_value(form, "version").parse().unwrap_or(-1)
}

pub(in crate::panel) async fn resolve_conflicts(
    person: UserContext,
    ids: Path<(ChangeSetId, ItemId)>,
    Form(form): Form<FormPairs>,
) -> Result<HttpResponse> {
    let (id, item) = ids.into_inner();
    let content_db = get_content_db(&person)?;
    let settled = content_db.stage(Some(id.clone()), "changes.settle", move |planner| {
        let choices = form.iter().filter_map(|(name, choice)| {
            let choice: MergeChoice = serde_json::from_value(choice.as_str().into()).ok()?;
            Some((name.strip_prefix("keep:")?.to_owned(), choice))
        });
        let live = Some(get_form_value(&form, "live")).filter(|live| !live.is_empty()).map(RevisionId::from);
        planner.resolve_conflicts(
            parse_version(&form),
            &item,
            live.as_ref(),
            &MergeChoices::by_key(choices.collect()),
        )
    });
    let outcome = settled.await.map(|((), set)| (set, "Conflict settled.".into()));
    respond_with_outcome(person, id, Default::default(), outcome).await
}

pub(in crate::panel) async fn remove_change(
    person: UserContext,
    ids: Path<(ChangeSetId, ItemId)>,
    Form(form): Form<FormPairs>,
) -> Result<HttpResponse> {
    let (id, item) = ids.into_inner();
    handle_action(person, id, Default::default(), move |ReviewAction { conn, operation, id, .. }| {
        let mut stage = Stage::open_at_version(conn, operation, id, parse_version(&form))?;
        stage.remove_change(&item)?;
        Ok((stage.finish("changes.leave_out")?, "That change is no longer in the set.".into()))
    })
    .await
}
