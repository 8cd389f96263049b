//! The writes that one cache has not shown yet, and the reads that wait for them.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use kube::core::SelectorExt;
use parking_lot::Mutex;

use super::{
    Key, Kind, Scope,
    decode::{self, Head},
    endpoint::{Endpoint, Listed, Trouble, is_lasting},
    expectation::{Claim, Expectation},
    write::Aftermath,
};
use crate::{
    error::{Error, ErrorKind, Result},
    informer::{Barrier, Informer, Pending, Target},
    object::{Object, digest},
    source::async_trait,
    store::State,
};

/// When more than this, and more than the cache's size, are open and nobody reads, a list clears them all.
const MOST_OPEN: usize = 4096;
const PARALLEL_PROBES: usize = 8;

type Table = BTreeMap<(Key, u64), Expectation>;

pub(super) struct Ledger(Arc<Shared>);

struct Shared {
    endpoint: Endpoint,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    table: Table,
    serial: u64,
    prune_at: usize,
}

impl Open {
    fn insert(&mut self, expectation: Expectation) {
        self.serial += 1;
        self.table
            .insert((expectation.key.clone(), self.serial), expectation);
    }
}

impl Ledger {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self(Arc::new(Shared {
            endpoint: Endpoint {
                metadata_only: true,
                ..endpoint
            },
            open: Mutex::default(),
        }))
    }
}

fn ledger_of<K: Object>(informer: &Informer<K>) -> Option<&Shared> {
    (informer.barrier()? as &dyn Any)
        .downcast_ref::<Ledger>()
        .map(|ledger| &*ledger.0)
}

/// The scope of an informer that follows an API server.
pub(crate) fn scope_of<K: Object>(informer: &Informer<K>) -> Option<&Scope> {
    ledger_of(informer).map(|ledger| &*ledger.endpoint.scope)
}

/// A Kubernetes informer of any type, as the write layer sees it.
pub(super) trait Cache: Send + Sync {
    fn serves(&self, group: &str, plural: &str) -> bool;

    /// The hash of the uid that the cache holds under `key`.
    fn uid(&self, key: &Key) -> Option<u64>;

    /// `uid_before` is what `uid` gave when the request began.
    fn expect(&self, aftermath: &Aftermath, uid_before: Option<u64>);
}

impl<K: Kind> Cache for Informer<K> {
    fn serves(&self, group: &str, plural: &str) -> bool {
        scope_of(self)
            .is_some_and(|scope| scope.resource.group == group && scope.resource.plural == plural)
    }

    fn uid(&self, key: &Key) -> Option<u64> {
        self.store().read().stamp(key).map(|stamp| stamp.uid)
    }

    fn expect(&self, aftermath: &Aftermath, uid_before: Option<u64>) {
        let Some(ledger) = ledger_of(self) else {
            return;
        };
        let scope = &ledger.endpoint.scope;
        let (key, claim) = match aftermath {
            Aftermath::Stored {
                key,
                version,
                labels,
                ..
            } => match version.parse() {
                Ok(version) if !scope.labels.matches(labels) => (key, Claim::Absent(version)),
                Ok(version) if scope.fields.is_empty() => (key, Claim::Present(version)),
                // Only the server knows what a field selector means for this kind.
                version => (
                    key,
                    Claim::Unknown {
                        version: version.ok(),
                        dying: None,
                    },
                ),
            },
            Aftermath::Unknown { key, uid } => {
                // Under a selector an object can leave the cache and come back, so losing it proves nothing.
                let dying = uid_before.filter(|held| {
                    uid.is_some() && *held == digest(uid.as_deref()) && !scope.has_selector()
                });
                (
                    key,
                    Claim::Unknown {
                        version: None,
                        dying,
                    },
                )
            }
        };
        let Some(part) = scope.part_of(key.namespace()) else {
            return;
        };
        let mut open = ledger.open.lock();
        open.insert(Expectation {
            key: key.clone(),
            part,
            lists_begun: self.lists_begun(part),
            claim,
        });
        if open.table.len() > open.prune_at {
            let state = self.store().read();
            open.table
                .retain(|_, expectation| !expectation.is_over(&state));
            open.prune_at = 2 * open.table.len() + 16;
            if open.table.len() > state.entries.len().max(MOST_OPEN) {
                self.request_list();
            }
        }
    }
}

impl<K: Kind> Barrier<K> for Ledger {
    fn pending(
        &self,
        informer: &Informer<K>,
        target: Target<'_, K>,
    ) -> Result<Option<Box<dyn Pending<K>>>> {
        match target {
            Target::Key(key) => self.0.endpoint.scope.check_namespace(key.namespace())?,
            Target::Region(Some(namespace)) => {
                self.0.endpoint.scope.check_namespace(Some(namespace))?
            }
            Target::Region(None) => {}
        }
        let table = &mut self.0.open.lock().table;
        if table.is_empty() {
            return Ok(None);
        }
        let under = |key: Key| table.range((key.clone(), 0)..=(key, u64::MAX));
        let relevant: Vec<_> = match target {
            Target::Key(key) => under(key.clone()).chain(under(key.sibling(""))).collect(),
            Target::Region(Some(namespace)) => {
                let from = table.range((Key::new(namespace, ""), 0)..);
                from.take_while(|((key, _), _)| key.namespace() == Some(namespace))
                    .collect()
            }
            Target::Region(None) => table.iter().collect(),
        };
        let mut waiting: Table = relevant
            .into_iter()
            .map(|(id, expectation)| (id.clone(), expectation.clone()))
            .collect();
        let state = informer.store().read();
        for (id, _) in waiting.extract_if(.., |_, expectation| expectation.is_over(&state)) {
            table.remove(&id);
        }
        Ok((!waiting.is_empty()).then(|| {
            Box::new(Waiting {
                ledger: self.0.clone(),
                waiting,
                settled: Vec::new(),
            }) as _
        }))
    }
}

