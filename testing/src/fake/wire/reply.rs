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

use crate::fake::failure::Failure;

pub(crate) struct Reply {
    pub(crate) code: u16,
    pub(crate) content: Content,
    /// How long the server takes to send the body, or for an error to answer at all.
    pub(crate) delay: Duration,
    pub(super) warnings: Vec<String>,
    content_type: &'static str,
    retry_after: Option<u64>,
}

pub(crate) enum Content {
    Whole(Bytes),
    /// The id of an open watch.
    Watch(u64),
}

impl Reply {
    pub(super) fn new(code: u16, content: Content) -> Self {
        let content_type = "application/json";
        Self {
            code,
            content,
            delay: Duration::ZERO,
            warnings: Vec::new(),
            content_type,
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

    /// A watch that is accepted, reports an error and ends.
    pub(crate) fn in_stream(failure: &Failure) -> Self {
        Self::new(200, Content::Whole(error_event(failure)))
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
        for warning in self
            .warnings
            .iter()
            .filter_map(|text| HeaderValue::try_from(format!("299 - {text:?}")).ok())
        {
            headers.append(header::WARNING, warning);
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

pub(super) fn error_event(failure: &Failure) -> Bytes {
    format!(
        "{{\"type\":\"ERROR\",\"object\":{}}}\n",
        failure.to_status()
    )
    .into()
}

/// The body of a response from a [`Link`](crate::Link).
pub struct ReplyBody(BoxStream<'static, io::Result<Bytes>>);

impl ReplyBody {
    pub(crate) fn new(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Self {
        Self(chunks.fuse().boxed())
    }

    /// Goes on with `tail` after `limit` bytes. A shorter body is left alone.
    pub(crate) fn truncate(self, limit: usize, tail: Self) -> Self {
        Self::new(stream::unfold(
            (self, Some((limit, tail))),
            |(mut body, mut cut)| async move {
                if let Some((_, tail)) = cut.take_if(|(left, _)| *left == 0) {
                    body = tail;
                }
                let mut chunk = body.0.next().await?;
                if let (Ok(chunk), Some((left, _))) = (&mut chunk, &mut cut) {
                    chunk.truncate(*left);
                    *left -= chunk.len();
                }
                Some((chunk, (body, cut)))
            },
        ))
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
