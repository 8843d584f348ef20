//! Merges what was published into an open change set, when that set is next used. So a publish costs the same beside
//! any number of open sets.

use diesel::prelude::*;
use mandate::{Caller, Conn, Db, Error, Operation, Result, Site};

use super::catch_up::has_published_restructuring;
use crate::content::{
    Assessment, Blueprints, ChangeSet, ChangeSetId, ItemSummary, Layer, MergeChoices, Planner,
    PublicationRecord, SetState, Stage,
    edit::plan::Plan,
    store::{
        purge::get_purge_count,
        sql::Sql,
        tables::{self, change_sets},
    },
};

/// The most changes, and about the most bytes, that one transaction rebases.
const BATCH_SIZE: usize = 50;
const BATCH_BYTES: usize = 512 << 10;

/// How a set stands to the newest publication.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::content) enum Freshness {
    Current,
    /// There are newer publications, and merging them would change nothing.
    Unaffected,
    Stale,
}

impl ChangeSet {
    pub(in crate::content) fn check_freshness(&self, conn: &mut Conn) -> Result<Freshness> {
        let since = self.merged_publication;
        if self.state != SetState::Open || since >= PublicationRecord::get_latest_number(conn)? {
            return Ok(Freshness::Current);
        }
        let restructuring = "FROM (SELECT 1 FROM mandate_cards s JOIN mandate_cards l ON l.id = s.id AND l.scope = ''
            WHERE length(s.scope) > 0 AND s.scope = ? AND (s.path <> l.path OR s.status <> l.status OR s.removed)
            LIMIT 1) AS first";
        let is_stale = !self.list_republished_changes(conn, since, "", 1)?.is_empty()
            || has_published_restructuring(conn, since)?
            || Sql::new(restructuring, &[self.id.as_str()]).count(conn)? > 0;
        Ok(if is_stale { Freshness::Stale } else { Freshness::Unaffected })
    }

    /// This set, which the newer publications do not affect, as merged with them.
    pub(in crate::content) fn skip_publications(&self, conn: &mut Conn) -> Result<Self> {
        Ok(Self { merged_publication: PublicationRecord::get_latest_number(conn)?, ..self.clone() })
    }

    /// Stores its `merged_publication`, unless it has been edited since it was loaded.
    pub(in crate::content) fn store_merged_publication(&self, conn: &mut Conn) -> Result<()> {
        let unedited = change_sets::table.find(&self.id).filter(change_sets::version.eq(self.version));
        diesel::update(unedited)
            .set(change_sets::merged_publication.eq(self.merged_publication))
            .execute(conn)?;
        Ok(())
    }

    /// Up to `limit` of its changes, from after the item `after_id`, whose item was published after `since`.
    fn list_republished_changes(
        &self,
        conn: &mut Conn,
        since: i64,
        after_id: &str,
        limit: usize,
    ) -> Result<Vec<ItemSummary>> {
        // `|| ''` makes the planner start from the revisions, which are usually few.
        let query = "SELECT * FROM mandate_cards WHERE scope || '' = ? AND id > ?
            AND id IN (SELECT item FROM mandate_revisions WHERE publication > CAST(? AS BIGINT)) ORDER BY id";
        Sql::new(query, &[self.id.as_str(), after_id, &since.to_string()]).paginate(0, limit).load(conn)
    }

    /// Merges all that is published into it, under the content lock. Its changes are already rebased up to
    /// `rebased_publication`. If paths, links or visibility are affected, it gets a new version.
    pub(in crate::content) fn merge_publications(
        self,
        conn: &mut Conn,
        operation: Operation<'_>,
        rebased_publication: i64,
    ) -> Result<Self> {
        let freshness = self.check_freshness(conn)?;
        if freshness == Freshness::Current {
            return Ok(self);
        }
        let id = self.id.clone();
        let since = self.merged_publication;
        self.skip_publications(conn)?.store_merged_publication(conn)?;
        if freshness == Freshness::Stale {
            let mandate = Caller::system();
            let mut stage = Stage::for_set(conn, operation.with_caller(&mandate), self)?;
            stage.rebase_republished_changes(rebased_publication)?;
            stage.catch_up(since)?;
            if stage.has_changes() {
                let comment = "What was published meanwhile affects the paths, links or visibility in these changes. \
                               They were updated, and need another review.";
                stage.set.add_comment(stage.conn, "Mandate", operation.at, comment)?;
                stage.finish_set_action("changes.update")?;
            }
        }
        Self::load(conn, &id)
    }
}

impl Stage<'_> {
    pub(in crate::content) fn rebase_republished_changes(&mut self, since: i64) -> Result<()> {
        for staged in self.set.list_republished_changes(self.conn, since, "", usize::MAX)? {
            self.plan_and_store(|planner| planner.rebase_change(&staged, &MergeChoices::default()))?;
        }
        Ok(())
    }
}

