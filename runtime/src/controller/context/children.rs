//! Applies owned objects.
//!
//! The garbage collector removes owner references and children while reconciles run, and the caches
//! learn of it late. So:
//! - A child that exists is written only at the `resourceVersion` at which its owner was read.
//! - A child is adopted only if the server, asked after the child was read, has a live owner.
//! - A child that may have been collected is created again only after the same question.

use kube::core::{ObjectMeta, PartialObjectMeta, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    owner::Dependent,
    request::{Link, ONLY_IF_ABSENT, Request},
    state::{Context, Phase},
};
use crate::{
    cluster::{Key, Kind, code},
    controller::{
        keys::ChildHistory,
        trigger::{AnyKindHandler, LabelOwner},
        write::{Address, AfterConflict},
    },
    error::{ErrorKind, Result},
};

/// A child's status may change at any time, so a conflict is tried again with a fresh read.
const MOST_TRIES: usize = 5;

/// What is known of a child before an apply.
pub(super) enum Child {
    Exists(Box<ObjectMeta>),
    /// Not in the cache, and nothing suggests that it ever existed.
    Uncached,
    /// The server said so, and it may have existed.
    Missing,
}

/// Whether another read can end a conflict, which it cannot if the caller's preconditions caused it.
fn may_pass_later(request: &Request, child: &Child) -> bool {
    let is_same_object =
        |uid| matches!(child, Child::Exists(stored) if stored.uid.as_deref() == Some(uid));
    request.precondition("resourceVersion").is_none()
        && request.precondition("uid").is_none_or(is_same_object)
}

/// The body to send. The caller's preconditions go before these.
fn body_at(request: &Request, uid: Option<&str>, version: Option<&str>) -> Value {
    let mut body = request.body.clone();
    if let Some(metadata) = body["metadata"].as_object_mut() {
        for (field, value) in [("uid", uid), ("resourceVersion", version)] {
            match request.precondition(field).or(value) {
                Some(value) => metadata.insert(field.to_owned(), json!(value)),
                None => metadata.remove(field),
            };
        }
    }
    body
}

