//! The `scale` subresource.

use serde_json::json;

use crate::rest::*;

cases! { scale_shows_and_changes_the_replicas }

async fn scale_shows_and_changes_the_replicas(c: &Scope) {
    let deployments = c.deployments();
    deployments.add("a", json!({})).await;
    let scale = deployments.get("/a/scale").await.is(200);
    assert_eq!(
        scale["status"],
        json!({"replicas": 0, "selector": "app=web"})
    );

    let three = with(&scale, json!({"spec": {"replicas": 3}}));
    deployments.put("/a/scale", &three).await.is(200);
    deployments
        .put("/a/scale", &three)
        .await
        .fails(409, "Conflict");
    let negative = deployments
        .merge("/a/scale", json!({"spec": {"replicas": -1}}))
        .await;
    assert_eq!(negative.invalid(), ["spec.replicas Invalid"]);

    let stored = deployments.get("/a").await.is(200);
    assert_eq!(
        [
            &stored["spec"]["replicas"],
            &stored["metadata"]["generation"]
        ],
        [3, 2]
    );
}
