//! A plain editor. What a person saves goes into a change set, as an agent's edit does.

use std::collections::HashMap;

use actix_web::{HttpResponse, web::Query};
use askama::Template;
use mandate::{
    Error, ErrorKind, FieldErrors, Result,
    panel::{Form, PageContext, UserContext},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    content::{
        self, Blueprints, Edit, Entry, FieldRule, Fields, Kind, Planner, RevisionId, Status, find_field_rule,
    },
    panel::{get_content_db, query::ItemQuery},
    permissions::{DELETE, PREPARE},
};

/// Twice the fields that a page can have. A refused save shows each one again.
const MAX_SUBMITTED_FIELDS: usize = 1000;

type SubmittedFields = HashMap<String, String>;

/// Asks for the editor of a page that is not there yet.
#[derive(Clone, Deserialize)]
pub(in crate::panel) struct NewPageQuery {
    /// Empty for that of the pages beside it.
    template: Option<String>,
}

/// One field in the form.
struct FieldInput {
    name: String,
    text: String,
    /// Whether it is edited as JSON.
    structured: bool,
    rule: FieldRule,
}

impl FieldInput {
    /// One for each field that the entry has, or that its template offers.
    fn list_for_entry(blueprints: &Blueprints, entry: &Entry, language: Option<&str>) -> Vec<Self> {
        let template = blueprints.get_template(entry);
        let rules = template.map_or(&[][..], |template| &template.fields);
        let mut fields = entry.fields_in(language);
        let default_names: &[&str] = match entry.kind {
            Kind::File => &["alt"],
            Kind::Page if rules.is_empty() || find_field_rule(rules, "body").is_some() => &["title", "body"],
            _ => &["title"],
        };
        let offered = blueprints
            .get_rules(entry)
            .iter()
            .filter(|rule| !rule.matches_any_field())
            .map(|rule| rule.name.as_str());
        for name in default_names.iter().copied().chain(offered) {
            if !fields.keys().any(|known| content::is_same_field_name(known, name)) {
                fields.insert(name.into(), "".into());
            }
        }
        let input = |(name, value): (String, Value)| {
            let rule = find_field_rule(rules, &name).cloned().unwrap_or_default();
            let nested = matches!(rule.kind.as_str(), "blocks" | "layout" | "structure" | "object");
            let (text, structured) = match value {
                Value::String(text) => (text.clone(), nested && text.is_empty()),
                other if other.to_string().len() < 80 => (other.to_string(), true),
                other => (format!("{other:#}"), true),
            };
            Self { name, text, structured, rule }
        };
        let mut inputs: Vec<_> = fields.into_iter().map(input).collect();
        inputs.sort_by_key(|input| input.name != "title");
        inputs
    }

    fn key(&self) -> String {
        format!("field:{}", self.name)
    }

    /// The height of its text area, or 0 for one line.
    fn rows(&self) -> usize {
        let lines: usize = self.text.lines().map(|line| 1 + line.len() / 90).sum();
        match self.name.as_str() {
            "body" => lines.clamp(12, 30),
            _ if self.text.contains(['\n', '\r']) || lines > 1 || self.rule.kind == "textarea" => {
                lines.clamp(3, 20)
            }
            _ => 0,
        }
    }

    /// The new value, if the person changed it. Browsers send every line end as CRLF.
    fn parse_changed_value(&self, submitted: &SubmittedFields) -> Option<Result<Value, serde_json::Error>> {
        let normalize_newlines = |text: &str| text.replace("\r\n", "\n").replace('\r', "\n");
        let text = Some(normalize_newlines(submitted.get(&self.key())?))
            .filter(|text| *text != normalize_newlines(&self.text))?;
        Some(if text.trim().is_empty() {
            Ok(Value::Null)
        } else if self.structured {
            serde_json::from_str(&text)
        } else if self.text.contains("\r\n") {
            Ok(text.replace('\n', "\r\n").into())
        } else {
            Ok(text.into())
        })
    }
}

struct EditorState {
    entry: Entry,
    /// `None` for a new page.
    revision: Option<RevisionId>,
    inputs: Vec<FieldInput>,
    languages: Vec<String>,
    language: String,
}

#[derive(Template)]
#[template(path = "review/editor.html")]
struct EditorPage<'a> {
    view: &'a PageContext,
    place: &'a ItemQuery,
    draft: &'a EditorState,
    entry: &'a Entry,
    errors: FieldErrors,
    /// The name and value of a field that a refused save would have added.
    added: [String; 2],
    may_edit: bool,
    may_delete: bool,
}

pub(in crate::panel) async fn show_editor(
    person: UserContext,
    place: Query<ItemQuery>,
    new: Query<NewPageQuery>,
) -> Result<HttpResponse> {
    render_editor(&person, &place, new.into_inner().template, SubmittedFields::new(), FieldErrors::default())
        .await
}

