//! What an operator tells the harness about its reconciles.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use kube::ResourceExt;
use parking_lot::Mutex;

use crate::apps::App;

/// It displays as the answer to `count`.
#[derive(Default)]
pub(crate) struct Tally(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    running: u64,
    finished: u64,
    /// The apps that were reconciled without an error while they had the harness's annotation.
    touched: BTreeSet<String>,
}

impl Tally {
    /// Runs one reconcile of `app`.
    pub(super) async fn count<T, E>(
        &self,
        app: &App,
        reconcile: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.0.lock().running += 1;
        let outcome = reconcile.await;
        let mut counts = self.0.lock();
        counts.running -= 1;
        counts.finished += 1;
        if outcome.is_ok() && app.is_touched() {
            counts.touched.insert(app.name_any());
        }
        outcome
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let counts = self.0.lock();
        write!(
            f,
            "running={} reconciles={} touched={}",
            counts.running,
            counts.finished,
            counts.touched.len()
        )
    }
}
