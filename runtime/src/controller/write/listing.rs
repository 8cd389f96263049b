//! Lists metadata from the server, for what a cache's selectors may hide.

use http::Method;
use kube::core::ListMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    cluster::{Call, Cluster, Key, Scope, object_path},
    error::{Error, ErrorKind, Result},
};

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<Value>>,
}

/// Visits the objects in the namespaces of `scope` that match `labels`, in place of its selectors.
pub(crate) async fn for_each_metadata(
    cluster: &Cluster,
    scope: &Scope,
    labels: &str,
    mut visit: impl FnMut(&Value),
) -> Result<()> {
    for namespace in scope.partitions() {
        let path = object_path(&scope.resource, &Key::collection(namespace))?;
        let mut token = String::new();
        loop {
            let call = Call::new(format!("list {}", scope.name()), Method::GET, path.clone())
                .param("labelSelector", labels)
                .param("limit", "500")
                .param("continue", &token)
                .metadata_only();
            let page: Page = call.run(|request| cluster.send(request, None)).await?;
            for object in page.items.iter().flatten() {
                visit(object);
            }
            let Some(next) = page.metadata.continue_.filter(|next| !next.is_empty()) else {
                break;
            };
            if next == token {
                let message = format!("cannot list {}: the server repeats a page", scope.name());
                return Err(Error::new(ErrorKind::Api, message));
            }
            token = next;
        }
    }
    Ok(())
}
