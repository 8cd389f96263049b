//! An informer against a real API server.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::SeqCst},
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
use trimtab::{InformerFactory, Query, Watch, informer::Informer};
use trimtab_testing::ControlPlane;

use crate::world::*;

async fn exact(api: &Api<Widget>, informers: &[Informer<Widget>]) {
    let id = |widget: &Widget| (widget.uid(), widget.resource_version());
    until("the caches equal the server", async || {
        let Ok(list) = api.list(&Default::default()).await else {
            return false;
        };
        let equal = |informer: &Informer<Widget>| {
            informer
                .store()
                .list(&Query::all())
                .iter()
                .map(|w| id(w))
                .eq(list.iter().map(id))
        };
        informers
            .iter()
            .all(|informer| equal(informer) && informer.health().is_ok())
    })
    .await;
}

async fn put(api: &Api<Widget>, name: &str, size: i64) -> kube::Result<Widget> {
    api.patch(
        name,
        &PatchParams::apply("test"),
        &Patch::Apply(Widget::new(name, WidgetSpec { size })),
    )
    .await
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn an_informer_ends_exact_after_a_server_restart_and_a_reinstalled_crd() {
    let plane = ControlPlane::start().await.unwrap();
    plane.install::<Widget>().await.unwrap();
    let mut config = plane.config();
    config.default_retry = false;
    let client = kube::Client::try_from(config).unwrap();
    let (api, urls) = (
        Api::<Widget>::default_namespaced(client.clone()),
        Arc::new(Mutex::new(Vec::new())),
    );
    let seen = urls.clone();
    let spy = tower::service_fn(move |request: http::Request<_>| {
        seen.lock().push(request.uri().to_string());
        let client = client.clone();
        async move { client.send(request).await }
    });
    let factory = InformerFactory::new(kube::Client::new(spy, "default"));
    let watches = [
        Watch::new(),
        in_mode(Mode::Large, Watch::new().namespaces(["default"])),
    ];
    let informers = watches.map(|watch| factory.informer(watch).unwrap());
    tokio::spawn(factory.run());
    put(&api, "first", 0).await.unwrap();
    exact(&api, &informers).await;

    // Which way of listing a server offers depends on its etcd.
    let etcd = std::process::Command::new(ControlPlane::program("etcd").unwrap())
        .arg("--version")
        .output()
        .unwrap();
    let streams = !String::from_utf8_lossy(&etcd.stdout).contains("Version: 3.4.16");
    assert_eq!(
        urls.lock().iter().any(|url| url.contains("limit=500")),
        !streams,
        "{:?}",
        urls.lock()
    );

    let (written, writer_api) = (Arc::new(AtomicI64::new(0)), api.clone());
    let count = written.clone();
    let writer = tokio::spawn(async move {
        for step in 0..100_000 {
            let name = format!("w{}", step * 7 % 20);
            let done = if step % 3 == 0 {
                writer_api.delete(&name, &Default::default()).await.is_ok()
            } else {
                put(&writer_api, &name, step).await.is_ok()
            };
            count.fetch_add(done.into(), SeqCst);
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    });
    until("writes flow", async || written.load(SeqCst) > 50).await;
    plane.kill_api_server();
    let before = written.load(SeqCst);
    plane.start_api_server().await.unwrap();
    until("writes flow again", async || {
        written.load(SeqCst) > before + 50
    })
    .await;
    writer.abort();
    exact(&api, &informers).await;

    Api::<CustomResourceDefinition>::all(plane.client())
        .delete("widgets.example.com", &Default::default())
        .await
        .unwrap();
    let missing = |informer: &Informer<Widget>| {
        informer
            .health()
            .is_err_and(|error| error.to_string().contains("CRD"))
    };
    until("the missing CRD is named", async || {
        informers.iter().all(missing)
    })
    .await;
    plane.install::<Widget>().await.unwrap();
    put(&api, "second", 1).await.unwrap();
    exact(&api, &informers).await;
    assert_eq!(informers[0].store().keys(), [key("second")]);
}
