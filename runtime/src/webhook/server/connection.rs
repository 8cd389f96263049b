//! One connection, from its handshake to its last reply.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::TcpStream,
    sync::{Semaphore, watch},
    time::{Instant, sleep_until, timeout_at},
};
use tokio_rustls::TlsAcceptor;

use super::body;
use crate::webhook::router::{Body, CONVERT_PATH, Reply, Router};

/// For the handshake and the head of the first request.
const OPENING: Duration = Duration::from_secs(5);
/// Longer than an API server keeps an idle connection, so that it never sends on one that is being
/// closed.
const IDLE: Duration = Duration::from_secs(120);

/// How far a shutdown has come.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Serving,
    /// Each reply closes its connection, so that the API server opens one to another replica.
    Leaving,
    Closing,
}

pub(super) struct Shared {
    pub(super) acceptor: TlsAcceptor,
    pub(super) router: Arc<Router>,
    pub(super) large_bodies: Semaphore,
    pub(super) stage: watch::Receiver<Stage>,
}

/// `has_asked` is set by its first request.
pub(super) async fn serve(stream: TcpStream, shared: Arc<Shared>, has_asked: Arc<AtomicBool>) {
    let opening = Instant::now() + OPENING;
    // Without this a reply can wait for the acknowledgement of the handshake.
    let _ = stream.set_nodelay(true);
    let Ok(Ok(stream)) = timeout_at(opening, shared.acceptor.accept(stream)).await else {
        return;
    };
    let service = service_fn(|request| {
        has_asked.store(true, SeqCst);
        answer(&shared, request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(64 << 10)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    let never_asks = async {
        sleep_until(opening).await;
        if has_asked.load(SeqCst) {
            std::future::pending().await
        }
    };
    let mut stage = shared.stage.clone();
    let is_closing = async {
        stage
            .wait_for(|stage| *stage == Stage::Closing)
            .await
            .is_ok()
    };
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = never_asks => return,
        _ = is_closing => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

async fn answer(
    shared: &Shared,
    request: Request<Incoming>,
) -> Result<Response<String>, Infallible> {
    let begun = Instant::now();
    let (head, body) = request.into_parts();
    let text = |code, body: &str| Reply {
        code,
        body: format!("{body}\n"),
    };
    let reply = match shared.router.find(head.uri.path()) {
        None => text(StatusCode::NOT_FOUND, "no webhook has this path"),
        Some(_) if head.method != Method::POST => {
            text(StatusCode::METHOD_NOT_ALLOWED, "only POST is served")
        }
        Some(route) => {
            let mut read =
                body::read(body, head.uri.path() == CONVERT_PATH, &shared.large_bodies).await;
            let body = match read.refusal.take() {
                Some(refusal) => Body::Cut(&read.bytes, refusal),
                None => Body::Whole(&read.bytes),
            };
            route
                .answer(head.uri.query().unwrap_or_default(), body, begun)
                .await
        }
    };
    let content_type = if reply.code == StatusCode::OK {
        "application/json"
    } else {
        "text/plain; charset=utf-8"
    };
    let mut response = Response::new(reply.body);
    *response.status_mut() = reply.code;
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    if *shared.stage.borrow() != Stage::Serving {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}
