//! A child that is made once.

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    apply::Ownership, apply_options::Options, children::Child, request::Request, state::Context,
};
use crate::{
    cluster::{Kind, code},
    error::{Error, Result},
};

impl<K: Kind> Context<K> {
    /// Creates `child` as [`apply_owned`](Self::apply_owned) does, or returns the object that has its
    /// name. It never changes that object, so it suits a generated password.
    ///
    /// An object that nobody controls, such as a Secret that a user has provided, is returned and is
    /// not adopted. One that something else controls gives an
    /// [`ErrorKind::NotOwner`](crate::ErrorKind::NotOwner).
    ///
    /// ```
    /// use trimtab::{k8s_openapi::api::core::v1::{Secret, Service}, prelude::*};
    ///
    /// async fn password(cx: &Context<Service>, fresh: String) -> Result<Secret, Failure> {
    ///     let mut secret = Secret::default();
    ///     secret.metadata.name = Some(child_name(cx.key().name(), "admin"));
    ///     secret.string_data = Some([("password".to_owned(), fresh)].into());
    ///     // From the second call on, this has the first password.
    ///     Ok(cx.create_owned(secret).await?)
    /// }
    /// ```
    pub async fn create_owned<T: Kind + Serialize>(&self, child: T) -> Result<T, Error> {
        let request = self
            .request(child, Ownership::Owned, Options::default())
            .await?;
        let address = &request.address;
        let followed = self.kind_that_follows(&request);
        // Subscribing comes first, so that this key wakes if an object that it does not own goes.
        let read = followed.and_then(|kind| kind.track_child(self.key().clone(), &address.key));
        let result = Box::pin(self.find_or_create::<T>(&request)).await;
        let is_ours = |object: &T| self.controls(object.meta());
        if let Some(read) = read.filter(|_| !result.as_ref().is_ok_and(is_ours)) {
            self.keep(read);
        }
        result.map_err(|error| self.explain_absence(address, error))
    }

    async fn find_or_create<T: Kind>(&self, request: &Request) -> Result<T> {
        let address = &request.address;
        let child = self.look_up(request).await?;
        if let (Child::Exists(_), Some(kind)) = (&child, self.whole_cache::<T>(address))
            && let Some(cached) = kind.cache.peek(&address.key)
        {
            let object = kind.cache.informer().store().codec().read(cached.value);
            self.check_not_anothers(address, object.meta())?;
            return Ok(Arc::unwrap_or_clone(object));
        }
        address.decode_reply(&self.read_or_create(request, child).await?)
    }

    async fn read_or_create(&self, request: &Request, child: Child) -> Result<Value> {
        let address = &request.address;
        if !matches!(child, Child::Exists(_)) {
            match self.create(request, &child).await {
                Ok(created) => {
                    self.warn_if_unwatched(address, &created);
                    return Ok(created);
                }
                Err(error) if code(&error) == Some(409) => {}
                Err(error) => return Err(error),
            }
        }
        let Some(stored) = self.read_live::<Value>(address).await? else {
            return self.create(request, &Child::Missing).await;
        };
        let metadata = ObjectMeta::deserialize(&stored["metadata"]).unwrap_or_default();
        self.check_not_anothers(address, &metadata)?;
        Ok(stored)
    }
}
