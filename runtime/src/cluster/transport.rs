//! Sends requests and counts them. It bypasses `kube`'s own decoding, which logs a body that it cannot read.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Limited};
use kube::{Client, client::Body, core::Status};
use prometheus::{IntCounterVec, Registry};
use serde::de::DeserializeOwned;

use super::{decode, redact};
use crate::{
    error::{Error, ErrorKind, Result, truncated},
    metrics::Group,
};

/// Several times the largest object that an API server stores, even with every character escaped.
const LARGEST_REPLY: usize = 32 << 20;

/// The server gives up on a request after a minute, and `kube` never does.
pub(super) const REPLY_DEADLINE: Duration = Duration::from_secs(65);

#[derive(Clone)]
pub(crate) struct Transport {
    client: Option<Client>,
    host: Arc<str>,
    requests: IntCounterVec,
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
            return Err(kube::Error::Service(
                Error::config("this manager was built without a cluster").into(),
            ));
        };
        let method = request.method().clone();
        let response = client.send(request).await;
        let code = response.as_ref().map(Response::status);
        self.requests
            .with_label_values(&[
                code.as_ref().map_or("<error>", |code| code.as_str()),
                method.as_str(),
                &self.host,
            ])
            .inc();
        response
    }
}

/// One request about one object.
pub(crate) struct Call {
    /// Completes "cannot ...".
    what: String,
    method: Method,
    url: String,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Call {
    pub(crate) fn new(what: String, method: Method, url: String) -> Self {
        Self {
            what,
            method,
            url,
            content_type: "application/json",
            body: Vec::new(),
        }
    }

    pub(crate) fn json(self, body: &serde_json::Value) -> Self {
        Self {
            body: body.to_string().into_bytes(),
            ..self
        }
    }

    pub(crate) fn merge_patch(self, body: &serde_json::Value) -> Self {
        Self {
            content_type: "application/merge-patch+json",
            ..self.json(body)
        }
    }

    pub(crate) fn apply_patch(self, body: &serde_json::Value) -> Self {
        Self {
            content_type: "application/apply-patch+yaml",
            ..self.json(body)
        }
    }

    pub(crate) async fn run<
        T: DeserializeOwned,
        F: Future<Output = kube::Result<Response<Body>>>,
    >(
        self,
        send: impl FnOnce(Request<Body>) -> F,
    ) -> Result<T> {
        let request = Request::builder()
            .method(self.method)
            .uri(self.url)
            .header(header::CONTENT_TYPE, self.content_type);
        let exchange = async {
            let response = send(
                request
                    .body(self.body.into())
                    .map_err(kube::Error::HttpError)?,
            )
            .await?;
            if !response.status().is_success() {
                return Err(kube::Error::Api(refusal(response).await.boxed()));
            }
            read_body(response.into_body(), LARGEST_REPLY).await
        };
        let what = self.what;
        let body = in_time(exchange).await.map_err(|error| {
            let (kind, cause) = match &error {
                kube::Error::Api(status) if is_stale_write(status) => {
                    (ErrorKind::Conflict, redact::status(status))
                }
                kube::Error::Api(status) => (ErrorKind::Api, redact::status(status)),
                kube::Error::Service(ours) if ours.is::<Error>() => (
                    ours.downcast_ref().map_or(ErrorKind::Api, Error::kind),
                    ours.to_string(),
                ),
                other => (ErrorKind::Api, redact::describe(other)),
            };
            Error::new(kind, format!("cannot {what}: {cause}")).caused_by(error)
        })?;
        decode::typed(&String::from_utf8_lossy(&body)).map_err(|reason| {
            Error::new(
                ErrorKind::Undecodable,
                format!("cannot {what}: the reply is bad: {reason}"),
            )
        })
    }
}

pub(super) async fn in_time<T>(exchange: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let late = |_| {
        Err(kube::Error::Service(
            Error::new(ErrorKind::Api, "the server did not answer in time").into(),
        ))
    };
    tokio::time::timeout(REPLY_DEADLINE, exchange)
        .await
        .unwrap_or_else(late)
}

/// The HTTP code of a call that the server refused.
pub(crate) fn code(error: &Error) -> Option<u16> {
    redact::find_status(error).map(|status| status.code)
}

/// Whether a write lost to a newer one. A name that is taken, or a field that another manager owns, is no such case.
pub(crate) fn is_stale_write(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 409
        && status.reason == "Conflict"
        && !causes.any(|cause| cause.reason == "FieldManagerConflict")
}

pub(super) async fn read_body(body: Body, limit: usize) -> kube::Result<Bytes> {
    Ok(Limited::new(body, limit)
        .collect()
        .await
        .map_err(kube::Error::Service)?
        .to_bytes())
}

/// The Status of a reply that is no success. A proxy, or a server that lacks the CRD, sends plain text.
pub(super) async fn refusal(response: Response<Body>) -> Status {
    let code = response.status();
    let body = read_body(response.into_body(), 4 << 20)
        .await
        .unwrap_or_default();
    let plain = |_| {
        let reason = code.canonical_reason().unwrap_or_default();
        Status::failure(
            truncated(String::from_utf8_lossy(&body).trim(), 200),
            reason,
        )
    };
    serde_json::from_slice(&body)
        .unwrap_or_else(plain)
        .with_code(code.as_u16())
}
