//! Stages an edit in two phases: it is planned on the CPU worker pool, and the writer only compares and stores.
//!
//! The edit counts as made at the snapshot in which it was planned. What is published before it is stored is merged
//! into its set afterwards, like any later publication. So only another edit of the same set makes it start again.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use mandate::{Caller, Conn, Error, Result, Site, UserId};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::{ContentDb, MAX_REFRESH_COUNT, limit_duration};
use crate::content::{
    Blueprints, ChangeSet, ChangeSetId, Planner, Stage,
    change_sets::{change_set::require_edit_permission, quota::enforce_quota},
    edit::{plan::Plan, stage::RecordedCall},
    publishing::refresh::Freshness,
    store::purge::get_purge_count,
};

/// Other nodes, and reviewers, may edit the same set at the same time.
const MAX_PLAN_COUNT: usize = MAX_REFRESH_COUNT + 16;

/// Makes one user's edits in this process take turns, so that they do not invalidate each other's plans.
#[derive(Default)]
pub(crate) struct EditLocks(Mutex<HashMap<UserId, Weak<tokio::sync::Mutex<()>>>>);

impl EditLocks {
    fn get_lock(&self, user: &UserId) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(user).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(user.clone(), Arc::downgrade(&lock));
        lock
    }
}

/// What happens to a call that repeats the last one made on its set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RetryPolicy {
    /// Returns the stored result of the first call.
    Replay,
    /// Like `Replay`, but first runs on items published since the first call.
    RunOnNewPublications,
}

/// The set that an edit goes into.
#[derive(Clone)]
pub(in crate::content) enum SetTarget {
    /// This one, or else the caller's one open set, or else a new one.
    Open(Option<ChangeSetId>),
    New {
        title: String,
    },
}

impl SetTarget {
    fn find_set(&self, conn: &mut Conn, by: &Caller) -> Result<Option<ChangeSet>> {
        match self {
            Self::Open(Some(id)) => ChangeSet::get_open(conn, by, id).map(Some),
            Self::Open(None) => ChangeSet::find_default_target(conn, by),
            Self::New { .. } => Ok(None),
        }
    }
}

/// A plan, with what it assumes.
struct PlannedEdit<T> {
    /// As the plan saw it, and merged with the newest publication at that time.
    set: ChangeSet,
    /// Until the first transaction: how the set was chosen. It may have yet to be stored.
    target: Option<SetTarget>,
    blueprints: Blueprints,
    purge_count: usize,
    plan: Plan,
    value: T,
}

enum StoreOutcome<T, R> {
    Finished(R),
    /// Some of its steps have run.
    Unfinished(Box<PlannedEdit<T>>),
    /// What it assumes no longer holds.
    Invalidated,
}

