//! What the tests share: a fake cluster, two kinds to put in it, and ways to look at the results.

use std::{cell::RefCell, io, time::Duration};

use futures::{FutureExt, StreamExt};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use trimtab::{
    InformerFactory, Key, Kind, Object, Query, Watch,
    informer::{Event, Informer, InformerBuilder, Subscription},
    prometheus::{Registry, TextEncoder},
};
use trimtab_testing::{FakeCluster, Fault, Link, Request, StreamingLists};

#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Widget",
    namespaced,
    status = "WidgetStatus"
)]
pub(crate) struct WidgetSpec {
    pub(crate) size: i64,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub(crate) struct WidgetStatus {
    pub(crate) note: Option<String>,
    #[serde(default)]
    pub(crate) conditions: Vec<Condition>,
}

pub(crate) fn noted(note: impl ToString) -> WidgetStatus {
    WidgetStatus {
        note: Some(note.to_string()),
        ..Default::default()
    }
}

/// Nothing to do with Kubernetes.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Disk {
    pub(crate) id: u32,
    pub(crate) size: u64,
}

impl Object for Disk {
    type Key = u32;

    fn key(&self) -> u32 {
        self.id
    }
}

pub(crate) struct World {
    pub(crate) cluster: FakeCluster,
    pub(crate) link: Link,
    pub(crate) mode: Mode,
}

pub(crate) async fn run(mode: Mode, test: impl AsyncFnOnce(World)) {
    let test = test(World::new(mode, StreamingLists::Served));
    tokio::time::timeout(seconds(86_400), test)
        .await
        .expect("the test waits for something that never happens");
}

impl World {
    pub(crate) fn new(mode: Mode, lists: StreamingLists) -> Self {
        capture_logs();
        let cluster = FakeCluster::builder().streaming_lists(lists).build();
        cluster.install::<Widget>().unwrap();
        Self {
            link: cluster.link("controller"),
            cluster,
            mode,
        }
    }

    /// A new cluster for each way of listing.
    pub(crate) fn with_streams_and_with_pages(&self) -> [Self; 2] {
        [StreamingLists::Served, StreamingLists::Refused].map(|lists| Self::new(self.mode, lists))
    }

    pub(crate) fn mode<K: Kind + Serialize>(&self, watch: Watch<K>) -> Watch<K> {
        in_mode(self.mode, watch)
    }

    pub(crate) fn factory(&self) -> InformerFactory {
        let factory = InformerFactory::new(self.link.client());
        tokio::spawn(factory.run());
        factory
    }

    pub(crate) fn follow<K: Kind + Serialize>(&self, watch: Watch<K>) -> Followed<K> {
        let factory = self.factory();
        let informer = factory.informer(self.mode(watch)).unwrap();
        Followed {
            events: informer.subscribe(),
            informer,
            registry: factory.registry().clone(),
        }
    }

    /// Synced, with the first events taken.
    pub(crate) async fn widgets(&self) -> Followed<Widget> {
        let mut widgets = self.follow(Watch::new());
        widgets.informer.synced().await;
        widgets.events().await;
        widgets
    }

    pub(crate) fn build<K: Object + Serialize + DeserializeOwned>(
        &self,
        builder: InformerBuilder<K>,
    ) -> Informer<K> {
        #[cfg(feature = "packed")]
        let builder = if self.mode == Mode::Packed {
            builder.packed()
        } else {
            builder
        };
        builder.build()
    }

    /// Creates or changes a Widget.
    pub(crate) fn put(&self, name: &str, size: i64) -> Widget {
        let patched = self
            .cluster
            .patch("default", name, json!({"spec": {"size": size}}));
        patched
            .or_else(|_| self.cluster.create(&Widget::new(name, WidgetSpec { size })))
            .unwrap()
    }

    pub(crate) fn delete(&self, name: &str) {
        self.cluster.delete::<Widget>("default", name).unwrap();
    }

    pub(crate) fn widget(&self, name: &str) -> Option<Widget> {
        self.cluster
            .get::<Widget>("default", name)
            .as_deref()
            .cloned()
    }

    pub(crate) fn corrupt(&self, name: &str) {
        let raw = json!({"metadata": {"name": name, "namespace": "default"}, "spec": {"size": "hunter2"}});
        self.cluster.insert_raw::<Widget>(raw).unwrap();
    }

    /// Creates or patches a ConfigMap.
    pub(crate) fn put_map(&self, name: &str, mut content: Value) {
        if self
            .cluster
            .patch::<ConfigMap>("default", name, content.clone())
            .is_err()
        {
            content["metadata"]["name"] = json!(name);
            self.cluster
                .create::<ConfigMap>(&serde_json::from_value(content).unwrap())
                .unwrap();
        }
    }

