//! Wraps a reconcile in a finalizer.

use std::sync::Arc;

use futures::FutureExt;
use kube::ResourceExt;
use serde_json::json;

use super::{Action, Context, Outcome, hooks::Hook};
use crate::{
    cluster::Kind,
    error::{ErrorKind, Result},
};

const REMOVAL_TRIES: usize = 4;

struct Finalizer<K: Kind> {
    name: String,
    reconcile: Hook<K>,
    cleanup: Hook<K>,
}

pub(super) fn guard<K: Kind>(name: &str, reconcile: Hook<K>, cleanup: Hook<K>) -> Hook<K> {
    let finalizer = Arc::new(Finalizer {
        name: name.to_owned(),
        reconcile,
        cleanup,
    });
    Arc::new(move |object, cx| finalizer.clone().run(object, cx).boxed())
}

impl<K: Kind> Finalizer<K> {
    async fn run(self: Arc<Self>, mut object: Arc<K>, cx: &Context<K>) -> Outcome {
        if !object.is_terminating() && !object.finalizers().contains(&self.name) {
            self.set(cx, true).await?;
            // The hooks get the object as the cache gives it: transformed, and with the finalizer.
            let Some(reloaded) = cx.reload().await? else {
                return Ok(Action::done());
            };
            cx.see(reloaded.clone(), true);
            object = reloaded;
        }
        match (
            object.finalizers().contains(&self.name),
            object.is_terminating(),
        ) {
            (true, false) => (self.reconcile)(object, cx).await,
            (true, true) => {
                let action = (self.cleanup)(object, cx).await?;
                if action == Action::done() {
                    self.remove(cx).await?;
                }
                Ok(action)
            }
            (false, true) => Ok(Action::done()),
            (false, false) => Err("something removed the finalizer as soon as it was added".into()),
        }
    }

    /// The cleanup is over whatever has changed since, so a conflict repeats only the patch. Otherwise a slow cleanup
    /// of an object that changes often could never end.
    async fn remove(&self, cx: &Context<K>) -> Result<()> {
        for _ in 1..REMOVAL_TRIES {
            match self.set(cx, false).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                result => return result,
            }
            let Some(reloaded) = cx.reload().await? else {
                return Ok(());
            };
            cx.see(reloaded, true);
        }
        self.set(cx, false).await
    }

    /// The patch replaces the whole list, which is safe because it carries the version that the list is from.
    async fn set(&self, cx: &Context<K>, present: bool) -> Result<()> {
        let mut names: Vec<String> = match cx.written("/metadata/finalizers") {
            Some(names) => serde_json::from_value(names).unwrap_or_default(),
            None => cx.subject()?.finalizers().to_vec(),
        };
        names.retain(|name| *name != self.name);
        names.extend(present.then(|| self.name.clone()));
        cx.patch_own(
            "change the finalizers",
            "",
            json!({"metadata": {"finalizers": names}}),
        )
        .await
    }
}
