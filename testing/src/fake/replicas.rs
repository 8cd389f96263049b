//! The managers in this process that serve webhooks.

use std::sync::{Arc, Weak};

use futures::future::BoxFuture;

/// From a path with its query, and the body of a request, to the body of the reply.
pub(crate) type Review =
    Arc<dyn Fn(String, Vec<u8>) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

/// One manager. The cluster keeps it only while the manager does.
pub(crate) struct Replica {
    /// The index of its link, whose partition also cuts off the calls to it.
    pub(crate) link: usize,
    /// Those of its webhook configurations and its CRDs.
    pub(crate) names: Vec<String>,
    pub(crate) review: Review,
}

/// As the endpoints of a Service are.
#[derive(Default)]
pub(crate) struct Replicas {
    all: Vec<Weak<Replica>>,
    calls: usize,
}

impl Replicas {
    #[cfg(feature = "trimtab")]
    pub(crate) fn add(&mut self, replica: &Arc<Replica>) {
        self.all.retain(|replica| replica.strong_count() > 0);
        self.all.push(Arc::downgrade(replica));
    }

    pub(crate) fn serving(
        &self,
        name: &str,
        is_reachable: impl Fn(usize) -> bool,
    ) -> Vec<Arc<Replica>> {
        let alive = self.all.iter().filter_map(Weak::upgrade);
        alive
            .filter(|replica| {
                is_reachable(replica.link) && replica.names.iter().any(|served| served == name)
            })
            .collect()
    }

    /// Each in turn.
    pub(crate) fn choose(&mut self, serving: &[Arc<Replica>]) -> Option<Weak<Replica>> {
        self.calls += 1;
        serving
            .get(self.calls.checked_rem(serving.len())?)
            .map(Arc::downgrade)
    }
}
