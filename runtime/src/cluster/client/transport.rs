//! Sends requests and counts them. It bypasses `kube`'s own decoding, which logs a body that it
//! cannot read.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, header};
use http_body_util::{BodyExt, Limited};
use kube::{Client, client::Body, core::Status};
use prometheus::{IntCounterVec, Registry};

use crate::{
    error::{Error, ErrorKind, truncated},
    metrics::Group,
    recent::Recent,
};

/// The server gives up on a request after a minute, and `kube` never does.
pub(crate) const REPLY_DEADLINE: Duration = Duration::from_secs(65);

const LARGEST_REFUSAL: usize = 4 << 20;
const REMEMBERED_WARNINGS: usize = 1024;
const LONGEST_WARNING: usize = 4096;

/// Marks a request of the leader election, which never waits behind the others.
#[derive(Clone, Copy)]
pub(crate) struct ForElection;

/// The way to the API server, which every request takes. Clones are handles to the same one.
#[derive(Clone)]
pub(crate) struct Transport {
    /// `None` in a manager without a cluster.
    client: Option<Client>,
    host: Arc<str>,
    requests: IntCounterVec,
    logged_warnings: Arc<Recent>,
}

impl Transport {
    pub(crate) fn new(client: Option<Client>, host: &str, registry: &Registry) -> Self {
        let mut group = Group::new(&[]);
        let help = "Requests to the API server.";
        let requests = group.counter_vec(
            "rest_client_requests_total",
            help,
            &["code", "method", "host"],
        );
        group
            .register(registry, "the client", || {})
            .expect("each transport has a new registry");
        Self {
            client,
            host: host.into(),
            requests,
            logged_warnings: Arc::new(Recent::new(REMEMBERED_WARNINGS)),
        }
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.client.is_some()
    }

    pub(crate) fn default_namespace(&self) -> &str {
        self.client
            .as_ref()
            .map_or("default", Client::default_namespace)
    }

    pub(crate) async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let Some(client) = &self.client else {
            let error = Error::config("this manager was built without a cluster");
            return Err(kube::Error::Service(error.into()));
        };
        let method = request.method().clone();
        let response = client.send(request).await;
        let status = response.as_ref().map(Response::status);
        let code = status.as_ref().map_or("<error>", |status| status.as_str());
        self.requests
            .with_label_values(&[code, method.as_str(), &self.host])
            .inc();
        if let Ok(response) = &response {
            self.log_warnings(response.headers());
        }
        response
    }

    fn log_warnings(&self, headers: &HeaderMap) {
        for value in headers.get_all(header::WARNING) {
            if self.logged_warnings.insert(value.as_bytes()) {
                let text = warning_text(&String::from_utf8_lossy(value.as_bytes()));
                let warning = truncated(&text, LONGEST_WARNING);
                tracing::warn!(warning, "the API server sent a warning");
            }
        }
    }
}

/// The header reads `299 - "text"`, with quotes and backslashes escaped as in JSON.
fn warning_text(header: &str) -> String {
    let quoted = header.trim_start_matches("299 - ");
    serde_json::from_str(quoted).unwrap_or_else(|_| header.to_owned())
}

pub(crate) async fn in_time<T>(exchange: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    match tokio::time::timeout(REPLY_DEADLINE, exchange).await {
        Ok(result) => result,
        Err(_) => {
            let error = Error::new(ErrorKind::Api, "the server did not answer in time");
            Err(kube::Error::Service(error.into()))
        }
    }
}

pub(crate) async fn read_body(body: Body, limit: usize) -> kube::Result<Bytes> {
    let collected = Limited::new(body, limit).collect().await;
    Ok(collected.map_err(kube::Error::Service)?.to_bytes())
}

/// The Status of a reply that is no success.
pub(crate) async fn refusal(response: Response<Body>) -> Status {
    let code = response.status();
    let body = read_body(response.into_body(), LARGEST_REFUSAL)
        .await
        .unwrap_or_default();
    let status = serde_json::from_slice(&body).unwrap_or_else(|_| {
        // A proxy, or a server that lacks the CRD, sends plain text.
        let text = String::from_utf8_lossy(&body);
        Status::failure(
            truncated(text.trim(), 200),
            code.canonical_reason().unwrap_or_default(),
        )
    });
    status.with_code(code.as_u16())
}
