//! Objects that have left the kind's selector with a finalizer of ours.
//!
//! To the cache such an object is deleted, so the server is asked about each key that has no object.
//! Those that left while no controller ran are found by one list at the start.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use kube::core::PartialObjectMeta;
use serde::Deserialize;

use super::finalizer::{Finalizers, Reread};
use crate::{
    cluster::{AnyCache, Kind},
    controller::{
        context::{Context, ControllerHandles},
        hooks::{Action, Outcome},
        keys::Trigger,
        write::for_each_metadata,
    },
    error::Result,
    object::Object,
};

const SEARCH_RETRY: Duration = Duration::from_secs(30);

/// For the runner, which does not know that its kind is a Kubernetes kind.
pub(crate) trait Leavers<K: Object>: Send + Sync {
    /// For a key that has no object in the cache.
    fn clean_up<'a>(&'a self, cx: &'a Context<K>) -> BoxFuture<'a, Outcome>;

    /// Queues those that there are now.
    fn search(self: Arc<Self>, handles: Arc<ControllerHandles<K>>) -> BoxFuture<'static, ()>;
}

impl<K: Kind> Leavers<K> for Finalizers<K> {
    fn clean_up<'a>(&'a self, cx: &'a Context<K>) -> BoxFuture<'a, Outcome> {
        let run = async move {
            let Some(object) = cx.read_from_server().await? else {
                return Ok(Action::done());
            };
            // If it has come back, its event is on the way.
            if !self.holds(&*object) || cx.is_selected_on_server().await? {
                return Ok(Action::done());
            }
            self.finalize(object, Reread::FromServer, cx).await
        };
        run.boxed()
    }

    fn search(self: Arc<Self>, handles: Arc<ControllerHandles<K>>) -> BoxFuture<'static, ()> {
        let run = async move {
            while let Err(error) = self.queue_leavers(&handles).await {
                tracing::warn!(
                    controller = handles.name,
                    %error,
                    "cannot look for objects that have left the selector; retrying"
                );
                tokio::time::sleep(SEARCH_RETRY).await;
            }
        };
        run.boxed()
    }
}

impl<K: Kind> Finalizers<K> {
    fn holds(&self, object: &impl Kind) -> bool {
        let mut finalizers = object.meta().finalizers.iter().flatten();
        finalizers.any(|name| self.names().any(|ours| ours == name))
    }

    async fn queue_leavers(&self, handles: &ControllerHandles<K>) -> Result<()> {
        let Some(scope) = handles.reconciled.scope() else {
            return Ok(());
        };
        let store = handles.reconciled.informer().store();
        for_each_metadata(&handles.cluster, scope, "", |object| {
            if let Ok(object) = <PartialObjectMeta>::deserialize(object)
                && self.holds(&object)
                && !store.contains(&object.key())
            {
                handles
                    .keys
                    .wake(object.key(), Trigger::Plain("left"), None);
            }
        })
        .await
    }
}
