//! Wraps a reconcile in a finalizer.

use std::sync::Arc;

use futures::FutureExt;
use kube::ResourceExt;

use crate::{
    cluster::{Kind, is_namespace_terminating, redact},
    controller::{
        context::{Context, Phase},
        hooks::{Action, Hook, Outcome},
    },
    error::{ErrorKind, Result},
};

const REMOVAL_TRIES: usize = 4;

/// Runs `reconcile` only while the finalizer is stored, and `cleanup` in its place once the object
/// is being deleted.
struct Finalizer<K: Kind> {
    name: String,
    reconcile: Hook<K>,
    cleanup: Hook<K>,
}

pub(crate) fn with_finalizer<K: Kind>(name: &str, reconcile: Hook<K>, cleanup: Hook<K>) -> Hook<K> {
    let finalizer = Arc::new(Finalizer {
        name: name.to_owned(),
        reconcile,
        cleanup,
    });
    Arc::new(move |object, cx| finalizer.clone().run(object, cx).boxed())
}

impl<K: Kind> Finalizer<K> {
    async fn run(self: Arc<Self>, mut object: Arc<K>, cx: &Context<K>) -> Outcome {
        if !object.is_terminating() && !self.is_on(&object) {
            self.add(cx).await?;
            // The hooks get the object as the cache gives it: transformed, and with the finalizer.
            let Some(reloaded) = cx.reload().await? else {
                return Ok(Action::done());
            };
            cx.see(reloaded.clone(), Phase::Reconcile);
            object = reloaded;
        }
        if object.is_terminating() {
            return self.clean_up(object, cx).await;
        }
        if !self.is_on(&object) {
            return Err("something removed the finalizer as soon as it was added".into());
        }
        (self.reconcile)(object, cx).await
    }

    fn is_on(&self, object: &K) -> bool {
        object.finalizers().contains(&self.name)
    }

    async fn clean_up(&self, object: Arc<K>, cx: &Context<K>) -> Outcome {
        // The cleanup is done, or the deletion came before the finalizer.
        if !self.is_on(&object) {
            return Ok(Action::done());
        }
        cx.see(object.clone(), Phase::Cleanup);
        let outcome = (self.cleanup)(object, cx).await;
        if let Err(failure) = &outcome
            && redact::find_status(&*failure.error).is_some_and(is_namespace_terminating)
        {
            cx.warn_of_held_deletion(
                "`cleanup` cannot create anything in a namespace that is being deleted, and the \
                 finalizer stays until it is done; let it skip that step",
            );
        }
        let action = outcome?;
        if action == Action::done() {
            self.remove(cx).await?;
        }
        Ok(action)
    }

    async fn add(&self, cx: &Context<K>) -> Result<()> {
        let mut names = cx.finalizers()?;
        names.push(self.name.clone());
        cx.set_finalizers(names).await
    }

    /// The cleanup is over whatever has changed since, so a conflict repeats only the patch.
    /// Otherwise a slow cleanup of an object that changes often could never end.
    async fn remove(&self, cx: &Context<K>) -> Result<()> {
        for _ in 1..REMOVAL_TRIES {
            match self.try_to_remove(cx).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                result => return result,
            }
            let Some(reloaded) = cx.reload().await? else {
                return Ok(());
            };
            cx.see(reloaded, Phase::Cleanup);
        }
        self.try_to_remove(cx).await
    }

    async fn try_to_remove(&self, cx: &Context<K>) -> Result<()> {
        let mut names = cx.finalizers()?;
        names.retain(|name| *name != self.name);
        cx.set_finalizers(names).await
    }
}