    /// The first `times` requests for which `which` holds meet `fault`.
    pub(crate) fn fail(
        &self,
        mut times: usize,
        fault: Fault,
        which: impl Fn(&Request) -> bool + Send + 'static,
    ) {
        self.link.intercept(move |request| {
            (times > 0 && which(request)).then(|| {
                times -= 1;
                fault
            })
        });
    }

    /// Makes changes that the informers can learn of only by listing again.
    pub(crate) async fn while_disconnected(&self, changes: impl FnOnce()) {
        self.link.partition();
        changes();
        self.cluster.compact();
        self.link.heal();
        wait(60).await;
    }

    pub(crate) fn requests(&self, which: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.cluster.requests().into_iter().filter(which).collect()
    }

    pub(crate) async fn settle(&self) {
        self.cluster.settle().await.unwrap();
    }
}

/// How a test's caches keep their objects.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// No option, which for a test's few objects means a small cache.
    Default,
    /// As the default keeps many objects.
    Large,
    /// Always decoded, and from JSON.
    Decoded,
    #[cfg(feature = "packed")]
    Packed,
}

impl Mode {
    pub(crate) const ALL: &[Self] = &[
        Self::Default,
        Self::Large,
        Self::Decoded,
        #[cfg(feature = "packed")]
        Self::Packed,
    ];
}

pub(crate) fn in_mode<K: Kind + Serialize>(mode: Mode, watch: Watch<K>) -> Watch<K> {
    match mode {
        Mode::Default => watch,
        Mode::Large => watch.__always_large(),
        Mode::Decoded => watch.decoded().json(),
        #[cfg(feature = "packed")]
        Mode::Packed => watch.packed(),
    }
}

pub(crate) struct Followed<K: Object> {
    pub(crate) informer: Informer<K>,
    pub(crate) events: Subscription<K>,
    pub(crate) registry: Registry,
}

impl<K: Kind> Followed<K> {
    pub(crate) fn names(&self) -> Vec<String> {
        self.informer
            .store()
            .list(&Query::all())
            .iter()
            .map(|object| object.name_any())
            .collect()
    }

    pub(crate) fn lists(&self, cause: &str) -> f64 {
        metric(
            &self.registry,
            "trimtab_informer_lists_total",
            &format!("cause={cause:?}"),
        )
    }
}

impl Followed<Widget> {
    /// What has happened by a moment from now.
    pub(crate) async fn events(&mut self) -> Vec<String> {
        wait(1).await;
        let line = |event: Event<Widget>| {
            let (name, size) = (event.object().name_any(), event.object().spec.size);
            match event {
                Event::Added(_) => format!("added {name}={size}"),
                Event::Updated { old, .. } => format!("updated {name}={}>{size}", old.spec.size),
                Event::Deleted { missed: true, .. } => {
                    format!("missed the deletion of {name}={size}")
                }
                Event::Deleted { .. } => format!("deleted {name}={size}"),
                _ => format!("resync {name}={size}"),
            }
        };
        ready(&mut self.events).into_iter().map(line).collect()
    }
}

pub(crate) fn ready<K: Object>(events: &mut Subscription<K>) -> Vec<Event<K>> {
    std::iter::from_fn(|| events.next().now_or_never().flatten()).collect()
}

pub(crate) fn exposition(registry: &Registry) -> String {
    TextEncoder::new()
        .encode_to_string(&registry.gather())
        .unwrap()
}

/// The sum of the series of `name` whose line holds `label`.
pub(crate) fn metric(registry: &Registry, name: &str, label: &str) -> f64 {
    let text = exposition(registry);
    let series = text
        .lines()
        .filter(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(label));
    series
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .reduce(|a, b| a + b)
        .expect(name)
}

pub(crate) fn key(name: &str) -> Key {
    Key::new("default", name)
}

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Advances the paused clock.
pub(crate) async fn wait(count: u64) {
    tokio::time::sleep(seconds(count)).await;
}

/// Polls, for the tests that run on the real clock.
pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(seconds(180), polling)
        .await
        .unwrap_or_else(|_| panic!("it never became true that {what}"));
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    assert!(
        words.iter().all(|word| text.contains(word)),
        "expected {words:?} in: {text}"
    );
}

thread_local!(static LOG: RefCell<String> = RefCell::default());

/// What this test has logged.
pub(crate) fn logs() -> String {
    LOG.with_borrow(String::clone)
}

/// One global subscriber with a buffer for each thread, because scoped subscribers race with other
/// tests.
pub(crate) fn capture_logs() {
    struct Buffer;
    impl io::Write for Buffer {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            LOG.with_borrow_mut(|log| log.push_str(&String::from_utf8_lossy(bytes)));
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let _ = tracing_subscriber::fmt()
        .with_env_filter("trimtab=debug")
        .with_ansi(false)
        .with_writer(|| Buffer)
        .try_init();
}
