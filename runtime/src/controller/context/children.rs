//! Applies owned objects.
//!
//! The garbage collector removes owner references and children while reconciles run, and the caches
//! learn of it late. So:
//! - A child that exists is written only at the `resourceVersion` at which its owner was read.
//! - A child is adopted only if the server, asked after the child was read, has a live owner.
//! - A child that may have been collected is created again only after the same question.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    ResourceExt,
    core::{ObjectMeta, SelectorExt},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    owner::Dependent,
    state::{Context, Phase},
};
use crate::{
    cluster::{Kind, Scope, code, same_resource},
    controller::{
        trigger::{AnyKindHandler, controller_of},
        write::{Address, AfterConflict, manifest},
    },
    error::{Error, ErrorKind, Result},
};

/// An apply with a `resourceVersion` that no object has creates a missing object, and conflicts
/// with an existing one.
const ONLY_IF_ABSENT: &str = "9223372036854775807";

/// A child's status may change at any time, so a conflict is tried again with a fresh read.
const MOST_TRIES: usize = 5;

/// What is known of a child before an apply.
enum Child {
    Exists(Box<ObjectMeta>),
    /// Not in the cache, and nothing suggests that it ever existed.
    Uncached,
    /// The server said so, and it may have existed.
    Missing,
}

impl<K: Kind> Context<K> {
    /// Like [`apply`](Self::apply), and makes the reconciled object the child's controller. Its
    /// kind must be in `owns`.
    ///
    /// An object of that name that nobody controls is adopted. One that something else controls is
    /// left alone, with an [`ErrorKind::NotOwner`].
    ///
    /// An object that is being deleted adopts nothing, and only its `cleanup` can create a child
    /// again. Otherwise this fails with an [`ErrorKind::Conflict`], which `?` turns into a quiet wait.
    pub async fn apply_owned<T: Kind<DynamicType = ()> + Serialize>(
        &self,
        mut child: T,
    ) -> Result<T, Error> {
        let owner = self.owner_reference()?;
        let owners = child.owner_references_mut();
        owners.retain(|other| other.uid != owner.uid);
        owners.push(owner);
        let address = Address::of(&child, self.key().namespace())?;
        let body = manifest(&child, &address)?;
        let kind = self.owned_kind(&address)?;
        let reply = Box::pin(self.apply_child(kind, &address, body)).await?;
        address.decode_reply(&reply)
    }

    fn owned_kind(&self, child: &Address) -> Result<&dyn AnyKindHandler<K>> {
        let owner = self.key();
        if owner.namespace().is_some() && owner.namespace() != child.key.namespace() {
            return Err(Error::config(format!(
                "{owner} cannot own {child}, which is outside its namespace"
            )));
        }
        // If no cache has its namespace, reading the first one says so.
        let first = || self.owned_caches(child).next().map(|(kind, _)| kind);
        self.kind_that_caches_child(child)
            .or_else(first)
            .ok_or_else(|| {
                let kind = &child.resource.kind;
                Error::config(format!("cannot own {child}; add {kind} to `owns(..)`"))
            })
    }

    pub(super) fn kind_that_caches_child(&self, child: &Address) -> Option<&dyn AnyKindHandler<K>> {
        let (kind, _) = self
            .owned_caches(child)
            .find(|(_, scope)| scope.partition_of(child.key.namespace()).is_some())?;
        Some(kind)
    }

    /// There are several if the controller owns the child's kind as several Rust types.
    fn owned_caches(
        &self,
        child: &Address,
    ) -> impl Iterator<Item = (&dyn AnyKindHandler<K>, &Scope)> {
        let kinds = self.controller.kinds.iter();
        kinds
            .filter_map(|kind| Some((&**kind, kind.owned_scope()?)))
            .filter(|(_, scope)| same_resource(&scope.resource, &child.resource))
    }

    /// `body` has the owner reference.
    pub(super) async fn apply_child(
        &self,
        kind: &dyn AnyKindHandler<K>,
        address: &Address,
        body: Value,
    ) -> Result<Value> {
        // Subscribing comes first, so that this key wakes if another owner's child goes away.
        let read = kind.track_child(self.key().clone(), &address.key);
        let result = self.apply_until_no_conflict(kind, address, body).await;
        match (&result, read) {
            (Ok(stored), _) => self.warn_if_unwatched(address, stored),
            (Err(error), Some(read)) if error.kind() == ErrorKind::NotOwner => self.keep(read),
            (Err(_), _) => {}
        }
        result
    }

