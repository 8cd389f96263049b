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

use super::health::Health;

const TEXT: &str = "text/plain; charset=utf-8";

/// A manager's routes as a tower `Service`. All are read-only, and none asks who is calling.
///
/// | route | answers |
/// | --- | --- |
/// | `/metrics` | The Prometheus text format |
/// | `/healthz` | 200, or 503 and what is wrong, if the manager has stopped or a health check fails |
/// | `/readyz` | 200, or 503 and what is wrong, while a cache is not synced, the Lease is refused or a ready check fails |
/// | `/explain?controller=NAME&key=NAMESPACE/NAME` | The state of one key as JSON, after [`Manager::explain`](super::Manager::explain) |
/// | `/explain` | Up to 20 keys of each controller whose last run failed, with their errors |
///
/// ```
/// let manager = trimtab::Manager::without_cluster();
/// let app: axum::Router = axum::Router::new().nest_service("/controller", manager.endpoints());
/// ```
#[derive(Clone)]
pub struct Endpoints(pub(super) Arc<Health>);

impl Endpoints {
    fn answer(&self, path: &str, query: &str) -> (StatusCode, &'static str, String) {
        let probe = |problems: Vec<String>| match problems.is_empty() {
            true => (StatusCode::OK, TEXT, "ok\n".to_owned()),
            false => (
                StatusCode::SERVICE_UNAVAILABLE,
                TEXT,
                problems.join("\n") + "\n",
            ),
        };
        match path {
            "/healthz" => probe(self.0.liveness_problems()),
            "/readyz" => probe(self.0.readiness_problems()),
            "/metrics" => {
                match TextEncoder::new().encode_to_string(&self.0.factory.registry().gather()) {
                    Ok(text) => (StatusCode::OK, prometheus::TEXT_FORMAT, text),
                    Err(error) => (
                        StatusCode::INTERNAL_SERVER_ERROR,
                        TEXT,
                        format!("cannot encode the metrics: {error}\n"),
                    ),
                }
            }
            "/explain" if self.0.explains() => self.explain(query),
            _ => (StatusCode::NOT_FOUND, TEXT, "not found\n".to_owned()),
        }
    }

    fn explain(&self, query: &str) -> (StatusCode, &'static str, String) {
        let parameter = |name| {
            form_urlencoded::parse(query.as_bytes())
                .find(|pair| pair.0 == name)
                .map(|pair| pair.1)
        };
        let controllers = self.0.controllers.lock().clone();
        if query.is_empty() {
            let failing: Vec<_> = controllers
                .iter()
                .flat_map(|controller| controller.failing())
                .collect();
            return (
                StatusCode::OK,
                "application/json",
                format!("{:#}\n", serde_json::json!({"failing": failing})),
            );
        }
        let controller = match parameter("controller") {
            Some(name) => controllers
                .iter()
                .find(|controller| controller.name() == name),
            None => controllers.first().filter(|_| controllers.len() == 1),
        };
        let Some((controller, key)) = controller.zip(parameter("key")) else {
            let names: Vec<_> = controllers
                .iter()
                .map(|controller| controller.name())
                .collect();
            let usage = format!(
                "ask for ?controller=NAME&key=NAMESPACE/NAME; the controllers are: {}\n",
                names.join(", ")
            );
            return (StatusCode::BAD_REQUEST, TEXT, usage);
        };
        (
            StatusCode::OK,
            "application/json",
            format!("{:#}\n", controller.explain(&key)),
        )
    }
}

impl<B> tower::Service<Request<B>> for Endpoints {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (status, content_type, body) = match *request.method() {
            Method::GET | Method::HEAD => self.answer(
                request.uri().path(),
                request.uri().query().unwrap_or_default(),
            ),
            _ => (
                StatusCode::METHOD_NOT_ALLOWED,
                TEXT,
                "only GET is served\n".to_owned(),
            ),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        Box::pin(ready(Ok(response)))
    }
}

impl fmt::Debug for Endpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoints").finish_non_exhaustive()
    }
}
