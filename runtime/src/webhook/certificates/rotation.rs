//! Keeps a CA in a Secret, its certificate in every `caBundle`, and a leaf in this replica's memory.
//!
//! Every replica does all of it, with conditional writes and no election. A CA is replaced in this
//! order, so that each leaf is trusted at each moment:
//! 1. After two thirds of its life, a new one joins it in the Secret, and from there in the bundles.
//! 2. A replica signs with the new one once it has seen it in every bundle for a while.
//! 3. The old one goes when it expires, which no leaf outlives.
//!
//! A pass reads the bundles before the Secret. So a replica with an old Secret loses its write.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, stream::select_all};
use k8s_openapi::api::core::v1::Secret;
use kube::core::{ApiResource, DynamicObject};
use tokio::time::{sleep, timeout};

use super::{
    authority::{Authority, bundle, renewal},
    bundles::{Bundles, Target},
    current::Current,
    secret::CaSecret,
};
use crate::{
    clock::{Clock, doubled},
    cluster::{Cluster, InformerFactory, Key, Watch, code, name_selector},
    error::{Error, Result},
};

/// A timer does not count a suspend, so the wall clock is looked at this often.
const LONGEST_SLEEP: i64 = 300;
/// How long the API servers may take to see a new bundle, in seconds.
const LONGEST_SETTLING: i64 = 30;
/// How long the CAs of the bundles stay trusted after the Secret has been lost.
const GRACE: i64 = 3600;
/// An API server learns of a first bundle by a watch, which a ready replica should not outrun.
const FIRST_SETTLING: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// In seconds.
#[derive(Clone, Copy)]
pub(crate) struct Lifetimes {
    pub(crate) authority: i64,
    pub(crate) leaf: i64,
}

pub(crate) struct Rotation {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) clock: Clock,
    pub(crate) secret: Key,
    /// The configurations come first, because one of them may intercept the CRDs.
    pub(crate) targets: Vec<Target>,
    pub(crate) hosts: Vec<String>,
    pub(crate) lifetimes: Lifetimes,
    pub(crate) current: Arc<Current>,
}

/// What this replica remembers between passes. Times are Unix times.
#[derive(Default)]
struct Memory {
    leaf: Option<Leaf>,
    /// By certificate, since when it has been seen in every bundle.
    trusted_since: BTreeMap<Vec<u8>, i64>,
    has_warned_of_unused: bool,
}

struct Leaf {
    signer: Vec<u8>,
    renewal: i64,
}

impl Rotation {
    /// The watches only say when to look. They are apart from the manager's caches, which may be
    /// waiting for these very webhooks.
    pub(crate) async fn run(self) -> Result<Infallible> {
        let factory = InformerFactory::new(self.cluster.clone().client(None));
        let secrets =
            Watch::dynamic(ApiResource::erase::<Secret>(&())).namespaces(self.secret.namespace());
        let mut watches = vec![secrets.fields(&name_selector(self.secret.name()))];
        for Target { resource, name } in &self.targets {
            watches.push(Watch::dynamic(resource.clone()).fields(&name_selector(name)));
        }
        let mut changes = Vec::new();
        for watch in watches {
            let watch =
                watch.transform(|object: &mut DynamicObject| object.data = Default::default());
            changes.push(factory.informer(watch)?.subscribe());
        }
        let mut changes = select_all(changes).ready_chunks(64);

        let mut memory = Memory::default();
        let mut failures = 0;
        let keep = async {
            loop {
                let pause = match self.pass(&mut memory).await {
                    Ok(due) => {
                        failures = 0;
                        let seconds = due
                            .saturating_sub(self.clock.now().as_second())
                            .clamp(1, LONGEST_SLEEP);
                        Duration::from_secs(seconds.unsigned_abs())
                    }
                    Err(error) => {
                        if code(&error) != Some(409) {
                            self.current.note_error(&error.to_string());
                        }
                        failures += 1;
                        self.clock
                            .jitter(doubled(FIRST_RETRY, failures - 1, LONGEST_RETRY))
                    }
                };
                // Something else may keep changing a bundle, and must not start a race.
                sleep(FIRST_RETRY).await;
                let _ = timeout(pause.saturating_sub(FIRST_RETRY), changes.next()).await;
            }
        };
        tokio::select! {
            biased;
            error = self.watch(&factory) => Err(error),
            never = keep => never,
        }
    }

    async fn watch(&self, factory: &InformerFactory) -> Error {
        factory.0.caches.run(self.clock.clone()).await
    }