impl<K: Kind> Context<K> {
    /// For a request whose body has the reconciled object as an owner.
    pub(super) async fn apply_child(&self, request: &Request) -> Result<Value> {
        let address = &request.address;
        // Subscribing comes first, so that this key wakes if a child that it does not control goes.
        let kind = self.kind_that_caches_child(address);
        let read = kind.and_then(|kind| kind.track_child(self.key().clone(), &address.key));
        let result = self.create_or_update(request).await;
        let is_anothers = result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::NotOwner);
        if let Some(read) = read.filter(|_| is_anothers || request.link == Link::Shared) {
            self.keep(read);
        }
        if let Ok(stored) = &result {
            self.warn_if_unwatched(address, stored);
        }
        result
    }

    /// The cache that tells this key what becomes of the object. Only a child's controller hears of
    /// its deletion, and only while it exists itself.
    pub(super) fn kind_that_follows(&self, request: &Request) -> Option<&dyn AnyKindHandler<K>> {
        let child = &request.address;
        match request.link {
            // If no cache has its namespace, reading the first one says so.
            Link::Controller | Link::Label => {
                let first = || self.owned_caches(child).next().map(|(kind, _)| kind);
                self.kind_that_caches_child(child).or_else(first)
            }
            Link::ByHand {
                is_controller: true,
            } if self.phase() != Some(Phase::OnDeleted) => self.kind_that_caches_child(child),
            Link::None | Link::ByHand { .. } | Link::Shared => None,
        }
    }

    /// Keeps a child that the controller has deleted from being taken for a collected one.
    pub(super) fn note_deleted_child(&self, child: &Address) {
        if let Some(kind) = self.kind_that_caches_child(child)
            && self.controller.may_keep_a_finalizer
        {
            self.history(|children| children.spare(kind.child_id(&child.key)));
        }
    }

    /// For a child that is wanted, and is in its cache.
    pub(super) fn note_cached_child(&self, kind: &dyn AnyKindHandler<K>, child: &Key) {
        let id = kind.child_id(child);
        self.note_wanted_child(id);
        self.history(|children| children.forget(id));
    }

    fn note_wanted_child(&self, id: u64) {
        if self.controller.may_keep_a_finalizer && !self.is_cleaning_up() {
            self.history(|children| children.spare_no_longer(id));
        }
    }

    fn history<T>(&self, access: impl FnOnce(&mut ChildHistory) -> T) -> T {
        self.controller.keys.with_children(self.key(), access)
    }

    async fn create_or_update(&self, request: &Request) -> Result<Value> {
        let mut child = self.look_up(request).await?;
        let mut tries = 0;
        loop {
            tries += 1;
            let may_retry = tries < MOST_TRIES && may_pass_later(request, &child);
            let after_conflict = if may_retry {
                AfterConflict::CallerRereads
            } else {
                AfterConflict::CacheCatchesUp
            };
            let result = match &child {
                Child::Exists(stored) => self.update(request, stored, after_conflict).await,
                Child::Uncached | Child::Missing => self.create(request, &child).await,
            };
            match result {
                Err(error) if code(&error) == Some(409) && may_retry => {}
                result => return result,
            }
            child = self.read_child(&request.address).await?;
        }
    }

    pub(super) async fn look_up(&self, request: &Request) -> Result<Child> {
        let address = &request.address;
        let Some(kind) = self.kind_that_follows(request) else {
            return self.read_child(address).await;
        };
        let id = kind.child_id(&address.key);
        self.note_wanted_child(id);
        let version = request.precondition("resourceVersion");
        match kind.child(&address.key, &self.controller.write_wait).await {
            Ok(Some(cached)) => {
                self.history(|children| children.forget(id));
                // The caller may have read a later state, in which the child is an orphan.
                if version.is_none() || version == cached.resource_version.as_deref() {
                    return Ok(Child::Exists(Box::new(cached)));
                }
            }
            Ok(None) => {
                // No event would tell of the deletion of a child that the cache has never had.
                let is_unseen = self.history(|children| children.is_unseen(id));
                if !is_unseen && request.precondition("uid").or(version).is_none() {
                    return Ok(Child::Uncached);
                }
            }
            Err(error) if error.kind() == ErrorKind::Undecodable => {}
            Err(error) => return Err(error),
        }
        self.read_child(address).await
    }

    async fn read_child(&self, address: &Address) -> Result<Child> {
        let stored = self.read_live::<PartialObjectMeta>(address).await?;
        Ok(stored.map_or(Child::Missing, |stored| {
            Child::Exists(Box::new(stored.metadata))
        }))
    }

    pub(super) async fn create(&self, request: &Request, child: &Child) -> Result<Value> {
        self.check_not_a_copy(&request.address, &request.body)?;
        let body = body_at(request, None, Some(ONLY_IF_ABSENT));
        let send = self.send(request, body, AfterConflict::CacheCatchesUp);
        let followed = self.kind_that_follows(request);
        let Some(id) = followed.map(|kind| kind.child_id(&request.address.key)) else {
            // Without a cache, nothing tells whether it has existed.
            if self.phase() != Some(Phase::OnDeleted) {
                self.check_owner_live(Dependent::New).await?;
            }
            if let Some(kind) = self.kind_that_caches_child(&request.address)
                && request.link == Link::Shared
            {
                self.history(|children| children.creating(kind.child_id(&request.address.key)));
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
        request: &Request,
        stored: &ObjectMeta,
        after_conflict: AfterConflict,
    ) -> Result<Value> {
        if matches!(request.link, Link::Controller | Link::Label) {
            self.check_not_anothers(&request.address, stored)?;
        }
        let mut body = body_at(
            request,
            stored.uid.as_deref(),
            stored.resource_version.as_deref(),
        );
        let is_adoption = !self.is_owner_of(stored) && !self.controls(stored);
        if is_adoption && self.is_cleaning_up() {
            // It may have been orphaned, and then it must outlive this owner.
            let owner_uid = self.owner_uid().unwrap_or_default();
            if let Some(Value::Array(references)) = body["metadata"].get_mut("ownerReferences") {
                references.retain(|reference| reference["uid"] != owner_uid);
            }
            LabelOwner::take_off(&mut body["metadata"]);
        } else if is_adoption {
            self.check_owner_live(Dependent::Former).await?;
        }
        self.send(request, body, after_conflict).await
    }

    pub(super) fn warn_if_unwatched(&self, child: &Address, stored: &Value) {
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
