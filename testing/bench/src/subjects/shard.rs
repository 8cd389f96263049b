//! One replica of a sharded controller, whose reconciles wait for something outside.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Config;
use trimtab::prometheus::Registry;
use trimtab::{Action, Context, Manager, Outcome, Reconcile, Reconciler, Sharding};

use crate::apps::App;

/// The ConfigMap whose creation gives every app its work.
pub(crate) const SIGNAL: &str = "go";
pub(crate) const WAIT: Duration = Duration::from_millis(50);

#[derive(Reconciler)]
#[reconciler(kind = App, reads(ConfigMap), sharded)]
struct Waiter(Arc<AtomicU64>);

impl Reconcile<App> for Waiter {
    async fn reconcile(&self, _: Arc<App>, cx: &Context<App>) -> Outcome {
        if cx
            .get::<ConfigMap>(cx.key().sibling(SIGNAL))
            .await?
            .is_some()
        {
            tokio::time::sleep(WAIT).await;
            self.0.fetch_add(1, SeqCst);
        }
        Ok(Action::done())
    }
}

/// Returns what answers the command `count`, and the running manager.
pub(crate) fn start(
    config: Config,
) -> Result<(impl Fn() -> String, impl Future<Output = Result<()>>)> {
    let done = Arc::new(AtomicU64::new(0));
    let manager = Manager::from_config(config)?
        .sharding(Sharding::new("bench"))
        .controller(Waiter(done.clone()));
    let registry = manager.registry().clone();
    let count = move || {
        format!(
            "reconciles={} buckets={}",
            done.load(SeqCst),
            buckets(&registry)
        )
    };
    Ok((count, async { Ok(manager.run_until(pending()).await?) }))
}

fn buckets(registry: &Registry) -> f64 {
    let families = registry.gather();
    let family = families
        .iter()
        .find(|family| family.name() == "trimtab_shard_buckets");
    family.map_or(0.0, |family| family.get_metric()[0].get_gauge().get_value())
}