/// Rebases of some of a set's changes, each with the summary that it replaces.
struct RebaseBatch {
    latest_publication: i64,
    version: i64,
    blueprints: Blueprints,
    purge_count: usize,
    plans: Vec<(ItemSummary, Plan)>,
}

impl RebaseBatch {
    fn plan(conn: &mut Conn, id: &ChangeSetId, after_id: &str) -> Result<Self> {
        let set = ChangeSet::load(conn, id)?;
        let blueprints = Blueprints::load(conn)?;
        let mandate = Caller::system();
        let mut plans = Vec::new();
        let mut total_bytes = 0;
        for staged in set.list_republished_changes(conn, set.merged_publication, after_id, BATCH_SIZE)? {
            let mut planner = Planner::new(conn, &mandate, &set, &blueprints);
            planner.rebase_change(&staged, &MergeChoices::default())?;
            total_bytes += planner.plan.memory_bytes;
            plans.push((staged, planner.plan));
            if total_bytes > BATCH_BYTES {
                break;
            }
        }
        Ok(Self {
            latest_publication: PublicationRecord::get_latest_number(conn)?,
            version: set.version,
            blueprints,
            purge_count: get_purge_count(conn)?,
            plans,
        })
    }

    /// Returns whether every plan still applied.
    fn store(self, conn: &mut Conn, site: &Site, id: &ChangeSetId) -> Result<bool> {
        tables::lock_content(conn)?;
        let set = ChangeSet::load(conn, id)?;
        let mandate = Caller::system();
        let mut stage = Stage::for_set(conn, site.begin_operation(&mandate), set)?;
        if stage.blueprints != self.blueprints || get_purge_count(stage.conn)? != self.purge_count {
            return Ok(false);
        }
        let mut is_complete = true;
        for (replaced, plan) in self.plans {
            let current = ItemSummary::find_in_scope(stage.conn, id.as_str(), &replaced.id)?;
            if current.is_some_and(|current| current.revision == replaced.revision) {
                stage.set.add_stored_bytes(stage.conn, plan.stored_bytes)?;
                stage.store_plan(plan)?;
            } else {
                is_complete = false;
            }
        }
        Ok(is_complete)
    }
}

/// Merges all that is published into the set `id`. Its texts are merged on the CPU worker pool of `db`.
pub(crate) async fn refresh_set(site: &Site, db: &Db, id: ChangeSetId) -> Result<()> {
    let mut rebased_publication = i64::MAX;
    let mut first_version = None;
    let mut after_id = String::new();
    loop {
        let set_id = id.clone();
        let batch = db.compute(move |conn| RebaseBatch::plan(conn, &set_id, &after_id)).await?;
        rebased_publication = rebased_publication.min(batch.latest_publication);
        first_version.get_or_insert(batch.version);
        let Some((last, _)) = batch.plans.last() else { break };
        after_id = last.id.to_string();
        let set_id = id.clone();
        let site = site.clone();
        if !db.write(move |conn| batch.store(conn, &site, &set_id)).await? {
            rebased_publication = 0;
        }
    }
    let site = site.clone();
    db.write(move |conn| {
        tables::lock_content(conn)?;
        let set = ChangeSet::load(conn, &id)?;
        // An edit that was planned earlier, and stored meanwhile, starts from its own publication.
        let is_unedited = Some(set.version) == first_version;
        let since = if is_unedited {
            rebased_publication.max(set.merged_publication)
        } else {
            set.merged_publication
        };
        set.merge_publications(conn, site.begin_operation(&Caller::system()), since).map(drop)
    })
    .await
}

/// The site as publishing the open set `id` would leave it.
pub(crate) async fn load_resulting_layer(site: &Site, id: ChangeSetId) -> Result<Layer> {
    let set_id = id.clone();
    let load_open_set = move |conn: &mut Conn| {
        let set = ChangeSet::exists(conn, &set_id)?.then(|| ChangeSet::load(conn, &set_id)).transpose()?;
        set.filter(|set| set.state == SetState::Open)
            .ok_or_else(|| Error::not_found(format!("There is no open change set {set_id}.")))
    };
    site.db().read(load_open_set.clone()).await?;
    refresh_set(site, site.db(), id).await?;
    let assess = move |conn: &mut Conn| load_open_set(conn).and_then(|set| Assessment::compute(conn, &set));
    let assessment = site.db().compute(assess).await?;
    let blocker = assessment
        .list_blockers()
        .next()
        .map(|blocker| format!("The change set cannot be published. {}", blocker.message));
    blocker.map_or(Ok(assessment.result), |message| Err(Error::conflict(message)))
}
