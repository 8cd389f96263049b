//! The way of every apply: from the caller's object to a request, which is skipped or sent.

use futures::FutureExt;
use serde::Serialize;
use serde_json::Value;

use super::{
    apply_options::{Apply, Options},
    request::{Link, Request},
    state::Context,
};
use crate::{
    cluster::{Kind, code},
    controller::{
        names::child_name,
        write::{Address, AfterConflict, Pointer, is_dynamic, manifest, remove_unset, to_json},
    },
    error::{Error, Result},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ownership {
    AsGiven,
    Owned,
}

impl<K: Kind> Context<K> {
    /// Creates or updates `object` by server-side apply, and returns it as stored. See [`Apply`] for
    /// the options.
    ///
    /// The controller's name is the field manager. It takes over the fields that `object` sets, and
    /// removes those that it set before and no longer does. A field that is `None` is not set.
    /// Without a namespace, the object goes into the reconciled object's. Its kind must be in
    /// `writes` or `owns`, unless it is a `DynamicObject`.
    ///
    /// If the controller caches `T` without a transform, an apply that would change nothing is not
    /// sent, and returns the cached object.
    ///
    /// A uid or a `resourceVersion` in `object` is a precondition. So to copy an object, give the
    /// copy new `metadata`.
    ///
    /// An owner reference to the reconciled object is guarded as that of
    /// [`apply_owned`](Self::apply_owned) is. That costs a read, unless it is a controller
    /// reference and the kind is in `owns`.
    pub fn apply<T: Kind + Serialize>(&self, object: T) -> Apply<'_, T> {
        Apply::new(|options| self.apply_as(object, Ownership::AsGiven, options).boxed())
    }

    /// Like [`apply`](Self::apply), and makes the reconciled object the child's controller. Its
    /// kind must be in `owns`. A `DynamicObject` may be of another kind, and is then not watched.
    ///
    /// An object of that name that nobody controls is adopted. One that something else controls is
    /// left alone, with an [`ErrorKind::NotOwner`](crate::ErrorKind::NotOwner).
    ///
    /// An object that is being deleted adopts nothing, and only its `cleanup` can create a child
    /// again. Otherwise this fails with an [`ErrorKind::Conflict`](crate::ErrorKind::Conflict),
    /// which `?` turns into a quiet wait.
    pub fn apply_owned<T: Kind + Serialize>(&self, child: T) -> Apply<'_, T> {
        Apply::new(|options| self.apply_as(child, Ownership::Owned, options).boxed())
    }

    async fn apply_as<T: Kind + Serialize>(
        &self,
        object: T,
        ownership: Ownership,
        options: Options,
    ) -> Result<T> {
        let mut request = self.request(object, ownership, options).await?;
        let cached = self.cache_for_skipping::<T>(&request.address);
        request.is_skippable = cached.is_some();
        if let Some(kind) = cached
            && let Some(unchanged) = self.unchanged(kind, &request).await?
        {
            self.controller.applies_skipped.inc();
            return Ok(unchanged);
        }
        self.controller.applies_sent.inc();
        let result = self.send_or_recreate(&request).await;
        let reply = result.map_err(|error| self.explain_absence(&request.address, error))?;
        request.address.decode_reply(&reply)
    }

    /// Also checks that the controller may make it, and keeps the object from being pruned.
    pub(super) async fn request<T: Kind + Serialize>(
        &self,
        object: T,
        ownership: Ownership,
        options: Options,
    ) -> Result<Request> {
        let address = self.address_of(&object).await;
        let address =
            address.inspect_err(|_| self.want_any_named(object.meta().name.as_deref()))?;
        self.want(&address);
        let mut body = manifest(&object, &address)?;
        if options.is_partial {
            remove_unset(&mut body, &|body| {
                to_json("it", &T::deserialize(body).ok()?).ok()
            });
        }
        if !is_dynamic::<T>() {
            match ownership {
                Ownership::AsGiven => self.check_declared(&address, "patch")?,
                Ownership::Owned => self.check_owned(&address)?,
            }
            if options.recreate.is_some() {
                self.check_may_recreate(&address)?;
            }
        }
        self.request_of(address, body, ownership, options)
    }

    fn request_of(
        &self,
        address: Address,
        mut body: Value,
        ownership: Ownership,
        options: Options,
    ) -> Result<Request> {
        if options.recreate.is_some() && (options.is_partial || options.is_shared) {
            return Err(Error::config(format!(
                "cannot recreate {address} from a partial or shared apply, which lacks what others have put there"
            )));
        }
        let link = match ownership {
            Ownership::Owned => self.link(&address, &mut body, options.is_shared)?,
            Ownership::AsGiven if self.is_own(&address) => {
                self.add_preconditions(&mut body)?;
                Link::None
            }
            Ownership::AsGiven => match self.reference_in(&body) {
                Some(reference) => Link::ByHand {
                    is_controller: reference["controller"] == true,
                },
                None => Link::None,
            },
        };
        let manager = if options.is_shared {
            self.manager_of_key()
        } else {
            self.controller.name.clone()
        };
        let parse = |fields: &[String]| -> Result<Vec<_>> {
            fields
                .iter()
                .map(|field| Pointer::parse(field, &body))
                .collect()
        };
        let given_up = parse(&options.given_up)?;
        let removed = parse(&options.removed)?;
        for field in &removed {
            field.remove_from(&mut body);
        }
        Ok(Request {
            given_up,
            removed,
            recreate: options.recreate,
            ..Request::new(address, body, manager, link)
        })
    }

    /// The field manager of shared applies. Clusters store it, and it has at most 128 characters.
    pub(super) fn manager_of_key(&self) -> String {
        let key = self.key();
        let name = child_name(key.name(), key.namespace().unwrap_or_default());
        format!("{}/{name}", self.controller.name)
    }

    pub(super) async fn send_guarded(&self, request: &Request) -> Result<Value> {
        let Request { address, body, .. } = request;
        let plainly = || self.send(request, body.clone(), AfterConflict::CacheCatchesUp);
        let result = match request.link {
            Link::None if self.is_own(address) => return self.note_result(plainly().await).await,
            Link::None => plainly().await,
            Link::ByHand { .. } => self.apply_child(request).await,
            Link::Controller | Link::Shared | Link::Label => {
                return self.apply_child(request).await;
            }
        };
        result.map_err(|error| match code(&error) {
            Some(409) => self.explain_conflict(address, body, error),
            _ => error,
        })
    }
}
