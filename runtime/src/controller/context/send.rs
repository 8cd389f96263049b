//! Sends an apply, after the changes to `managedFields` that its options need.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    request::{ONLY_IF_ABSENT, Request},
    state::Context,
};
use crate::{
    cluster::{Kind, Operation, claim_in, find_claim},
    controller::write::{Address, AfterConflict, ManagedFields},
    error::Result,
    object::Claim,
};

impl<K: Kind> Context<K> {
    /// `body` is that of `request`, with the preconditions that guard it.
    pub(super) async fn send(
        &self,
        request: &Request,
        mut body: Value,
        after_conflict: AfterConflict,
    ) -> Result<Value> {
        let address = &request.address;
        let has_field_options = !request.given_up.is_empty() || !request.removed.is_empty();
        let is_creation = body["metadata"]["resourceVersion"] == ONLY_IF_ABSENT;
        if !is_creation && (has_field_options || self.may_have_old_manager(request)) {
            self.hand_fields_over(request, &mut body).await?;
        }
        let writer = self.writer();
        let reply = writer
            .apply(address, &request.manager, &body, after_conflict)
            .await?;
        self.remember(request, body, &reply);

        let taken_over = &self.controller.memory.taken_over;
        let mut old = self.old_managers(request).peekable();
        if old.peek().is_some() {
            let is_left = old.any(|(name, operation)| {
                claim_in(&address.resource, &reply, name, operation).is_some()
            });
            taken_over.put((&address.resource.kind, &address.key), !is_left);
        }
        Ok(reply)
    }

    /// `None` if the object does not exist.
    pub(super) async fn read_live<T: DeserializeOwned>(
        &self,
        object: &Address,
    ) -> Result<Option<T>> {
        if self.may_get(object) {
            self.writer().get(object).await
        } else {
            self.writer().read_by_patch(object).await
        }
    }

    async fn hand_fields_over(&self, request: &Request, body: &mut Value) -> Result<()> {
        let address = &request.address;
        let Some(stored) = self.read_live::<Value>(address).await? else {
            return Ok(());
        };
        self.warn_of_unknown_fields(request, &stored);
        request.leave_out_given_up(body);
        let holds = |field| {
            body["metadata"]
                .get(field)
                .is_none_or(|wanted| *wanted == stored["metadata"][field])
        };
        if !holds("uid") || !holds("resourceVersion") {
            // The apply is going to conflict.
            return Ok(());
        }

        let mut fields = ManagedFields::of(&stored, &request.manager);
        for (manager, _) in self.old_managers(request) {
            fields.take_over(manager);
        }
        for field in &request.given_up {
            if fields.is_in_atomic_map(field) {
                // Left out, it would be removed.
                field.copy(&stored, body);
                body["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
            } else {
                fields.give_up(field);
            }
        }
        for field in request.removed.iter().filter(|field| field.is_in(&stored)) {
            fields.seize(field);
        }
        let Some(entries) = fields.into_changed() else {
            return Ok(());
        };
        let changed = self
            .writer()
            .set_managed_fields(address, &stored, entries)
            .await?;
        if let Some(version) = body["metadata"].get_mut("resourceVersion") {
            version.clone_from(&changed["metadata"]["resourceVersion"]);
        }
        Ok(())
    }

    /// With a mistyped pointer, the field that was meant would go on being overwritten.
    fn warn_of_unknown_fields(&self, request: &Request, stored: &Value) {
        for field in &request.given_up {
            let kind = &request.address.resource.kind;
            if !field.is_in(&request.body)
                && !field.is_in(stored)
                && self.controller.memory.warnings.insert((kind, field))
            {
                tracing::warn!(
                    object = %request.address,
                    field = ?field.names(),
                    "`give_up` names a field that neither the apply nor the object has; \
                     a slash in a key is written ~1"
                );
            }
        }
    }

    /// The entries of `managedFields` that this apply takes over. One of several writers cannot
    /// tell which of the old fields are its own, and the reconciled object has finalizers in them.
    fn old_managers<'a>(
        &'a self,
        request: &'a Request,
    ) -> impl Iterator<Item = (&'a str, Operation)> {
        let takes_over = request.manager == self.controller.name && !self.is_own(&request.address);
        self.replaced_managers().filter(move |_| takes_over)
    }

    /// Those of `takes_over`, which may name the controller's own earlier updates.
    pub(super) fn replaced_managers(&self) -> impl Iterator<Item = (&str, Operation)> {
        let names = self.controller.old_managers.iter();
        names
            .flat_map(|name| [(&**name, Operation::Update), (&**name, Operation::Apply)])
            .filter(|(name, operation)| {
                *name != self.controller.name || *operation == Operation::Update
            })
    }

    pub(super) fn has_old_manager(&self, request: &Request, claims: &[Claim]) -> bool {
        self.old_managers(request)
            .any(|(name, operation)| find_claim(claims, name, operation).is_some())
    }

    fn may_have_old_manager(&self, request: &Request) -> bool {
        if self.old_managers(request).next().is_none() {
            return false;
        }
        let Address { resource, key } = &request.address;
        let was_clean = self.controller.memory.taken_over.get((&resource.kind, key));
        let mut caches = self.caches_of(&request.address);
        match caches.find_map(|(kind, _)| kind.claims(key)) {
            Some(claims) => self.has_old_manager(request, &claims) || was_clean == Some(false),
            None => was_clean != Some(true),
        }
    }
}
