//! Checks that no key is with two sharded replicas.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use trimtab::Endpoints;

use super::{plan::link_name, scenario::Invariant};
use crate::managers::explanation;

/// The running managers, by replica. Clones are handles to the same one.
#[derive(Clone, Default)]
pub(super) struct Shards(Arc<Mutex<BTreeMap<usize, Endpoints>>>);

impl Shards {
    pub(super) fn started(&self, replica: usize, endpoints: Endpoints) {
        self.0.lock().insert(replica, endpoints);
    }

    pub(super) fn ended(&self, replica: usize) {
        self.0.lock().remove(&replica);
    }

    /// Renewals are changes too, so it is checked more often than a bucket can move.
    pub(super) fn invariant(&self) -> Invariant {
        let shards = self.clone();
        Invariant {
            name: "no key is with two replicas".to_owned(),
            check: Box::new(move |_| Ok(shards.check()?)),
        }
    }

    fn check(&self) -> Result<(), String> {
        let managers = self.0.lock();
        if managers.len() < 2 {
            return Ok(());
        }
        let mut holders = BTreeMap::new();
        for (&replica, endpoints) in managers.iter() {
            let answer = explanation(endpoints);
            let buckets = answer["buckets"].as_array().into_iter().flatten();
            let mut held: Vec<_> = buckets.map(|bucket| bucket.as_u64()).collect();
            if answer["leader"] == true {
                held.push(None);
            }
            for bucket in held {
                if let Some(other) = holders.insert(bucket, replica) {
                    let what =
                        bucket.map_or("the leadership".to_owned(), |it| format!("bucket {it}"));
                    return Err(format!(
                        "{} and {} both have {what}",
                        link_name(other),
                        link_name(replica)
                    ));
                }
            }
        }
        Ok(())
    }
}
