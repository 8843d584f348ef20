//! Change sets: ownership, visibility, and the default set of a call.

use diesel::prelude::*;
use mandate::{Caller, Conn, Error, ErrorKind, Operation, Result, Timestamp, UserId};
use serde_json::json;

use crate::{
    content::{
        Blueprints, ChangeSetId, Layer, PublicationRecord, is_human_user,
        model::entry::word_enum,
        store::{
            garbage,
            sql::Sql,
            tables::{self, change_sets, comments, directory_moves, exclusions, schedules},
        },
    },
    permissions::{PREPARE, PUBLISH, READ},
};

const MAX_OPEN_SETS_PER_USER: i64 = 500;
/// The most sets that an error lists.
const MAX_LISTED_SETS: usize = 20;
/// What a set counts against the quota before it has any change. This also bounds the number of discarded ones.
const SET_OVERHEAD_BYTES: usize = 16 << 10;
const MAX_TITLE_CHARS: usize = 200;
pub(in crate::content) const MAX_NOTE_CHARS: usize = 10_000;

word_enum! {
    /// The lifecycle state of a change set.
    SetState { Open = "open", Published = "published", Discarded = "discarded" }
}

impl From<SetState> for String {
    fn from(state: SetState) -> Self {
        state.to_string()
    }
}

/// One user's pending work, on any number of pages and files.
#[derive(Clone, Debug, Queryable, Insertable)]
#[diesel(table_name = change_sets, treat_none_as_default_value = false)]
pub(crate) struct ChangeSet {
    pub(crate) id: ChangeSetId,
    pub(crate) title: String,
    pub(crate) note: String,
    pub(crate) user_id: UserId,
    pub(crate) account: String,
    pub(in crate::content) connection: String,
    /// Each agent that has worked on it, as it is shown.
    pub(crate) agent: Option<String>,

    #[diesel(serialize_as = String)]
    pub(crate) state: SetState,
    /// Increases with each edit, and is unique among the user's sets. Publishing requires the reviewed version.
    pub(crate) version: i64,
    pub(crate) sample: bool,
    /// The published set that this one undoes.
    pub(crate) reverts: Option<ChangeSetId>,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
    /// A digest of the last call that edited it, and that call's result, for a retry.
    pub(in crate::content) last_call: Option<String>,
    pub(in crate::content) last_result: Option<String>,
    /// If it is the published part of a set: the set that the other changes stayed in.
    pub(crate) split_from: Option<ChangeSetId>,
    /// The newest publication that its author could know of when it began.
    pub(in crate::content) base_publication: i64,
    /// The newest publication at the time of `last_call`.
    pub(in crate::content) last_call_publication: i64,
    /// The newest publication that its changes are merged with.
    pub(in crate::content) merged_publication: i64,
    /// What it counts against its user's quota.
    pub(in crate::content) stored_bytes: i64,
}

/// Formats the account name of `by`, with the agent if there is one.
pub(in crate::content) fn format_author(by: &Caller) -> String {
    by.agent().map_or_else(|| by.name().to_owned(), |agent| format!("{} through {agent}", by.name()))
}

pub(in crate::content) fn get_connection_id(caller: &Caller) -> &str {
    caller.agent().map_or("", |agent| agent.connection.as_str())
}

/// Whether the caller sees everyone's change sets. An agent never does.
pub(crate) fn is_reviewer(caller: &Caller) -> bool {
    is_human_user(caller) && caller.can(PUBLISH)
}

pub(in crate::content) fn validate_text_field(field: &str, text: &str, max_chars: usize) -> Result<String> {
    if text.chars().count() > max_chars {
        return Err(Error::field(field, format!("must have at most {max_chars} characters")));
    }
    Ok(text.trim().replace(['\0', '\r'], ""))
}

impl ChangeSet {
    /// Opens an empty set for `by`, with a title and a note that Mandate wrote.
    pub(crate) fn start(conn: &mut Conn, operation: Operation<'_>, title: &str, note: &str) -> Result<Self> {
        tables::lock_content(conn)?;
        Self::build(conn, operation, title, note)?.insert(conn, operation)
    }

    /// An empty set that begins at the newest publication, and is not stored yet.
    pub(in crate::content) fn build(
        conn: &mut Conn,
        operation: Operation<'_>,
        title: &str,
        note: &str,
    ) -> Result<Self> {
        let latest_publication = PublicationRecord::get_latest_number(conn)?;
        Ok(Self {
            id: ChangeSetId::generate(),
            title: title.into(),
            note: note.into(),
            user_id: operation.by.id().clone(),
            account: operation.by.name().into(),
            connection: get_connection_id(operation.by).into(),
            agent: operation.by.agent().map(ToString::to_string),
            state: SetState::Open,
            version: 0,
            sample: false,
            reverts: None,
            created_at: operation.at,
            updated_at: operation.at,
            last_call: None,
            last_result: None,
            split_from: None,
            base_publication: latest_publication,
            last_call_publication: 0,
            merged_publication: latest_publication,
            stored_bytes: (SET_OVERHEAD_BYTES + title.len() + note.len()).try_into()?,
        })
    }

