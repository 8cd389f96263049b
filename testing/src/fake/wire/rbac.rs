//! Whether the stored roles and bindings let an impersonated user make a request.

use serde_json::Value;

use super::{Call, Verb};
use crate::fake::{
    base::{Failure, GroupResource, Json},
    server::Server,
    storage::{Object, Scope, Storage},
};

/// A request that impersonates nobody is the administrator's. Discovery is open to all.
pub(super) fn authorize(server: &Server, call: &Call) -> Result<(), Failure> {
    let Some(user) = &call.user else {
        return Ok(());
    };
    if call.plural.is_empty() {
        return Ok(());
    }
    Access::new(user, call.verb, call).check(&server.storage)?;
    if would_create(server, call) {
        Access::new(user, Verb::Create, call).check(&server.storage)?;
    }
    Ok(())
}

/// Whether an apply or an update would make a new object, and so needs permission to create too.
fn would_create(server: &Server, call: &Call) -> bool {
    let Some(kind) = server.find(&call.group, &call.version, &call.plural) else {
        return false;
    };
    let may_create =
        call.is_apply() || (call.verb == Verb::Update && kind.strategy.update_creates());
    let stored = server
        .storage
        .get(&kind.collection, &call.namespace, &call.name);
    may_create && call.subresource.is_empty() && stored.is_none()
}

/// What a user asks to do, in the terms of a rule.
struct Access<'a> {
    user: &'a str,
    verb: &'static str,
    target: GroupResource<'a>,
    subresource: &'a str,
    /// Such as `pods/status`.
    resource: String,
    name: &'a str,
    /// `None` at the cluster scope.
    namespace: Option<&'a str>,
}

impl<'a> Access<'a> {
    fn new(user: &'a str, verb: Verb, call: &'a Call) -> Self {
        let resource = if call.subresource.is_empty() {
            call.plural.clone()
        } else {
            format!("{}/{}", call.plural, call.subresource)
        };
        let name = match verb {
            Verb::List | Verb::Watch => selected_name(call),
            _ => &call.name,
        };
        // A Namespace counts as being inside itself.
        let namespace = if call.group.is_empty() && call.plural == "namespaces" {
            &call.name
        } else {
            &call.namespace
        };
        Self {
            user,
            verb: verb.name(),
            target: GroupResource {
                group: &call.group,
                plural: &call.plural,
            },
            subresource: &call.subresource,
            resource,
            name,
            namespace: (!namespace.is_empty()).then_some(namespace),
        }
    }

    fn check(&self, storage: &Storage) -> Result<(), Failure> {
        let everywhere = storage.list("clusterrolebindings", Scope::All);
        let local = self
            .namespace
            .into_iter()
            .flat_map(|namespace| storage.list("rolebindings", Scope::Namespace(namespace)));
        let mut rules = everywhere
            .chain(local)
            .filter(|binding| self.is_bound_by(binding))
            .flat_map(|binding| rules_of(storage, binding));
        if rules.any(|rule| self.is_allowed_by(rule)) {
            Ok(())
        } else {
            Err(self.refusal())
        }
    }

    fn is_bound_by(&self, binding: &Object) -> bool {
        let mut subjects = binding.value["subjects"].items().iter();
        subjects.any(|subject| is_user(subject, binding.namespace(), self.user))
    }

    fn is_allowed_by(&self, rule: &Value) -> bool {
        let has = |field: &str, wanted: &str| rule[field].items().iter().any(|item| item == wanted);
        let covers = |field, wanted| has(field, wanted) || has(field, "*");
        let covers_resource = covers("resources", &self.resource)
            || has("resources", &format!("*/{}", self.subresource));
        let covers_name =
            rule["resourceNames"].items().is_empty() || has("resourceNames", self.name);
        covers("verbs", self.verb)
            && covers("apiGroups", self.target.group)
            && covers_resource
            && covers_name
    }

    fn refusal(&self) -> Failure {
        let Self {
            user,
            verb,
            target,
            resource,
            name,
            ..
        } = self;
        let group = target.group;
        let subject = if name.is_empty() {
            target.to_string()
        } else {
            format!("{target} {name:?}")
        };
        let place = match self.namespace {
            None => "at the cluster scope".into(),
            Some(namespace) => format!("in the namespace {namespace:?}"),
        };
        let why =
            format!("User {user:?} cannot {verb} resource {resource:?} in API group {group:?}");
        let message = format!("{subject} is forbidden: {why} {place}");
        Failure::new(403, message).about(group, target.plural, name)
    }
}

/// The rules that a binding grants. There are none if its role does not exist.
fn rules_of<'a>(storage: &'a Storage, binding: &Object) -> &'a [Value] {
    let reference = &binding.value["roleRef"];
    let role = match reference["kind"].text() {
        "Role" => storage.get("roles", binding.namespace(), reference["name"].text()),
        _ => storage.get("clusterroles", "", reference["name"].text()),
    };
    role.map_or(&[], |role| role.value["rules"].items())
}

/// A list that selects one object by name needs permission only for that one.
fn selected_name(call: &Call) -> &str {
    let name = call
        .param("fieldSelector")
        .split(',')
        .find_map(|term| term.strip_prefix("metadata.name="));
    name.unwrap_or_default().trim_start_matches('=')
}

/// `home` is the namespace of the binding, which a ServiceAccount subject need not repeat.
fn is_user(subject: &Value, home: &str, user: &str) -> bool {
    let account = user
        .strip_prefix("system:serviceaccount:")
        .and_then(|rest| rest.split_once(':'));
    match (subject["kind"].text(), subject["name"].text()) {
        ("User", name) => name == user,
        ("ServiceAccount", name) => {
            account == Some((subject["namespace"].as_str().unwrap_or(home), name))
        }
        ("Group", "system:authenticated") => true,
        ("Group", "system:serviceaccounts") => account.is_some(),
        ("Group", group) => account.is_some_and(|(namespace, _)| {
            group.strip_prefix("system:serviceaccounts:") == Some(namespace)
        }),
        _ => false,
    }
}