/// The expectations that were open when one read began.
struct Waiting {
    ledger: Arc<Shared>,
    waiting: Table,
    settled: Vec<Expectation>,
}

#[async_trait]
impl<K: Kind> Pending<K> for Waiting {
    async fn settle(&mut self, informer: &Informer<K>) -> Result<()> {
        let mut unknown = BTreeMap::<Key, (Expectation, Vec<u64>)>::new();
        for ((key, serial), expectation) in std::mem::take(&mut self.waiting) {
            if matches!(expectation.claim, Claim::Unknown { .. }) {
                // One probe settles all the writes to a key, and the latest of them is met last.
                let (latest, serials) = unknown
                    .entry(key)
                    .or_insert_with(|| (expectation.clone(), Vec::new()));
                *latest = expectation;
                serials.push(serial);
            } else {
                self.settled.push(expectation);
            }
        }
        let ledger = &*self.ledger;
        let probes: Vec<_> = unknown
            .into_values()
            .map(|(write, serials)| ledger.settle(informer, write, serials))
            .collect();
        self.settled.extend(
            stream::iter(probes)
                .buffered(PARALLEL_PROBES)
                .try_concat()
                .await?,
        );
        Ok(())
    }

    fn is_met(&mut self, state: &State<K>) -> bool {
        self.settled
            .retain(|expectation| !expectation.is_over(state));
        !self
            .settled
            .iter()
            .any(|expectation| expectation.blocks(state))
    }
}

impl Shared {
    /// Replaces the unknown writes `serials` by what the server says now.
    async fn settle<K: Kind>(
        &self,
        informer: &Informer<K>,
        write: Expectation,
        serials: Vec<u64>,
    ) -> Result<Vec<Expectation>> {
        let namespace = write.key.namespace();
        let name = Some(write.key.name().to_owned()).filter(|name| !name.is_empty());
        let endpoint = Endpoint {
            namespace: namespace.map(Into::into),
            name,
            ..self.endpoint.clone()
        };
        let mut candidates = BTreeSet::from([write.key.clone()]);
        if endpoint.name.is_none() {
            let nearby = |key: &&Key| key.namespace() == namespace && !key.name().is_empty();
            candidates = self
                .open
                .lock()
                .table
                .keys()
                .map(|(key, _)| key)
                .filter(nearby)
                .cloned()
                .collect();
            let state = informer.store().read();
            candidates.extend(
                state
                    .ordered(|key, _| nearby(&key))
                    .into_iter()
                    .map(|(key, _)| key.clone()),
            );
        }
        let list_instead = || {
            informer.request_list();
            vec![(write.key.clone(), Claim::Listed)]
        };
        let claims = match probe(&endpoint, &write.key, candidates).await {
            Ok(Some(claims)) => claims,
            Ok(None) => list_instead(),
            // It would be refused again, and so fail every read that comes near this key.
            Err(Trouble::Status(status)) if is_lasting(&status) => list_instead(),
            Err(trouble) => {
                let error = endpoint.error("list", trouble);
                return Err(Error::new(
                    ErrorKind::NotSynced,
                    format!("the result of an earlier write is unknown: {error}"),
                ));
            }
        };
        let settled: Vec<_> = claims
            .into_iter()
            .map(|(key, claim)| Expectation {
                key,
                claim,
                ..write.clone()
            })
            .collect();
        let mut open = self.open.lock();
        serials
            .into_iter()
            .for_each(|serial| drop(open.table.remove(&(write.key.clone(), serial))));
        settled
            .iter()
            .for_each(|expectation| open.insert(expectation.clone()));
        Ok(settled)
    }
}

/// A consistent list under the informer's own selectors, so the server decides what is in scope. It needs no other
/// permission than the informer has, and its version dates an absence. `None` if versions are not numbers.
async fn probe(
    endpoint: &Endpoint,
    key: &Key,
    mut absent: BTreeSet<Key>,
) -> Result<Option<Vec<(Key, Claim)>>, Trouble> {
    let (mut pages, mut newest) = (endpoint.pages(), None);
    loop {
        match pages.next().await? {
            Listed::Item(frame) => {
                let meta = decode::parse::<Head>(&frame)?.0.metadata;
                let Ok(version) = meta.resource_version.parse::<u64>() else {
                    return Ok(None);
                };
                absent.remove(&meta.key()?);
                newest = newest.max(Some(version));
            }
            Listed::End { version } => {
                let Ok(version) = version.parse() else {
                    return Ok(None);
                };
                let present = newest.map(|newest| (key.clone(), Claim::Present(newest)));
                return Ok(Some(
                    absent
                        .into_iter()
                        .map(|key| (key, Claim::Absent(version)))
                        .chain(present)
                        .collect(),
                ));
            }
        }
    }
}
