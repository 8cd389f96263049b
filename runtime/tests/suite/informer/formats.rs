//! When a cache gets protobuf, and when it falls back to JSON.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, header};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Pod, Secret, Service},
        rbac::v1::Role,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Client, Resource,
    client::Body,
    core::{ApiResource, ObjectMeta, PartialObjectMeta},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab::{InformerFactory, Key, Kind, Query, Watch, informer::Informer};
use trimtab_testing::StreamingLists;

use crate::{server::Server, world::*};

on_both_servers![
    a_cache_holds_the_same_objects_from_both_formats,
    a_type_that_could_tell_the_formats_apart_gets_json,
];

/// A factory whose replies can be changed on their way, and are noted by format.
struct Spied {
    factory: InformerFactory,
    formats: Arc<Mutex<Vec<&'static str>>>,
}

impl Spied {
    /// `mangle` changes each chunk of protobuf.
    fn new(client: Client, mangle: fn(Bytes) -> Bytes) -> Self {
        let formats = Arc::new(Mutex::new(Vec::new()));
        let seen = formats.clone();
        let spy = move |request: http::Request<Body>| {
            let client = client.clone();
            let seen = seen.clone();
            async move {
                let response = client.send(request).await?;
                let content_type = response.headers().get(header::CONTENT_TYPE);
                let is_protobuf = content_type
                    .map(HeaderValue::as_bytes)
                    .is_some_and(|it| it.starts_with(b"application/vnd.kubernetes.protobuf"));
                if response.status().is_success() {
                    let mut seen = seen.lock();
                    seen.push(if is_protobuf { "protobuf" } else { "json" });
                    seen.dedup();
                }
                let change = move |chunk| if is_protobuf { mangle(chunk) } else { chunk };
                Ok::<_, kube::Error>(response.map(|body| {
                    UnsyncBoxBody::new(body.map_frame(move |frame| frame.map_data(change)))
                }))
            }
        };
        let factory = InformerFactory::new(Client::new(tower::service_fn(spy), "default"));
        tokio::spawn(factory.run());
        Self { factory, formats }
    }

    async fn synced<K: Kind>(&self, watch: Watch<K>) -> Informer<K> {
        let informer = self.factory.informer(watch).unwrap();
        informer.synced().await;
        informer
    }

    fn formats(&self) -> Vec<&'static str> {
        self.formats.lock().clone()
    }
}

/// One object of `Stored` comes by a list and one by a watch, to caches of `K`.
async fn compare<Stored, K>(server: &Server, content: Value)
where
    Stored: Kind<DynamicType = ()>,
    K: Kind<DynamicType = ()> + Serialize,
{
    let server = server.sibling().await;
    server
        .of::<Stored>()
        .create("listed", content.clone())
        .await;
    let watch = Watch::<K>::new().namespaces([&server.namespace]);
    let mut caches = Vec::new();
    for watch in [watch.clone(), watch.keep_managed_fields()] {
        for (watch, format) in [(watch.clone(), "protobuf"), (watch.json(), "json")] {
            let spied = Spied::new(server.admin.clone(), |chunk| chunk);
            let cache = spied.synced(watch.__always_large()).await;
            assert_eq!(spied.formats(), [format]);
            caches.push(cache);
        }
    }
    server.of::<Stored>().create("watched", content).await;
    let mut held = Vec::new();
    for cache in caches {
        let watched = Key::new(&server.namespace, "watched");
        until("it is cached", async || {
            cache.store().get(&watched).is_some()
        })
        .await;
        let objects = cache.store().list(&Query::all());
        held.push(json!(objects.iter().map(|it| &**it).collect::<Vec<_>>()));
    }
    assert_eq!(held[0], held[1]);
    assert_eq!(held[2], held[3]);
    assert_ne!(held[0], held[2], "one has `managedFields`");
}

async fn a_cache_holds_the_same_objects_from_both_formats(server: Server) {
    let container = json!({
        "name": "main", "image": "app", "stdin": false, "args": ["", "<é>"],
        "env": [{"name": "EMPTY", "value": ""}], "ports": [{"containerPort": 80, "hostPort": 0}],
        "resources": {"limits": {"cpu": "0.5"}}, "readinessProbe": {"httpGet": {"port": "web"}},
    });
    let labels = json!({"app": "a", "empty": ""});
    let spec = json!({"containers": [container], "automountServiceAccountToken": false});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let deployment = json!({"spec": {
        "replicas": 0, "paused": false, "selector": {"matchLabels": labels}, "template": template,
    }});
    compare::<Deployment, Deployment>(&server, deployment.clone()).await;
    compare::<Deployment, PartialObjectMeta<Deployment>>(&server, deployment).await;
    compare::<Service, Service>(&server, json!({"spec": {"ports": [{"port": 80}]}})).await;
    compare::<Secret, Secret>(&server, json!({"data": {"a": "AP8=", "b": ""}})).await;
    compare::<Role, Role>(
        &server,
        json!({"metadata": {"labels": labels}, "rules": []}),
    )
    .await;
    let widget = json!({"metadata": {"labels": labels}, "spec": {"size": 1}});
    compare::<Widget, PartialObjectMeta<Widget>>(&server, widget).await;
}

