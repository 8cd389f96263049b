//! The requests that list and watch one collection, and what their failures mean to an informer.

use std::{sync::Arc, time::Duration};

use http::{Request, header};
use kube::client::Body;
use tokio::time::timeout;

use super::{
    error::{FrameError, ReadError, is_lasting},
    formats::{Format, Formats},
};
use crate::{
    cluster::{
        api::{Key, Scope, collection_path, name_selector},
        client::{ListSlot, REPLY_DEADLINE, Transport, redact, refusal},
    },
    source::SourceError,
};

/// The objects of one resource that match a scope's selectors, in one namespace or in all.
#[derive(Clone)]
pub(crate) struct Collection {
    pub(crate) transport: Transport,
    pub(crate) scope: Arc<Scope>,
    pub(crate) namespace: Option<String>,
    /// Narrows the collection to one object.
    pub(crate) name: Option<String>,
    pub(crate) metadata_only: bool,
    /// The most bytes of one object.
    pub(crate) size_limit: usize,
    pub(crate) formats: Arc<Formats>,
}

/// The body of a list or a watch that the server has accepted.
pub(super) struct Opened {
    pub(super) body: Body,
    pub(super) format: Format,
    pub(super) slot: ListSlot,
}

impl Collection {
    /// The part of this that `key` stands for: one object, or one namespace.
    pub(crate) fn narrowed_to(&self, key: &Key) -> Self {
        Self {
            namespace: key.namespace().map(str::to_owned),
            name: (!key.is_collection()).then(|| key.name().to_owned()),
            ..self.clone()
        }
    }

    pub(crate) fn without_selectors(&self) -> Self {
        Self {
            scope: Arc::new(self.scope.without_selectors()),
            ..self.clone()
        }
    }

    pub(super) async fn list(&self, parameters: &[(&str, &str)]) -> Result<Opened, ReadError> {
        let request = Request::get(self.url(parameters));
        let slot = self.transport.list_slot().await;
        self.open(request, "PartialObjectMetadataList", slot).await
    }

    pub(super) async fn watch(
        &self,
        parameters: &[(&str, &str)],
        slot: ListSlot,
    ) -> Result<Opened, ReadError> {
        let parameters = [
            &[("watch", "true"), ("allowWatchBookmarks", "true")],
            parameters,
        ]
        .concat();
        let request = Request::get(self.url(&parameters))
            // kube's decompression stops after the first event of a compressed watch.
            .header(header::ACCEPT_ENCODING, "identity");
        self.open(request, "PartialObjectMetadata", slot).await
    }

    /// `partial` is the kind to ask for if only metadata is wanted.
    async fn open(
        &self,
        request: http::request::Builder,
        partial: &str,
        slot: ListSlot,
    ) -> Result<Opened, ReadError> {
        let format = self.formats.preferred(self.metadata_only);
        let request = request
            .header(
                header::ACCEPT,
                format.accept(self.metadata_only.then_some(partial)),
            )
            .body(Body::empty())
            .map_err(|error| ReadError::Transport(error.to_string()))?;
        let exchange = async {
            match self.transport.send(request).await {
                Ok(response) if response.status().is_success() => Ok(Opened {
                    format: self.formats.of_reply(format, response.headers()),
                    body: response.into_body(),
                    slot,
                }),
                Ok(response) => Err(ReadError::Refused(refusal(response).await.boxed())),
                Err(error) => Err(ReadError::Transport(redact::describe(&error))),
            }
        };
        timeout(REPLY_DEADLINE, exchange)
            .await
            .unwrap_or(Err(ReadError::Silent))
    }

    /// Parameters without a value are left out.
    fn url(&self, parameters: &[(&str, &str)]) -> String {
        let labels = self.scope.labels.to_string();
        let fields = self.field_selector();
        let selectors = [("labelSelector", &*labels), ("fieldSelector", &*fields)];
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (name, value) in parameters.iter().chain(&selectors) {
            if !value.is_empty() {
                query.append_pair(name, value);
            }
        }
        let path = collection_path(&self.scope.resource, self.namespace.as_deref());
        format!("{path}?{}", query.finish())
    }

    fn field_selector(&self) -> String {
        let mut selector = self.scope.fields.clone();
        if let Some(name) = &self.name {
            if !selector.is_empty() {
                selector.push(',');
            }
            selector += &name_selector(name);
        }
        selector
    }

    /// Says what failed, and what the informer should do. If protobuf is to blame, later requests
    /// ask for JSON.
    pub(crate) fn error(&self, verb: &str, error: ReadError) -> SourceError {
        let place = match &self.namespace {
            Some(namespace) => format!(" in namespace {namespace}"),
            None => String::new(),
        };
        let say = |cause: &str| format!("cannot {verb} {}{place}: {cause}", self.scope.name());
        let fall_back = |cause: &str| {
            self.formats.give_up_protobuf();
            SourceError::retry(say(&format!("{cause}; asking for JSON from now on")))
        };
        match error {
            ReadError::Frame(FrameError::Protobuf(error)) => fall_back(&error.to_string()),
            ReadError::Frame(FrameError::UnknownFields) => {
                fall_back("the protobuf has fields of a newer Kubernetes release")
            }
            ReadError::Transport(cause) => SourceError::retry(say(&cause)),
            ReadError::Silent => SourceError::retry(say("the server went silent")),
            // A resumed watch would meet the same bytes again, even after the object is fixed.
            ReadError::Frame(FrameError::Malformed) => {
                SourceError::relist(say("the reply is cut short or malformed"))
            }
            ReadError::Frame(FrameError::NoResourceVersion) => SourceError::refused(say(
                "the list has no `metadata.resourceVersion`, so it cannot be watched; \
                 read this kind with a client, or poll it",
            )),
            ReadError::Frame(FrameError::TooLarge) => SourceError::refused(say(&format!(
                "an object is larger than the limit of {} bytes; \
                 shrink it or raise `Watch::size_limit`",
                self.size_limit
            ))),
            ReadError::Refused(status) => {
                let cause = redact::status(&status);
                let error = match status.code {
                    410 => SourceError::relist(say(&cause)),
                    // The first request for a new CRD gets one, while its watch cache starts.
                    429 => SourceError::retry(say(&cause)).usual(),
                    404 => SourceError::refused(say(&format!("{cause}; is its CRD installed?")))
                        .missing(),
                    403 => SourceError::refused(say(&format!(
                        "{cause}; grant the verbs list and watch"
                    ))),
                    _ if is_lasting(&status) => SourceError::refused(say(&cause)),
                    _ => SourceError::retry(say(&cause)),
                };
                let seconds = status
                    .details
                    .map_or(0, |details| details.retry_after_seconds);
                error.not_before(Duration::from_secs(seconds.into()))
            }
        }
    }
}
