//! The kinds whose create is a question: who am I, and what may this user do?

use serde_json::{Value, json};

use super::{Call, Reply};
use crate::fake::{
    base::{Failure, Json},
    kinds::Kind,
    schema::Nulls,
    server::{Access, Server, User},
};

pub(super) fn answer(server: &Server, kind: &Kind, call: &Call) -> Result<Reply, Failure> {
    let mut review = call.object()?;
    kind.prune(&mut review, Nulls::Drop)
        .map_err(|why| Failure::new(400, why))?;
    let caller = call.user.clone().unwrap_or_else(User::administrator);
    let status = match kind.kind.as_str() {
        "SelfSubjectReview" => {
            json!({"userInfo": {"username": caller.name, "groups": caller.groups}})
        }
        "TokenReview" => json!({"user": {}, "error": "the fake API server knows no tokens"}),
        "SelfSubjectRulesReview" => rules(server, &caller, review["spec"]["namespace"].text()),
        "SelfSubjectAccessReview" => access(server, kind, &caller, &review)?,
        _ => {
            if let Some(attributes) = review
                .at("spec")
                .get_mut("resourceAttributes")
                .filter(|_| kind.namespaced)
            {
                attributes.set_default("namespace", call.namespace.as_str());
            }
            let spec = &review["spec"];
            let groups = spec["groups"]
                .items()
                .iter()
                .map(|group| group.text().into())
                .collect();
            kind.check(&review, |review, _| {
                if !review.get("spec.groups").is_set() {
                    review.get("spec.user").required();
                }
            })?;
            access(
                server,
                kind,
                &User {
                    name: spec["user"].text().into(),
                    groups,
                },
                &review,
            )?
        }
    };
    review.set("status", status);
    kind.normalize(&mut review);
    review.set("apiVersion", kind.api_version.as_str());
    review.set("kind", kind.kind.as_str());
    Ok(Reply::json(201, &review))
}

fn access(server: &Server, kind: &Kind, user: &User, review: &Value) -> Result<Value, Failure> {
    kind.check(review, |review, _| {
        review.get("spec").exactly_one(
            "kind of attributes",
            &["resourceAttributes", "nonResourceAttributes"],
        );
    })?;
    let (asked, path) = (
        &review["spec"]["resourceAttributes"],
        &review["spec"]["nonResourceAttributes"],
    );
    let resource = [asked["resource"].text(), asked["subresource"].text()].join("/");
    let access = Access {
        verb: asked["verb"].as_str().unwrap_or(path["verb"].text()),
        group: asked["group"].text(),
        resource: resource.trim_end_matches('/'),
        name: asked["name"].text(),
        namespace: asked["namespace"].text(),
        url: path["path"].text(),
    };
    Ok(json!({"allowed": user.may(&server.storage, &access)}))
}

fn rules(server: &Server, user: &User, namespace: &str) -> Value {
    let rules = user.rules(&server.storage, namespace).into_iter();
    let (resources, others): (Vec<_>, Vec<_>) =
        rules.partition(|rule| rule["nonResourceURLs"].is_null());
    json!({"resourceRules": resources, "nonResourceRules": others, "incomplete": false})
}
