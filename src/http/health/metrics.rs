//! `/metrics`, for Prometheus.

use std::{fmt, sync::atomic::Ordering};

use actix_web::{HttpRequest, HttpResponse, http::header, web::Data};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text::encode},
    metrics::MetricType,
    registry::Registry,
};

use crate::{
    error::{Error, Result},
    handler::Catalog,
    http::client,
    server::Mandate,
    state::PermitKind,
};

pub(super) async fn serve_metrics(request: HttpRequest, mandate: Data<Mandate>) -> Result<HttpResponse> {
    let Some(token) = &mandate.server_state().settings().metrics_token else {
        return Err(Error::not_found("Set MANDATE_METRICS_TOKEN to turn metrics on."));
    };
    if !client::get_bearer_token(&request)
        .and_then(|sent| str::from_utf8(sent).ok())
        .is_some_and(|sent| token.matches(sent))
    {
        return Ok(HttpResponse::Unauthorized().insert_header((header::WWW_AUTHENTICATE, "Bearer")).finish());
    }
    let catalog = mandate.server_state().catalog();
    let mut registry = Registry::with_prefix("mandate");
    let mut text = String::new();
    registry.register_collector(Box::new(MetricsCollector { mandate, catalog }));
    encode(&mut text, &registry)?;
    Ok(HttpResponse::Ok()
        .content_type("application/openmetrics-text; version=1.0.0; charset=utf-8")
        .body(text))
}

/// Reads the counters at scrape time, so that the metrics library adds no overhead to a call.
struct MetricsCollector {
    mandate: Data<Mandate>,
    catalog: std::sync::Arc<Catalog>,
}

impl fmt::Debug for MetricsCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Readings")
    }
}

/// One metric, with a value for each value of its label.
fn encode_metric_family<'a>(
    encoder: &mut DescriptorEncoder,
    (name, kind, help): (&str, MetricType, &str),
    label: &str,
    values: impl IntoIterator<Item = (&'a str, f64)>,
) -> fmt::Result {
    let is_counter = matches!(kind, MetricType::Counter);
    let mut metric = encoder.encode_descriptor(name, help, None, kind)?;
    values.into_iter().try_for_each(|(key, value)| {
        let labels = [(label, key)];
        let mut series = metric.encode_family(&labels)?;
        if is_counter {
            series.encode_counter::<NoLabelSet, _, f64>(&value, None)
        } else {
            series.encode_gauge(&value)
        }
    })
}

impl Collector for MetricsCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        use MetricType::{Counter, Gauge, Histogram};

        let server_state = self.mandate.server_state();
        let out = &mut encoder;
        let tools = || self.catalog.tools().map(|tool| (tool.about.name.as_str(), &tool.stats));
        let calls = tools().map(|(name, stats)| (name, stats.call_count() as f64));
        encode_metric_family(out, ("tool_calls", Counter, "Calls of each tool."), "tool", calls)?;
        let errors = tools().map(|(name, stats)| (name, stats.error_count() as f64));
        encode_metric_family(out, ("tool_errors", Counter, "Calls that ended in an error."), "tool", errors)?;
        let mut latency =
            out.encode_descriptor("tool_seconds", "The time that calls took.", None, Histogram)?;
        for (name, stats) in tools() {
            let sum = stats.total_duration().as_secs_f64();
            let labels = [("tool", name)];
            // The count comes from the same reading as the buckets, or it could differ from their sum.
            let buckets = stats.buckets();
            let count = buckets.iter().map(|(_, count)| count).sum();
            latency.encode_family(&labels)?.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }

        let connections = server_state.connections.all();
        let open = [("call", PermitKind::Call), ("stream", PermitKind::Stream), ("task", PermitKind::Task)]
            .map(|(kind, permit_kind)| {
                (
                    kind,
                    connections
                        .iter()
                        .map(|connection_state| connection_state.held(permit_kind))
                        .sum::<usize>() as f64,
                )
            });
        encode_metric_family(out, ("open", Gauge, "Calls, streams and tasks under way."), "kind", open)?;

        let reserved = [("all", server_state.memory_budgets.get_reserved_bytes() as f64)];
        encode_metric_family(
            out,
            ("memory_reserved_bytes", Gauge, "Use of the memory budget."),
            "user",
            reserved,
        )?;
        if let Some(site) = &server_state.config.site {
            let (waiting_counts, waited) = site.get_database_backlog();
            let queued = waiting_counts.map(|(kind, count)| (kind, count as f64));
            encode_metric_family(
                out,
                ("db_queued", Gauge, "Work that waits for a database thread."),
                "kind",
                queued,
            )?;
            let waited = [("mandate", waited.as_secs_f64())];
            encode_metric_family(
                out,
                ("db_pool_wait_seconds", Counter, "Time spent waiting for a connection."),
                "pool",
                waited,
            )?;
        }

        let runs = server_state
            .config
            .jobs
            .iter()
            .map(|job| (job.name, job.run_count.load(Ordering::Relaxed) as f64));
        encode_metric_family(out, ("job_runs", Counter, "Runs of each background job."), "job", runs)?;
        let failures = server_state
            .config
            .jobs
            .iter()
            .map(|job| (job.name, job.failure_count.load(Ordering::Relaxed) as f64));
        encode_metric_family(
            out,
            ("job_failures", Counter, "Runs that failed, panicked or timed out."),
            "job",
            failures,
        )?;

        let actors = server_state.list_actors();
        let waiting = actors
            .iter()
            .map(|(name, health)| (*name, health.pending_request_count.load(Ordering::Relaxed) as f64));
        encode_metric_family(
            out,
            ("actor_mailbox", Gauge, "Messages that wait for an actor's answer."),
            "actor",
            waiting,
        )?;
        let restarts =
            actors.iter().map(|(name, health)| (*name, health.restart_count.load(Ordering::Relaxed) as f64));
        encode_metric_family(out, ("actor_restarts", Counter, "Restarts after a panic."), "actor", restarts)
    }
}
