//! What the stored roles and bindings allow a user.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::fake::{
    base::{Failure, GroupResource, Json, selects},
    storage::{Object, Scope, Storage},
};

const MASTERS: &str = "system:masters";
const AUTHENTICATED: &str = "system:authenticated";

#[derive(Clone)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) groups: Vec<String>,
}

impl User {
    /// Whoever impersonates nobody.
    pub(crate) fn administrator() -> Self {
        Self::impersonated("admin", vec![MASTERS.into()])
    }

    /// With the groups that impersonation adds.
    pub(crate) fn impersonated(name: &str, groups: Vec<String>) -> Self {
        let mut user = Self {
            name: name.into(),
            groups,
        };
        if let Some((namespace, _)) = user.service_account().filter(|_| user.groups.is_empty()) {
            user.groups = vec![
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{namespace}"),
            ];
        }
        let kind_of_user = if name == "system:anonymous" {
            "system:unauthenticated"
        } else {
            AUTHENTICATED
        };
        if !user.is_in(kind_of_user) {
            user.groups.push(kind_of_user.into());
        }
        user
    }

    fn service_account(&self) -> Option<(&str, &str)> {
        self.name
            .strip_prefix("system:serviceaccount:")?
            .split_once(':')
    }

    fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    /// `home` is the namespace of the binding, which a ServiceAccount subject need not repeat.
    fn is(&self, subject: &Value, home: &str) -> bool {
        match (subject["kind"].text(), subject["name"].text()) {
            ("User", name) => name == self.name,
            ("Group", name) => self.is_in(name),
            ("ServiceAccount", name) => {
                self.service_account()
                    == Some((subject["namespace"].as_str().unwrap_or(home), name))
            }
            _ => false,
        }
    }

    /// The rules that hold for the user in a namespace, or at the cluster scope for `""`.
    pub(crate) fn rules<'a>(&self, storage: &'a Storage, namespace: &str) -> Vec<&'a Value> {
        let everywhere = storage.list("clusterrolebindings", Scope::All);
        let local = storage.list("rolebindings", Scope::Namespace(namespace));
        let binds = |binding: &Object| {
            binding.value["subjects"]
                .items()
                .iter()
                .any(|subject| self.is(subject, binding.namespace()))
        };
        let bindings = everywhere.chain(local).filter(|binding| binds(binding));
        bindings
            .filter_map(|binding| rules_of(storage, binding.namespace(), &binding.value["roleRef"]))
            .flatten()
            .collect()
    }

    pub(crate) fn may(&self, storage: &Storage, access: &Access<'_>) -> bool {
        self.is_in(MASTERS)
            || self
                .rules(storage, access.namespace)
                .iter()
                .any(|rule| access.is_allowed_by(rule))
    }

    /// The same, with the 403 that a request gets.
    pub(crate) fn check(&self, storage: &Storage, access: &Access<'_>) -> Result<(), Failure> {
        if self.may(storage, access) {
            return Ok(());
        }
        let Access {
            verb,
            group,
            resource,
            name,
            namespace,
            ..
        } = *access;
        let plural = resource
            .split_once('/')
            .map_or(resource, |(plural, _)| plural);
        let target = GroupResource { group, plural };
        let subject = if name.is_empty() {
            target.to_string()
        } else {
            format!("{target} {name:?}")
        };
        let place = match namespace {
            "" => "at the cluster scope".into(),
            namespace => format!("in the namespace {namespace:?}"),
        };
        let why = format!(
            "User {:?} cannot {verb} resource {resource:?} in API group {group:?}",
            self.name
        );
        Err(
            Failure::new(403, format!("{subject} is forbidden: {why} {place}"))
                .about(group, plural, name),
        )
    }
}

/// What a user asks to do, in the terms of a rule. The parts that it does not have are empty.
#[derive(Clone, Copy, Default)]
pub(crate) struct Access<'a> {
    pub(crate) verb: &'a str,
    pub(crate) group: &'a str,
    /// Such as `pods/status`.
    pub(crate) resource: &'a str,
    pub(crate) name: &'a str,
    pub(crate) namespace: &'a str,
    /// For a path that is no resource.
    pub(crate) url: &'a str,
}

impl Access<'_> {
    pub(super) fn is_allowed_by(&self, rule: &Value) -> bool {
        let listed = |field: &str| rule[field].items().iter().map(Json::text);
        let covers = |field, wanted: &str| listed(field).any(|item| item == wanted || item == "*");
        if !covers("verbs", self.verb) {
            return false;
        }
        if !self.url.is_empty() {
            let matches = |url: &str| {
                url.strip_suffix('*')
                    .map_or(url == self.url, |prefix| self.url.starts_with(prefix))
            };
            return listed("nonResourceURLs").any(matches);
        }
        let subresource = self
            .resource
            .split_once('/')
            .map(|(_, subresource)| subresource);
        let covers_subresource = subresource.is_some()
            && listed("resources").any(|item| item.strip_prefix("*/") == subresource);
        let covers_name = rule["resourceNames"].items().is_empty()
            || listed("resourceNames").any(|name| name == self.name);
        covers("apiGroups", self.group)
            && (covers("resources", self.resource) || covers_subresource)
            && covers_name
    }
}

/// The rules of the role that a binding in `namespace` refers to. `None` if it does not exist.
///
/// An aggregated role has the rules that its controller would copy into it.
pub(super) fn rules_of<'a>(
    storage: &'a Storage,
    namespace: &str,
    reference: &Value,
) -> Option<Vec<&'a Value>> {
    let role = match reference["kind"].text() {
        "Role" => storage.get("roles", namespace, reference["name"].text()),
        _ => storage.get("clusterroles", "", reference["name"].text()),
    }?;
    let (mut rules, mut seen, mut unread) = (Vec::new(), BTreeSet::from([role.name()]), vec![role]);
    while let Some(role) = unread.pop() {
        rules.extend(role.value["rules"].items());
        for selector in role.value["aggregationRule"]["clusterRoleSelectors"].items() {
            let parts = storage
                .list("clusterroles", Scope::All)
                .filter(|part| selects(selector, &part.metadata()["labels"]));
            unread.extend(parts.filter(|part| seen.insert(part.name())));
        }
    }
    Some(rules)
}
