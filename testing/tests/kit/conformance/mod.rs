//! Each case runs against the fake and against a real API server, so a difference between them
//! fails a test.

/// Makes the tests `CASE::fake` and `CASE::real` for each case.
macro_rules! cases {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            #[tokio::test(start_paused = true)]
            async fn fake() {
                super::$case(&crate::conformance::on_fake().await).await;
            }

            #[tokio::test]
            #[ignore = "needs a real control plane"]
            async fn real() {
                super::$case(&crate::conformance::on_real().await).await;
            }
        }
    )+};
}

mod admission;
mod apply;
mod builtins;
mod catalog;
mod custom;
mod deletion;
mod protobuf;
mod rbac;
mod reads;
mod rules;
mod scale;
mod validation;
mod watches;
mod writes;

use std::sync::{
    LazyLock,
    atomic::{AtomicUsize, Ordering},
};

use kube::Client;
use serde_json::json;
use tokio::runtime::Runtime;
use trimtab_testing::{ControlPlane, FakeCluster};

use crate::{rest::Scope, widget::Widget};

/// One control plane for all cases. It has its own runtime because each test's ends with that test.
static REAL: LazyLock<(Runtime, ControlPlane)> = LazyLock::new(|| {
    let start = || {
        let runtime = Runtime::new().unwrap();
        let plane = runtime
            .block_on(ControlPlane::builder().garbage_collector(true).start())
            .unwrap();
        runtime.block_on(plane.install::<Widget>()).unwrap();
        (runtime, plane)
    };
    std::thread::spawn(start).join().unwrap()
});

async fn on_fake() -> Scope {
    let cluster = FakeCluster::new();
    cluster.install::<Widget>().unwrap();
    in_new_namespace(cluster.client()).await
}

async fn on_real() -> Scope {
    let mut config = REAL.1.config();
    config.default_retry = false;
    in_new_namespace(Client::try_from(config).unwrap()).await
}

async fn in_new_namespace(client: Client) -> Scope {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let scope = Scope::new(
        client,
        &format!("case-{}", COUNT.fetch_add(1, Ordering::Relaxed)),
    );
    scope
        .of("v1", "Namespace")
        .add(&scope.namespace, json!({}))
        .await;
    scope
}
