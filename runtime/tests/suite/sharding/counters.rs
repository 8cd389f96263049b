//! A controller that is correct only if each key has one holder, who sees every earlier write.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{ResourceExt, api::Patch};
use serde_json::json;
use trimtab::prelude::*;

/// Every write is at a multiple of this, by the time of day.
pub(super) const BEAT_MILLIS: i64 = 500;

/// Adds one to the `count` of a ConfigMap, without a precondition, until it is at its `goal`.
#[derive(Reconciler)]
#[reconciler(kind = ConfigMap, labels = "counter", writes(ConfigMap), sharded)]
#[reconciler(workers = 16, loop_limit = 0)]
pub(super) struct Counters {
    pub(super) replica: String,
}

impl Reconcile<ConfigMap> for Counters {
    async fn reconcile(&self, counter: Arc<ConfigMap>, cx: &Context<ConfigMap>) -> Outcome {
        let count = number(&counter, "count");
        if count < number(&counter, "goal") {
            let to_next_beat = BEAT_MILLIS - cx.now().as_millisecond() % BEAT_MILLIS;
            tokio::time::sleep(Duration::from_millis(to_next_beat.unsigned_abs())).await;
            // With these, a count that is written twice is a change too.
            let data = json!({"count": (count + 1).to_string(), "by": self.replica, "at": cx.now().to_string()});
            let patch = Patch::Merge(json!({"data": data}));
            cx.api::<ConfigMap>()
                .patch(cx.key().name(), &Default::default(), &patch)
                .await?;
        }
        Ok(Action::done())
    }
}

pub(super) fn number(counter: &ConfigMap, name: &str) -> u64 {
    counter.data.as_ref().unwrap()[name].parse().unwrap()
}

pub(super) fn counter(number: usize, goal: u64) -> ConfigMap {
    let metadata = json!({"name": format!("counter-{number}"), "labels": {"counter": ""}});
    let data = json!({"count": "0", "goal": goal.to_string()});
    serde_json::from_value(json!({"metadata": metadata, "data": data})).unwrap()
}

/// Is shown every state of every counter, in order.
#[derive(Default)]
pub(super) struct Audit(BTreeMap<String, ConfigMap>);

impl Audit {
    pub(super) fn check(&mut self, counter: &ConfigMap) -> Result<(), String> {
        let Some(old) = self.0.insert(counter.name_any(), counter.clone()) else {
            return Ok(());
        };
        let (before, after) = (number(&old, "count"), number(counter, "count"));
        if old.data == counter.data || after == before + 1 {
            return Ok(());
        }
        Err(format!(
            "{} went from {before} to {after}",
            counter.name_any()
        ))
    }
}
