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
    core::{ObjectMeta, PartialObjectMeta, SelectorExt},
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
        keys::ChildHistory,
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

/// An apply whose body has an owner reference to the reconciled object.
struct ChildApply<'a, K: Kind> {
    address: &'a Address,
    body: &'a Value,
    /// `None` if no cache tells this key what becomes of the child.
    kind: Option<&'a dyn AnyKindHandler<K>>,
    /// The reference came with the caller's object. Then the uid and `resourceVersion` in `body`
    /// hold, and the server decides what becomes of another controller's reference.
    is_by_hand: bool,
}

impl<K: Kind> ChildApply<'_, K> {
    fn id(&self) -> Option<u64> {
        Some(self.kind?.child_id(&self.address.key))
    }

    fn precondition(&self, field: &str) -> Option<&str> {
        self.body["metadata"][field]
            .as_str()
            .filter(|_| self.is_by_hand)
    }

    fn has_preconditions(&self) -> bool {
        self.precondition("uid")
            .or(self.precondition("resourceVersion"))
            .is_some()
    }

    /// Whether another read can end a conflict, which it cannot if the caller's preconditions
    /// caused it.
    fn may_pass_later(&self, child: &Child) -> bool {
        let is_same_object =
            |uid| matches!(child, Child::Exists(stored) if stored.uid.as_deref() == Some(uid));
        self.precondition("resourceVersion").is_none()
            && self.precondition("uid").is_none_or(is_same_object)
    }

    /// The body to send. The caller's preconditions go before these.
    fn body_at(&self, uid: Option<&str>, version: Option<&str>) -> Value {
        let mut body = self.body.clone();
        if let Some(metadata) = body["metadata"].as_object_mut() {
            for (field, value) in [("uid", uid), ("resourceVersion", version)] {
                match self.precondition(field).or(value) {
                    Some(value) => metadata.insert(field.to_owned(), json!(value)),
                    None => metadata.remove(field),
                };
            }
        }
        body
    }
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
        let apply = ChildApply {
            address: &address,
            body: &body,
            kind: Some(kind),
            is_by_hand: false,
        };
        // Subscribing comes first, so that this key wakes if another owner's child goes away.
        let read = kind.track_child(self.key().clone(), &address.key);
        let result = Box::pin(self.apply_child(&apply)).await;
        match (&result, read) {
            (Ok(stored), _) => self.warn_if_unwatched(&address, stored),
            (Err(error), Some(read)) if error.kind() == ErrorKind::NotOwner => self.keep(read),
            (Err(_), _) => {}
        }
        address.decode_reply(&result?)
    }

    /// For a `body` into which the caller has put `reference`.
    pub(super) async fn apply_dependent(
        &self,
        address: &Address,
        body: &Value,
        reference: &Value,
    ) -> Result<Value> {
        // Only a child's controller hears of its deletion, and only while it exists itself.
        let is_followed = reference["controller"] == true && self.phase() != Some(Phase::OnDeleted);
        let kind = self.kind_that_caches_child(address).filter(|_| is_followed);
        let apply = ChildApply {
            address,
            body,
            kind,
            is_by_hand: true,
        };
        let stored = self.apply_child(&apply).await?;
        self.warn_if_unwatched(address, &stored);
        Ok(stored)
    }

    /// Keeps a child that the controller has deleted from being taken for a collected one.
    pub(super) fn note_deleted_child(&self, child: &Address) {
        if let Some(kind) = self.kind_that_caches_child(child)
            && self.controller.may_keep_a_finalizer
        {
            self.history(|children| children.spare(kind.child_id(&child.key)));
        }
    }

    fn history<T>(&self, access: impl FnOnce(&mut ChildHistory) -> T) -> T {
        self.controller.keys.with_children(self.key(), access)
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

    fn kind_that_caches_child(&self, child: &Address) -> Option<&dyn AnyKindHandler<K>> {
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

    async fn apply_child(&self, apply: &ChildApply<'_, K>) -> Result<Value> {
        let mut child = self.look_up(apply).await?;
        let mut tries = 0;
        loop {
            tries += 1;
            let may_retry = tries < MOST_TRIES && apply.may_pass_later(&child);
            let after_conflict = if may_retry {
                AfterConflict::CallerRereads
            } else {
                AfterConflict::CacheCatchesUp
            };
            let result = match &child {
                Child::Exists(stored) => self.update(apply, stored, after_conflict).await,
                Child::Uncached | Child::Missing => self.create(apply, &child).await,
            };
            match result {
                Err(error) if code(&error) == Some(409) && may_retry => {}
                result => return result,
            }
            child = self.read_live(apply.address).await?;
        }
    }

    async fn look_up(&self, apply: &ChildApply<'_, K>) -> Result<Child> {
        let address = apply.address;
        let Some(kind) = apply.kind else {
            return self.read_live(address).await;
        };
        let id = kind.child_id(&address.key);
        if self.controller.may_keep_a_finalizer && !self.is_cleaning_up() {
            self.history(|children| children.spare_no_longer(id));
        }
        match kind.child(&address.key, &self.controller.write_wait).await {
            Ok(Some(cached)) => {
                self.history(|children| children.forget(id));
                // The caller may have read a later state, in which the child is an orphan.
                let version = apply.precondition("resourceVersion");
                if version.is_none() || version == cached.resource_version.as_deref() {
                    return Ok(Child::Exists(Box::new(cached)));
                }
            }
            Ok(None) => {
                // No event would tell of the deletion of a child that the cache has never had.
                let is_unseen = self.history(|children| children.is_unseen(id));
                if !is_unseen && !apply.has_preconditions() {
                    return Ok(Child::Uncached);
                }
            }
            Err(error) if error.kind() == ErrorKind::Undecodable => {}
            Err(error) => return Err(error),
        }
        self.read_live(address).await
    }

    async fn read_live(&self, address: &Address) -> Result<Child> {
        let stored = if self.may_get(address) {
            self.writer().get_metadata(address).await?
        } else {
            let stored = self
                .writer()
                .read_by_patch::<PartialObjectMeta>(address)
                .await?;
            stored.map(|stored| stored.metadata)
        };
        Ok(stored.map_or(Child::Missing, |stored| Child::Exists(Box::new(stored))))
    }

    fn may_get(&self, object: &Address) -> bool {
        self.grants_of(&object.resource, "get").any(|grant| {
            let mut namespaces = grant.namespaces.iter();
            grant.namespaces.is_empty()
                || namespaces.any(|name| Some(&**name) == object.key.namespace())
        })
    }

    async fn create(&self, apply: &ChildApply<'_, K>, child: &Child) -> Result<Value> {
        self.check_not_a_copy(apply.address, apply.body)?;
        let body = apply.body_at(None, Some(ONLY_IF_ABSENT));
        let send = self
            .writer()
            .apply(apply.address, &body, AfterConflict::CacheCatchesUp);
        let Some(id) = apply.id() else {
            // Without a cache, nothing tells whether it has existed.
            if self.phase() != Some(Phase::OnDeleted) {
                self.check_owner_live(Dependent::New).await?;
            }
            return send.await;
        };
        let may_be_collected = self.history(|children| {
            let may_have_existed = matches!(child, Child::Missing) || children.may_have_lost(id);
            may_have_existed && !children.is_spared(id)
        });
        if may_be_collected {
            self.check_owner_live(Dependent::Former).await?;
        } else if self.has_sign_of_deletion()? {
            self.check_owner_live(Dependent::New).await?;
        }

        if self.is_cleaning_up() {
            // The garbage collector has finished, so it takes no more children before their owner.
            self.history(|children| children.spare(id));
        }
        self.history(|children| children.creating(id));
        let result = send.await;
        if let Err(error) = &result
            && matches!(code(error), Some(400 | 403 | 404 | 422))
        {
            self.history(|children| children.forget(id));
        }
        result
    }

    async fn update(
        &self,
        apply: &ChildApply<'_, K>,
        stored: &ObjectMeta,
        after_conflict: AfterConflict,
    ) -> Result<Value> {
        let address = apply.address;
        let owner_uid = self.owner_uid().unwrap_or_default();
        if let Some(OwnerReference {
            kind, name, uid, ..
        }) = controller_of(stored)
            && *uid != owner_uid
            && !apply.is_by_hand
        {
            let message = format!("cannot own {address}: the {kind} {name:?} controls it");
            return Err(Error::new(ErrorKind::NotOwner, message));
        }
        let mut body = apply.body_at(stored.uid.as_deref(), stored.resource_version.as_deref());
        let mut owners = stored.owner_references.iter().flatten();
        let is_adoption = !owners.any(|owner| owner.uid == owner_uid);
        if is_adoption && self.is_cleaning_up() {
            // It may have been orphaned, and then it must outlive this owner.
            if let Some(references) = body["metadata"]["ownerReferences"].as_array_mut() {
                references.retain(|reference| reference["uid"] != owner_uid);
            }
        } else if is_adoption {
            self.check_owner_live(Dependent::Former).await?;
        }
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
            && self.controller.memory.warnings.insert(kind)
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
