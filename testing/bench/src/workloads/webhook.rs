//! A mutating webhook that gives a pod a label and a sidecar, over TLS.
//!
//! The harness sends reviews of the reference pods at a steady rate, on 8 connections of HTTP/1.1
//! that it keeps open. A review's time runs from its sending until its whole answer has arrived.
//! The first second is a warm-up. Every answer must have a patch with the sidecar.

use std::fs;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use http::{Request, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::{Instant, interval_at, sleep};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto::ring};

use super::runner::Sample;
use crate::child::Child;
use crate::figures::percentile;
use crate::plan::Plan;
use crate::pods::{Pods, Shape};
use crate::report::Metric;
use crate::role::Role;
use crate::subjects::{Subject, webhook::SIDECAR};

pub(crate) const RATE: Metric = Metric::new("Webhook: reviews", "a CPU second", 0);
const P50: Metric = Metric::new("Webhook: median", "ms", 2);
pub(crate) const P99: Metric = Metric::new("Webhook: p99", "ms", 2);
const PEAK: Metric = Metric::new("Webhook: peak memory", "MiB", 1);

/// Low enough that no subject falls behind on two cores.
pub(super) const REVIEWS_PER_SECOND: u32 = 200;
const CONNECTIONS: u32 = 8;
const DISTINCT_PODS: u64 = 100;
/// The resolution of a process's CPU time.
const TICK_SECONDS: f64 = 0.01;

type Connection = SendRequest<Full<Bytes>>;

pub(super) async fn run(subject: &Subject, plan: &Plan) -> Result<Sample> {
    let folder = tempfile::tempdir()?;
    let certified = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    fs::write(folder.path().join("tls.crt"), certified.cert.pem())?;
    fs::write(
        folder.path().join("tls.key"),
        certified.signing_key.serialize_pem(),
    )?;
    fs::write(folder.path().join("port"), port.to_string())?;
    let mut roots = RootCertStore::empty();
    roots.add(certified.cert.der().clone())?;
    #[allow(
        deprecated,
        reason = "it is the provider that `kube` builds by default"
    )]
    let crypto = Arc::new(ring::default_provider());
    let config = ClientConfig::builder_with_provider(crypto)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = TlsConnector::from(Arc::new(config));

    let mut child = Child::spawn(subject, Role::Webhook, &folder.path().join("kubeconfig"))?;
    let connecting = try_join_all((0..CONNECTIONS).map(|_| connect(&connector, port)));
    let mut connections = tokio::select! {
        biased;
        error = child.failure() => return Err(error),
        connections = connecting => connections?,
    };
    let reviews = reviews()?;
    send(&mut connections, &reviews, Duration::from_secs(1)).await?;
    let before = child.usage()?;
    let delays = send(&mut connections, &reviews, plan.latency).await?;
    let after = child.usage()?;
    let cpu = (after.cpu_seconds - before.cpu_seconds).max(TICK_SECONDS);
    let at = |share| percentile(&delays, share).unwrap_or_default();
    Ok(vec![
        (RATE, delays.len() as f64 / cpu),
        (P50, at(0.5)),
        (P99, at(0.99)),
        (PEAK, after.peak_rss_mib),
    ])
}

/// Waits for the subject to listen.
async fn connect(connector: &TlsConnector, port: u16) -> Result<Connection> {
    let deadline = Instant::now() + Duration::from_secs(30);
    let socket = loop {
        match TcpStream::connect(("127.0.0.1", port)).await {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(50)).await,
            socket => break socket?,
        }
    };
    socket.set_nodelay(true)?;
    let stream = connector.connect("localhost".try_into()?, socket).await?;
    let (connection, driver) = handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(connection)
}

fn reviews() -> Result<Vec<Bytes>> {
    let mut pods = Pods::new(Shape::Reference);
    let review = |number| {
        let mut text = String::new();
        pods.write(&mut text, number, 1, true);
        let pod: Value = serde_json::from_str(&text)?;
        let request = json!({
            "uid": number.to_string(), "operation": "CREATE", "userInfo": {"username": "bench"},
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "namespace": pod["metadata"]["namespace"], "name": pod["metadata"]["name"], "object": pod,
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        Ok(review.to_string().into())
    };
    (0..DISTINCT_PODS).map(review).collect()
}

/// Returns the time of each review, in milliseconds.
async fn send(
    connections: &mut [Connection],
    reviews: &[Bytes],
    time: Duration,
) -> Result<Vec<f64>> {
    let (began, gap) = (Instant::now(), Duration::from_secs(1) / REVIEWS_PER_SECOND);
    let each = ((time * REVIEWS_PER_SECOND / CONNECTIONS).as_secs() as usize).max(1);
    let senders = connections
        .iter_mut()
        .zip(0..)
        .map(async |(connection, place)| {
            let mut ticks = interval_at(began + gap * place, gap * CONNECTIONS);
            let mut delays = Vec::new();
            for review in reviews.iter().cycle().skip(place as usize).take(each) {
                ticks.tick().await;
                delays.push(exchange(connection, review.clone()).await?.as_secs_f64() * 1e3);
            }
            anyhow::Ok(delays)
        });
    Ok(try_join_all(senders).await?.concat())
}

async fn exchange(connection: &mut Connection, review: Bytes) -> Result<Duration> {
    let request = Request::post("/mutate-pods")
        .header(header::HOST, "localhost")
        .header(header::CONTENT_TYPE, "application/json")
        .body(Full::new(review))?;
    connection.ready().await?;
    let began = Instant::now();
    let reply = connection.send_request(request).await?;
    let status = reply.status();
    let body = reply.collect().await?.to_bytes();
    let took = began.elapsed();
    ensure!(status.is_success(), "it answered {status}");
    let answer: Value = serde_json::from_slice(&body)?;
    let patch = ByteString::deserialize(&answer["response"]["patch"]).unwrap_or_default();
    ensure!(
        String::from_utf8(patch.0)?.contains(SIDECAR),
        "it did not add the sidecar: {answer}"
    );
    Ok(took)
}
