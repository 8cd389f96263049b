//! A proxy that makes a real API server's watches lag, and records the writes that pass through it.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use futures::stream::{self, Stream};
use http::{Method, Request, Response, StatusCode, header};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::access::{self, Access};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;

/// A loopback proxy, made by [`ControlPlane::proxy`](super::ControlPlane::proxy), that holds back
/// every chunk of a watch for a fixed time. All other replies pass at once, so a cache behind it
/// trails the writes that it made.
///
/// It speaks plain HTTP and acts with the administrator's rights. `kubectl` and client-go send no
/// bearer token without TLS, so its secret is the path in its server URL instead, and it refuses
/// requests outside that path. Dropping it closes its port and its connections.
pub struct Proxy {
    access: Access,
    relay: Arc<Relay>,
    _server: JoinSet<()>,
}

/// A request other than a GET that reached a [`Proxy`], whatever the reply was.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProxiedWrite {
    /// The HTTP method.
    pub method: Method,
    /// The path on the API server, without the query.
    pub path: String,
    /// When the request arrived.
    pub at: Instant,
}

impl Proxy {
    pub(super) async fn start(
        mut upstream: Config,
        lag: Duration,
        folder: &Path,
    ) -> io::Result<Self> {
        // Whether to repeat a request is for the client under test to decide.
        upstream.default_retry = false;
        let upstream = Client::try_from(upstream).map_err(io::Error::other)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let prefix = format!("/{}", access::secret()?);
        let kubeconfig = folder.join(format!("proxy-{}.kubeconfig", address.port()));
        let cluster = json!({ "server": format!("http://{address}{prefix}") });
        let access = Access::create(kubeconfig, cluster, json!({})).await?;

        let relay = Arc::new(Relay {
            upstream,
            prefix,
            lag,
            writes: Mutex::default(),
        });
        let mut server = JoinSet::new();
        server.spawn(serve(listener, relay.clone()));
        Ok(Self {
            access,
            relay,
            _server: server,
        })
    }

    /// A client that goes through the proxy.
    pub fn client(&self) -> Client {
        self.access.client.clone()
    }

    /// A configuration that goes through the proxy.
    pub fn config(&self) -> Config {
        self.access.config.clone()
    }

    /// A kubeconfig file that goes through the proxy. It lasts as long as the control plane.
    pub fn kubeconfig(&self) -> &Path {
        &self.access.kubeconfig
    }

    /// The writes so far, oldest first.
    pub fn writes(&self) -> Vec<ProxiedWrite> {
        self.relay.writes.lock().clone()
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy")
            .field("lag", &self.relay.lag)
            .finish_non_exhaustive()
    }
}

async fn serve(listener: TcpListener, relay: Arc<Relay>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Most likely the process is out of file descriptors, which spinning would not cure.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        // Nagle's algorithm would add a lag of its own.
        let _ = socket.set_nodelay(true);
        let relay = relay.clone();
        let service = service_fn(move |request| relay.clone().forward(request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        // Forget the connections that have ended.
        while connections.try_join_next().is_some() {}
    }
}

/// What the connections of one proxy share. Its only lock is `writes`, held for a push or a copy.
struct Relay {
    upstream: Client,
    /// The secret that every path must start with.
    prefix: String,
    lag: Duration,
    writes: Mutex<Vec<ProxiedWrite>>,
}

impl Relay {
    /// An error drops the connection, which is also what a client sees of a dead API server.
    async fn forward(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, BoxError> {
        let (mut head, body) = request.into_parts();
        let target = head
            .uri
            .path_and_query()
            .and_then(|target| target.as_str().strip_prefix(&self.prefix));
        let Some(target) = target.filter(|target| target.starts_with('/')) else {
            let text = Full::from("use the server URL of the proxy's kubeconfig, with its path\n");
            let body = text
                .map_err(|never: Infallible| match never {})
                .boxed_unsync();
            return Ok(Response::builder()
                .status(StatusCode::UNAUTHORIZED)
                .body(body)?);
        };
        head.uri = target.parse()?;
        if head.method != Method::GET {
            self.writes.lock().push(ProxiedWrite {
                method: head.method.clone(),
                path: head.uri.path().to_owned(),
                at: Instant::now(),
            });
        }
        let query = head.uri.query().unwrap_or_default();
        let is_watch = form_urlencoded::parse(query.as_bytes())
            .any(|(name, value)| name == "watch" && (value == "true" || value == "1"));

        // These belong to the connection to the proxy. The upstream client sets its own.
        for name in [
            header::HOST,
            header::AUTHORIZATION,
            header::CONNECTION,
            header::TRANSFER_ENCODING,
        ] {
            head.headers.remove(name);
        }
        let body = body.collect().await?.to_bytes();
        let reply = self
            .upstream
            .send(Request::from_parts(head, body.into()))
            .await?;
        if is_watch && reply.status().is_success() {
            Ok(reply.map(|body| StreamBody::new(delay(body, self.lag)).boxed_unsync()))
        } else {
            Ok(reply.map(|body| body.map_err(BoxError::from).boxed_unsync()))
        }
    }
}

/// A task reads ahead and stamps each chunk as it arrives. Sleeping between reads instead would add
/// the lags up.
fn delay(
    mut body: kube::client::Body,
    lag: Duration,
) -> impl Stream<Item = Result<Frame<Bytes>, BoxError>> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let mut reader = JoinSet::new();
    reader.spawn(async move {
        loop {
            let frame = body
                .frame()
                .await
                .map(|frame| frame.map_err(BoxError::from));
            // The end of the body and an error are delayed too.
            let is_last = !matches!(frame, Some(Ok(_)));
            let sent = sender.send((Instant::now() + lag, frame));
            if is_last || sent.is_err() {
                break;
            }
        }
    });
    // The stream owns the task, so dropping it ends the upstream watch.
    stream::unfold((receiver, reader), |(mut receiver, reader)| async move {
        let (due, frame) = receiver.recv().await?;
        sleep_until(due).await;
        Some((frame?, (receiver, reader)))
    })
}
