//! The HTTP routes.

use std::{
    convert::Infallible,
    fmt,
    future::ready,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use prometheus::TextEncoder;

use crate::{controller::BUCKETS, manager::health::Health};

/// A manager's routes as a tower `Service`. All are read-only, and none asks who is calling.
///
/// - `/metrics`: the Prometheus text format.
/// - `/healthz`: 200, or 503 and what is wrong, if the manager has stopped, a health check fails,
///   or the API server has accepted no credentials for 2 minutes.
/// - `/readyz`: 200, or 503 and what is wrong, while a cache is not synced, the Lease is refused or
///   a ready check fails. With webhooks, their certificate counts in place of the first two.
/// - `/explain?controller=NAME&key=NAMESPACE/NAME`: the state of one key as JSON, after
///   [`Manager::explain`](crate::Manager::explain).
/// - `/explain`: up to 20 keys of each controller whose last run failed, with their errors. With
///   sharding, also the buckets that this replica works on, and whether it is the leader.
///
/// ```
/// let manager = trimtab::Manager::without_cluster();
/// let app: axum::Router = axum::Router::new().nest_service("/controller", manager.endpoints());
/// ```
#[derive(Clone)]
pub struct Endpoints(pub(in crate::manager) Arc<Health>);

impl Endpoints {
    fn answer(&self, path: &str, query: &str) -> Response<String> {
        match path {
            "/healthz" => probe(&self.0.liveness_problems()),
            "/readyz" => probe(&self.0.readiness_problems()),
            "/metrics" => self.metrics(),
            "/explain" if self.0.explains() => self.explain(query),
            _ => text(StatusCode::NOT_FOUND, "not found"),
        }
    }

    fn metrics(&self) -> Response<String> {
        let families = self.0.factory.registry().gather();
        match TextEncoder::new().encode_to_string(&families) {
            Ok(body) => response(StatusCode::OK, prometheus::TEXT_FORMAT, body),
            Err(error) => {
                let message = format!("cannot encode the metrics: {error}");
                text(StatusCode::INTERNAL_SERVER_ERROR, &message)
            }
        }
    }

    fn explain(&self, query: &str) -> Response<String> {
        let parameter = |wanted| {
            let mut pairs = form_urlencoded::parse(query.as_bytes());
            pairs
                .find(|(name, _)| name == wanted)
                .map(|(_, value)| value)
        };
        let controllers = self.0.controllers.lock().clone();
        if query.is_empty() {
            let failing: Vec<_> = controllers
                .iter()
                .flat_map(|controller| controller.failing())
                .collect();
            let mut answer = serde_json::json!({"failing": failing});
            if let Some(share) = self.0.share.get() {
                let mut buckets = share.in_use();
                // The one after the last stands for all that is not sharded.
                answer["leader"] = buckets.remove(&BUCKETS).into();
                answer["buckets"] = buckets.into_iter().collect();
            }
            return json(&answer);
        }
        let controller = match parameter("controller") {
            Some(name) => controllers
                .iter()
                .find(|controller| controller.name() == name),
            // The only controller need not be named.
            None if controllers.len() == 1 => controllers.first(),
            None => None,
        };
        if let Some(controller) = controller
            && let Some(key) = parameter("key")
        {
            return json(&controller.explain(&key));
        }
        let names: Vec<_> = controllers
            .iter()
            .map(|controller| controller.name())
            .collect();
        let usage = format!(
            "ask for ?controller=NAME&key=NAMESPACE/NAME; the controllers are: {}",
            names.join(", ")
        );
        text(StatusCode::BAD_REQUEST, &usage)
    }
}

fn probe(problems: &[String]) -> Response<String> {
    if problems.is_empty() {
        text(StatusCode::OK, "ok")
    } else {
        text(StatusCode::SERVICE_UNAVAILABLE, &problems.join("\n"))
    }
}

fn text(status: StatusCode, message: &str) -> Response<String> {
    response(status, "text/plain; charset=utf-8", format!("{message}\n"))
}

fn json(value: &serde_json::Value) -> Response<String> {
    response(StatusCode::OK, "application/json", format!("{value:#}\n"))
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let content_type = HeaderValue::from_static(content_type);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, content_type);
    response
}

impl<B> tower::Service<Request<B>> for Endpoints {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let uri = request.uri();
        let response = match *request.method() {
            Method::GET | Method::HEAD => self.answer(uri.path(), uri.query().unwrap_or_default()),
            _ => text(StatusCode::METHOD_NOT_ALLOWED, "only GET is served"),
        };
        Box::pin(ready(Ok(response)))
    }
}

impl fmt::Debug for Endpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoints").finish_non_exhaustive()
    }
}
