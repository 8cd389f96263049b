//! A reply, and the HTTP response that it becomes.

use std::{
    fmt, io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderValue, StatusCode, header};
use http_body::Frame;
use serde_json::Value;
use trimtab_protobuf::{MEDIA_TYPE, WATCH_MEDIA_TYPE};

use super::{Call, Verb, WatchId, protobuf, view::first_offer};
use crate::fake::{base::Failure, server::Server};

/// How long a real server waits for its cache to reach a `resourceVersion` before it gives up.
pub(super) const CATCH_UP: Duration = Duration::from_secs(3);

pub(crate) struct Reply {
    pub(crate) code: u16,
    pub(crate) content: Content,
    /// How long the server takes to send the body, or for an error to answer at all.
    pub(crate) delay: Duration,
    pub(crate) warnings: Vec<String>,
    content_type: &'static str,
    pub(crate) retry_after: Option<u64>,
}

pub(crate) enum Content {
    Whole(Bytes),
    /// The body is the events of this open watch.
    Watch(WatchId),
}

impl Reply {
    pub(super) fn new(code: u16, content: Content) -> Self {
        Self {
            code,
            content,
            delay: Duration::ZERO,
            warnings: Vec::new(),
            content_type: "application/json",
            retry_after: None,
        }
    }

    pub(super) fn bytes(code: u16, json: Vec<u8>) -> Self {
        Self::new(code, Content::Whole(json.into()))
    }

    pub(super) fn json(code: u16, value: &Value) -> Self {
        Self::bytes(code, format!("{value}\n").into())
    }

    pub(super) fn text(code: u16, text: &str) -> Self {
        Self {
            content_type: "text/plain; charset=utf-8",
            ..Self::bytes(code, text.into())
        }
    }

    pub(super) fn page_not_found() -> Self {
        Self::text(404, "404 page not found\n")
    }

    /// How API Priority and Fairness rejects a request.
    pub(crate) fn too_many_requests() -> Self {
        Self {
            retry_after: Some(1),
            ..Self::text(429, "Too many requests, please try again later.\n")
        }
    }

    /// A watch that is accepted, reports an error and ends.
    pub(crate) fn in_stream(failure: &Failure) -> Self {
        Self::new(200, Content::Whole(failure.to_error_event().into()))
    }

    /// Converts JSON to protobuf if the request prefers that, and its resource has it.
    pub(crate) fn in_format(mut self, server: &Server, call: &Call) -> Self {
        let kind = server.find(&call.group, &call.version, &call.plural);
        let offer = kind.and_then(|kind| first_offer(call, kind));
        if !offer.is_some_and(|offer| offer.is_protobuf) {
            return self;
        }
        match &mut self.content {
            Content::Watch(_) => self.content_type = WATCH_MEDIA_TYPE,
            Content::Whole(line) if call.verb == Verb::Watch && self.code == 200 => {
                *line = protobuf::event(line);
                self.content_type = WATCH_MEDIA_TYPE;
            }
            Content::Whole(json) => {
                if let Some(body) = protobuf::body(json) {
                    *json = body;
                    self.content_type = MEDIA_TYPE;
                }
            }
        }
        self
    }

    pub(super) fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub(crate) fn to_response(&self, body: ReplyBody) -> http::Response<ReplyBody> {
        let mut response = http::Response::new(body);
        *response.status_mut() =
            StatusCode::from_u16(self.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let headers = response.headers_mut();
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static(self.content_type),
        );
        if let Some(seconds) = self.retry_after {
            headers.insert(header::RETRY_AFTER, seconds.into());
        }
        for text in &self.warnings {
            // A warning that a header cannot carry is left out.
            if let Ok(warning) = HeaderValue::try_from(format!("299 - {text:?}")) {
                headers.append(header::WARNING, warning);
            }
        }
        response
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        let retry_after = failure.details["retryAfterSeconds"].as_u64();
        Self {
            retry_after,
            ..Self::json(failure.code, &failure.to_status())
        }
    }
}

/// The body of a response from a [`Link`](crate::Link).
pub struct ReplyBody(BoxStream<'static, io::Result<Bytes>>);

impl ReplyBody {
    pub(crate) fn new(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Self {
        Self(chunks.fuse().boxed())
    }

    /// Goes on with `tail` after `limit` bytes. A shorter body is left alone.
    pub(crate) fn truncate(self, limit: usize, tail: Self) -> Self {
        let head = Head {
            body: self,
            left: limit,
            tail: Some(tail),
        };
        Self::new(stream::unfold(head, |mut head| async move {
            let chunk = head.next().await?;
            Some((chunk, head))
        }))
    }
}

/// A body that gives way to another after some bytes.
struct Head {
    body: ReplyBody,
    left: usize,
    /// `None` once it has become `body`, which then has no limit.
    tail: Option<ReplyBody>,
}

impl Head {
    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        if self.left == 0
            && let Some(tail) = self.tail.take()
        {
            self.body = tail;
        }
        let mut chunk = self.body.0.next().await?;
        if self.tail.is_some()
            && let Ok(bytes) = &mut chunk
        {
            bytes.truncate(self.left);
            self.left -= bytes.len();
        }
        Some(chunk)
    }
}

impl http_body::Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_next_unpin(cx).map_ok(Frame::data)
    }
}

impl fmt::Debug for ReplyBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplyBody").finish_non_exhaustive()
    }
}
