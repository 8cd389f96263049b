//! A client that logs its requests and whose watches can lag, in front of either server.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use http::Method;
use http_body_util::{BodyStream, StreamBody};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// A lag that only [`Link::lag`] ends.
pub(crate) const HELD: Duration = Duration::MAX;

#[derive(Clone)]
pub(crate) struct Link {
    upstream: Client,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    requests: Vec<Exchange>,
    /// By the plural of the watched resource.
    lags: BTreeMap<String, Duration>,
    /// By the same plural. The body of each open watch holds a clone.
    watches: BTreeMap<String, Arc<()>>,
}

/// A request that has been answered. Watches are left out.
#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) code: u16,
}

impl Link {
    pub(crate) fn new(upstream: Client) -> Self {
        Self {
            upstream,
            state: Arc::default(),
        }
    }

    pub(crate) fn client(&self) -> Client {
        let link = self.clone();
        let send = move |request: http::Request<Body>| {
            let link = link.clone();
            async move {
                let (method, uri) = (request.method().clone(), request.uri().clone());
                let response = link.upstream.send(request).await?;
                let path = uri.path().to_owned();
                let mut watched = None;
                if uri
                    .query()
                    .is_some_and(|query| query.contains("watch=true"))
                {
                    watched = path.rsplit('/').next().map(str::to_owned);
                } else {
                    let code = response.status().as_u16();
                    link.state
                        .lock()
                        .requests
                        .push(Exchange { method, path, code });
                }
                let token = watched
                    .clone()
                    .map(|plural| link.state.lock().watches.entry(plural).or_default().clone());
                let delay = move |frame| {
                    let _open = &token;
                    let (link, watched) = (link.clone(), watched.clone());
                    async move {
                        if let Some(plural) = watched {
                            link.wait_out_lag(&plural).await;
                        }
                        frame
                    }
                };
                let response =
                    response.map(|body| StreamBody::new(BodyStream::new(body).then(delay)));
                Ok::<_, kube::Error>(response)
            }
        };
        Client::new(tower::service_fn(send), "default")
    }

    async fn wait_out_lag(&self, plural: &str) {
        let arrived = Instant::now();
        let lag = || {
            self.state
                .lock()
                .lags
                .get(plural)
                .copied()
                .unwrap_or_default()
        };
        while arrived.elapsed() < lag() {
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Holds each piece of this resource's watches for so long. It also applies to one that is held
    /// already.
    pub(crate) fn lag(&self, plural: &str, lag: Duration) {
        self.state.lock().lags.insert(plural.to_owned(), lag);
    }

    pub(crate) fn open_watches(&self, plural: &str) -> usize {
        let state = self.state.lock();
        state
            .watches
            .get(plural)
            .map_or(0, |token| Arc::strong_count(token) - 1)
    }

    pub(crate) fn requests(&self) -> Vec<Exchange> {
        self.state.lock().requests.clone()
    }

    /// Returns the requests so far, and forgets them.
    pub(crate) fn take(&self) -> Vec<Exchange> {
        std::mem::take(&mut self.state.lock().requests)
    }

    pub(crate) fn writes(&self) -> Vec<Exchange> {
        let mut requests = self.requests();
        requests.retain(|request| request.method != Method::GET);
        requests
    }

    /// How many requests were answered with this code.
    pub(crate) fn count(&self, code: u16) -> usize {
        let requests = self.requests();
        requests
            .iter()
            .filter(|request| request.code == code)
            .count()
    }
}
