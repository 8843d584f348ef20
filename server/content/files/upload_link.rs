//! A short-lived link for uploading one file into a change set.

use std::time::Duration;

use bytes::Bytes;
use mandate::{Caller, Conn, ConnectionId, Error, Result, Site, Timestamp};
use serde::{Deserialize, Serialize};

use crate::content::{
    ChangeSet, ChangeSetId, ContentDb, Edit, Fields, PagePath, Planner, RevisionId, store::sql::Sql,
};

const LIFETIME: Duration = Duration::from_secs(15 * 60);
const SIGNATURE_CONTEXT: &[&str] = &["upload"];
/// Keeps the link short enough for any proxy.
const MAX_TOKEN_BYTES: usize = 4000;

/// What a link allows. It is signed, and so costs the server nothing until it is used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UploadLink {
    pub(crate) path: PagePath,
    pub(crate) expires_at: Timestamp,
    replaces: Option<RevisionId>,
    fields: Fields,
    language: Option<String>,
    set: ChangeSetId,
    connection: ConnectionId,
    /// The revisions that the path has had so far. Its use adds one, so the link works once.
    revisions: usize,
}

impl UploadLink {
    /// Checks the upload as far as it can be without its bytes.
    pub(crate) fn new(
        planner: &mut Planner<'_>,
        now: Timestamp,
        path: PagePath,
        replaces: Option<RevisionId>,
        edit: Edit,
    ) -> Result<Self> {
        let agent = planner
            .by
            .agent()
            .ok_or_else(|| Error::invalid("Only a connected agent gets a link. Send `base64`."))?;
        let fields = edit.set.clone();
        let language = edit.language.clone();
        let connection = agent.connection.clone();
        planner.plan_upload(&path, replaces.as_ref(), edit)?;
        Ok(Self {
            revisions: count_revisions_at(planner.conn, &planner.set.id, &path)?,
            path,
            expires_at: now + LIFETIME,
            replaces,
            fields,
            language,
            set: planner.set.id.clone(),
            connection,
        })
    }

    pub(crate) fn url(&self, site: &Site) -> Result<String> {
        let token = site.signer().sign(SIGNATURE_CONTEXT, self)?;
        if token.len() > MAX_TOKEN_BYTES {
            return Err(Error::field(
                "fields",
                "are too long for a link. Set them with edit_file after the upload",
            ));
        }
        Ok(site.url().join(&format!("/upload/{token}")))
    }

    pub(crate) fn verify(site: &Site, token: &str) -> Result<Self> {
        let link = site
            .signer()
            .verify::<Self>(SIGNATURE_CONTEXT, token)
            .filter(|link| link.expires_at > site.now());
        link.filter(|_| site.settings().agents)
            .ok_or_else(|| Error::not_found("This upload link has expired. Ask the agent for a new one."))
    }

    /// The agent that asked for the link, with the rights that it has now. Fails if the link cannot be used.
    pub(crate) fn resolve_caller(&self, conn: &mut Conn, site: &Site) -> Result<Caller> {
        let caller = site.find_caller(conn, self.connection.clone())?;
        let caller =
            caller.ok_or_else(|| Error::forbidden("The connection that asked for this link has ended."))?;
        ChangeSet::get_open(conn, &caller, &self.set)?;
        self.require_unused(conn)?;
        Ok(caller)
    }

    fn require_unused(&self, conn: &mut Conn) -> Result<()> {
        if count_revisions_at(conn, &self.set, &self.path)? != self.revisions {
            return Err(Error::conflict(
                "This upload link was used, or the file has changed since. Ask the agent for a new one.",
            ));
        }
        Ok(())
    }

    /// Stages the file, as the caller of `content_db`.
    pub(crate) async fn redeem(self, content_db: &ContentDb, bytes: Bytes) -> Result<RevisionId> {
        let staged = content_db.stage(Some(self.set.clone()), "file.upload", move |planner| {
            self.require_unused(planner.conn)?;
            let edit = Edit { set: self.fields.clone(), language: self.language.clone(), ..Edit::default() };
            planner.upload(&self.path, self.replaces.as_ref(), edit, bytes.clone())
        });
        Ok(staged.await?.0)
    }
}

/// A set keeps its revisions for as long as it is open, even those that it no longer shows.
fn count_revisions_at(conn: &mut Conn, set: &ChangeSetId, path: &PagePath) -> Result<usize> {
    let known = "FROM mandate_revisions WHERE path = ? AND coalesce(pending_in, '') IN ('', ?)";
    Sql::new(known, &[path.as_str(), set.as_str()]).count(conn)
}
