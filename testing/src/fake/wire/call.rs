//! A request, taken apart into the terms of the API.

use std::{fmt::Display, pin::pin, str::FromStr};

use bytes::Buf;
use http::{HeaderValue, Method, header};
use http_body_util::BodyExt;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::json_as_yaml;
use crate::fake::{failure::Failure, yaml};

const MAX_BODY_BYTES: usize = 3 << 20;

#[derive(Default)]
pub(crate) struct Call {
    pub(crate) verb: &'static str,
    pub(crate) uri: String,
    pub(crate) segments: Vec<String>,
    pub(crate) group: String,
    pub(crate) version: String,
    /// Empty unless the path names a resource.
    pub(crate) plural: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) subresource: String,
    /// Whom it impersonates, if anyone.
    pub(crate) user: String,
    pub(super) accept: String,
    pub(super) content_type: String,
    pub(super) user_agent: String,
    query: Vec<(String, String)>,
    body: Vec<u8>,
    body_failure: Option<Failure>,
}

impl Call {
    pub(crate) async fn read<B: http_body::Body<Error: Display>>(
        request: http::Request<B>,
    ) -> Self {
        let (head, body) = request.into_parts();
        let mut call = Self::from_head(&head);
        let mut body = pin!(body);
        // Too large a body is still read to its end, or the client would see a broken pipe and not the refusal.
        while let Some(frame) = body.frame().await {
            match frame.map(http_body::Frame::into_data) {
                Ok(Ok(data)) if call.body.len() + data.remaining() > MAX_BODY_BYTES => {
                    let message = format!("Request entity too large: limit is {MAX_BODY_BYTES}");
                    call.body_failure = Some(Failure::new(413, message));
                }
                Ok(Ok(data)) => bytes::BufMut::put(&mut call.body, data),
                Ok(Err(_trailers)) => {}
                Err(error) => {
                    call.body_failure = Some(Failure::new(
                        400,
                        format!("cannot read the request body: {error}"),
                    ));
                    break;
                }
            }
        }
        call
    }

    fn from_head(head: &http::request::Parts) -> Self {
        let header = |name| {
            head.headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let lossy = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let segments = head
            .uri
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty());
        let mut call = Self {
            uri: head
                .uri
                .path_and_query()
                .map_or("/", |uri| uri.as_str())
                .into(),
            segments: segments
                .map(|segment| percent_decode_str(segment).decode_utf8_lossy().into())
                .collect(),
            user: head
                .headers
                .get("impersonate-user")
                .map(lossy)
                .unwrap_or_default(),
            accept: header(header::ACCEPT).into(),
            content_type: header(header::CONTENT_TYPE)
                .split(';')
                .next()
                .unwrap_or_default()
                .trim()
                .into(),
            user_agent: header(header::USER_AGENT).into(),
            query: form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
                .into_owned()
                .collect(),
            ..Self::default()
        };
        call.find_resource();
        let collection = call.name.is_empty() && !call.plural.is_empty();
        call.verb = match head.method {
            Method::GET if collection && call.flag("watch") => "watch",
            Method::GET if collection => "list",
            Method::GET => "get",
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if collection => "deletecollection",
            Method::DELETE => "delete",
            _ => "unknown",
        };
        call
    }

    fn find_resource(&mut self) {
        let segments: Vec<_> = self.segments.iter().map(String::as_str).collect();
        let (group, version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        (self.group, self.version, self.namespace) =
            (group.into(), version.into(), namespace.into());
        self.plural = rest.first().copied().unwrap_or_default().into();
        self.name = rest.get(1).copied().unwrap_or_default().into();
        self.subresource = rest.get(2..).unwrap_or_default().join("/");
    }

    /// A query parameter, or `""`.
    pub(super) fn param(&self, name: &str) -> &str {
        self.query
            .iter()
            .find(|(key, _)| key == name)
            .map_or("", |(_, value)| value)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        !matches!(self.param(name), "" | "0" | "false" | "False")
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Failure> {
        match self.param(name) {
            "" => Ok(None),
            text => text
                .parse()
                .map(Some)
                .map_err(|_| Failure::new(400, format!("invalid {name}: {text:?}"))),
        }
    }

    pub(super) fn is_apply(&self) -> bool {
        self.verb == "patch" && self.content_type == "application/apply-patch+yaml"
    }

    pub(super) fn has_body(&self) -> bool {
        !self.body.is_empty() || self.body_failure.is_some()
    }

    fn bytes(&self) -> Result<&[u8], Failure> {
        self.body_failure.clone().map_or(Ok(&self.body), Err)
    }

    pub(super) fn json(&self) -> Result<Value, Failure> {
        serde_json::from_slice(self.bytes()?)
            .map_err(|error| Failure::new(400, format!("malformed JSON: {error}")))
    }

    pub(super) fn yaml(&self) -> Result<Value, Failure> {
        let text = str::from_utf8(self.bytes()?).map_err(|error| Failure::new(400, error))?;
        // What clients label as YAML is nearly always JSON, which parses much faster as such.
        if let Ok(value) = self.json() {
            let reread = json_as_yaml::reread(text)?;
            if reread == text {
                return Ok(value);
            }
            return serde_json::from_str(&reread).map_err(|error| Failure::new(400, error));
        }
        yaml::parse(text)
            .map_err(|(line, why)| Failure::new(400, format!("malformed YAML, line {line}: {why}")))
    }

    /// The body of anything but a patch.
    pub(super) fn object(&self) -> Result<Value, Failure> {
        match self.content_type.as_str() {
            "" | "application/json" => self.json(),
            "application/yaml" => self.yaml(),
            other => {
                let hint = if other.contains("protobuf") {
                    "; with kubectl, use `create -f` or `apply -f`"
                } else {
                    ""
                };
                Err(Failure::new(
                    415,
                    format!("the fake API server reads JSON and YAML, but not {other}{hint}"),
                ))
            }
        }
    }
}
