//! Downloads all Pods as JSON and decodes none of them: the floor for any client that speaks JSON.
//!
//! It reads a streaming list, or one unpaged list from a server that refuses to stream.

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::client::Body;
use kube::{Api, Client, Config};
use memchr::{memchr_iter, memmem};
use tokio::time::Instant;

const STREAMING_LIST: &str = "/api/v1/pods?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

/// Enough of the start of a line for an event's type, and for the whole of a bookmark.
const HEAD: usize = 512;

/// Returns the number of pods and when the last one arrived.
pub(crate) async fn run(config: Config) -> Result<(usize, Instant)> {
    let client = Client::try_from(config)?;
    if let Some(pods) = stream(&client).await? {
        return Ok((pods, Instant::now()));
    }
    let reply = get(&client, "/api/v1/pods").await?;
    ensure!(
        reply.status().is_success(),
        "cannot list pods: {}",
        reply.status()
    );
    let mut body = reply.into_body();
    while body.frame().await.transpose()?.is_some() {}
    let finished = Instant::now();

    // Counting the items would mean parsing them, so the server is asked once the clock has
    // stopped.
    let page = Api::<Pod>::all(client)
        .list(&ListParams::default().limit(1))
        .await?;
    Ok((
        page.items.len() + page.metadata.remaining_item_count.unwrap_or(0) as usize,
        finished,
    ))
}

/// Whether the server offers streaming lists, which depends on its etcd.
pub(crate) async fn can_stream(client: &Client) -> Result<bool> {
    Ok(stream(client).await?.is_some())
}

async fn stream(client: &Client) -> Result<Option<usize>> {
    let reply = get(client, STREAMING_LIST).await?;
    if !reply.status().is_success() {
        return Ok(None);
    }
    let mut body = reply.into_body();
    let mut head = Vec::with_capacity(HEAD);
    let mut pods = 0;
    let keep = |head: &mut Vec<u8>, part: &[u8]| {
        head.extend_from_slice(&part[..part.len().min(HEAD - head.len())])
    };
    loop {
        let Ok(chunk) = body
            .frame()
            .await
            .context("the streaming list ended early")??
            .into_data()
        else {
            continue;
        };
        let mut start = 0;
        for end in memchr_iter(b'\n', &chunk) {
            keep(&mut head, &chunk[start..end]);
            if head.starts_with(br#"{"type":"ADDED""#) {
                pods += 1;
            } else if head.starts_with(br#"{"type":"ERROR""#) {
                return Ok(None);
            } else if memmem::find(&head, b"k8s.io/initial-events-end").is_some() {
                return Ok(Some(pods));
            }
            head.clear();
            start = end + 1;
        }
        keep(&mut head, &chunk[start..]);
    }
}

async fn get(client: &Client, target: &str) -> Result<http::Response<Body>> {
    client
        .send(http::Request::get(target).body(Body::empty())?)
        .await
        .context("cannot list pods")
}
