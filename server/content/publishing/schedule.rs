//! Publishing at a set time. An approval is for one version, and any later edit withdraws it.

use diesel::prelude::*;
use mandate::{Caller, Conn, Error, ErrorKind, Operation, Result, Site, Timestamp, UserId};
use serde_json::json;

use crate::{
    content::{
        Assessment, BuildGate, ChangeSet, ChangeSetId, PublicationRecord, SelectionForm, publish_change_set,
        publishing::refresh::refresh_set,
        store::tables::{self, builds, change_sets, schedules},
    },
    permissions::PUBLISH,
};

/// An approval to publish a set later.
#[derive(Clone, Debug, Queryable, Insertable)]
#[diesel(table_name = schedules, treat_none_as_default_value = false)]
pub(crate) struct Schedule {
    change_set: ChangeSetId,
    pub(crate) at: Timestamp,
    /// The IANA zone in which the approver gave the time.
    pub(crate) time_zone: String,
    approver_id: UserId,
    pub(crate) approver: String,
    /// Whether it is for as soon as the set's build passes.
    pub(crate) is_immediate: bool,
    /// That of the agent which approved it.
    connection: Option<String>,
}

impl Schedule {
    /// An approval of `set` by the caller of `operation`, for as soon as possible.
    fn new(set: &ChangeSet, operation: Operation<'_>) -> Self {
        Self {
            change_set: set.id.clone(),
            at: operation.at,
            time_zone: "UTC".into(),
            approver_id: operation.by.id().clone(),
            approver: operation.by.name().into(),
            is_immediate: true,
            connection: operation.by.agent().map(|agent| agent.connection.to_string()),
        }
    }

    /// How comments name its publish.
    fn get_kind(&self) -> &'static str {
        if self.is_immediate { "approved" } else { "scheduled" }
    }

    /// Its approver with the permissions that they have now.
    fn load_approver(&self, conn: &mut Conn, site: &Site) -> Result<Caller> {
        let (caller, subject) = match &self.connection {
            Some(id) => (site.find_caller(conn, id.as_str().into())?, "connection"),
            None => (site.account(conn, &self.approver_id)?.map(|account| account.caller()), "account"),
        };
        caller.ok_or_else(|| {
            Error::forbidden(format!("The {subject} of {}, who approved it, is gone.", self.approver))
        })
    }
    /// Its time in its zone, such as "1 Jun 2030, 09:00 CEST (Europe/Berlin)".
    pub(crate) fn local_time(&self) -> String {
        let zone = jiff::tz::TimeZone::get(&self.time_zone).unwrap_or(jiff::tz::TimeZone::UTC);
        let format = if self.time_zone == "UTC" { "%-d %b %Y, %H:%M %Z" } else { "%-d %b %Y, %H:%M %Z (%Q)" };
        jiff::Timestamp::from(self.at).to_zoned_datetime(zone).strftime(format).to_string()
    }
}

impl ChangeSet {
    pub(crate) fn find_schedule(&self, conn: &mut Conn) -> Result<Option<Schedule>> {
        Ok(schedules::table.find(&self.id).first(conn).optional()?)
    }

    pub(in crate::content) fn approve_after_build(
        &self,
        conn: &mut Conn,
        operation: Operation<'_>,
    ) -> Result<()> {
        self.delete_schedule(conn)?;
        diesel::insert_into(schedules::table).values(Schedule::new(self, operation)).execute(conn)?;
        operation.record_audit_entry(
            conn,
            "changes.approve",
            self.id.as_str(),
            json!({ "title": self.title }),
        )
    }

    /// Withdraws the approval to publish it later, with a comment that gives `reason`. Returns whether there was one.
    pub(in crate::content) fn cancel_schedule(
        &self,
        conn: &mut Conn,
        at: Timestamp,
        reason: &str,
    ) -> Result<bool> {
        let Some(schedule) = self.find_schedule(conn)? else { return Ok(false) };
        self.delete_schedule(conn)?;
        let text = format!("The {} publish was cancelled, because {reason}.", schedule.get_kind());
        self.add_comment(conn, "Mandate", at, &text)?;
        Ok(true)
    }
}

/// Approves the ticked changes of the `version` of a set that was reviewed, to be published at `when`.
/// With a `selection`, it must be the stored one.
pub(crate) fn schedule_change_set(
    conn: &mut Conn,
    operation: Operation<'_>,
    id: &ChangeSetId,
    version: i64,
    selection: Option<&SelectionForm>,
    when: &jiff::ZonedDateTime,
) -> Result<()> {
    let set = ChangeSet::lock_at_version(conn, operation, id, version)?;
    let assessment = Assessment::compute(conn, &set)?;
    assessment.require_selection(selection)?;
    assessment.require_publishable(conn, operation.by)?;
    let schedule = Schedule {
        at: when.timestamp().into(),
        time_zone: when.time_zone().iana_name().unwrap_or("UTC").into(),
        is_immediate: false,
        ..Schedule::new(&set, operation)
    };
    if schedule.at <= operation.at {
        return Err(Error::invalid("That time has passed. Choose a later one, or publish now."));
    }
    set.delete_schedule(conn)?;
    diesel::insert_into(schedules::table).values(&schedule).execute(conn)?;
    operation.record_audit_entry(
        conn,
        "changes.schedule",
        id.as_str(),
        json!({ "title": set.title, "publish_at": when }),
    )
}

