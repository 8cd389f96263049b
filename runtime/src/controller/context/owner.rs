//! The reconciled object as an owner: its reference, and whether it may have a new child.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    ResourceExt,
    core::{ObjectMeta, PartialObjectMeta},
};
use serde_json::{Value, json};

use super::{
    request::Link,
    state::{Context, Phase},
};
use crate::{
    cluster::{AnyCache, Kind},
    controller::{
        trigger::{LabelOwner, children_finalizer, controller_of},
        write::Address,
    },
    error::{Error, ErrorKind, Result, Wait},
    object::digest,
};

/// While an owner has one of these, the garbage collector is orphaning or deleting its children.
const COLLECTOR_FINALIZERS: [&str; 2] = ["orphan", "foregroundDeletion"];

/// What an owner reference is about to be put on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dependent {
    /// An object that is not known to have existed.
    New,
    /// One that the garbage collector may have orphaned or deleted.
    Former,
}

impl<K: Kind> Context<K> {
    /// Makes the reconciled object an owner in the manifest of `child`.
    pub(super) fn link(&self, child: &Address, body: &mut Value, is_shared: bool) -> Result<Link> {
        let owner = self.key();
        let resource = self.resource()?;
        let uid = self.object()?.uid().unwrap_or_default();
        let metadata = &mut body["metadata"];
        let mut references = Vec::new();
        if let Some(members) = metadata.as_object_mut()
            && let Some(Value::Array(given)) = members.remove("ownerReferences")
        {
            references.extend(given.into_iter().filter(|other| other["uid"] != uid));
        }
        let link = if owner.namespace().is_none() || owner.namespace() == child.key.namespace() {
            references.push(json!(OwnerReference {
                api_version: resource.api_version.clone(),
                kind: resource.kind.clone(),
                name: owner.name().to_owned(),
                uid,
                controller: (!is_shared).then_some(true),
                block_owner_deletion: (!is_shared).then_some(true),
            }));
            if is_shared {
                Link::Shared
            } else {
                Link::Controller
            }
        } else {
            self.check_by_label(child, is_shared)?;
            LabelOwner::new(resource, owner.clone(), uid).put_on(metadata);
            Link::Label
        };
        if !references.is_empty() {
            metadata["ownerReferences"] = Value::Array(references);
        }
        Ok(link)
    }

    fn check_by_label(&self, child: &Address, is_shared: bool) -> Result<()> {
        let owner = self.key();
        let remedy = if is_shared {
            "such a child has one owner, so use `apply` to share it"
        } else if !self
            .owned_caches(child)
            .any(|(kind, _)| kind.options().is_by_label)
        {
            "add `by_label` to its `owns(..)`"
        } else if self
            .finalizers()?
            .contains(&children_finalizer(&self.controller.name))
        {
            return Ok(());
        } else {
            // Nothing would delete the child.
            let message = format!("{owner} is being deleted, so it gets no children");
            return Err(Error::waiting(Wait::ForChange, message));
        };
        Err(Error::config(format!(
            "{owner} cannot own {child}, which is outside its namespace; {remedy}"
        )))
    }

    pub(super) fn is_owner_of(&self, child: &ObjectMeta) -> bool {
        let uid = self.owner_uid();
        let mut owners = child.owner_references.iter().flatten();
        owners.any(|owner| Some(&owner.uid) == uid.as_ref())
    }

    /// By its reference, or else by label.
    pub(super) fn controls(&self, child: &ObjectMeta) -> bool {
        let uid = match controller_of(child) {
            Some(reference) => Some(reference.uid.clone()),
            None => LabelOwner::of(child).map(|owner| owner.uid),
        };
        uid.is_some() && uid == self.owner_uid()
    }

    /// What an earlier object with this key has left by label is free to adopt.
    pub(super) fn check_not_anothers(&self, address: &Address, child: &ObjectMeta) -> Result<()> {
        if self.controls(child) {
            return Ok(());
        }
        let resource = self.resource()?;
        let owner = match (controller_of(child), LabelOwner::of(child)) {
            (Some(OwnerReference { kind, name, .. }), _) => format!("{kind} {name:?}"),
            (None, Some(owner)) if !owner.is_of(resource) || owner.key != *self.key() => {
                format!("{} {}", owner.kind.escape_debug(), owner.key)
            }
            (None, _) => return Ok(()),
        };
        let message = format!("cannot own {address}: the {owner} controls it");
        Err(Error::new(ErrorKind::NotOwner, message))
    }

    /// The uid of the reconciled object, also once it has gone.
    pub(super) fn owner_uid(&self) -> Option<String> {
        self.seen.lock().as_ref()?.object.uid()
    }

