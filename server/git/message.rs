//! A publication's commit message, and its author.

use crate::content::PublicationRecord;

pub(super) const CHANGE_SET_TRAILER: &str = "Change-set";

/// No text from a user or an agent can start a line of its own.
pub(super) fn flatten_text(text: &str) -> String {
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// A title that starts like a trailer, or like the divider before a patch, is quoted. `docs: fix` stays as it is.
fn format_subject(title: &str) -> String {
    let title = flatten_text(title);
    let key = title.split_once(':').map(|(key, _)| key.trim().to_lowercase()).unwrap_or_default();
    match title.as_str() {
        "" => "Publish changes".into(),
        _ if key.ends_with("-by")
            || ["agent", "change-set"].contains(&key.as_str())
            || title.starts_with(['-', '#']) =>
        {
            format!("\"{title}\"")
        }
        _ => title,
    }
}

pub(super) fn format_message(publication: &PublicationRecord) -> String {
    let trailers = [
        ("Agent", publication.agent.as_deref()),
        ("Approved-by", Some(&publication.approver)),
        (CHANGE_SET_TRAILER, publication.change_set.as_ref().map(|id| id.as_str())),
    ];
    let lines: String = trailers
        .into_iter()
        .filter_map(|(key, value)| Some(format!("{key}: {}\n", flatten_text(value?))))
        .collect();
    format!("{}\n\n{lines}", format_subject(&publication.title))
}
