//! Owned objects: writing them, and finding their owner when they change.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    ResourceExt,
    core::{ObjectMeta, PartialObjectMeta},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Context, Predicate, wiring::Route, writes::from_json};
use crate::{
    cluster::{Call, Key, Kind, Scope, code, object_path},
    error::{Error, ErrorKind, Result},
    store::Store,
};

/// An apply with a version that no object has creates a missing object and conflicts with an existing one.
const ONLY_IF_ABSENT: &str = "9223372036854775807";

fn controller_of(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references
        .iter()
        .flatten()
        .find(|owner| owner.controller == Some(true))
}

pub(super) fn route<K: Kind, T: Kind>(
    scope: Option<&Scope>,
    predicate: Option<Predicate<T>>,
) -> Result<Route<K, T>> {
    let scope = scope.ok_or_else(|| {
        Error::config("`owns` needs a reconciled kind that is read from a cluster")
    })?;
    let (resource, namespaced) = (scope.resource.clone(), scope.namespaced);
    let mapper = move |child: &T, _: &Store<K>| {
        let group = |owner: &OwnerReference| {
            owner
                .api_version
                .rsplit_once('/')
                .map_or("", |(group, _)| group)
                == resource.group
        };
        let Some(owner) =
            controller_of(child.meta()).filter(|owner| owner.kind == resource.kind && group(owner))
        else {
            return Vec::new();
        };
        // For a dynamic kind both are tried, and only a key that is cached counts.
        let beside = (namespaced != Some(false)).then(|| child.key().sibling(&owner.name));
        beside
            .into_iter()
            .chain((namespaced != Some(true)).then(|| Key::cluster(&owner.name)))
            .collect()
    };
    let new_owner =
        Predicate::new(|old: &T, new: &T| old.owner_references() != new.owner_references());
    Ok(Route {
        how: "owned",
        predicate: predicate.map(|predicate| predicate.or(new_owner)),
        mapper: Box::new(mapper),
    })
}

impl<K: Kind> Context<K> {
    /// Like [`apply`](Self::apply), and makes the reconciled object the child's controller. Its kind must be in `owns`.
    ///
    /// An object of that name that nobody controls is adopted. One that something else controls is left alone, with
    /// an [`ErrorKind::NotOwner`].
    pub async fn apply_owned<T: Kind<DynamicType = ()> + Serialize>(
        &self,
        mut child: T,
    ) -> Result<T, Error> {
        let owner = self.owner_reference()?;
        child
            .owner_references_mut()
            .retain(|other| other.uid != owner.uid);
        child.owner_references_mut().push(owner.clone());
        let (resource, key, mut body) = self.manifest(&child)?;
        let what = format!("{} {key}", resource.kind);
        if self
            .key()
            .namespace()
            .is_some_and(|namespace| key.namespace() != Some(namespace))
        {
            return Err(Error::config(format!(
                "{} cannot own {what}, which is outside its namespace",
                self.key()
            )));
        }
        let wiring = self
            .engine
            .wirings
            .iter()
            .find(|wiring| wiring.owns(&resource));
        let wiring = wiring.ok_or_else(|| {
            Error::config(format!(
                "cannot own {what}; add {} to `owns(..)`",
                resource.kind
            ))
        })?;

        // Tracked, so that this key wakes when another owner's child goes away.
        let read = wiring.track_child(self.key().clone(), &key);
        let existing = match wiring.child(&key, &self.engine.metrics.write_wait).await? {
            Some(existing) => existing,
            // It may exist all the same, behind a lagging watch or outside the selector.
            None => {
                body["metadata"]["resourceVersion"] = json!(ONLY_IF_ABSENT);
                match self
                    .send::<Value>(self.apply_call(&resource, &key, &body)?)
                    .await
                {
                    Err(error) if code(&error) == Some(409) => {}
                    created => return from_json(&resource, &key, &created?),
                }
                let get = Call::new(
                    format!("get {what}"),
                    Method::GET,
                    object_path(&resource, &key)?,
                );
                self.send::<PartialObjectMeta>(get).await?.metadata
            }
        };
        body["metadata"]["uid"] = json!(existing.uid);
        body["metadata"]["resourceVersion"] = match controller_of(&existing) {
            // Its status may change at any time, and that must not stand in the way.
            Some(controller) if controller.uid == owner.uid => json!(""),
            Some(OwnerReference { kind, name, .. }) => {
                read.into_iter().for_each(|read| self.remember(read));
                return Err(Error::new(
                    ErrorKind::NotOwner,
                    format!("cannot own {what}: the {kind} {name:?} controls it"),
                ));
            }
            None => json!(existing.resource_version),
        };
        from_json(
            &resource,
            &key,
            &self.send(self.apply_call(&resource, &key, &body)?).await?,
        )
    }

    fn owner_reference(&self) -> Result<OwnerReference> {
        let (object, resource) = (self.subject()?, self.resource()?);
        if object.is_terminating()
            && object
                .finalizers()
                .iter()
                .any(|name| name == "foregroundDeletion" || name == "orphan")
        {
            // The garbage collector waits for the children to go, so new ones would keep it waiting.
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{} is being deleted, so it gets no children", self.key()),
            ));
        }
        Ok(OwnerReference {
            api_version: resource.api_version.clone(),
            kind: resource.kind.clone(),
            name: self.key().name().to_owned(),
            uid: object.uid().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        })
    }
}
