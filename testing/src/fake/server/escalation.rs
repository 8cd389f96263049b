//! Nobody may grant what they do not hold, unless they may `escalate` or `bind`.

use serde_json::Value;

use super::{Access, User, Write, authorization::rules_of};
use crate::fake::{
    base::{Failure, GroupResource, Json},
    kinds::rbac::GROUP,
    storage::Storage,
};

pub(super) fn check(
    storage: &Storage,
    write: &Write,
    old: Option<&Value>,
    new: &Value,
) -> Result<(), Failure> {
    let (kind, namespace) = (&*write.kind, write.namespace.as_str());
    let Some(user) = write
        .user
        .as_ref()
        .filter(|_| kind.group == GROUP && !kind.is_custom())
    else {
        return Ok(());
    };
    if old.is_some_and(|old| only_collects_garbage(old, new)) {
        return Ok(());
    }
    let may = |verb, resource, name| {
        user.may(
            storage,
            &Access {
                verb,
                group: GROUP,
                resource,
                name,
                namespace,
                url: "",
            },
        )
    };
    let everything = serde_json::json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]});

    let granted = match new.get("roleRef") {
        None if may("escalate", &kind.plural, &write.name) => return Ok(()),
        // Its selectors could gather any rule.
        None if !new["aggregationRule"].is_null() => vec![&everything],
        None => new["rules"].items().iter().collect(),
        Some(reference) => {
            let plural = if reference["kind"] == "Role" {
                "roles"
            } else {
                "clusterroles"
            };
            let name = reference["name"].text();
            if may("bind", plural, name) {
                return Ok(());
            }
            let missing = || {
                Failure::not_found(
                    GroupResource {
                        group: GROUP,
                        plural,
                    },
                    name,
                )
            };
            rules_of(storage, namespace, reference).ok_or_else(missing)?
        }
    };
    let Some(lacking) = first_not_held(storage, user, namespace, &granted) else {
        return Ok(());
    };
    let why = format!(
        "user {:?} (groups={:?}) is attempting to grant RBAC permissions not currently held:\n{lacking}",
        user.name, user.groups
    );
    Err(Failure::forbidden(
        kind.resource(),
        new["metadata"]["name"].text(),
        why,
    ))
}

fn only_collects_garbage(old: &Value, new: &Value) -> bool {
    let essence = |object: &Value| {
        let mut object = object.clone();
        object.at("metadata").unset("finalizers");
        object.at("metadata").unset("ownerReferences");
        object
    };
    essence(old) == essence(new)
}

fn first_not_held(
    storage: &Storage,
    user: &User,
    namespace: &str,
    granted: &[&Value],
) -> Option<String> {
    let held = user.rules(storage, namespace);
    let is_held = |access: &Access<'_>| held.iter().any(|rule| access.is_allowed_by(rule));
    for rule in granted {
        let listed = |field: &str| rule[field].items().iter().map(Json::text);
        let names: Vec<_> = if rule["resourceNames"].is_null() {
            vec![""]
        } else {
            listed("resourceNames").collect()
        };
        for verb in listed("verbs") {
            let any = Access {
                verb,
                ..Access::default()
            };
            if let Some(url) =
                listed("nonResourceURLs").find(|url| !is_held(&Access { url, ..any }))
            {
                return Some(format!("{{NonResourceURLs:[{url:?}], Verbs:[{verb:?}]}}"));
            }
            for group in listed("apiGroups") {
                let lacks = |resource: &&str| {
                    names.iter().any(|name| {
                        !is_held(&Access {
                            group,
                            resource,
                            name,
                            ..any
                        })
                    })
                };
                if let Some(resource) = listed("resources").find(lacks) {
                    return Some(format!(
                        "{{APIGroups:[{group:?}], Resources:[{resource:?}], Verbs:[{verb:?}]}}"
                    ));
                }
            }
        }
    }
    None
}
