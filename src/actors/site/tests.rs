//! Each long-lived actor panics, and comes back. Only a test can send the message that does it.

use std::{sync::atomic::Ordering, time::Duration};

use actix::prelude::*;
use serde_json::json;

use super::{PermissionActor, RevocationActor};
use crate::{
    Account, Call, Caller, Conn, Directory, Mandate, PermissionInfo, Permissions, Result, Role, Settings,
    Site, Tool, UserId,
    access::Credential,
    actors::{ExpiryActor, RegistryActor, SessionActor, supervisor::SupervisedActor},
    dispatch::Subscription,
};

struct AnyUser;

impl Directory for AnyUser {
    fn permissions(&self) -> Vec<PermissionInfo> {
        Vec::new()
    }

    fn account(&self, _: &mut Conn, id: &UserId) -> Result<Option<Account>> {
        Ok(Some(Account {
            id: id.clone(),
            name: id.to_string(),
            role: Role::new("User", Permissions::default()),
            admin: false,
        }))
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema, garde::Validate)]
struct NoArguments {}

#[derive(Message)]
#[rtype("()")]
struct Panic;

macro_rules! panics {
    ($($actor:ty),*) => {$(
        impl Handler<Panic> for $actor {
            type Result = ();

            fn handle(&mut self, _: Panic, _: &mut Context<Self>) {
                panic!("on request");
            }
        }
    )*};
}
panics!(RegistryActor, PermissionActor, RevocationActor, ExpiryActor);

struct ActorFixture {
    site: Site,
    mandate: Mandate,
    caller: Caller,
    credential: Credential,
    _directory: tempfile::TempDir,
}

impl ActorFixture {
    async fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let settings = Settings {
            database_url: directory.path().join("db").display().to_string().into(),
            ..Settings::default()
        };
        let site = Site::open("Test", settings, AnyUser).await.unwrap();
        let connection = site
            .write(|conn, site| site.open_local_connection(conn, &"user".into(), &Permissions::default()))
            .await
            .unwrap();
        let credential = Credential::Connection(connection.clone());
        let caller = site.read(|conn, site| site.find_caller(conn, connection)).await.unwrap().unwrap();
        let tools = ["first", "second", "third"]
            .map(|name| Tool::new(name, "A tool.", |_: NoArguments, _: Call| async {}));
        let builder = Mandate::builder("test", "1").discover([]).site(&site);
        let mandate = tools.into_iter().fold(builder, crate::Builder::with).build().unwrap();
        Self { mandate, site, caller, credential, _directory: directory }
    }

    /// Returns once the actor is dead, and most likely before it is back.
    async fn crash_actor<A: SupervisedActor + Handler<Panic>>(&self) {
        let health = &A::post(self.mandate.server_state()).stats;
        let address = health.address.read().as_ref().unwrap().downcast_ref::<Addr<A>>().unwrap().clone();
        assert!(address.send(Panic).await.is_err());
    }

    async fn is_authenticated(&self) -> Option<bool> {
        self.mandate.server_state().authenticate(&self.credential).await.ok().map(|peer| peer.is_some())
    }

    async fn revoke_connections(&self) {
        self.site.credentials_changed(self.caller.id().clone()).await.unwrap();
    }
}

async fn wait_until(mut condition: impl AsyncFnMut() -> bool) {
    for _ in 0..2000 {
        if condition().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("`condition` was still false at the timeout");
}

#[actix::test]
async fn the_registry_keeps_the_changes_that_were_made_to_the_catalog() {
    let fixture = ActorFixture::start().await;
    fixture.mandate.remove_tool("first").await.unwrap();
    fixture.crash_actor::<RegistryActor>().await;
    wait_until(async || fixture.mandate.remove_tool("second").await.is_ok()).await;
    let client = fixture.mandate.client(fixture.caller.clone());
    assert!(client.call("first", json!({})).await.is_err() && client.call("third", json!({})).await.is_ok());
    assert_eq!(fixture.mandate.server_state().registry.stats.restart_count.load(Ordering::Relaxed), 1);
}

#[actix::test]
async fn while_the_permission_actor_is_down_nothing_is_wrongly_allowed() {
    let fixture = ActorFixture::start().await;
    fixture.crash_actor::<PermissionActor>().await;
    wait_until(async || fixture.is_authenticated().await == Some(true)).await;

    // It is killed again and again, so that it hardly gets to hear of the revocation.
    let keep_down = async {
        loop {
            fixture.crash_actor::<PermissionActor>().await;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::select! { () = fixture.revoke_connections() => assert_ne!(fixture.is_authenticated().await, Some(true)), _ = keep_down => {} }
    wait_until(async || fixture.is_authenticated().await == Some(false)).await;
}

#[actix::test]
async fn a_revocation_that_its_actor_missed_still_ends_the_streams() {
    let fixture = ActorFixture::start().await;
    let server_state = fixture.mandate.server_state();
    let (outbox, mut messages) = tokio::sync::mpsc::channel(4);
    let peer = server_state.authenticate(&fixture.credential).await.unwrap().unwrap();
    SessionActor::stream(server_state, peer, outbox, Subscription::of_session()).unwrap();
    fixture.crash_actor::<RevocationActor>().await;
    fixture.revoke_connections().await;
    let ended = async { while messages.recv().await.is_some() {} };
    tokio::time::timeout(Duration::from_secs(10), ended).await.unwrap();
}

#[actix::test]
async fn the_sweep_goes_on_after_the_expiry_actor_has_panicked() {
    let fixture = ActorFixture::start().await;
    fixture.crash_actor::<ExpiryActor>().await;
    wait_until(async || {
        fixture.site.clock().advance(Duration::from_secs(31 * 24 * 3600));
        assert_ne!(fixture.is_authenticated().await, Some(true));
        let swept =
            diesel::dsl::sql::<diesel::sql_types::Bool>("NOT EXISTS (SELECT 1 FROM mandate_connections)");
        fixture
            .site
            .db()
            .read(|conn| Ok(diesel::RunQueryDsl::get_result(diesel::select(swept), conn)?))
            .await
            .unwrap()
    })
    .await;
}
