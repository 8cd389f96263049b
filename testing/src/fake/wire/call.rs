//! A request, taken apart into the terms of the API.

use std::{fmt::Display, pin::pin, str::FromStr};

use bytes::Buf;
use http::{Method, header};
use http_body_util::BodyExt;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{json_as_yaml, protobuf};
use crate::fake::{
    base::{Failure, yaml},
    kinds::{Kind, Verbs},
    server::User,
    storage::{Scope, Selector},
};

const MAX_BODY_BYTES: usize = 3 << 20;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    #[default]
    Unknown,
}

impl Verb {
    pub(super) fn is_served_for(self, kind: &Kind) -> bool {
        match kind.verbs {
            Verbs::All => {
                self != Self::DeleteCollection || kind.strategy.allows_delete_collection()
            }
            Verbs::CreateOnly => self == Self::Create,
            Verbs::ReadOnly => matches!(self, Self::Get | Self::List),
        }
    }

    /// As RBAC rules and the request log spell it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
            Self::Unknown => "unknown",
        }
    }
}

/// A request that has been read to its end. The parts that its path does not have are empty.
///
/// Reading never fails. A body that is too large or broken is refused only when a handler asks for
/// it.
#[derive(Default)]
pub(crate) struct Call {
    pub(crate) verb: Verb,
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
    pub(crate) user: Option<User>,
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
        // Too large a body is still read to its end, or the client would see a broken pipe and not
        // the refusal.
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
        let segments = head
            .uri
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty())
            .map(|segment| percent_decode_str(segment).decode_utf8_lossy().into());
        let uri = head.uri.path_and_query().map_or("/", |uri| uri.as_str());
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let media_type = header(header::CONTENT_TYPE).split(';').next();
        let mut call = Self {
            uri: uri.into(),
            segments: segments.collect(),
            accept: header(header::ACCEPT).into(),
            content_type: media_type.unwrap_or_default().trim().into(),
            user_agent: header(header::USER_AGENT).into(),
            query: query.into_owned().collect(),
            ..Self::default()
        };
        if let Some(user) = head.headers.get("impersonate-user") {
            let text =
                |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
            let groups = head
                .headers
                .get_all("impersonate-group")
                .iter()
                .map(text)
                .collect();
            call.impersonate(&text(user), groups);
        }
        call.find_resource();
        let collection = call.name.is_empty() && !call.plural.is_empty();
        call.verb = match head.method {
            Method::GET if collection && call.flag("watch") => Verb::Watch,
            Method::GET if collection => Verb::List,
            Method::GET => Verb::Get,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE if collection => Verb::DeleteCollection,
            Method::DELETE => Verb::Delete,
            _ => Verb::Unknown,
        };
        call
    }

    fn find_resource(&mut self) {
        let segments: Vec<_> = self.segments.iter().map(String::as_str).collect();
        let rest = match segments.as_slice() {
            ["api", version, rest @ ..] => {
                self.version = (*version).into();
                rest
            }
            ["apis", group, version, rest @ ..] => {
                self.group = (*group).into();
                self.version = (*version).into();
                rest
            }
            _ => return,
        };
        let rest = match rest {
            // These are subresources of the Namespace, not resources in it.
            ["namespaces", _, "status" | "finalize"] => rest,
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => {
                self.namespace = (*namespace).into();
                rest
            }
            _ => rest,
        };
        self.plural = rest.first().copied().unwrap_or_default().into();
        self.name = rest.get(1).copied().unwrap_or_default().into();
        self.subresource = rest.get(2..).unwrap_or_default().join("/");
    }

    /// Makes it a request of `user`. As in the header, an empty name impersonates nobody.
    pub(crate) fn impersonate(&mut self, user: &str, groups: Vec<String>) {
        self.user = (!user.is_empty()).then(|| User::impersonated(user, groups));
    }

    pub(super) fn scope(&self) -> Scope<'_> {
        match self.namespace.as_str() {
            "" => Scope::All,
            namespace => Scope::Namespace(namespace),
        }
    }

    pub(super) fn selector(&self, kind: &Kind) -> Result<Selector, Failure> {
        let labels = self.param("labelSelector");
        let fields = self.param("fieldSelector");
        Selector::parse(kind, self.scope(), labels, fields)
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
        self.verb == Verb::Patch && self.content_type == "application/apply-patch+yaml"
    }

    pub(super) fn has_body(&self) -> bool {
        !self.body.is_empty() || self.body_failure.is_some()
    }

    fn bytes(&self) -> Result<&[u8], Failure> {
        match &self.body_failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(&self.body),
        }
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
        yaml::parse(text).map_err(|yaml::SyntaxError { line, message }| {
            Failure::new(400, format!("malformed YAML, line {line}: {message}"))
        })
    }

    /// The body of anything but a patch.
    pub(super) fn object(&self) -> Result<Value, Failure> {
        match self.content_type.as_str() {
            "" | "application/json" => self.json(),
            "application/yaml" => self.yaml(),
            trimtab_protobuf::MEDIA_TYPE => protobuf::read(self.bytes()?),
            other => Err(Failure::new(
                415,
                format!("the fake API server reads JSON, YAML and protobuf, but not {other}"),
            )),
        }
    }
}
