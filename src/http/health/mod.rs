//! `/healthz`, `/readyz` and `/metrics`.

mod metrics;

use std::{sync::atomic::Ordering, time::Duration};

use actix_web::web::{self, Data, ServiceConfig};

use crate::{
    error::{Error, Result},
    server::Mandate,
    state::SiteState,
};

/// A writer or a job that is this late counts as stuck.
const STALL_THRESHOLD: Duration = Duration::from_secs(5);

impl Mandate {
    /// Adds `/healthz`, `/readyz` and `/metrics` to an `App`, under the path of the site's URL.
    /// `/metrics` needs [`Settings::metrics_token`](crate::Settings::metrics_token).
    pub fn mount_health(&self) -> impl FnOnce(&mut ServiceConfig) + use<> {
        let mandate = Data::new(self.clone());
        move |config| {
            let routes = [
                ("/healthz", web::to(|| async { "ok\n" })),
                ("/readyz", web::to(report_readiness)),
                ("/metrics", web::get().to(metrics::serve_metrics)),
            ];
            for (path, route) in routes {
                let path = format!("{}{path}", mandate.server_state().url.prefix());
                config.service(web::resource(path).app_data(mandate.clone()).route(route));
            }
        }
    }
}

/// A failing job is listed, and leaves the server ready: it will be tried again. A stuck one will not.
async fn report_readiness(mandate: Data<Mandate>) -> Result<String> {
    let server_state = mandate.server_state();
    if server_state.is_draining() {
        return Err(Error::shutting_down());
    }
    server_state.require_database()?;
    let write_stall =
        server_state.config.site.as_ref().map(SiteState::measure_write_stall).unwrap_or_default();
    if write_stall > STALL_THRESHOLD {
        return Err(Error::unavailable(format!(
            "The database writer is stuck: no write could begin for {} s. Another process may hold its lock.",
            write_stall.as_secs()
        )));
    }
    let mut report = "ready\n".to_owned();
    for job in &server_state.config.jobs {
        if job.deadline.lock().is_some_and(|deadline| deadline.elapsed() > STALL_THRESHOLD) {
            return Err(Error::unavailable(format!("The job {} is stuck past its timeout.", job.name)));
        }
        let failure_count = job.consecutive_failure_count.load(Ordering::Relaxed);
        if failure_count > 0 {
            report += &format!("job {}: consecutive failures: {failure_count}\n", job.name);
        }
    }
    Ok(report)
}
