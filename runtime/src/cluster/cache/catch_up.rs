//! Proves that a cache is up to date, without a list if the server allows.
//!
//! A quiet watch cannot tell "nothing has changed" from "nothing has arrived". So the server is
//! asked for its `resourceVersion`, and each partition resumes its watch with a short timeout,
//! before which the server sends a bookmark. A partition whose watch ends short of that
//! `resourceVersion` lists again.

use crate::{
    cluster::{
        api::Key,
        wire::{Collection, ListStrategy, current_resource_version},
    },
    informer::Informer,
    object::Object,
    store::State,
};

pub(super) async fn catch_up<T: Object>(
    informer: &Informer<T>,
    collection: &Collection,
    strategy: &ListStrategy,
) {
    if !strategy.can_catch_up() {
        return informer.relist().await;
    }
    let ours: Vec<_> = versions(&informer.store().read()).collect();
    let current = ask_server(collection).await;
    // A cache that is ahead of the server is from before an etcd restore.
    let can_resume = |current: &u64| {
        ours.iter()
            .all(|ours| ours.is_some_and(|it| it <= *current))
    };
    let Some(current) = current.filter(can_resume) else {
        return informer.relist().await;
    };
    strategy.set_catch_up_to(Some(current));
    informer.restart_watches();
    let has_reached = |state: &State<T>| {
        !state.is_present() || versions(state).all(|version| version >= Some(current))
    };
    informer
        .wait_for_state(|state| has_reached(state).then_some(()))
        .await;
    strategy.set_catch_up_to(None);
}

/// That of each partition, if it is a number.
fn versions<T: Object>(state: &State<T>) -> impl Iterator<Item = Option<u64>> {
    let partitions = state.progress.iter();
    partitions.map(|progress| progress.version.parse().ok())
}

/// The `resourceVersion` is that of the whole resource, so any permitted namespace tells it.
async fn ask_server(collection: &Collection) -> Option<u64> {
    let namespace = collection.scope.namespaces.first().map(String::as_str);
    let partition = collection.narrowed_to(&Key::collection(namespace));
    let current = current_resource_version(&partition).await;
    current.ok()?.parse().ok()
}