    /// Returns when the next one is due.
    async fn pass(&self, memory: &mut Memory) -> Result<i64> {
        let mut targets = Vec::new();
        for target in &self.targets {
            let bundles = target.read(&self.cluster).await?;
            if bundles.is_unused() && !std::mem::replace(&mut memory.has_warned_of_unused, true) {
                tracing::warn!(
                    kind = target.resource.kind,
                    name = target.name,
                    "this object is missing or names no webhook, so the API server does not call ours; \
                     apply the manifests"
                );
            }
            targets.push(bundles);
        }
        let secret = CaSecret::read(&self.cluster, &self.secret).await?;
        let now = self.clock.now().as_second();
        let authorities = self.renewed(&secret.authorities, &targets, now)?;
        if authorities != secret.authorities {
            secret.write(&self.cluster, &authorities).await?;
            tracing::info!(count = authorities.len(), "the webhooks' CAs have changed");
        }

        let is_trusted =
            |certificate: &[u8]| targets.iter().all(|bundles| bundles.all_hold(certificate));
        memory
            .trusted_since
            .retain(|certificate, _| is_trusted(certificate));
        for Authority { certificate, .. } in &authorities {
            if is_trusted(&certificate.0) {
                memory
                    .trusted_since
                    .entry(certificate.0.clone())
                    .or_insert(now);
            }
        }
        let leaf_due = self.keep_leaf(memory, &authorities, now)?;

        let pem = bundle(&authorities);
        let mut has_written = false;
        for bundles in &targets {
            has_written |= bundles.set(&self.cluster, &pem).await?;
        }
        if has_written {
            sleep(FIRST_SETTLING).await;
        }
        self.current.note_trusted();

        let settled = memory
            .trusted_since
            .values()
            .map(|since| since + self.settling());
        let changes = authorities
            .iter()
            .flat_map(|authority| [authority.renewal(), authority.expires]);
        let due = settled
            .chain(changes)
            .chain([leaf_due])
            .filter(|due| *due > now)
            .min();
        Ok(if has_written { now } else { due.unwrap_or(now) })
    }

    fn settling(&self) -> i64 {
        (self.lifetimes.authority / 12).min(LONGEST_SETTLING)
    }

    fn renewed(
        &self,
        stored: &[Authority],
        targets: &[Bundles<'_>],
        now: i64,
    ) -> Result<Vec<Authority>> {
        let mut authorities = stored.to_vec();
        if stored.is_empty() {
            // Running replicas still show leaves of the CA that was lost.
            for certificate in targets.iter().flat_map(Bundles::certificates) {
                let foreign =
                    Authority::foreign(certificate, now + GRACE.min(self.lifetimes.authority));
                if !authorities.contains(&foreign) {
                    authorities.push(foreign);
                }
            }
        }
        authorities.retain(|authority| authority.expires > now);
        if !authorities
            .iter()
            .any(|authority| authority.can_sign() && authority.renewal() > now)
        {
            authorities.push(Authority::new(
                self.secret.name(),
                now,
                now + self.lifetimes.authority,
            )?);
        }
        Ok(authorities)
    }

    /// Returns when the leaf is to be renewed.
    fn keep_leaf(&self, memory: &mut Memory, authorities: &[Authority], now: i64) -> Result<i64> {
        let trusted_since =
            |authority: &Authority| memory.trusted_since.get(&authority.certificate.0);
        let signers = || authorities.iter().filter(|authority| authority.can_sign());
        let settled = signers().rfind(|signer| {
            trusted_since(signer).is_some_and(|since| now - since >= self.settling())
        });
        let usable = memory.leaf.as_ref().filter(|leaf| {
            leaf.renewal > now
                && authorities
                    .iter()
                    .any(|authority| authority.certificate.0 == leaf.signer)
        });
        if let Some(leaf) = usable
            && settled.is_none_or(|settled| settled.certificate.0 == leaf.signer)
        {
            return Ok(leaf.renewal);
        }
        // The oldest has been in the bundles for longest.
        let signer = settled.or_else(|| signers().find(|signer| trusted_since(signer).is_some()));
        let signer = signer
            .or_else(|| signers().next())
            .ok_or_else(|| Error::config("no CA has a key"))?;
        let expires = signer.expires.min(now + self.lifetimes.leaf);
        self.current.set(signer.sign(&self.hosts, now, expires)?);
        let renewal = renewal(now, expires);
        memory.leaf = Some(Leaf {
            signer: signer.certificate.0.clone(),
            renewal,
        });
        Ok(renewal)
    }
}
