//! Apply and delete, and the rule for writes to the reconciled object: they carry its uid and the version last seen.

use std::sync::Arc;

use http::Method;
use kube::core::ApiResource;
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};

use super::Context;
use crate::{
    cluster::{Call, Key, Kind, code, is_namespaced, object_path, redact, same_resource, scope_of},
    error::{Error, ErrorKind, Result},
};

pub(super) fn to_json(what: &str, value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(|error| {
        Error::config(format!(
            "cannot serialize {what}: {}",
            redact::serde_error(&error)
        ))
    })
}

pub(super) fn from_json<T: DeserializeOwned>(
    resource: &ApiResource,
    key: &Key,
    reply: &Value,
) -> Result<T> {
    T::deserialize(reply).map_err(|error| {
        let (kind, reason) = (&resource.kind, redact::serde_error(&error));
        Error::new(
            ErrorKind::Undecodable,
            format!("{kind} {key} was written, but the reply does not decode: {reason}"),
        )
    })
}

impl<K: Kind> Context<K> {
    /// Creates or updates `object` by server-side apply, and returns it as stored.
    ///
    /// The controller's name is the field manager. It takes over the fields that `object` sets, and removes those
    /// that it set before and no longer does. Without a namespace, the object goes into the reconciled object's.
    /// Its kind must be in `writes` or `owns`.
    pub async fn apply<T: Kind<DynamicType = ()> + Serialize>(
        &self,
        object: T,
    ) -> Result<T, Error> {
        let (resource, key, mut body) = self.manifest(&object)?;
        self.check_declared(&resource, "patch")?;
        let is_own = |own| same_resource(own, &resource);
        let reply = if key == *self.key() && self.resource().is_ok_and(is_own) {
            self.pin(&mut body)?;
            self.write_own(self.apply_call(&resource, &key, &body)?)
                .await?
        } else {
            self.send(self.apply_call(&resource, &key, &body)?).await?
        };
        from_json(&resource, &key, &reply)
    }

