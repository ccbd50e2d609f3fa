//! A sync's figures, in Prometheus' text format.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use intact::{Error, Progress, Result};
use parking_lot::Mutex;
use tiny_http::{Header, Response, Server};

#[derive(Clone, Default)]
struct Figures {
    loaded: u64,
    changes: u64,
    rejected: u64,
    reloads: u64,
    retries: u64,
    /// The lag is counted from it, so that it grows while nothing is applied.
    as_of: Option<Instant>,
}

/// By target.
pub struct Metrics(Arc<Mutex<Vec<Figures>>>);

fn page(targets: &[String], figures: &[Figures]) -> String {
    let mut page = String::new();
    let mut add = |name: &str, help: &str, value: &dyn Fn(&Figures) -> Option<String>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        page += &format!("# HELP intact_sync_{name} {help}\n# TYPE intact_sync_{name} {kind}\n");
        for (index, (target, own)) in targets.iter().zip(figures).enumerate() {
            let target = target.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            page.extend(
                value(own)
                    .map(|value| format!("intact_sync_{name}{{index=\"{index}\",target=\"{target}\"}} {value}\n")),
            );
        }
    };
    add("loaded_rows_total", "Rows read by loads.", &|own| Some(own.loaded.to_string()));
    add("changes_total", "Changes that are committed.", &|own| Some(own.changes.to_string()));
    add("rejected_rows_total", "Rows that are set aside.", &|own| Some(own.rejected.to_string()));
    add("reloads_total", "Tables that had to be loaded again.", &|own| Some(own.reloads.to_string()));
    add("retries_total", "Passing faults.", &|own| Some(own.retries.to_string()));
    add("lag_seconds", "How long ago the target is known to have had all of the source.", &|own| {
        own.as_of.map(|as_of| format!("{:.3}", as_of.elapsed().as_secs_f64()))
    });
    page
}

impl Metrics {
    /// Answers until the process ends.
    pub fn serve(address: SocketAddr, targets: Vec<String>) -> Result<Self> {
        let server = Server::http(address).map_err(|error| {
            Error::failed(format!("cannot serve metrics on {address}: {error}"))
                .with_help("give --metrics another port")
        })?;
        let figures = Arc::new(Mutex::new(vec![Figures::default(); targets.len()]));
        let shared = figures.clone();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let mut response = match request.url().split('?').next() {
                    Some("/metrics") => Response::from_data(page(&targets, &shared.lock())),
                    _ => Response::from_data("see /metrics\n").with_status_code(404),
                };
                let kind = Header::from_bytes("Content-Type", "text/plain; version=0.0.4; charset=utf-8");
                kind.into_iter().for_each(|header| response.add_header(header));
                // A scraper that has gone away is no fault of the sync's.
                let _ = request.respond(response);
            }
        });
        Ok(Self(figures))
    }

    pub fn count(&self, target: usize, event: Progress<'_>) {
        let own = &mut self.0.lock()[target];
        match event {
            Progress::Read { rows, .. } => own.loaded += rows,
            Progress::Applied { changes, rejected, lag } => {
                (own.changes, own.rejected) = (own.changes + changes, own.rejected + rejected);
                own.as_of = lag.and_then(|lag| Instant::now().checked_sub(lag));
            }
            Progress::Reloading { .. } => own.reloads += 1,
            Progress::Retrying { .. } => own.retries += 1,
            _ => {}
        }
    }
}
