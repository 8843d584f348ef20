//! A build's report as one caller may see it. The build has read the whole site, with its hidden fields.

use std::collections::HashSet;

use mandate::{Conn, Result};
use percent_encoding::percent_decode_str;

use crate::content::{
    BrokenLink, BuildReport, Entry, FieldRule, View, is_human_user, model::entry::collect_texts,
    store::sql::Sql,
};

/// A shorter text would match all over a log.
const MIN_REDACTED_CHARS: usize = 4;

const REDACTED: &str = "[hidden]";

/// What stays of `text` when a template makes a URL of it.
fn reduce_to_letters(text: &str) -> String {
    let decoded = percent_decode_str(text).decode_utf8_lossy().to_lowercase();
    decoded.chars().filter(|character| character.is_alphanumeric()).collect()
}

impl View {
    pub(crate) fn can_read_whole_site(&self) -> bool {
        self.blueprints.build_read_filter().is_none()
    }

    pub(crate) fn filter_build_report(
        &self,
        conn: &mut Conn,
        mut report: BuildReport,
    ) -> Result<BuildReport> {
        if !self.can_read_whole_site() {
            let log = "The log and the built pages are only for those who may read the whole site.".into();
            return Ok(BuildReport { log, difference: None, preview_paths: Default::default(), ..report });
        }
        let mut rules = self.blueprints.templates.values().flat_map(|template| &template.fields);
        if is_human_user(self.caller()) || !rules.any(FieldRule::has_hidden_field) {
            return Ok(report);
        }
        let list_lines = |entry: &Entry| -> HashSet<String> {
            let texts = entry.languages().flat_map(|(_, fields)| fields.values()).flat_map(collect_texts);
            texts.flat_map(str::lines).map(|line| line.trim().to_owned()).collect()
        };
        let broken_links =
            report.difference.iter_mut().flat_map(|difference| &mut difference.broken_links.items);
        let mut targets: Vec<_> =
            broken_links.map(|link| (reduce_to_letters(&link.target), &mut link.target)).collect();
        if report.log.is_empty() && targets.is_empty() {
            return Ok(report);
        }
        // It may end in the middle of a hidden text.
        for (_, target) in
            targets.iter_mut().filter(|(_, target)| target.len() >= BrokenLink::MAX_TARGET_BYTES)
        {
            **target = REDACTED.into();
        }
        for summary in self.layer.query_summaries(conn, Sql::default())? {
            mandate::check_cancellation()?;
            let entry = summary.load_item(conn)?.entry;
            let lines = list_lines(&entry);
            let visible_lines = list_lines(&self.blueprints.redact_entry(entry));
            for hidden in
                lines.difference(&visible_lines).filter(|line| line.chars().count() >= MIN_REDACTED_CHARS)
            {
                report.log = report.log.replace(hidden, REDACTED);
                let hidden_letters = reduce_to_letters(hidden);
                for (_, target) in targets
                    .iter_mut()
                    .filter(|(letters, _)| letters.contains(&hidden_letters) && !hidden_letters.is_empty())
                {
                    **target = REDACTED.into();
                }
            }
        }
        Ok(report)
    }
}
