//! Wraps a reconcile in the controller's finalizers.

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
    object::Object,
};

const REMOVAL_TRIES: usize = 4;

/// A reconcile runs only while all of these are stored.
pub(crate) struct Finalizers<K: Object> {
    /// The user's.
    pub(crate) cleanup: Option<CleanupFinalizer<K>>,
    /// The one that holds an object until its children by label are deleted.
    pub(crate) children: Option<String>,
}

pub(crate) struct CleanupFinalizer<K: Object> {
    pub(crate) name: String,
    pub(crate) hook: Hook<K>,
}

/// Where the object is read again after a conflict.
#[derive(Clone, Copy)]
pub(super) enum Reread {
    FromCache,
    FromServer,
}

pub(super) fn with_finalizers<K: Kind>(
    finalizers: Arc<Finalizers<K>>,
    reconcile: Hook<K>,
) -> Hook<K> {
    Arc::new(move |object, cx| {
        finalizers
            .clone()
            .run(reconcile.clone(), object, cx)
            .boxed()
    })
}

impl<K: Kind> Finalizers<K> {
    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        let cleanup = self.cleanup.iter().map(|cleanup| &cleanup.name);
        cleanup.chain(&self.children)
    }

    fn are_on(&self, object: &K) -> bool {
        self.names().all(|name| object.finalizers().contains(name))
    }

    async fn run(
        self: Arc<Self>,
        reconcile: Hook<K>,
        mut object: Arc<K>,
        cx: &Context<K>,
    ) -> Outcome {
        if !object.is_terminating() && !self.are_on(&object) {
            self.add(cx).await?;
            // The hooks get the object as the cache gives it: transformed, and with the finalizers.
            let Some(reloaded) = reload(cx).await? else {
                return Ok(Action::done());
            };
            object = reloaded;
        }
        if !object.is_terminating() {
            if !self.are_on(&object) {
                return Err("something removed the finalizer as soon as it was added".into());
            }
            return reconcile(object, cx).await;
        }
        let action = self.finalize(object, Reread::FromCache, cx).await?;
        if self.cleanup.is_none()
            && let Some(held_by_others) = reload(cx).await?
        {
            return reconcile(held_by_others, cx).await;
        }
        Ok(action)
    }

    /// Does the work of each finalizer that is on the object, and then removes them. One is missing
    /// if its work is done, or if the deletion came first.
    pub(super) async fn finalize(
        &self,
        object: Arc<K>,
        reread: Reread,
        cx: &Context<K>,
    ) -> Outcome {
        let is_on = |name: &String| object.finalizers().contains(name);
        if !self.names().any(is_on) {
            return Ok(Action::done());
        }
        cx.see(object.clone(), Phase::Cleanup);
        if let Some(cleanup) = self.cleanup.as_ref().filter(|cleanup| is_on(&cleanup.name)) {
            let action = clean_up(&cleanup.hook, object.clone(), cx).await?;
            if action != Action::done() {
                return Ok(action);
            }
        }
        if self.children.as_ref().is_some_and(is_on) {
            cx.delete_children_by_label().await?;
        }
        self.remove(reread, cx).await?;
        Ok(Action::done())
    }

    async fn add(&self, cx: &Context<K>) -> Result<()> {
        let mut names = cx.finalizers()?;
        for name in self.names() {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        cx.set_finalizers(names).await
    }

    /// The cleanup is over whatever has changed since, so a conflict repeats only the patch.
    /// Otherwise a slow cleanup of an object that changes often could never end.
    async fn remove(&self, reread: Reread, cx: &Context<K>) -> Result<()> {
        for _ in 1..REMOVAL_TRIES {
            match self.try_to_remove(cx).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                result => return result,
            }
            let latest = match reread {
                Reread::FromCache => cx.reload().await?,
                Reread::FromServer => cx.reload_from_server().await?,
            };
            let Some(latest) = latest else {
                return Ok(());
            };
            cx.see(latest, Phase::Cleanup);
        }
        self.try_to_remove(cx).await
    }

    async fn try_to_remove(&self, cx: &Context<K>) -> Result<()> {
        let mut names = cx.finalizers()?;
        names.retain(|name| self.names().all(|ours| ours != name));
        cx.set_finalizers(names).await
    }
}

async fn reload<K: Kind>(cx: &Context<K>) -> Result<Option<Arc<K>>> {
    let reloaded = cx.reload().await?;
    if let Some(object) = &reloaded {
        cx.see(object.clone(), Phase::Reconcile);
    }
    Ok(reloaded)
}

async fn clean_up<K: Kind>(cleanup: &Hook<K>, object: Arc<K>, cx: &Context<K>) -> Outcome {
    let outcome = cleanup(object, cx).await;
    if let Err(failure) = &outcome
        && redact::find_status(&*failure.error).is_some_and(is_namespace_terminating)
    {
        cx.warn_of_held_deletion(
            "`cleanup` cannot create anything in a namespace that is being deleted, and the \
             finalizer stays until it is done; let it skip that step",
        );
    }
    outcome
}
