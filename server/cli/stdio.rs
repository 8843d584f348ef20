//! `mandate stdio`

use clap::builder::PossibleValuesParser;
use mandate::{Builder, Clock, Error, IfMissing, Result};

use crate::{
    app,
    config::{Config, stored_url},
    generators::kirby::AccountWatcher,
    permissions,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The account that the agent works as
    #[arg(long, value_name = "EMAIL")]
    user: String,
    /// A permission to give the agent, beside reading; repeat it for more [default: content:prepare]
    #[arg(long = "permission", value_name = "NAME", value_parser = PossibleValuesParser::new(permissions::NAMES))]
    permissions: Vec<String>,
}

pub(super) async fn run_stdio_server(Args { user, permissions }: Args, mut settings: Config) -> Result<()> {
    if !settings.agents {
        return Err(Error::forbidden("MANDATE_AGENTS is false, so no agent can connect."));
    }
    let mut site = app::open_site(settings.clone(), Clock::default(), IfMissing::Fail).await?;
    if let Some(url) = site.db().read(stored_url::load_url).await?.filter(|_| settings.url.is_none()) {
        settings.url = Some(url);
        site = app::open_site(settings, Clock::default(), IfMissing::Fail).await?;
    }
    let jobs = app::start_common_jobs(&site, AccountWatcher::start(&site).await?).await?;
    let caller = app::connect_local_caller(&site, user, permissions.into_iter().collect()).await?;
    let mandate = jobs.into_iter().fold(app::create_builder(&site), Builder::add_job).build()?;
    let served = mandate.serve_stdio(caller).await;
    mandate.shutdown().await;
    served
}