    /// The owner reference in a manifest that is to the reconciled object.
    pub(super) fn reference_in<'a>(&self, body: &'a Value) -> Option<&'a Value> {
        let references = body["metadata"]["ownerReferences"].as_array()?;
        // An object from another source cannot be looked up.
        let uid = self.resource().ok().and(self.owner_uid())?;
        references.iter().find(|reference| reference["uid"] == uid)
    }

    /// Asks the server, because the cache may not show yet that the object is being deleted.
    pub(super) async fn check_owner_live(&self, dependent: Dependent) -> Result<()> {
        self.check_may_own(self.object()?.meta(), dependent)?;
        let uid = self.object()?.uid();
        let lost = self
            .controller
            .keys
            .with_children(self.key(), |children| children.lost());
        let live: Option<PartialObjectMeta> = self.writer().list_one(&self.own_address()?).await?;
        let Some(live) = live.filter(|live| live.metadata.uid == uid) else {
            let message = format!("{} has been deleted, so it gets no children", self.key());
            return Err(Error::waiting(Wait::ForChange, message));
        };
        if live.metadata.deletion_timestamp.is_none() {
            let keys = &self.controller.keys;
            keys.with_children(self.key(), |children| children.owner_outlived(lost));
        }
        self.check_may_own(&live.metadata, dependent)
    }

    /// A child must not be deleted if it could not be created again.
    pub(super) async fn check_may_replace_child(&self) -> Result<()> {
        self.check_owner_live(Dependent::Former).await
    }

    /// The user wants the children kept. Once the collector is done, they are no longer children. It
    /// asks the server, because the cache may not show the deletion yet.
    pub(super) async fn check_not_orphaning(&self) -> Result<()> {
        let live: Option<PartialObjectMeta> = self.writer().list_one(&self.own_address()?).await?;
        let is_orphaning = live.is_some_and(|live| {
            live.metadata.uid == self.owner_uid()
                && live.metadata.deletion_timestamp.is_some()
                && live.finalizers().iter().any(|name| name == "orphan")
        });
        if is_orphaning {
            let message = format!("the children of {} are being orphaned", self.key());
            return Err(Error::waiting(Wait::Awhile, message));
        }
        Ok(())
    }

    /// Whether a child has gone, or the cache knows of the object's deletion by now.
    pub(super) fn has_sign_of_deletion(&self) -> Result<bool> {
        let keys = &self.controller.keys;
        if keys.with_children(self.key(), |children| children.has_unexplained_loss()) {
            return Ok(true);
        }
        let cache = &self.controller.reconciled;
        let uid = digest(self.object()?.meta().uid.as_deref());
        if cache.cached_revision(self.key()).map(|cached| cached.uid) != Some(uid) {
            return Ok(true);
        }
        let store = cache.informer().store();
        Ok(store.is_terminating(self.key()).unwrap_or(true))
    }

    /// Whether the running hook deals with the object's deletion.
    pub(super) fn is_cleaning_up(&self) -> bool {
        let is_terminating = self.object().is_ok_and(|object| object.is_terminating());
        matches!(self.phase(), Some(Phase::Cleanup | Phase::OnDeleted))
            || (is_terminating && self.controller.may_keep_a_finalizer)
    }

    fn check_may_own(&self, owner: &ObjectMeta, dependent: Dependent) -> Result<()> {
        if owner.deletion_timestamp.is_none() {
            return Ok(());
        }
        let key = self.key();
        let refusal = || {
            let message =
                format!("{key} is being deleted, so only a `cleanup` can give it children");
            Err(Error::waiting(Wait::ForChange, message))
        };
        if !self.is_cleaning_up() {
            return refusal();
        }
        let mut finalizers = owner.finalizers.iter().flatten();
        if finalizers.any(|name| COLLECTOR_FINALIZERS.contains(&&**name)) {
            // A predicate may hide the removal of that finalizer.
            let message = format!(
                "{key} is being deleted, and gets no children until the garbage collector is done"
            );
            return Err(Error::waiting(Wait::Awhile, message));
        }
        // The finalizer that holds the object may well be another controller's.
        if dependent == Dependent::Former && self.phase() != Some(Phase::Cleanup) {
            self.warn_of_held_deletion(
                "a child of this object is not created again, because the object is being deleted; \
                 if `reconcile` keeps a finalizer by hand, it must remove it without that child",
            );
            return refusal();
        }
        Ok(())
    }

    /// Logs, once for each object, why its deletion may never end.
    pub(crate) fn warn_of_held_deletion(&self, message: &'static str) {
        if self
            .controller
            .memory
            .warnings
            .insert((message, self.owner_uid()))
        {
            tracing::warn!("{message}");
        }
    }
}