/// Withdraws the approval. With `expected_time`, it must be for that time.
pub(crate) fn unschedule_change_set(
    conn: &mut Conn,
    operation: Operation<'_>,
    id: &ChangeSetId,
    expected_time: Option<i64>,
) -> Result<()> {
    operation.by.require(PUBLISH)?;
    let set = ChangeSet::lock_open(conn, operation.by, id)?;
    if let Some(schedule) = set.find_schedule(conn)?
        && expected_time.is_some_and(|millis| millis != schedule.at.millis())
    {
        return Err(Error::conflict("It was scheduled again after you loaded this page. Nothing was done."));
    }
    set.delete_schedule(conn)?;
    operation.record_audit_entry(conn, "changes.unschedule", id.as_str(), json!({ "title": set.title }))
}

/// Cancels every schedule, with a comment that gives `reason`.
pub(crate) fn cancel_all_schedules(conn: &mut Conn, at: Timestamp, reason: &str) -> Result<()> {
    for id in schedules::table.select(schedules::change_set).load::<ChangeSetId>(conn)? {
        ChangeSet::load(conn, &id)?.cancel_schedule(conn, at, reason)?;
    }
    Ok(())
}

/// Publishes the change sets whose time has come. Any number of processes may run this at once.
pub(crate) async fn publish_due_sets(site: &Site) -> Result<()> {
    // If a publication has cancelled a schedule, its approver should learn that before its time.
    let mut outcome = Ok(());
    for id in site.db().read(list_outdated_scheduled_sets).await? {
        outcome = outcome.and(refresh_set(site, site.db(), id).await);
    }
    let due = schedules::table.filter(schedules::at.le(site.now()));
    let ids = site.db().read(move |conn| {
        let building = builds::table.filter(builds::queued_at.is_not_null()).select(builds::change_set);
        Ok(due
            .filter(schedules::change_set.ne_all(building))
            .order(schedules::at)
            .select(schedules::change_set)
            .load::<ChangeSetId>(conn)?)
    });
    for id in ids.await? {
        let job_site = site.clone();
        let published = site.db().write(move |conn| {
            tables::lock_content(conn)?;
            let schedule = due.filter(schedules::change_set.eq(id)).first(conn).optional()?;
            schedule.map_or(Ok(()), |schedule| run_schedule(conn, &job_site, &schedule))
        });
        outcome = outcome.and(published.await);
    }
    outcome
}

fn list_outdated_scheduled_sets(conn: &mut Conn) -> Result<Vec<ChangeSetId>> {
    let scheduled =
        schedules::table.inner_join(change_sets::table.on(change_sets::id.eq(schedules::change_set)));
    let outdated =
        scheduled.filter(change_sets::merged_publication.lt(PublicationRecord::get_latest_number(conn)?));
    Ok(outdated.select(change_sets::id).load(conn)?)
}

/// Publishes with the approver's current permissions. If that is rejected, deletes `schedule` and adds a comment.
fn run_schedule(conn: &mut Conn, site: &Site, schedule: &Schedule) -> Result<()> {
    let set = ChangeSet::load(conn, &schedule.change_set)?;
    let rebased_publication = set.merged_publication;
    let set = set.merge_publications(conn, site.begin_operation(&Caller::system()), rebased_publication)?;
    if set.find_schedule(conn)?.is_none() || set.is_waiting_for_lock(conn)? {
        return Ok(());
    }
    let now = site.now();
    let outcome = conn.transaction(|conn| {
        let approver = schedule.load_approver(conn, site)?;
        publish_change_set(
            conn,
            site.begin_operation(&approver),
            &set.id,
            set.version,
            None,
            BuildGate::Approved(schedule.at),
        )
    });
    match outcome {
        Err(error) if !matches!(error.kind(), ErrorKind::Internal | ErrorKind::Unavailable) => {
            set.delete_schedule(conn)?;
            let kind = schedule.get_kind();
            set.add_comment(conn, "Mandate", now, &format!("The {kind} publish did not happen. {error}"))?;
            let detail = json!({ "title": set.title, "reason": error.to_string() });
            site.begin_operation(&Caller::system()).record_audit_entry(
                conn,
                "changes.unschedule",
                set.id.as_str(),
                detail,
            )
        }
        outcome => outcome.map(drop),
    }
}
