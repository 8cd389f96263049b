//! What etcd and the watch cache hold, and how objects are selected from it.
//!
//! A revision is etcd's count of changes. An object's `resourceVersion` is the revision of its
//! latest change.

mod history;
mod object;
mod selector;
mod store;

pub(crate) use self::{
    history::Change,
    object::Object,
    selector::Selector,
    store::{Place, Scope, Storage},
};