    /// Deletes `object`, and leaves its children to the garbage collector. If it is gone, is going, or has been
    /// replaced by another of the same name, there is nothing to do. Its kind must be in `writes` or `owns`.
    pub async fn delete<T: Kind<DynamicType = ()>>(&self, object: &T) -> Result<(), Error> {
        if object.is_terminating() {
            return Ok(());
        }
        let (resource, key) = (ApiResource::erase::<T>(&()), self.place(object)?);
        self.check_declared(&resource, "delete")?;
        let options =
            json!({"preconditions": {"uid": object.meta().uid}, "propagationPolicy": "Background"});
        let call = Call::new(
            format!("delete {} {key}", resource.kind),
            Method::DELETE,
            object_path(&resource, &key)?,
        );
        match self.send::<IgnoredAny>(call.json(&options)).await {
            Err(error) if !matches!(code(&error), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Otherwise the write would work in every test, and be refused under the generated RBAC.
    fn check_declared(&self, resource: &ApiResource, verb: &str) -> Result<()> {
        let grants = self
            .engine
            .grants
            .iter()
            .filter(|grant| same_resource(&grant.resource, resource));
        if grants
            .flat_map(|grant| &grant.verbs)
            .any(|granted| granted == verb)
        {
            return Ok(());
        }
        Err(Error::config(format!(
            "controller {:?} cannot {verb} a {}; add it to `writes(..)`",
            self.engine.name, resource.kind
        )))
    }

    /// Where `object` goes.
    fn place<T: Kind<DynamicType = ()>>(&self, object: &T) -> Result<Key> {
        let (meta, kind) = (object.meta(), T::kind(&()));
        let name = meta.name.as_deref().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| {
            Error::config(format!("this {kind} needs a name; `child_name` makes one"))
        })?;
        match (
            is_namespaced::<T>(),
            meta.namespace
                .as_deref()
                .filter(|name| !name.is_empty())
                .or(self.key().namespace()),
        ) {
            (Some(false), _) => Ok(Key::cluster(name)),
            (_, Some(namespace)) => Ok(Key::new(namespace, name)),
            (_, None) => Err(Error::config(format!(
                "the {kind} {name:?} needs a namespace"
            ))),
        }
    }

    /// `object` as the body of an apply.
    pub(super) fn manifest<T: Kind<DynamicType = ()> + Serialize>(
        &self,
        object: &T,
    ) -> Result<(ApiResource, Key, Value)> {
        let (resource, key) = (ApiResource::erase::<T>(&()), self.place(object)?);
        let Value::Object(mut body) = to_json(&resource.kind, object)? else {
            return Err(Error::config(format!(
                "a {} must serialize as an object",
                resource.kind
            )));
        };
        let mut meta = object.meta().clone();
        (meta.namespace, meta.managed_fields) = (key.namespace().map(Into::into), None);
        let identity = [
            ("apiVersion", json!(resource.api_version)),
            ("kind", json!(resource.kind)),
            ("metadata", json!(meta)),
        ];
        body.extend(identity.map(|(field, value)| (field.to_owned(), value)));
        Ok((resource, key, body.into()))
    }

    pub(super) fn apply_call(
        &self,
        resource: &ApiResource,
        key: &Key,
        body: &Value,
    ) -> Result<Call> {
        let url = format!(
            "{}?fieldManager={}&force=true",
            object_path(resource, key)?,
            self.engine.name
        );
        Ok(
            Call::new(format!("apply {} {key}", resource.kind), Method::PATCH, url)
                .apply_patch(body),
        )
    }

    pub(super) async fn send<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        // Boxed, so that each use does not add the whole client's future to a reconcile's.
        Box::pin(call.run(|request| self.engine.factory.writer().send(request))).await
    }

    /// The reconciled kind.
    pub(super) fn resource(&self) -> Result<&ApiResource> {
        let outside = || {
            Error::config(format!(
                "{} is not read from a cluster, so it cannot be written to one",
                self.key()
            ))
        };
        scope_of(&self.engine.informer)
            .map(|scope| &scope.resource)
            .ok_or_else(outside)
    }

    /// The object that the hook was handed, or an error after its deletion.
    pub(super) fn subject(&self) -> Result<Arc<K>> {
        let object = self
            .seen
            .lock()
            .as_ref()
            .filter(|seen| seen.exists)
            .map(|seen| seen.object.clone());
        object.ok_or_else(|| {
            Error::config(format!(
                "{} is deleted, so it takes no writes and no children",
                self.key()
            ))
        })
    }

    /// A field of the reply to this run's latest write to the reconciled object, if there was a write.
    pub(super) fn written(&self, pointer: &str) -> Option<Value> {
        Some(
            self.seen
                .lock()
                .as_ref()?
                .written
                .as_ref()?
                .pointer(pointer)
                .cloned()
                .unwrap_or_default(),
        )
    }

    fn pin(&self, body: &mut Value) -> Result<()> {
        let object = self.subject()?;
        body["metadata"]["uid"] = json!(object.meta().uid);
        body["metadata"]["resourceVersion"] = self
            .written("/metadata/resourceVersion")
            .unwrap_or_else(|| json!(object.meta().resource_version));
        Ok(())
    }

    /// `subresource` is empty, or starts with a slash.
    pub(super) async fn patch_own(
        &self,
        what: &str,
        subresource: &str,
        mut patch: Value,
    ) -> Result<()> {
        self.pin(&mut patch)?;
        let (resource, key) = (self.resource()?, self.key());
        // Strict, or a field that the schema lacks would be dropped without a word.
        let url = format!(
            "{}{subresource}?fieldManager={}&fieldValidation=Strict",
            object_path(resource, key)?,
            self.engine.name
        );
        let call = Call::new(
            format!("{what} of {} {key}", resource.kind),
            Method::PATCH,
            url,
        );
        self.write_own(call.merge_patch(&patch)).await.map(drop)
    }

    async fn write_own(&self, call: Call) -> Result<Value> {
        match self.send::<Value>(call).await {
            Ok(reply) => {
                self.seen
                    .lock()
                    .iter_mut()
                    .for_each(|seen| (seen.written, seen.status) = (Some(reply.clone()), None));
                Ok(reply)
            }
            // The server says the same of a deleted object and of a kind without the subresource.
            Err(error) if code(&error) == Some(404) => Err(match self.reload().await? {
                Some(_) => Error::config(format!(
                    "{error}; does its CRD have the status subresource?"
                )),
                None => Error::new(ErrorKind::Conflict, error.to_string()).caused_by(error),
            }),
            Err(error) => Err(error),
        }
    }

    /// The reconciled object as it is now, unless it has been deleted or replaced.
    pub(super) async fn reload(&self) -> Result<Option<Arc<K>>> {
        let before = self.subject()?;
        let now = self
            .engine
            .informer
            .get_fresh(self.key(), &self.engine.metrics.write_wait)
            .await?;
        Ok(now.filter(|now| now.meta().uid == before.meta().uid))
    }
}