impl<T> PlannedEdit<T> {
    /// Returns the id of a stale set instead, which must be refreshed first.
    fn plan(
        conn: &mut Conn,
        content_db: &ContentDb,
        target: SetTarget,
        work: &impl Fn(&mut Planner<'_>) -> Result<T>,
    ) -> Result<Result<Box<Self>, ChangeSetId>> {
        let ContentDb { site, caller, memory_budget, .. } = content_db;
        require_edit_permission(caller)?;
        let set = match (target.find_set(conn, caller)?, &target) {
            (Some(set), _) if set.check_freshness(conn)? == Freshness::Stale => return Ok(Err(set.id)),
            (Some(set), _) => set.skip_publications(conn)?,
            (None, SetTarget::New { title }) => {
                ChangeSet::build(conn, site.begin_operation(caller), title, "")?
            }
            (None, SetTarget::Open(_)) => ChangeSet::build(conn, site.begin_operation(caller), "", "")?,
        };
        let blueprints = Blueprints::load_for_caller(conn, caller)?;
        let mut planner = Planner {
            memory_budget: Some(memory_budget),
            now: site.now(),
            ..Planner::new(conn, caller, &set, &blueprints)
        };
        let value = work(&mut planner)?;
        let plan = planner.plan;
        let purge_count = get_purge_count(conn)?;
        Ok(Ok(Box::new(Self { set, target: Some(target), blueprints, purge_count, plan, value })))
    }

    /// One transaction of storing it. In the last, `finish` gets the set with the edit in it.
    fn store<R>(
        mut self: Box<Self>,
        conn: &mut Conn,
        site: &Site,
        by: &Caller,
        finish: impl FnOnce(Stage<'_>, T) -> Result<R>,
    ) -> Result<StoreOutcome<T, R>> {
        let operation = site.begin_operation(by);
        let is_first_transaction = self.target.is_some();
        let target = self.target.take().unwrap_or_else(|| SetTarget::Open(Some(self.set.id.clone())));
        let stored_set = target.find_set(conn, by)?;
        let is_same_set = |stored: &ChangeSet| stored.id == self.set.id && stored.version == self.set.version;
        let is_new = stored_set.is_none() && !ChangeSet::exists(conn, &self.set.id)?;
        if !(is_new || stored_set.as_ref().is_some_and(is_same_set))
            || Blueprints::load_for_caller(conn, by)? != self.blueprints
            || get_purge_count(conn)? != self.purge_count
        {
            return Ok(StoreOutcome::Invalidated);
        }
        if is_new {
            self.set = self.set.insert(conn, operation)?;
        }
        if is_first_transaction && self.plan.stored_bytes > 0 {
            self.set.add_stored_bytes(conn, self.plan.stored_bytes)?;
            enforce_quota(conn, site, &self.set.user_id)?;
        }
        if !self.plan.run_next_steps(conn)? {
            return Ok(StoreOutcome::Unfinished(self));
        }
        let Self { set, plan, value, .. } = *self;
        for blob in &plan.blobs {
            if !blob.is_stored(conn)? {
                return Ok(StoreOutcome::Invalidated);
            }
        }
        let needs_catch_up = plan.needs_catch_up;
        // This may move the number back, past publications that the plan has not seen.
        set.store_merged_publication(conn)?;
        let mut stage = Stage::for_set(conn, operation, set)?;
        stage.store_plan(plan)?;
        if needs_catch_up {
            stage.catch_up(stage.set.base_publication)?;
        }
        finish(stage, value).map(StoreOutcome::Finished)
    }
}

impl ContentDb {
    /// Stages what `work` plans, as `action`, in the set `set`, or the caller's one open set, or else a new one.
    /// `work` may run more than once.
    pub(crate) async fn stage<T: Send + 'static>(
        &self,
        set: Option<ChangeSetId>,
        action: &'static str,
        work: impl Fn(&mut Planner<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<(T, ChangeSet)> {
        let finish = move |stage: Stage<'_>, value| Ok((value, stage.finish(action)?));
        limit_duration(&self.site, self.plan_and_store(SetTarget::Open(set), work, finish)).await
    }

    /// Like [`Self::stage`]. If `action` and `arguments` repeat the set's last call, `retry` applies.
    pub(crate) async fn stage_idempotent<A, T>(
        &self,
        set: Option<ChangeSetId>,
        action: &'static str,
        retry: RetryPolicy,
        arguments: A,
        work: impl Fn(&mut Planner<'_>, A) -> Result<T> + Send + Sync + 'static,
    ) -> Result<(T, ChangeSet)>
    where
        A: Serialize + Clone + Send + Sync + 'static,
        T: Serialize + DeserializeOwned + Send + 'static,
    {
        let plan_call = move |planner: &mut Planner<'_>| {
            let call = Sha256::new().chain_update(action).chain_update(serde_json::to_string(&arguments)?);
            let digest = hex::encode(call.finalize());
            let set = planner.set;
            let first_result = set.last_result.as_ref().filter(|_| set.last_call.as_ref() == Some(&digest));
            let replay = |first_result: &str| Ok((serde_json::from_str(first_result)?, None));
            if let Some(first_result) = first_result.filter(|_| retry == RetryPolicy::Replay) {
                return replay(first_result);
            }
            planner.repeated_since = first_result.map(|_| set.last_call_publication);
            let value = work(planner, arguments.clone())?;
            if let Some(first_result) = first_result.filter(|_| planner.plan.changed_paths.is_empty()) {
                return replay(first_result);
            }
            let result = serde_json::to_string(&value)?;
            Ok((value, Some(RecordedCall { digest, result })))
        };
        let finish = move |stage: Stage<'_>, (value, call)| Ok((value, stage.finish_call(action, call)?));
        self.plan_and_store(SetTarget::Open(set), plan_call, finish).await
    }

    pub(in crate::content) async fn plan_and_store<T: Send + 'static, R: Send + 'static>(
        &self,
        target: SetTarget,
        work: impl Fn(&mut Planner<'_>) -> Result<T> + Send + Sync + 'static,
        finish: impl FnOnce(Stage<'_>, T) -> Result<R> + Clone + Send + 'static,
    ) -> Result<R> {
        let locks = self.site.get_extension::<EditLocks>();
        let lock =
            locks.ok_or_else(|| Error::internal("the site has no `EditLocks`"))?.get_lock(self.caller.id());
        let _guard = lock.lock().await;
        let work = Arc::new(work);
        for _ in 0..MAX_PLAN_COUNT {
            let content_db = self.clone();
            let target = target.clone();
            let work = Arc::clone(&work);
            let mut edit = match self
                .db
                .compute(move |conn| PlannedEdit::plan(conn, &content_db, target, &*work))
                .await?
            {
                Ok(edit) => edit,
                Err(stale_id) => {
                    self.refresh_set(stale_id).await?;
                    continue;
                }
            };
            loop {
                let finish = finish.clone();
                match self.run_transaction(|conn, site, by| edit.store(conn, site, by, finish)).await? {
                    StoreOutcome::Finished(result) => return Ok(result),
                    StoreOutcome::Unfinished(rest) => edit = rest,
                    StoreOutcome::Invalidated => break,
                }
            }
        }
        Err(Error::unavailable("Nothing was saved: the change set kept changing meanwhile. Try again."))
    }
}
