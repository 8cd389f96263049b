//! What a user has chosen about how keys are run.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;

use super::{
    finalizer::{Finalizers, with_finalizers},
    leavers::Leavers,
};
use crate::{
    cluster::Kind,
    controller::{
        context::Context,
        hooks::{FailureHook, Hook},
    },
    error::Result,
    object::Object,
};

type DeleteStrays<K> = for<'a> fn(&'a Context<K>) -> BoxFuture<'a, Result<()>>;

pub(crate) struct RunOptions<K: Object> {
    pub(crate) workers: usize,
    pub(crate) timeout: Duration,
    pub(crate) resync: Option<Duration>,
    pub(crate) reconcile: Hook<K>,
    pub(crate) on_deleted: Option<Hook<K>>,
    pub(crate) on_failure: Vec<FailureHook<K>>,
    /// For a key that has no object, if there are children by label.
    pub(crate) delete_strays: Option<DeleteStrays<K>>,
    pub(super) leavers: Option<Arc<dyn Leavers<K>>>,
}

impl<K: Object> RunOptions<K> {
    pub(crate) fn new(reconcile: Hook<K>) -> Self {
        Self {
            workers: 4,
            timeout: Duration::from_secs(300),
            resync: None,
            reconcile,
            on_deleted: None,
            on_failure: Vec::new(),
            delete_strays: None,
            leavers: None,
        }
    }
}

impl<K: Kind> RunOptions<K> {
    pub(crate) fn add_finalizers(&mut self, finalizers: Finalizers<K>, cleanup_on_leave: bool) {
        let finalizers = Arc::new(finalizers);
        self.reconcile = with_finalizers(finalizers.clone(), self.reconcile.clone());
        if cleanup_on_leave {
            self.leavers = Some(finalizers);
        }
    }
}
