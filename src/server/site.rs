//! The builder's method of the feature `oauth`.

use super::Builder;
use crate::{
    actors::{
        ChildSpec,
        site::{PermissionActor, RevocationActor},
    },
    handler::transactions::WriteCheckFactory,
    site::Site,
    state::SiteState,
    tasks::{Store, Tasks},
};

impl Builder {
    /// Accepts the access tokens that `site` issues, and takes its settings. Handlers get its
    /// database as `Db`, and the site as `State<Site>`.
    pub fn site(mut self, site: &Site) -> Self {
        if self.parts.site.replace(SiteState::new(site.clone())).is_none() {
            self.children.extend([ChildSpec::of::<RevocationActor>(), ChildSpec::of::<PermissionActor>()]);
        }
        self.parts.clock = site.clock().clone();
        self.parts.tasks = Store::Database(Tasks::new(site.db().clone(), site.key()));
        let checked_site = site.clone();
        let write_checks = WriteCheckFactory {
            database_identity: site.db().identity(),
            build: Box::new(move |caller| checked_site.build_write_check(caller)),
        };
        self.settings(site.settings().clone()).state(write_checks).state(site.clone()).db(site.db().clone())
    }
}