    /// Stores a set from [`Self::build`]. The caller holds the content lock.
    pub(in crate::content) fn insert(self, conn: &mut Conn, operation: Operation<'_>) -> Result<Self> {
        use change_sets::dsl as set;
        let open = set::change_sets
            .filter(set::user_id.eq(operation.by.id()))
            .filter(set::state.eq(SetState::Open.as_str()));
        if open.count().get_result::<i64>(conn)? >= MAX_OPEN_SETS_PER_USER {
            let message = format!(
                "{} has {MAX_OPEN_SETS_PER_USER} open change sets. Publish or discard some.",
                operation.by.name()
            );
            return Err(Error::new(ErrorKind::TooMany, message));
        }
        // No two of a user's open sets start in one millisecond, so one of them is the newest.
        let newest: Option<Timestamp> =
            open.select(set::created_at).order(set::created_at.desc()).first(conn).optional()?;
        let created_at = newest
            .map_or(operation.at, |newest| operation.at.max(newest + std::time::Duration::from_millis(1)));
        let set = Self { created_at, ..self };
        diesel::insert_into(change_sets::table).values(set.clone()).execute(conn)?;
        operation.record_audit_entry(
            conn,
            "changes.start",
            set.id.as_str(),
            json!({ "title": set.title }),
        )?;
        Ok(set)
    }

    /// Like [`Self::start`], but validates `title` and `note`. A retry returns the set of the first call.
    pub(crate) fn start_idempotent(
        conn: &mut Conn,
        operation: Operation<'_>,
        title: &str,
        note: &str,
    ) -> Result<Self> {
        tables::lock_content(conn)?;
        let title = validate_text_field("title", title, MAX_TITLE_CHARS)?;
        let note = validate_text_field("note", note, MAX_NOTE_CHARS)?;
        let is_retried = |set: &Self| set.version == 0 && set.title == title && set.note == note;
        let first = Self::list_default_candidates(conn, operation.by)?.into_iter().find(is_retried);
        first.map_or_else(|| Self::start(conn, operation, &title, &note), Ok)
    }

    /// The version for its next edit.
    pub(in crate::content) fn allocate_version(&self, conn: &mut Conn) -> Result<i64> {
        let own = change_sets::table.filter(change_sets::user_id.eq(&self.user_id));
        Ok(own.select(change_sets::version).order(change_sets::version.desc()).first::<i64>(conn)? + 1)
    }

    pub(crate) fn load(conn: &mut Conn, id: &ChangeSetId) -> Result<Self> {
        Ok(change_sets::table.find(id).first(conn)?)
    }

    pub(in crate::content) fn exists(conn: &mut Conn, id: &ChangeSetId) -> Result<bool> {
        Ok(change_sets::table.find(id).count().get_result::<i64>(conn)? > 0)
    }

    /// The set, if it is the caller's to see: their own, any for a reviewer, and in the Panel any
    /// that was published.
    pub(crate) fn get(conn: &mut Conn, caller: &Caller, id: &ChangeSetId) -> Result<Self> {
        caller.require(READ)?;
        let set: Option<Self> =
            change_sets::table.find(id.as_str().replace('\0', "")).first(conn).optional()?;
        let visible = |set: &Self| {
            (!caller.is_anonymous() && set.user_id == *caller.id())
                || is_reviewer(caller)
                || (is_human_user(caller) && set.state == SetState::Published)
        };
        let set =
            set.filter(visible).ok_or_else(|| Error::not_found("You have no change set with this id."))?;
        let filter = if set.user_id == *caller.id() {
            None
        } else {
            Blueprints::load_for_caller(conn, caller)?.build_read_filter()
        };
        if set.has_unreadable_changes(conn, caller, filter.as_ref())? {
            return Err(Error::forbidden("This change set has pages or files that your role cannot access."));
        }
        Ok(set)
    }

    /// Like [`Self::get`], for changing an open set. It takes the content lock.
    pub(in crate::content) fn lock_open(conn: &mut Conn, caller: &Caller, id: &ChangeSetId) -> Result<Self> {
        tables::lock_content(conn)?;
        Self::get_open(conn, caller, id)
    }

    /// Like [`Self::get`], and fails unless the set is open.
    pub(in crate::content) fn get_open(conn: &mut Conn, caller: &Caller, id: &ChangeSetId) -> Result<Self> {
        let set = Self::get(conn, caller, id)?;
        if set.state != SetState::Open {
            return Err(Error::conflict(format!("The change set {id} is already {}.", set.state)));
        }
        Ok(set)
    }

