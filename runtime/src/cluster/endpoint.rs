//! Lists and watches of one collection as frames, with a deadline on every wait.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, header};
use http_body_util::BodyExt;
use kube::{client::Body, core::Status};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Scope, Transport,
    decode::{self, Malformed},
    frames::{FrameError, Framer, Items},
    redact,
    scope::collection_path,
    transport::{REPLY_DEADLINE, refusal},
};
use crate::source::SourceError;

/// A healthy watch gets a bookmark every minute.
const SILENCE_DEADLINE: Duration = Duration::from_secs(90);
/// A server sends a streaming list object by object, and waking for each costs more than decoding it. So when two
/// chunks in a row took this long to come, the reader pauses and lets the socket gather more. One alone proves
/// nothing: it may be a large read from a socket that is full.
const SERVER_IS_SLOWER: Duration = Duration::from_micros(30);
const GATHERING: Duration = Duration::from_millis(4);

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) transport: Transport,
    pub(super) scope: Arc<Scope>,
    pub(super) namespace: Option<String>,
    /// Narrows the collection to one object.
    pub(super) name: Option<String>,
    pub(super) metadata_only: bool,
    pub(super) size_limit: usize,
}

/// Why a request gave no frames, or no more.
pub(super) enum Trouble {
    Status(Box<Status>),
    Transport(String),
    Silent,
    Frame(FrameError),
}

/// Whether the same request would be refused again.
pub(super) fn is_lasting(status: &Status) -> bool {
    (400..500).contains(&status.code) && !matches!(status.code, 408 | 429)
}

impl From<Malformed> for Trouble {
    fn from(_: Malformed) -> Self {
        Self::Frame(FrameError::Malformed)
    }
}