#[derive(Clone, Deserialize, Resource)]
#[resource(inherit = ConfigMap)]
struct FutureMap {
    metadata: ObjectMeta,
    colour: Option<String>,
}

async fn a_type_that_could_tell_the_formats_apart_gets_json(server: Server) {
    let spied = Spied::new(server.admin.clone(), |chunk| chunk);
    let maps = ApiResource::erase::<ConfigMap>(&());
    spied.synced(Watch::dynamic(maps)).await;
    spied.synced(Watch::<FutureMap>::new()).await;
    spied.synced(Watch::<Widget>::new()).await;
    spied.synced(Watch::<CustomResourceDefinition>::new()).await;
    assert_eq!(spied.formats(), ["json"]);
}

fn worlds() -> [World; 2] {
    World::new(Mode::Default, StreamingLists::Served).with_streams_and_with_pages()
}

#[tokio::test(start_paused = true)]
async fn a_field_that_the_table_lacks_reaches_every_type_that_has_it() {
    for world in worlds() {
        let map = json!({"metadata": {"name": "a", "namespace": "default"}, "colour": "red"});
        world.cluster.insert_raw::<ConfigMap>(map).unwrap();
        let spied = Spied::new(world.link.client(), |chunk| chunk);
        let own = spied.synced(Watch::<FutureMap>::new()).await;
        let colour = &own.store().get(&key("a")).unwrap().colour;
        assert_eq!(colour.as_deref(), Some("red"));
        let maps = ApiResource::erase::<ConfigMap>(&());
        let dynamic = spied.synced(Watch::dynamic(maps)).await;
        assert_eq!(
            dynamic.store().get(&key("a")).unwrap().data["colour"],
            "red"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_field_of_an_earlier_release_makes_the_cache_ask_for_json() {
    for world in worlds() {
        let put = |name, spec| {
            let pod = json!({"metadata": {"name": name, "namespace": "default"}, "spec": spec});
            world.cluster.insert_raw::<Pod>(pod).unwrap();
        };
        put("a", json!({}));
        let spied = Spied::new(world.link.client(), |chunk| chunk);
        let pods = spied.synced(Watch::<Pod>::new().__always_large()).await;
        put("b", json!({"workloadRef": {"name": "w"}}));
        wait(5).await;
        assert_eq!(spied.formats().last(), Some(&"json"));
        assert_eq!(pods.store().list(&Query::all()).len(), 2);
        assert_mentions(logs(), &["`workloadRef`", "asking for JSON from now on"]);
    }
}

#[tokio::test(start_paused = true)]
async fn behind_a_proxy_that_takes_protobuf_for_text_the_cache_asks_for_json() {
    for world in worlds() {
        world.put_map("a", json!({"data": {"x": "1".repeat(200)}}));
        let as_text = |chunk: Bytes| String::from_utf8_lossy(&chunk).into_owned().into();
        let spied = Spied::new(world.link.client(), as_text);
        let maps = spied.synced(Watch::<ConfigMap>::new()).await;
        assert_eq!(spied.formats(), ["protobuf", "json"]);
        assert_eq!(maps.store().keys(), [key("a")]);
    }
}

#[tokio::test(start_paused = true)]
async fn behind_a_proxy_that_drops_the_content_type_the_cache_asks_for_json() {
    for world in worlds() {
        world.put_map("a", json!({}));
        let client = world.link.client();
        let proxy = tower::service_fn(move |request| {
            let client = client.clone();
            async move {
                let mut response = client.send(request).await?;
                response.headers_mut().remove(header::CONTENT_TYPE);
                Ok::<_, kube::Error>(response)
            }
        });
        let spied = Spied::new(Client::new(proxy, "default"), |chunk| chunk);
        let maps = spied.factory.informer(Watch::<ConfigMap>::new()).unwrap();
        wait(60).await;
        assert_eq!(maps.store().keys(), [key("a")]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_null_in_a_list_is_undecodable_whichever_format_is_asked_for() {
    let world = World::new(Mode::Default, StreamingLists::Served);
    let metadata = json!({"name": "a", "namespace": "default"});
    let pod =
        json!({"metadata": metadata, "spec": {"containers": [{"name": "c", "args": [null]}]}});
    world.cluster.insert_raw::<Pod>(pod).unwrap();
    for watch in [Watch::<Pod>::new(), Watch::new().json()] {
        let spied = Spied::new(world.link.client(), |chunk| chunk);
        let pods = spied.synced(watch).await;
        assert_mentions(&pods.store().undecodable()[0].1, &["args[0]"]);
    }
}

#[tokio::test(start_paused = true)]
async fn users_of_one_cache_must_agree_on_its_form() {
    let world = World::new(Mode::Default, StreamingLists::Served);
    let factory = world.factory();
    factory.informer(Watch::<Pod>::new()).unwrap();
    for (watch, option) in [
        (Watch::<Pod>::new().decoded(), "`decoded`"),
        (Watch::new().json(), "`json`"),
    ] {
        assert_mentions(factory.informer(watch).unwrap_err(), &["pods", option]);
    }
}
