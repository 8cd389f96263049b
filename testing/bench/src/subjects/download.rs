//! Downloads all Pods as protobuf and decodes none of them: the floor for any client.
//!
//! It reads a streaming list, or pages from a server that refuses to stream.

use anyhow::{Context, Result, bail, ensure};
use http::{Request, Response, header};
use kube::client::Body;
use kube::{Client, Config};
use memchr::memmem;
use trimtab_protobuf::{MAGIC, MEDIA_TYPE};

use super::skim::Skim;

const STREAMING_LIST: &str = "/api/v1/pods?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
/// As client-go and kube-runtime ask for.
const PAGE_SIZE: usize = 500;

// The numbers of the fields that are not skipped.
const ENVELOPE_OBJECT: u64 = 2;
const LIST_METADATA: u64 = 1;
const LIST_ITEM: u64 = 2;
const METADATA_CONTINUE: u64 = 3;
const EVENT_TYPE: u64 = 1;

/// Returns the number of pods.
pub(crate) async fn run(config: Config) -> Result<usize> {
    let client = Client::try_from(config)?;
    match stream(&client).await? {
        Some(pods) => Ok(pods),
        None => pages(&client, PAGE_SIZE).await,
    }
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
    let mut body = skim(reply)?;
    let mut pods = 0;
    loop {
        let length = body.frame_length().await?;
        let end = body.position() + length;
        let length = body.find(EVENT_TYPE, end).await?;
        let length = length.context("a watch event has no type")?;
        match &body.take(length).await?[..] {
            b"ADDED" => pods += 1,
            b"ERROR" => return Ok(None),
            b"BOOKMARK" => {
                let object = body.take(end - body.position()).await?;
                if memmem::find(&object, b"k8s.io/initial-events-end").is_some() {
                    return Ok(Some(pods));
                }
            }
            _ => {}
        }
        body.skip_to(end).await?;
    }
}

async fn pages(client: &Client, size: usize) -> Result<usize> {
    let mut pods = 0;
    let mut token = String::new();
    loop {
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("limit", &size.to_string())
            .append_pair("continue", &token)
            .finish();
        let reply = get(client, &format!("/api/v1/pods?{query}")).await?;
        let status = reply.status();
        ensure!(status.is_success(), "cannot list pods: {status}");
        let page = Page::read(skim(reply)?).await?;
        pods += page.items;
        token = page.token;
        if token.is_empty() {
            return Ok(pods);
        }
    }
}

#[derive(Default)]
struct Page {
    items: usize,
    /// Empty on the last page.
    token: String,
}

impl Page {
    async fn read(mut body: Skim) -> Result<Self> {
        let magic = body.take(MAGIC.len()).await?;
        ensure!(magic == MAGIC, "the list does not start as protobuf does");
        let length = body.find(ENVELOPE_OBJECT, usize::MAX).await?;
        let end = body.position() + length.context("the reply holds no list")?;

        let mut page = Self::default();
        while let Some(field) = body.field(end).await? {
            let field_end = body.position() + field.length;
            if field.number == LIST_ITEM {
                page.items += 1;
            } else if field.number == LIST_METADATA
                && let Some(length) = body.find(METADATA_CONTINUE, field_end).await?
            {
                page.token = String::from_utf8(body.take(length).await?)?;
            }
            body.skip_to(field_end).await?;
        }
        body.finish().await?;
        Ok(page)
    }
}

async fn get(client: &Client, target: &str) -> Result<Response<Body>> {
    let request = Request::get(target).header(header::ACCEPT, MEDIA_TYPE);
    client
        .send(request.body(Body::empty())?)
        .await
        .context("cannot list pods")
}

fn skim(reply: Response<Body>) -> Result<Skim> {
    match reply.headers().get(header::CONTENT_TYPE) {
        Some(sent) if sent.as_bytes().starts_with(MEDIA_TYPE.as_bytes()) => {
            Ok(Skim::new(reply.into_body()))
        }
        sent => bail!("asked for protobuf, but the reply's Content-Type is {sent:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pods::{Shape, loaded_control_plane};
    use crate::source::Source;

    #[tokio::test]
    async fn every_generated_pod_is_counted_in_a_stream_and_in_pages() {
        let source = Source::start(Shape::Reference, 250).await.unwrap();
        let client = source.client().await;
        assert_eq!(stream(&client).await.unwrap(), Some(250));
        assert_eq!(pages(&client, 100).await.unwrap(), 250);
    }

    #[tokio::test]
    #[ignore = "needs a real control plane"]
    async fn every_pod_of_a_real_server_is_counted() {
        let plane = loaded_control_plane(25).await.unwrap();
        assert_eq!(run(plane.config()).await.unwrap(), 25);
        assert_eq!(pages(&plane.client(), 10).await.unwrap(), 25);
    }
}