impl Endpoint {
    pub(super) async fn open<F>(
        &self,
        parameters: &[(&str, &str)],
        framer: F,
    ) -> Result<Reader<F>, Trouble> {
        let watch = parameters.contains(&("watch", "true"));
        let accept = match (self.metadata_only, watch) {
            (false, _) => "application/json",
            (true, true) => {
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
            }
            (true, false) => {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
        };
        let mut request = Request::get(self.url(parameters)).header(header::ACCEPT, accept);
        if watch {
            // kube's decompression stops after the first event of a compressed watch.
            request = request.header(header::ACCEPT_ENCODING, "identity");
        }
        let request = request
            .body(Body::empty())
            .map_err(|error| Trouble::Transport(error.to_string()))?;
        let exchange = async {
            let response = self
                .transport
                .send(request)
                .await
                .map_err(|error| Trouble::Transport(redact::describe(&error)))?;
            if response.status().is_success() {
                return Ok(Reader {
                    body: response.into_body(),
                    chunk: Bytes::new(),
                    framer,
                    bulk: false,
                    waited: false,
                });
            }
            let wait = response
                .headers()
                .get(header::RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            let mut status = refusal(response).await;
            if let Some(seconds) = wait {
                status.details = serde_json::from_value(
                    serde_json::json!({"retryAfterSeconds": u32::max(seconds, 1)}),
                )
                .ok();
            }
            Err(Trouble::Status(status.boxed()))
        };
        timeout(REPLY_DEADLINE, exchange)
            .await
            .unwrap_or(Err(Trouble::Silent))
    }

    fn url(&self, parameters: &[(&str, &str)]) -> String {
        let escaped = |name: &String| {
            name.replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=")
        };
        let by_name = self
            .name
            .as_ref()
            .map(|name| format!("metadata.name={}", escaped(name)));
        let fields = [self.scope.fields.clone(), by_name.unwrap_or_default()];
        let fields = fields
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(",");
        let labels = self.scope.labels.to_string();
        let pairs = parameters
            .iter()
            .copied()
            .chain([("labelSelector", &*labels), ("fieldSelector", &*fields)]);
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs.filter(|pair| !pair.1.is_empty()))
            .finish();
        format!(
            "{}?{query}",
            collection_path(&self.scope.resource, self.namespace.as_deref())
        )
    }

    /// A consistent list. It never asks for version 0, which a lagging replica may answer from the past.
    pub(super) fn pages(&self) -> Pages {
        Pages {
            endpoint: self.clone(),
            page: None,
            token: String::new(),
        }
    }

    /// The version of the whole store, from a consistent list of one item.
    pub(super) async fn current_version(&self) -> Result<String, Trouble> {
        // Without selectors, or the server might scan the collection for one match.
        let scope = Arc::new(Scope {
            labels: Default::default(),
            fields: String::new(),
            ..Scope::clone(&self.scope)
        });
        // An account may be allowed only a list that names its object.
        let scope = if self.scope.fields.contains("metadata.name=") {
            self.scope.clone()
        } else {
            scope
        };
        let endpoint = Self {
            scope,
            metadata_only: true,
            ..self.clone()
        };
        let mut page = endpoint
            .open(&[("limit", "1")], Items::new(self.size_limit))
            .await?;
        while page.next().await?.is_some() {}
        Ok(decode::list_end(page.framer.envelope())?.0)
    }

    /// Says what failed, and what the informer should do.
    pub(super) fn error(&self, verb: &str, trouble: Trouble) -> SourceError {
        let place = self
            .namespace
            .as_ref()
            .map(|name| format!(" in namespace {name}"))
            .unwrap_or_default();
        let say = |cause: &str| format!("cannot {verb} {}{place}: {cause}", self.scope.name());
        match trouble {
            Trouble::Transport(cause) => SourceError::retry(say(&cause)),
            Trouble::Silent => SourceError::retry(say("the server went silent")),
            // A resumed watch would meet the same bytes again, even after the object is mended.
            Trouble::Frame(FrameError::Malformed) => {
                SourceError::relist(say("the reply is cut short or malformed"))
            }
            Trouble::Frame(FrameError::TooLarge) => SourceError::refused(say(&format!(
                "an object is larger than the limit of {} bytes; shrink it or raise `Watch::size_limit`",
                self.size_limit
            ))),
            Trouble::Status(status) => {
                let cause = redact::status(&status);
                let error = match status.code {
                    410 => SourceError::relist(say(&cause)),
                    404 => SourceError::refused(say(&format!("{cause}; is its CRD installed?"))),
                    403 => SourceError::refused(say(&format!(
                        "{cause}; grant the verbs list and watch"
                    ))),
                    _ if is_lasting(&status) => SourceError::refused(say(&cause)),
                    _ => SourceError::retry(say(&cause)),
                };
                error.not_before(Duration::from_secs(
                    status.details.map_or(0, |d| d.retry_after_seconds).into(),
                ))
            }
        }
    }
}

pub(super) struct Reader<F> {
    body: Body,
    chunk: Bytes,
    pub(super) framer: F,
    /// Set while throughput matters more than latency.
    pub(super) bulk: bool,
    /// Whether the last chunk was slow to come.
    waited: bool,
}

impl<F: Framer> Reader<F> {
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Trouble> {
        loop {
            if let Some(frame) = self.framer.next(&mut self.chunk).map_err(Trouble::Frame)? {
                return Ok(Some(frame));
            }
            let asked = Instant::now();
            match timeout(SILENCE_DEADLINE, self.body.frame())
                .await
                .map_err(|_| Trouble::Silent)?
            {
                Some(Ok(frame)) => self.chunk = frame.into_data().unwrap_or_default(),
                Some(Err(error)) => return Err(Trouble::Transport(redact::describe(&error))),
                None => return Ok(None),
            }
            let waited = self.bulk && asked.elapsed() > SERVER_IS_SLOWER;
            if std::mem::replace(&mut self.waited, waited) && waited {
                self.waited = false;
                sleep(GATHERING).await;
            }
        }
    }
}

pub(super) struct Pages {
    pub(super) endpoint: Endpoint,
    page: Option<Reader<Items>>,
    token: String,
}

pub(super) enum Listed {
    Item(Bytes),
    End { version: String },
}

impl Pages {
    pub(super) async fn next(&mut self) -> Result<Listed, Trouble> {
        loop {
            let page = match &mut self.page {
                Some(page) => page,
                none => {
                    let (parameters, framer) = (
                        [("limit", "500"), ("continue", &self.token)],
                        Items::new(self.endpoint.size_limit),
                    );
                    none.insert(self.endpoint.open(&parameters, framer).await?)
                }
            };
            if let Some(item) = page.next().await? {
                return Ok(Listed::Item(item));
            }
            let (version, token) = decode::list_end(page.framer.envelope())?;
            if token.is_empty() {
                return Ok(Listed::End { version });
            }
            if token == self.token {
                return Err(Malformed.into());
            }
            (self.page, self.token) = (None, token);
        }
    }
}