/// Shows the editor, with what was `submitted` if a save was refused.
async fn render_editor(
    person: &UserContext,
    place: &ItemQuery,
    template: Option<String>,
    submitted: SubmittedFields,
    errors: FieldErrors,
) -> Result<HttpResponse> {
    let item_query = place.clone();
    let added = ["new_name", "new_value"].map(|name| submitted.get(name).cloned().unwrap_or_default());
    let content_db = get_content_db(person)?;
    let draft = content_db.compute(item_query.set.clone(), move |conn, view| {
        let blueprints = view.load_blueprints(conn)?;
        let (mut entry, revision) = match template {
            Some(template) => (
                view.build_blank_page(
                    conn,
                    &item_query.path()?,
                    Some(template).filter(|name| !name.is_empty()),
                )?,
                None,
            ),
            None => match (
                view.require_item(conn, item_query.kind(), &item_query.path()?),
                submitted.get("revision"),
            ) {
                // The item was moved or deleted during editing. Shows the submitted text, so that the user can copy it.
                (Err(error), Some(revision)) if error.kind() == ErrorKind::NotFound => {
                    let names = submitted.keys().filter_map(|key| key.strip_prefix("field:"));
                    let fields = names.map(|name| (name.into(), "".into())).collect();
                    (
                        Entry { fields, ..Entry::new(item_query.kind(), item_query.path()?) },
                        Some(revision.as_str().into()),
                    )
                }
                (item, _) => item.map(|item| (item.entry, Some(item.revision)))?,
            },
        };
        let language = blueprints.parse_language(item_query.language.as_deref())?;
        let mut inputs = FieldInput::list_for_entry(&blueprints, &entry, language.as_deref());
        inputs.iter_mut().for_each(|input| {
            submitted.get(&input.key()).into_iter().for_each(|text| input.text.clone_from(text))
        });
        let (status, order) = parse_status_and_order(&submitted).unwrap_or_default();
        entry.status = status.unwrap_or(entry.status);
        entry.order = order.unwrap_or(entry.order);
        // Keeps the submitted revision, on which the submitted text is based.
        let revision = revision.map(|now| submitted.get("revision").map_or(now, |read| read.as_str().into()));
        let language = language.unwrap_or(blueprints.default_language.clone());
        Ok(EditorState {
            entry,
            revision,
            inputs,
            language,
            languages: [vec![blueprints.default_language], blueprints.languages].concat(),
        })
    });
    let draft = draft.await?;
    let caller = person.caller();
    let may_edit = caller.can(PREPARE) || content::is_reviewer(&caller);
    person.render(&EditorPage {
        view: person,
        place,
        draft: &draft,
        entry: &draft.entry,
        errors,
        added,
        may_edit,
        may_delete: caller.can(DELETE),
    })
}

fn parse_status_and_order(submitted: &SubmittedFields) -> Result<(Option<Status>, Option<Option<i64>>)> {
    let status = submitted.get("status").map(|word| serde_json::from_value(word.as_str().into())).transpose();
    let order = submitted
        .get("order")
        .map(|text| Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose());
    Ok((
        status.map_err(|_| Error::field("status", "must be draft, unlisted or listed"))?,
        order.transpose().map_err(|_| Error::field("order", "must be a whole number"))?,
    ))
}

/// What the person changed, compared with the form that `entry` gave.
fn build_edit(
    planner: &Planner<'_>,
    entry: &Entry,
    place: &ItemQuery,
    submitted: &SubmittedFields,
) -> Result<Edit> {
    let mut set = Fields::new();
    let mut errors = FieldErrors::default();
    let language = planner.blueprints.parse_language(place.language.as_deref())?;
    for input in FieldInput::list_for_entry(planner.blueprints, entry, language.as_deref()) {
        match input.parse_changed_value(submitted) {
            Some(Ok(value)) => drop(set.insert(input.name, value)),
            Some(Err(error)) => errors.add(input.name, format!("must be JSON: {error}")),
            None => {}
        }
    }
    errors.into_result()?;
    if let (Some(name), Some(value)) =
        (submitted.get("new_name").filter(|name| !name.trim().is_empty()), submitted.get("new_value"))
    {
        set.insert(name.trim().into(), value.as_str().into());
    }
    let (status, order) = parse_status_and_order(submitted)?;
    Ok(Edit { language, set, status, order, ..Edit::default() })
}

pub(in crate::panel) async fn save_item(
    mut person: UserContext,
    place: Query<ItemQuery>,
    Form(submitted): Form<SubmittedFields>,
) -> Result<HttpResponse> {
    if submitted.len() > MAX_SUBMITTED_FIELDS {
        return Err(Error::new(
            ErrorKind::TooLarge,
            format!("This form has at most {MAX_SUBMITTED_FIELDS} fields."),
        ));
    }
    let item_query = place.0.clone();
    let form = submitted.clone();
    let action = match (form.contains_key("revision"), item_query.kind()) {
        (false, _) => "page.create",
        (true, Kind::File) => "file.edit",
        (true, _) => "page.edit",
    };
    let content_db = get_content_db(&person)?;
    let saved = content_db.stage(item_query.set.clone(), action, move |planner| {
        let path = item_query.path()?;
        let Some(revision) = form.get("revision") else {
            let blank = planner.build_blank_page(&path, form.get("template").cloned())?;
            let usual_template = planner.build_blank_page(&path, None)?.template;
            let edit = Edit {
                template: form
                    .get("template")
                    .cloned()
                    .filter(|name| !name.is_empty() && *name != usual_template),
                ..build_edit(planner, &blank, &item_query, &form)?
            };
            return planner.create_page(&path, edit).map(drop);
        };
        let revision = revision.as_str().into();
        if !planner.edit_with_merge(item_query.kind(), &path, &revision, |planner, read| {
            build_edit(planner, read, &item_query, &form)
        })? {
            return Err(Error::invalid("Nothing was changed, so nothing was saved."));
        }
        Ok(())
    });
    match saved.await {
        Ok(((), set)) => person.redirect_with_notice(
            &set.review_path(),
            "Saved. It goes live when these changes are published.",
        ),
        Err(error) => {
            let errors = error.fields().cloned().unwrap_or_default();
            person.show_error(error)?;
            render_editor(&person, &place, submitted.get("template").cloned(), submitted, errors).await
        }
    }
}
