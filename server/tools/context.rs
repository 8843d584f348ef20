//! [`ToolContext`]: the context of every content tool call, and the arguments and results that they share.

use mandate::{Call, Caller, Conn, Error, FromCall, Json, Result, Site, State};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::content::{
    ChangeSetId, ContentDb, Kind, PagePath, Planner, RetryPolicy, RevisionId, View, build_cursor_error,
};

/// The site's content, for the call's caller.
pub(super) struct ToolContext(ContentDb);

impl FromCall for ToolContext {
    fn from_call(call: &Call) -> Result<Self> {
        let site = Site::clone(&*call.get::<State<Site>>()?);
        Ok(Self(ContentDb { site, db: call.get()?, caller: call.get()?, memory_budget: call.get()? }))
    }
}

impl std::ops::Deref for ToolContext {
    type Target = ContentDb;

    fn deref(&self) -> &ContentDb {
        &self.0
    }
}

/// One snapshot of the site, as the caller may see it.
pub(super) struct ReadContext<'a> {
    pub(super) conn: &'a mut Conn,
    pub(super) caller: &'a Caller,
    pub(super) site: &'a Site,
    pub(super) view: View,
}

/// The result of a write, and where it waits.
#[derive(Serialize, JsonSchema)]
pub(super) struct Staged<T> {
    #[serde(flatten)]
    pub(super) result: T,
    /// What the change does, or fails to do, on the built site. Tell the user.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) warnings: Vec<String>,
    pub(super) change_set: ChangeSetId,
    /// The change set's version, for publish_changes.
    pub(super) version: i64,
    /// Where a person reviews and publishes the change. Give it to the user.
    pub(super) review_url: String,
}

/// What a set keeps of a call, for its retry.
#[derive(Serialize, serde::Deserialize)]
struct CallOutcome<T> {
    #[serde(flatten)]
    result: T,
    #[serde(default)]
    warnings: Vec<String>,
}

/// A page or file after a write.
#[derive(Serialize, serde::Deserialize, JsonSchema)]
pub(super) struct WrittenItem {
    pub(super) path: String,
    /// Name this in the next edit.
    pub(super) revision: RevisionId,
}

impl ToolContext {
    /// Runs short `work` through the change set `set`, or the caller's current one.
    pub(super) async fn read<T: Send + 'static>(
        self,
        set: Option<ChangeSetId>,
        work: impl FnOnce(ReadContext<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.read(set, self.bind_context(work)).await
    }

    /// Like [`Self::read`], for work that loads many pages, or renders or compares any.
    pub(super) async fn compute<T: Send + 'static>(
        self,
        set: Option<ChangeSetId>,
        work: impl FnOnce(ReadContext<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.compute(set, self.bind_context(work)).await
    }

    fn bind_context<T, F: FnOnce(ReadContext<'_>) -> Result<T>>(
        &self,
        work: F,
    ) -> impl FnOnce(&mut Conn, View) -> Result<T> + use<T, F> {
        let site = self.site.clone();
        let caller = self.caller.clone();
        move |conn, view| work(ReadContext { conn, caller: &caller, site: &site, view })
    }

    /// Edits the change set `set`, or the caller's one open set. A retry with the same `arguments`
    /// replays the first result.
    pub(super) async fn stage<A, T>(
        self,
        action: &'static str,
        set: Option<ChangeSetId>,
        arguments: A,
        work: impl Fn(&mut Planner<'_>, A) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Json<Staged<T>>>
    where
        A: Serialize + Clone + Send + Sync + 'static,
        T: Serialize + DeserializeOwned + Send + 'static,
    {
        self.stage_with_retry(action, RetryPolicy::Replay, set, arguments, work).await
    }

    pub(super) async fn stage_with_retry<A, T>(
        self,
        action: &'static str,
        retry: RetryPolicy,
        set: Option<ChangeSetId>,
        arguments: A,
        work: impl Fn(&mut Planner<'_>, A) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Json<Staged<T>>>
    where
        A: Serialize + Clone + Send + Sync + 'static,
        T: Serialize + DeserializeOwned + Send + 'static,
    {
        let plan_call = move |planner: &mut Planner<'_>, arguments| {
            Ok(CallOutcome { result: work(planner, arguments)?, warnings: planner.list_warnings() })
        };
        let (CallOutcome { result, warnings }, set) =
            self.stage_idempotent(set, action, retry, arguments, plan_call).await?;
        Ok(Json(Staged {
            result,
            warnings,
            review_url: set.review_url(&self.site),
            version: set.version,
            change_set: set.id,
        }))
    }
}

/// Reads the argument `name` as a path.
pub(super) fn parse_path(name: &str, text: &str) -> Result<PagePath> {
    text.parse().map_err(|error: Error| Error::field(name, error.to_string()))
}

pub(super) fn parse_optional_path(name: &str, text: Option<&str>) -> Result<Option<PagePath>> {
    text.map(|text| parse_path(name, text)).transpose()
}

/// Reads the argument `path`, where `site` stands for the site's own fields.
pub(super) fn parse_page_or_site(text: &str) -> Result<(Kind, PagePath)> {
    Ok(if text == "site" { (Kind::Site, PagePath::root()) } else { (Kind::Page, parse_path("path", text)?) })
}

/// The inverse of [`parse_page_or_site`].
pub(super) fn format_page_or_site(kind: Kind, path: &PagePath) -> String {
    if kind == Kind::Site { "site".into() } else { path.to_string() }
}

/// Reads a cursor that is a number.
pub(super) fn parse_numeric_cursor<T: std::str::FromStr>(cursor: Option<&str>) -> Result<Option<T>> {
    cursor
        .filter(|cursor| !cursor.is_empty())
        .map(|cursor| cursor.parse().map_err(|_| build_cursor_error()))
        .transpose()
}
