//! Decides that an apply would change nothing. In doubt it is sent, and its result is remembered.
//!
//! The cache has a digest of the fields that the applier manages, with their values. The apply is
//! needless if that is the digest of its body. Where the server stores something else than it was
//! sent, as after a webhook, it is needless if the same body has led to that digest before. Neither
//! depends on the status or on other managers' fields.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{
    controller_handles::LastApply,
    request::{Link, ONLY_IF_ABSENT, Request},
    state::Context,
};
use crate::{
    cluster::{Cached, Kind, Operation, body_fingerprint, claim_in, find_claim, is_generated},
    controller::{
        trigger::{AnyKindHandler, KindHandler},
        write::{Address, is_dynamic, to_json},
    },
    error::{ErrorKind, Result},
    object::{Revision, digest},
};

/// Of the fields that the apply is to remove, which the digest says nothing of.
#[derive(PartialEq)]
enum Removals {
    AreDone,
    MayBeDue,
}

impl<K: Kind> Context<K> {
    /// The cache that may show a write to be needless. If it is behind, the key runs again, which
    /// it would not after a cleanup.
    pub(super) fn cache_for_skipping<T: Kind>(
        &self,
        object: &Address,
    ) -> Option<&KindHandler<K, T>> {
        self.whole_cache(object).filter(|_| !self.is_cleaning_up())
    }

    /// The cached object, if the apply would leave it as it is.
    pub(super) async fn unchanged<T: Kind + Serialize>(
        &self,
        kind: &KindHandler<K, T>,
        request: &Request,
    ) -> Result<Option<T>> {
        let key = &request.address.key;
        let followed = self.kind_that_follows(request).filter(|_| kind.is_owned());
        let mut read = None;
        if followed.is_some() {
            // A child is looked up in its cache anyway.
            if let Err(error) = kind.cache.find(key, &self.controller.write_wait).await
                && error.kind() == ErrorKind::NotSynced
            {
                return Err(error);
            }
        } else if !self.is_own(&request.address) {
            // The cache may be behind, and then nothing else would tell this key.
            read = Some(kind.tracker.track_key(self.key().clone(), key.clone()));
        }
        let Some(cached) = kind.cache.peek(key) else {
            return Ok(None);
        };
        let object = kind
            .cache
            .informer()
            .store()
            .codec()
            .read(cached.value.clone());
        let meta = object.meta();
        let holds = |field, stored: &Option<String>| {
            request
                .precondition(field)
                .is_none_or(|wanted| Some(wanted) == stored.as_deref())
        };
        if !holds("uid", &meta.uid)
            || !holds("resourceVersion", &meta.resource_version)
            || self.has_old_manager(request, &cached.claims)
            || !self.is_applied(request, &cached, removals(request, &*object)?)
        {
            return Ok(None);
        }
        if let Some(followed) = followed {
            self.note_cached_child(followed, key);
        } else if request.link == Link::Shared {
            self.note_cached_child(kind, key);
        }
        if let Some(read) = read {
            self.keep(read);
        }
        Ok(Some(Arc::unwrap_or_clone(object)))
    }

    fn is_applied<T>(&self, request: &Request, cached: &Cached<T>, removals: Removals) -> bool {
        let mut body = request.body.clone();
        request.leave_out_given_up(&mut body);
        let wanted = body_fingerprint(&request.address.resource, body.clone());
        let claim = find_claim(&cached.claims, &request.manager, Operation::Apply);
        let content = claim
            .and_then(|claim| claim.content)
            .filter(|_| removals == Removals::AreDone);
        if content.is_some() && content == wanted {
            return true;
        }
        let applies = &self.controller.memory.applies;
        let id = memory_id(request, cached.revision);
        let Some(last) = applies
            .get(id)
            .filter(|last| last.is_repeatable && last.request == request_id(request, body))
        else {
            return false;
        };
        let is_same = last.revision.is_same_state(cached.revision)
            || (content.is_some() && content == last.content);
        if is_same {
            // What is in use is not forgotten.
            applies.put(id, last);
        }
        is_same
    }

    /// `sent` is the body that `reply` answers.
    pub(super) fn remember(&self, request: &Request, sent: Value, reply: &Value) {
        // A creation that has set a field still has to give it up.
        if !request.is_skippable || request.given_up.iter().any(|field| field.is_in(&sent)) {
            return;
        }
        let resource = &request.address.resource;
        let wanted = body_fingerprint(resource, sent.clone());
        let claim = claim_in(resource, reply, &request.manager, Operation::Apply);
        let content = claim.and_then(|claim| claim.content);
        let metadata = &reply["metadata"];
        let version = metadata["resourceVersion"].as_str().unwrap_or_default();
        let revision = Revision::new(metadata["uid"].as_str(), version);
        let applies = &self.controller.memory.applies;
        let id = memory_id(request, revision);
        let before = applies.get(id);
        if content == wanted && request.removed.is_empty() && before.is_none() {
            return;
        }
        // A server can drop a field because of the change itself, as when a Service gets another
        // type, and treat it otherwise the next time.
        let sent_version = &sent["metadata"]["resourceVersion"];
        let is_change = *sent_version != ONLY_IF_ABSENT && *sent_version != version;
        let is_doubtful = is_change && lacks(reply, &sent);
        let request = request_id(request, sent);
        let is_repeated =
            before.is_some_and(|before| before.request == request && before.content == content);
        let last = LastApply {
            request,
            revision,
            content,
            is_repeatable: is_repeated || !is_doubtful,
        };
        applies.put(id, last);
    }
}

/// Whether `stored` has nothing where `sent` has something.
fn lacks(stored: &Value, sent: &Value) -> bool {
    match sent {
        Value::Null => false,
        _ if stored.is_null() => true,
        Value::Object(members) => members
            .iter()
            .any(|(name, member)| lacks(&stored[name], member)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .any(|(index, item)| lacks(&stored[index], item)),
        _ => false,
    }
}

fn memory_id(request: &Request, object: Revision) -> u64 {
    digest((
        object.uid,
        &request.address.resource.version,
        &request.manager,
    ))
}

/// Of the body as it is spelled, without its preconditions.
fn request_id(request: &Request, mut body: Value) -> u64 {
    body["metadata"]["uid"].take();
    body["metadata"]["resourceVersion"].take();
    digest((body, &request.removed))
}

/// Whether a `T` has what is stored, and nothing else. A user's own type may lack fields, and may
/// have defaults.
pub(super) fn shows_everything<T: Kind>() -> bool {
    is_dynamic::<T>() || (is_generated::<T>() && !T::metadata_api())
}

fn removals<T: Kind + Serialize>(request: &Request, cached: &T) -> Result<Removals> {
    if request.removed.is_empty() {
        return Ok(Removals::AreDone);
    }
    let cached = to_json("the cached object", cached)?;
    if shows_everything::<T>() && !request.removed.iter().any(|field| field.is_in(&cached)) {
        Ok(Removals::AreDone)
    } else {
        Ok(Removals::MayBeDue)
    }
}