    /// The sets that a call without `change_set` could mean, newest first: those of the caller's
    /// connection that are open and not scheduled. One that is still untitled has never had a change,
    /// and counts only if there is no other.
    fn list_default_candidates(conn: &mut Conn, caller: &Caller) -> Result<Vec<Self>> {
        use change_sets::dsl as set;
        if caller.is_anonymous() {
            return Ok(Vec::new());
        }
        let own = set::change_sets
            .filter(set::user_id.eq(caller.id()))
            .filter(set::state.eq(SetState::Open.as_str()))
            .filter(set::connection.eq(get_connection_id(caller)))
            .filter(set::id.ne_all(schedules::table.select(schedules::change_set)))
            .filter(set::reverts.is_null().and(set::sample.eq(false)));
        let mut sets: Vec<Self> =
            own.order(set::created_at.desc()).limit(MAX_LISTED_SETS as i64).load(conn)?;
        if sets.iter().any(|set| !set.title.is_empty()) {
            sets.retain(|set| !set.title.is_empty());
        }
        Ok(sets)
    }

    /// The set that the caller reads through when they name none.
    pub(in crate::content) fn find_newest(conn: &mut Conn, caller: &Caller) -> Result<Option<Self>> {
        Ok(Self::list_default_candidates(conn, caller)?.into_iter().next())
    }

    /// The set that the caller acts on when they name none.
    ///
    /// Several chats can share one connection, so an agent with several open sets has to name one.
    pub(crate) fn find_default_target(conn: &mut Conn, caller: &Caller) -> Result<Option<Self>> {
        let sets = Self::list_default_candidates(conn, caller)?;
        if sets.len() > 1 && !is_human_user(caller) {
            let names: Vec<_> = sets.iter().map(|set| format!("{} ({:?})", set.id, set.heading())).collect();
            return Err(Error::conflict(format!(
                "Nothing was done: this connection has several open change sets. Name yours in `change_set`: {}.",
                names.join(", ")
            )));
        }
        Ok(sets.into_iter().next())
    }

    /// Fails unless it is at the reviewed `version`.
    pub(in crate::content) fn require_version(&self, version: i64) -> Result<()> {
        if self.version != version {
            return Err(Error::conflict(format!(
                "The change set was edited after you looked at it: it is at version {}, not {version}. Nothing was done. Review it again.",
                self.version
            )));
        }
        Ok(())
    }

    /// The site as this set would leave it.
    pub(in crate::content) fn layer(&self) -> Layer {
        Layer::Through(self.id.clone())
    }

    /// The address of its page in the Panel.
    pub(crate) fn review_url(&self, site: &mandate::Site) -> String {
        site.url().join(&self.review_path())
    }

    pub(crate) fn review_path(&self) -> String {
        format!("/panel/changes/{}", self.id)
    }

    /// Its title, which is empty until it is given one or has its first change.
    pub(crate) fn heading(&self) -> &str {
        if self.title.is_empty() { "New changes" } else { &self.title }
    }

    /// Deletes the set's schedule. Returns whether one existed.
    pub(in crate::content) fn delete_schedule(&self, conn: &mut Conn) -> Result<bool> {
        Ok(diesel::delete(schedules::table.find(&self.id)).execute(conn)? > 0)
    }

    /// Moves the set to `state`. A discarded one keeps its current changes, so that it can be reopened.
    pub(in crate::content) fn close(&self, conn: &mut Conn, at: Timestamp, state: SetState) -> Result<()> {
        use change_sets::dsl as set;
        self.release_superseded_revisions(conn)?;
        if state == SetState::Published {
            self.delete_selection_and_moves(conn)?;
        }
        self.delete_schedule(conn)?;
        self.delete_build(conn)?;
        // A stored result may quote text that is purged later.
        let no_call = (set::last_call.eq(None::<String>), set::last_result.eq(None::<String>));
        let closed = (set::state.eq(state.as_str()), set::updated_at.eq(at), no_call);
        diesel::update(change_sets::table.find(&self.id)).set(closed).execute(conn)?;
        Ok(())
    }

    /// Deletes a set that was not published and has no schedule, with its changes and comments.
    pub(in crate::content) fn delete(&self, conn: &mut Conn) -> Result<()> {
        Sql::new("DELETE FROM mandate_cards WHERE length(scope) > 0 AND scope = ?", &[self.id.as_str()])
            .execute(conn)?;
        self.release_superseded_revisions(conn)?;
        self.delete_selection_and_moves(conn)?;
        self.delete_build(conn)?;
        diesel::delete(comments::table.filter(comments::change_set.eq(&self.id))).execute(conn)?;
        diesel::delete(change_sets::table.find(&self.id)).execute(conn)?;
        Ok(())
    }

    /// Leaves its revisions that no summary refers to for the cleanup job to delete.
    fn release_superseded_revisions(&self, conn: &mut Conn) -> Result<()> {
        garbage::release_superseded_revisions(conn, Sql::new("pending_in = ?", &[self.id.as_str()]))
    }

    fn delete_selection_and_moves(&self, conn: &mut Conn) -> Result<()> {
        diesel::delete(exclusions::table.filter(exclusions::change_set.eq(&self.id))).execute(conn)?;
        diesel::delete(directory_moves::table.filter(directory_moves::change_set.eq(&self.id)))
            .execute(conn)?;
        Ok(())
    }
}

/// Requires that `caller` is a reviewer or has the `PREPARE` permission.
pub(in crate::content) fn require_edit_permission(caller: &Caller) -> Result<()> {
    if is_reviewer(caller) { Ok(()) } else { caller.require(PREPARE) }
}
