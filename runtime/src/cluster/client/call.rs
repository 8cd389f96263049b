//! One request about one object, whose error says what was tried and holds no content.

use http::{Method, Request, Response, header};
use kube::{client::Body, core::Status};
use serde::de::DeserializeOwned;

use super::{
    apply_body::apply_body,
    decode::decode_json,
    redact,
    transport::{HasDeadline, in_time, read_body, refusal},
};
use crate::error::{Error, ErrorKind, Result};

/// Several times the largest object that an API server stores, even with every character escaped.
const LARGEST_REPLY: usize = 32 << 20;

/// Marks a request whose sender reads the server after a 409, so that no cache has to.
#[derive(Clone)]
pub(crate) struct RereadsAfterConflict;

pub(crate) struct Call {
    /// Completes "cannot ...".
    what: String,
    method: Method,
    url: String,
    content_type: &'static str,
    accept: Option<&'static str>,
    body: Vec<u8>,
    rereads_after_conflict: bool,
}

impl Call {
    pub(crate) fn new(what: String, method: Method, url: String) -> Self {
        Self {
            what,
            method,
            url,
            content_type: "application/json",
            accept: None,
            body: Vec::new(),
            rereads_after_conflict: false,
        }
    }

    /// Adds a query parameter.
    pub(crate) fn param(mut self, name: &str, value: &str) -> Self {
        let pair = form_urlencoded::Serializer::new(String::new())
            .append_pair(name, value)
            .finish();
        self.url
            .push(if self.url.contains('?') { '&' } else { '?' });
        self.url.push_str(&pair);
        self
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
            body: apply_body(body).into_bytes(),
            ..self
        }
    }

    pub(crate) fn json_patch(self, body: &serde_json::Value) -> Self {
        Self {
            content_type: "application/json-patch+json",
            ..self.json(body)
        }
    }

    /// For a list, whose items then have only their metadata.
    pub(crate) fn metadata_only(self) -> Self {
        Self {
            accept: Some(
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
            ),
            ..self
        }
    }

    /// See [`RereadsAfterConflict`].
    pub(crate) fn rereads_after_conflict(self) -> Self {
        Self {
            rereads_after_conflict: true,
            ..self
        }
    }

    pub(crate) async fn run<T, F>(self, send: impl FnOnce(Request<Body>) -> F) -> Result<T>
    where
        T: DeserializeOwned,
        F: Future<Output = kube::Result<Response<Body>>>,
    {
        let mut request = Request::builder()
            .method(self.method)
            .uri(self.url)
            .header(header::CONTENT_TYPE, self.content_type)
            .extension(HasDeadline);
        if let Some(accept) = self.accept {
            request = request.header(header::ACCEPT, accept);
        }
        if self.rereads_after_conflict {
            request = request.extension(RereadsAfterConflict);
        }
        let request = request.body(Body::from(self.body));
        let exchange = async {
            let response = send(request.map_err(kube::Error::HttpError)?).await?;
            let rest = async {
                if !response.status().is_success() {
                    return Err(kube::Error::Api(refusal(response).await.boxed()));
                }
                read_body(response.into_body(), LARGEST_REPLY).await
            };
            in_time(rest).await
        };
        let what = self.what;
        let reply = exchange.await.map_err(|error| failed(&what, error))?;
        decode_json(&String::from_utf8_lossy(&reply)).map_err(|reason| {
            let message = format!("cannot {what}: the reply does not decode: {reason}");
            Error::new(ErrorKind::Undecodable, message)
        })
    }
}

fn failed(what: &str, error: kube::Error) -> Error {
    let (kind, cause) = match &error {
        kube::Error::Api(status) if is_stale_write(status) => {
            (ErrorKind::Conflict, redact::status(status))
        }
        kube::Error::Api(status) => (ErrorKind::Api, redact::status(status)),
        // The fence and the deadline give errors of ours, whose kind is kept.
        kube::Error::Service(inner) if let Some(ours) = inner.downcast_ref::<Error>() => {
            (ours.kind(), ours.to_string())
        }
        other => (ErrorKind::Api, redact::describe(other)),
    };
    Error::new(kind, format!("cannot {what}: {cause}")).caused_by(redact::source(error.into()))
}

/// The HTTP code of a call that the server refused.
pub(crate) fn code(error: &Error) -> Option<u16> {
    redact::find_status(error).map(|status| status.code)
}

/// Whether a write lost to a newer one. A name that is taken, or a field that another manager
/// owns, is no such case.
pub(crate) fn is_stale_write(status: &Status) -> bool {
    status.code == 409 && status.reason == "Conflict" && !has_cause(status, "FieldManagerConflict")
}

/// Whether a creation was refused because its namespace is being deleted.
pub(crate) fn is_namespace_terminating(status: &Status) -> bool {
    status.code == 403 && has_cause(status, "NamespaceTerminating")
}

fn has_cause(status: &Status, reason: &str) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == reason)
}
