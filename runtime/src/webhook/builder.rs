//! The public builder of a manager's webhooks.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use kube::{CustomResourceExt, core::ApiResource};
use serde::Serialize;

use super::{
    certificates::Lifetimes,
    hooks::{Mutate, Validate, ValidateDelete},
    review::{Handler, Mutating, Typed, Validating, ValidatingDelete},
    spec::{Declared, Role, Spec},
};
use crate::cluster::{Cluster, Kind, Need, Watch};

/// The webhooks of one manager, for [`Manager::webhooks`](crate::Manager::webhooks). See the
/// [module](super) for an example. Mistakes are reported when the manager runs.
///
/// [`labels`](Self::labels), [`ignore_failure`](Self::ignore_failure), [`timeout`](Self::timeout) and
/// [`every_update`](Self::every_update) are about the admission webhook that was added last.
#[must_use]
pub struct Webhooks(pub(crate) Spec);

impl Webhooks {
    /// `name` is that of the webhook configurations, and begins those of the Service and the Secret.
    /// Clusters store it, so keep it the same from release to release. The Secret is in the client's
    /// default namespace.
    pub fn new(name: &str) -> Self {
        Self(Spec::new(name))
    }

    /// Validates each creation and update of a `K`.
    ///
    /// For a built-in kind, `kube-system` and the operator's own namespace are left out.
    pub fn validate<K: Kind<DynamicType = ()>>(self, rules: impl Validate<K>) -> Self {
        self.add::<K>(Role::Validate, Typed::<_, K>::new(Validating(rules)))
    }

    /// Validates each deletion of a `K`. While no replica runs, none can be deleted.
    pub fn validate_delete<K: Kind<DynamicType = ()>>(self, rules: impl ValidateDelete<K>) -> Self {
        self.add::<K>(
            Role::ValidateDelete,
            Typed::<_, K>::new(ValidatingDelete(rules)),
        )
    }

    /// Mutates each creation and update of a `K`. Several run in the order given.
    pub fn mutate<K: Kind<DynamicType = ()> + Serialize>(self, mutation: impl Mutate<K>) -> Self {
        self.add::<K>(Role::Mutate, Typed::<_, K>::new(Mutating(mutation)))
    }

    fn add<K: Kind<DynamicType = ()>>(
        mut self,
        role: Role,
        handler: impl Handler + 'static,
    ) -> Self {
        let resource = ApiResource::erase::<K>(&());
        let verb = match role {
            Role::Mutate => "mutate",
            Role::Validate => "validate",
            Role::ValidateDelete => "validate-delete",
        };
        let first = format!("{verb}-{}", resource.plural);
        let mut id = first.clone();
        let mut number = 1;
        while self.0.admission.iter().any(|other| other.id == id) {
            number += 1;
            id = format!("{first}-{number}");
        }
        self.0.admission.push(Declared {
            id,
            role,
            resource,
            handler: Arc::new(handler),
            labels: Default::default(),
            ignores_failure: false,
            sees_every_update: false,
            timeout_seconds: 10,
        });
        self
    }

    fn adjust(
        mut self,
        option: &str,
        adjust: impl FnOnce(&mut Declared) -> Result<(), String>,
    ) -> Self {
        let result = match self.0.admission.last_mut() {
            Some(last) => adjust(last),
            None => Err("it must follow `validate`, `validate_delete` or `mutate`".to_owned()),
        };
        if let Err(mistake) = result {
            self.0.note_mistake(format!("in `{option}`: {mistake}"));
        }
        self
    }

    /// Calls it only if the new or the old object matches this label selector.
    pub fn labels(self, selector: &str) -> Self {
        self.adjust("labels", |webhook| {
            let watch = Watch::dynamic(webhook.resource.clone()).labels(selector);
            webhook.labels = watch
                .scope()
                .map_err(|error| error.to_string())?
                .labels
                .clone();
            Ok(())
        })
    }

    /// Admits a write while no replica can be reached. By default such a write fails. A handler's
    /// error, panic or timeout refuses the write either way.
    pub fn ignore_failure(self) -> Self {
        self.adjust("ignore_failure", |webhook| {
            webhook.ignores_failure = true;
            Ok(())
        })
    }

