//! HTTP requests that are tried again, and that end when the run is stopped.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use intact_core::{Cause, Error, Result};
use reqwest::{RequestBuilder, StatusCode};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::Cancel;

pub(super) const PATIENT: Duration = Duration::from_secs(120);
pub(super) const BRIEF: Duration = Duration::from_secs(2);

pub(super) struct Web {
    pub http: reqwest::Client,
    runtime: Runtime,
}

/// Work that goes on meanwhile, until it is dropped.
pub(super) struct Task<T>(JoinHandle<Result<T>>);

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<T> Task<T> {
    pub fn wait(mut self, cancel: &Cancel) -> Result<T> {
        let stopped = async {
            while !cancel.is_cancelled() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        match Web::shared()?.runtime.block_on(select(&mut self.0, Box::pin(stopped))) {
            Either::Left((done, _)) => done.map_err(Error::failed)?,
            Either::Right(_) => Err(Error::interrupted()),
        }
    }
}

impl Web {
    pub fn shared() -> Result<&'static Self> {
        static WEB: OnceLock<Result<Web>> = OnceLock::new();
        let open = || {
            // The server answers a long statement every 45 seconds.
            let http = reqwest::Client::builder()
                .user_agent(concat!("Intact/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(Duration::from_secs(30))
                .read_timeout(Duration::from_secs(300));
            let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
            Ok(Self { http: http.build().map_err(Error::failed)?, runtime: runtime.map_err(Error::failed)? })
        };
        WEB.get_or_init(open).as_ref().map_err(Clone::clone)
    }

    pub fn start<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
        Task(self.runtime.spawn(work))
    }
}

/// Takes an answer's body, piece by piece.
pub(super) trait Sink: Default {
    fn add(&mut self, bytes: &[u8]) -> Result<()>;

    fn start(&self) -> &[u8];
}

impl Sink for Vec<u8> {
    fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.extend_from_slice(bytes);
        Ok(())
    }

    fn start(&self) -> &[u8] {
        self
    }
}

/// The last answer. `request` is told how many have gone before it.
pub(super) async fn send<B: Sink>(
    request: impl Fn(u32) -> RequestBuilder,
    patience: Duration,
) -> Result<(StatusCode, B)> {
    let (started, mut retries) = (Instant::now(), 0);
    loop {
        let answer = async {
            let (mut answer, mut body) = (request(retries).send().await?, B::default());
            while let Some(piece) = answer.chunk().await? {
                if let Err(error) = body.add(&piece) {
                    return Ok(Err(error));
                }
            }
            Ok::<_, reqwest::Error>(Ok((answer.status(), body)))
        };
        let trouble = match answer.await {
            // Such a body is the server's own verdict, and not a gateway's.
            Ok(Ok((status @ StatusCode::INTERNAL_SERVER_ERROR, body))) if body.start().starts_with(b"{") => {
                return Ok((status, body));
            }
            Ok(Ok((status, _))) if status.is_server_error() || [408, 429].contains(&status.as_u16()) => {
                format!("it answered {status}")
            }
            Ok(answer) => return answer,
            // A URL may hold a signature.
            Err(error) => crate::with_causes(&error.without_url()),
        };
        if started.elapsed() > patience {
            return Err(Error::failed(trouble).with_help("check the account and the network").because(Cause::Passing));
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(50..100) << retries.min(7))).await;
        retries += 1;
    }
}

/// For cloud storage, whose failures are not shown since they may quote a key.
pub(super) async fn transfer(request: impl Fn() -> RequestBuilder, what: &str) -> Result<Vec<u8>> {
    match send(|_| request(), PATIENT).await.map_err(|error| error.context(what))? {
        (status, body) if status.is_success() => Ok(body),
        // Its signature may have run out.
        (status, _) => Err(Error::failed(format!("{what}: Snowflake's storage answered {status}"))
            .with_help("allow the hosts that SYSTEM$ALLOWLIST() lists")
            .because(Cause::Passing)),
    }
}
