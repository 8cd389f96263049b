//! Sends requests within the client's budget, and counts them. It bypasses `kube`'s own decoding,
//! which logs a body that it cannot read.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Limited};
use kube::{Client, client::Body, core::Status};
use prometheus::{IntCounterVec, Registry};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::{
    credentials::Refusals,
    decode::decode_status,
    list_slots::{ListSlot, ListSlots},
    throttle::Throttle,
};
use crate::{
    error::{Error, ErrorKind, truncated},
    metrics::Group,
    recent::Recent,
};

/// The server gives up on a request after a minute, and `kube` never does.
pub(crate) const REPLY_DEADLINE: Duration = Duration::from_secs(65);

/// How long a request waits for a server that is throttling.
const THROTTLING_PATIENCE: Duration = Duration::from_secs(45);

const LARGEST_REFUSAL: usize = 4 << 20;
const REMEMBERED_WARNINGS: usize = 1024;
const LONGEST_WARNING: usize = 4096;

/// Marks a request of the leader election, which never waits behind the others.
#[derive(Clone, Copy)]
pub(crate) struct ForElection;

/// Marks a request whose reply must begin within [`REPLY_DEADLINE`] of each sending.
#[derive(Clone, Copy)]
pub(super) struct HasDeadline;

/// The way to the API server, which every request takes. Clones are handles to the same one.
#[derive(Clone)]
pub(crate) struct Transport {
    /// `None` in a manager without a cluster.
    client: Option<Client>,
    host: Arc<str>,
    requests: IntCounterVec,
    logged_warnings: Arc<Recent>,
    throttle: Arc<Throttle>,
    list_slots: Arc<ListSlots>,
    pub(crate) refusals: Arc<Refusals>,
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
        let throttle = Arc::new(Throttle::new(&mut group));
        group
            .register(registry, "the client", || {})
            .expect("each transport has a new registry");
        Self {
            client,
            host: host.into(),
            requests,
            logged_warnings: Arc::new(Recent::new(REMEMBERED_WARNINGS)),
            throttle,
            list_slots: Arc::default(),
            refusals: Arc::default(),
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

    /// Whether the server has throttled this client a moment ago.
    pub(crate) fn is_throttled(&self) -> bool {
        self.throttle.is_active()
    }

    /// Waits until the server's current `Retry-After` is over.
    pub(crate) async fn hold_over(&self) {
        self.throttle.hold_over().await;
    }

    pub(crate) async fn list_slot(&self) -> ListSlot {
        self.list_slots.take().await
    }

    pub(crate) async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        self.when_admitted(request, |request| self.send_now(request))
            .await
    }

    /// Calls `send` when the throttle allows, and again after each 429 with which the server has
    /// shed the request unread.
    pub(crate) async fn when_admitted<F>(
        &self,
        mut request: Request<Body>,
        send: impl Fn(Request<Body>) -> F,
    ) -> kube::Result<Response<Body>>
    where
        F: Future<Output = kube::Result<Response<Body>>>,
    {
        if is_proxied(request.uri()) {
            return send(request).await;
        }
        if request.extensions().get::<ForElection>().is_some() {
            let (response, wait) = check_for_throttling(send(request).await?).await?;
            if let Some(wait) = wait {
                self.throttle.election_refused(wait);
            }
            return Ok(response);
        }
        let deadline = Instant::now() + THROTTLING_PATIENCE;
        let mut last_refusal = None;
        while let Ok(_admission) = timeout_at(deadline, self.throttle.admit()).await {
            let (head, body) = request.into_parts();
            let copy = body
                .try_clone()
                .map(|body| Request::from_parts(head.clone(), body));
            let response = send(Request::from_parts(head, body)).await?;
            let (response, wait) = check_for_throttling(response).await?;
            let Some(wait) = wait else {
                return Ok(response);
            };
            self.throttle.refused(wait);
            let Some(copy) = copy else {
                return Ok(response);
            };
            request = copy;
            last_refusal = Some(response);
        }
        last_refusal.ok_or_else(|| {
            let message = "the API server is throttling this client, so the request was not sent";
            kube::Error::Service(Error::new(ErrorKind::Api, message).into())
        })
    }

    /// Bypasses the throttle, so it is only for [`when_admitted`](Self::when_admitted) to call.
    pub(crate) async fn send_now(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let Some(client) = &self.client else {
            let error = Error::config("this manager was built without a cluster");
            return Err(kube::Error::Service(error.into()));
        };
        let method = request.method().clone();
        let for_election = request.extensions().get::<ForElection>().is_some();
        let is_proxied = is_proxied(request.uri());
        let response = match request.extensions().get() {
            Some(HasDeadline) => in_time(client.send(request)).await,
            None => client.send(request).await,
        };
        if !is_proxied {
            self.refusals.record(for_election, &response);
        }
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

/// Whether a pod, a Service or a node answers this. Its 429 or 401 says nothing of the API server.
pub(super) fn is_proxied(uri: &Uri) -> bool {
    let Some(path) = uri.path().strip_prefix("/api/v1/") else {
        return false;
    };
    let segments: Vec<_> = path.split('/').collect();
    matches!(
        *segments,
        ["nodes", _, "proxy", ..] | ["namespaces", _, "pods" | "services", _, "proxy", ..]
    )
}

fn retry_after(headers: &HeaderMap) -> Option<u32> {
    let seconds: u32 = headers
        .get(header::RETRY_AFTER)?
        .to_str()
        .ok()?
        .parse()
        .ok()?;
    Some(seconds.max(1))
}

/// Gives the response back, with the wait that it asks of the whole client, if it does.
async fn check_for_throttling(
    response: Response<Body>,
) -> kube::Result<(Response<Body>, Option<Duration>)> {
    let is_too_many = response.status() == StatusCode::TOO_MANY_REQUESTS;
    let Some(seconds) = retry_after(response.headers()).filter(|_| is_too_many) else {
        return Ok((response, None));
    };
    let (head, body) = response.into_parts();
    let body = in_time(read_body(body, LARGEST_REFUSAL)).await?;
    let is_about_load = !decode_status(&body).is_some_and(|status| is_particular(&status));
    let wait = is_about_load.then(|| Duration::from_secs(seconds.into()));
    Ok((Response::from_parts(head, body.into()), wait))
}

/// Whether a 429 is about one kind whose watch cache is starting, about one eviction, or from an
/// admission webhook.
fn is_particular(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.message.contains("storage is (re)initializing")
        || status.message.starts_with("admission webhook")
        || causes.any(|cause| cause.reason == "DisruptionBudget")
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

/// The Status of a reply that is no success, with the wait that its `Retry-After` asks for.
pub(crate) async fn refusal(response: Response<Body>) -> Status {
    let code = response.status();
    let seconds = retry_after(response.headers());
    let body = read_body(response.into_body(), LARGEST_REFUSAL)
        .await
        .unwrap_or_default();
    let mut status = decode_status(&body).unwrap_or_else(|| {
        // A proxy, or a server that lacks the CRD, sends plain text.
        let text = String::from_utf8_lossy(&body);
        Status::failure(
            truncated(text.trim(), 200),
            code.canonical_reason().unwrap_or_default(),
        )
    });
    match (seconds, &mut status.details) {
        (Some(seconds), Some(details)) => details.retry_after_seconds = seconds,
        (Some(seconds), none) => {
            *none = serde_json::from_value(json!({"retryAfterSeconds": seconds})).ok();
        }
        (None, _) => {}
    }
    status.with_code(code.as_u16())
}