    /// How long the API server waits for it: 1 to 30 seconds, and 10 by default. The handler is
    /// cancelled a second before that.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.adjust("timeout", |webhook| {
            webhook.timeout_seconds = timeout.as_secs();
            if !(1..=30).contains(&webhook.timeout_seconds) {
                return Err("it must be 1 to 30 seconds".to_owned());
            }
            Ok(())
        })
    }

    /// Calls it for every update. By default a change of only the finalizers or the owners is
    /// admitted, so that an object that breaks a newer rule can still be deleted, and no change of
    /// only the metadata is mutated.
    pub fn every_update(self) -> Self {
        self.adjust("every_update", |webhook| {
            webhook.sees_every_update = true;
            Ok(())
        })
    }

    /// Serves `Other` as one more API version of the kind, and stores `Hub`. Two other versions
    /// convert by way of the hub.
    ///
    /// The two `From`s must be pure and must not fail: one object that does not convert breaks every
    /// list of that version. The metadata is kept; a `From` that passes it on can change the
    /// annotations, to keep there what its version has no field for.
    ///
    /// ```
    /// use trimtab::{Manager, webhook::{Webhooks, check_round_trip}};
    /// # macro_rules! version { ($module:ident, $version:literal, $field:ident) => { mod $module {
    /// #     #[derive(kube::CustomResource, Clone, Debug, serde::Deserialize, schemars::JsonSchema, serde::Serialize)]
    /// #     #[kube(group = "example.com", version = $version, kind = "Website", namespaced)]
    /// #     pub struct Spec { pub $field: i32 }
    /// # }}}
    /// # version!(v1, "v1", replicas);
    /// # version!(v1alpha1, "v1alpha1", size);
    ///
    /// impl From<v1alpha1::Website> for v1::Website {
    ///     fn from(old: v1alpha1::Website) -> Self {
    ///         Self { metadata: old.metadata, spec: v1::Spec { replicas: old.spec.size } }
    ///     }
    /// }
    ///
    /// impl From<v1::Website> for v1alpha1::Website {
    ///     fn from(new: v1::Website) -> Self {
    ///         Self { metadata: new.metadata, spec: v1alpha1::Spec { size: new.spec.replicas } }
    ///     }
    /// }
    ///
    /// let webhooks = Webhooks::new("websites").convert::<v1::Website, v1alpha1::Website>();
    /// let manager = Manager::without_cluster().webhooks(webhooks).migrate_storage::<v1::Website>();
    ///
    /// let site = v1::Website::new("shop", v1::Spec { replicas: 2 });
    /// check_round_trip::<v1::Website, v1alpha1::Website>(&site).unwrap();
    /// ```
    pub fn convert<Hub, Other>(mut self) -> Self
    where
        Hub: Kind<DynamicType = ()> + CustomResourceExt + Serialize + From<Other>,
        Other: Kind<DynamicType = ()> + CustomResourceExt + Serialize + From<Hub>,
    {
        let name = Hub::crd_name();
        let crd = self.0.crds.entry(name.to_owned()).or_insert_with(Hub::crd);
        let is_new = crd
            .spec
            .versions
            .iter()
            .all(|version| version.name != Other::version(&()));
        let has_this_hub = crd
            .spec
            .versions
            .first()
            .is_some_and(|hub| hub.name == Hub::version(&()));
        if Other::crd_name() != name || !is_new || !has_this_hub {
            self.0.note_mistake(format!(
                "each `convert` of {name} needs the same hub, and another version of that kind"
            ));
            return self;
        }
        crd.spec.versions.extend(Other::crd().spec.versions);
        for (index, version) in crd.spec.versions.iter_mut().enumerate() {
            version.storage = index == 0;
        }
        self.0.conversions.add::<Hub, Other>();
        self
    }

    /// Caches a kind for [`Admission::get`](super::Admission::get) and `list`.
    pub fn reads<T: Kind>(mut self, watch: Watch<T>) -> Self {
        match watch.scope().cloned() {
            Ok(scope) => {
                let make = move |cluster: &Cluster| {
                    let cache = cluster.cache(&watch)?;
                    cache.add_need(Need::Required);
                    Ok(cache as _)
                };
                self.0.reads.push((scope, Box::new(make)));
            }
            Err(error) => self.0.note_mistake(error.to_string()),
        }
        self
    }

    /// Where the server listens: `0.0.0.0:9443` by default, or the port of
    /// [`Manager::webhook_url`](crate::Manager::webhook_url).
    pub fn listen(mut self, address: &str) -> Self {
        self.0.listen = Some(address.to_owned());
        self
    }

    /// Serves `tls.crt` and `tls.key` from this folder, and reads them again every 10 seconds. Then
    /// something else, such as cert-manager, must keep the `caBundle`s.
    pub fn certificate_files(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.certificate_files = Some(folder.into());
        self
    }

    /// How long the CA and each replica's certificate last: a year and a week by default, and 3
    /// seconds to 100 years. Each is renewed after two thirds of that.
    pub fn lifetimes(mut self, authority: Duration, leaf: Duration) -> Self {
        let seconds = |lifetime: Duration| {
            let seconds = i64::try_from(lifetime.as_secs()).ok();
            seconds.filter(|seconds| (3..=100 * 366 * 86_400).contains(seconds))
        };
        match (seconds(authority), seconds(leaf)) {
            (Some(authority), Some(leaf)) => self.0.lifetimes = Lifetimes { authority, leaf },
            _ => self
                .0
                .note_mistake("a lifetime must be 3 seconds to 100 years"),
        }
        self
    }

    /// How long the server goes on after a shutdown has begun, because the API server calls a pod
    /// until it has left its Service: 5 seconds by default.
    pub fn shutdown_delay(mut self, delay: Duration) -> Self {
        self.0.shutdown_delay = delay;
        self
    }
}

impl fmt::Debug for Webhooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Webhooks").field(&self.0.name).finish()
    }
}
