//! The requests that the source understands: list and watch of all its objects, and enough
//! discovery to find them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};

use super::json::{self, Json};
use super::protobuf::Protobuf;
use super::replies;
use super::served::Served;
use super::state::Shared;
use super::writer::Writer;

type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

/// For a watch that names no timeout.
const WATCH_SECONDS: u64 = 1_800;

struct Query(BTreeMap<String, String>);

impl Query {
    fn text(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    fn flag(&self, name: &str) -> bool {
        matches!(self.text(name), Some("true" | "1"))
    }

    /// Zero means "any" or "no limit" in every parameter read here.
    fn positive(&self, name: &str) -> Option<u64> {
        self.text(name)?.parse().ok().filter(|&number| number > 0)
    }
}

pub(super) fn answer<B>(shared: &Arc<Shared>, request: &Request<B>) -> Reply {
    let query = request.uri().query().unwrap_or_default();
    let query = Query(
        form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect(),
    );
    let writer = || writer(shared, request.headers());
    if request.method() != Method::GET
        || query
            .text("labelSelector")
            .or(query.text("fieldSelector"))
            .is_some()
    {
        return failure(
            &*writer(),
            StatusCode::BAD_REQUEST,
            "BadRequest",
            "the generated source takes no writes and no selectors",
        );
    }
    let path = request.uri().path();
    let objects = shared.served.path();
    if path == objects && query.flag("watch") {
        watch(shared, &query, writer)
    } else if path == objects {
        list(shared, &query, writer())
    } else if let Some(discovery) = shared.served.discovery(path) {
        chunks(
            json::MEDIA_TYPE,
            stream::iter([discovery.to_string().into()]),
        )
    } else {
        let message = format!("the generated source serves only {objects}");
        failure(&*writer(), StatusCode::NOT_FOUND, "NotFound", &message)
    }
}

/// Protobuf if the objects have it and the client puts it first, and JSON otherwise.
fn writer(shared: &Shared, headers: &HeaderMap) -> Box<dyn Writer> {
    let accept = headers
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok());
    let first = accept.and_then(|accept| accept.split([',', ';']).next());
    match shared.served {
        Served::Pods(shape) if first.map(str::trim) == Some(trimtab_protobuf::MEDIA_TYPE) => {
            Box::new(Protobuf::new(shape, shared.encoded.clone()))
        }
        served => Box::new(Json::new(served)),
    }
}

fn list(shared: &Shared, query: &Query, writer: Box<dyn Writer>) -> Reply {
    let mut state = shared.state.lock();
    let resume = |token: &str| {
        let (version, start) = token.split_once('-')?;
        Some((
            state.snapshot_at(version.parse().ok()?)?,
            start.parse().ok()?,
        ))
    };
    let (snapshot, start) = match query.text("continue").map(resume) {
        Some(Some(page)) => page,
        Some(None) => {
            return failure(
                &*writer,
                StatusCode::GONE,
                "Expired",
                "the continue token is too old",
            );
        }
        None => (state.snapshot(), 0),
    };
    // As on a real server, a list at version 0 comes in one piece.
    let limit = query
        .positive("limit")
        .filter(|_| query.text("resourceVersion") != Some("0"));
    let end = limit
        .map_or(usize::MAX, |limit| (limit as usize).saturating_add(start))
        .min(snapshot.versions.len());
    chunks(
        writer.content_type(),
        stream::iter(replies::page(writer, &snapshot, start..end)),
    )
}

fn watch(shared: &Arc<Shared>, query: &Query, writer: impl Fn() -> Box<dyn Writer>) -> Reply {
    let streaming_list = query.flag("sendInitialEvents");
    let bookmarks = query.flag("allowWatchBookmarks");
    let lasts = Duration::from_secs(
        query
            .positive("timeoutSeconds")
            .unwrap_or(WATCH_SECONDS)
            .min(WATCH_SECONDS),
    );
    let content_type = writer().watch_content_type();
    if let Some(version) = query
        .positive("resourceVersion")
        .filter(|_| !streaming_list)
    {
        return chunks(
            content_type,
            replies::changes(shared.clone(), writer(), version, bookmarks, lasts),
        );
    }
    let snapshot = shared.state.lock().snapshot();
    let changes = replies::changes(shared.clone(), writer(), snapshot.version, bookmarks, lasts);
    chunks(
        content_type,
        stream::iter(replies::initial_events(
            shared.served,
            writer(),
            snapshot,
            streaming_list && bookmarks,
        ))
        .chain(changes),
    )
}

fn failure(writer: &dyn Writer, code: StatusCode, reason: &str, message: &str) -> Reply {
    let body = writer.failure(&replies::status(code, reason, message));
    let mut reply = chunks(writer.content_type(), stream::iter([body]));
    *reply.status_mut() = code;
    reply
}

fn chunks(content_type: &'static str, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Reply {
    let mut reply =
        Response::new(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync());
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}
