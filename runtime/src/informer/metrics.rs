//! The `trimtab_informer_*` metrics.

use prometheus::{Gauge, IntCounter, IntGauge};

use crate::{metrics::Group, store::Effect};

#[derive(Clone, Copy, Debug)]
pub(super) enum ListCause {
    Initial,
    Expired,
    Rewound,
    Requested,
    Error,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum RestartCause {
    Closed,
    Silent,
    Expired,
    Error,
}

pub(super) struct Metrics {
    pub(super) objects: IntGauge,
    pub(super) synced: IntGauge,
    pub(super) undecodable: IntGauge,
    pub(super) silence: Gauge,
    pub(super) live_checks: IntCounter,
    /// In the order of [`ListCause`].
    lists: [IntCounter; 5],
    /// In the order of [`RestartCause`].
    restarts: [IntCounter; 4],
    added: IntCounter,
    updated: IntCounter,
    deleted: IntCounter,
    pub(super) group: Group,
}

impl Metrics {
    pub(super) fn new(name: &str) -> Self {
        let mut group = Group::new(&[("informer", name)]);
        let [added, updated, deleted] = group.counters(
            "trimtab_informer_events_total",
            "Changes applied to the cache.",
            "type",
            ["added", "updated", "deleted"],
        );
        Self {
            objects: group.gauge("trimtab_informer_objects", "Objects in the cache."),
            synced: group.gauge(
                "trimtab_informer_synced",
                "1 if the cache has a complete list and is not refused.",
            ),
            undecodable: group.gauge(
                "trimtab_informer_undecodable_objects",
                "Objects that cannot be decoded and are skipped.",
            ),
            silence: group.seconds(
                "trimtab_informer_last_heard_seconds",
                "Time since the source was last heard.",
            ),
            live_checks: group.counter(
                "trimtab_informer_live_checks_total",
                "Lists that asked the server what this process's writes did.",
            ),
            lists: group.counters(
                "trimtab_informer_lists_total",
                "Lists begun.",
                "cause",
                ["initial", "expired", "rewound", "requested", "error"],
            ),
            restarts: group.counters(
                "trimtab_informer_watch_restarts_total",
                "Watches that ended.",
                "cause",
                ["closed", "silent", "expired", "error"],
            ),
            added,
            updated,
            deleted,
            group,
        }
    }

    pub(super) fn listed(&self, cause: ListCause) {
        self.lists[cause as usize].inc();
    }

    pub(super) fn restarted(&self, cause: RestartCause) {
        self.restarts[cause as usize].inc();
    }

    pub(super) fn changed<K>(&self, effect: &Effect<K>) {
        match effect {
            Effect::Added(_) => self.added.inc(),
            Effect::Updated(..) => self.updated.inc(),
            Effect::Deleted { .. } => self.deleted.inc(),
        }
    }
}