    async fn apply_until_no_conflict(
        &self,
        kind: &dyn AnyKindHandler<K>,
        address: &Address,
        body: Value,
    ) -> Result<Value> {
        let id = kind.child_id(&address.key);
        let mut child = self.look_up(kind, address, id).await?;
        let mut tries = 0;
        loop {
            tries += 1;
            let after_conflict = match tries {
                MOST_TRIES => AfterConflict::CacheCatchesUp,
                _ => AfterConflict::CallerRereads,
            };
            let result = match &child {
                Child::Exists(stored) => {
                    self.update(address, body.clone(), stored, after_conflict)
                        .await
                }
                Child::Uncached | Child::Missing => {
                    self.create(address, body.clone(), id, &child).await
                }
            };
            match result {
                Err(error) if code(&error) == Some(409) && tries < MOST_TRIES => {}
                result => return result,
            }
            child = self.read_live(address).await?;
        }
    }

    async fn look_up(
        &self,
        kind: &dyn AnyKindHandler<K>,
        address: &Address,
        id: u64,
    ) -> Result<Child> {
        let keys = &self.controller.keys;
        if let Some(cached) = kind
            .child(&address.key, &self.controller.write_wait)
            .await?
        {
            keys.with_children(self.key(), |children| children.forget(id));
            return Ok(Child::Exists(Box::new(cached)));
        }
        // No event would tell of the deletion of a child that the cache has never had.
        if keys.with_children(self.key(), |children| children.is_unseen(id)) {
            return self.read_live(address).await;
        }
        Ok(Child::Uncached)
    }

    async fn read_live(&self, address: &Address) -> Result<Child> {
        Ok(match self.writer().get_metadata(address).await? {
            Some(stored) => Child::Exists(Box::new(stored)),
            None => Child::Missing,
        })
    }

    async fn create(
        &self,
        address: &Address,
        mut body: Value,
        id: u64,
        child: &Child,
    ) -> Result<Value> {
        self.check_not_a_copy(address, &body)?;
        let keys = &self.controller.keys;
        let may_have_existed = matches!(child, Child::Missing)
            || keys.with_children(self.key(), |children| children.may_have_lost(id));
        if may_have_existed {
            self.check_owner_live(Dependent::Former).await?;
        } else if self.has_sign_of_deletion()? {
            self.check_owner_live(Dependent::New).await?;
        }

        if let Some(metadata) = body["metadata"].as_object_mut() {
            metadata.remove("uid");
        }
        body["metadata"]["resourceVersion"] = json!(ONLY_IF_ABSENT);
        keys.with_children(self.key(), |children| children.creating(id));
        let result = self
            .writer()
            .apply(address, &body, AfterConflict::CacheCatchesUp)
            .await;
        if let Err(error) = &result
            && matches!(code(error), Some(400 | 403 | 404 | 422))
        {
            keys.with_children(self.key(), |children| children.forget(id));
        }
        result
    }

    async fn update(
        &self,
        address: &Address,
        mut body: Value,
        stored: &ObjectMeta,
        after_conflict: AfterConflict,
    ) -> Result<Value> {
        let owner_uid = self.object()?.uid().unwrap_or_default();
        match controller_of(stored) {
            Some(controller) if controller.uid == owner_uid => {}
            Some(OwnerReference { kind, name, .. }) => {
                let message = format!("cannot own {address}: the {kind} {name:?} controls it");
                return Err(Error::new(ErrorKind::NotOwner, message));
            }
            // It may have been orphaned, and then it must outlive this owner.
            None if self.phase() == Some(Phase::Cleanup) => {
                if let Some(references) = body["metadata"]["ownerReferences"].as_array_mut() {
                    references.retain(|reference| reference["uid"] != owner_uid);
                }
            }
            None => self.check_owner_live(Dependent::Former).await?,
        }
        body["metadata"]["uid"] = json!(stored.uid);
        body["metadata"]["resourceVersion"] = json!(stored.resource_version);
        self.writer().apply(address, &body, after_conflict).await
    }

    fn warn_if_unwatched(&self, child: &Address, stored: &Value) {
        let labels = Deserialize::deserialize(&stored["metadata"]["labels"]).unwrap_or_default();
        let mut selector = None;
        for (_, scope) in self.owned_caches(child) {
            if scope.labels.matches(&labels) {
                return;
            }
            selector = Some(&scope.labels);
        }
        let kind = (&child.resource.group, &child.resource.kind);
        if let Some(selector) = selector
            && self.controller.memory.unwatched_kinds.insert(kind)
        {
            tracing::warn!(
                %child,
                %selector,
                "this child does not match the label selector of its cache, so it is not watched and \
                 will not be repaired; give it those labels"
            );
        }
    }
}
