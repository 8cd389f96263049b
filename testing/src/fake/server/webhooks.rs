//! Admission by the webhooks of the managers in this process.

use std::{borrow::Cow, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Part, Server, Validation,
    admit::{AdmittedWrite, Effect},
    prepared::PreparedWrite,
    webhook_calls::{Question, QuestionId, WebhookCalls},
    webhook_rules::{MUTATING, VALIDATING, Webhook},
};
use crate::fake::{
    base::{Failure, Json},
    kinds::Kind,
    storage::Object,
};

/// What a webhook is asked about.
struct Subject<'a> {
    operation: &'static str,
    kind: &'a Kind,
    /// Empty if the request names no object.
    name: &'a str,
    /// In the webhook's API version, or null.
    object: Value,
    old: Option<&'a Object>,
    dry_run: bool,
}

fn typed(kind: &Kind, content: Cow<'_, Value>) -> Value {
    let mut object = content.into_owned();
    object.set("apiVersion", kind.api_version.as_str());
    object.set("kind", kind.kind.as_str());
    object
}

/// `content` in another API version of its kind.
fn convert(mut content: Value, from: &Kind, to: &Kind) -> Result<Value, Failure> {
    if from.api_version == to.api_version {
        return Ok(content);
    }
    from.to_storage(&mut content)?;
    to.check_convertible(&content)?;
    Ok(to.to_served(&content).into_owned())
}

impl Server {
    /// Begins one attempt at a request. Returns what [`end_attempt`](Self::end_attempt) needs.
    pub(crate) fn begin_attempt(&mut self, mut calls: WebhookCalls) -> fastrand::Rng {
        let seed = *calls.seed.get_or_insert_with(|| self.random.u64(..));
        calls.warnings.clear();
        self.webhook_calls = Some(calls);
        std::mem::replace(&mut self.random, fastrand::Rng::with_seed(seed))
    }

    pub(crate) fn end_attempt(&mut self, random: fastrand::Rng) -> Option<WebhookCalls> {
        self.random = random;
        self.webhook_calls.take()
    }

    /// What a mutation adds has no owner.
    pub(super) fn mutate_by_webhooks(
        &mut self,
        prepared: &mut PreparedWrite,
    ) -> Result<(), Failure> {
        let PreparedWrite {
            write, old, value, ..
        } = prepared;
        if write.part != Part::Main {
            return Ok(());
        }
        let kind = write.kind.clone();
        let operation = if old.is_some() { "UPDATE" } else { "CREATE" };
        for webhook in self.webhooks_for(MUTATING, operation, &kind) {
            let content = convert(value.clone(), &kind, &webhook.kind)?;
            let mut object = typed(&webhook.kind, Cow::Owned(content));
            let subject = Subject {
                operation,
                kind: &kind,
                name: value["metadata"]["name"].text(),
                object: object.clone(),
                old: old.as_deref(),
                dry_run: write.dry_run,
            };
            let Some(patch) = self.ask(&webhook, subject)? else {
                continue;
            };
            let operations: Result<json_patch::Patch, _> = serde_json::from_slice(&patch);
            let applied = operations
                .is_ok_and(|operations| json_patch::patch(&mut object, &operations).is_ok());
            if !applied {
                return Err(internal(&format!(
                    "the patch of webhook {} does not apply",
                    webhook.spec["name"]
                )));
            }
            object.unset("apiVersion");
            object.unset("kind");
            let mutated = typed(&kind, Cow::Owned(convert(object, &webhook.kind, &kind)?));
            let validation = std::mem::replace(&mut write.validation, Validation::Ignore);
            *value = write.decode(mutated)?;
            write.validation = validation;
            match old {
                Some(old) => write.confine(&kind.to_served(&old.value), value),
                None => write.confine_new(value),
            }
        }
        Ok(())
    }

    pub(super) fn validate_by_webhooks(&mut self, admitted: &AdmittedWrite) -> Result<(), Failure> {
        let write = &admitted.write;
        if write.part != Part::Main {
            return Ok(());
        }
        let (operation, stored, old) = match &admitted.effect {
            Effect::Create => ("CREATE", &admitted.value, None),
            Effect::Keep(old) => ("UPDATE", &old.value, Some(&**old)),
            Effect::Replace(old) | Effect::Remove(old) => ("UPDATE", &admitted.value, Some(&**old)),
        };
        for webhook in self.webhooks_for(VALIDATING, operation, &write.kind) {
            let subject = Subject {
                operation,
                kind: &write.kind,
                name: stored["metadata"]["name"].text(),
                object: typed(&webhook.kind, webhook.kind.to_served(stored)),
                old,
                dry_run: write.dry_run,
            };
            self.ask(&webhook, subject)?;
        }
        Ok(())
    }

    /// `name` is empty if a whole collection is deleted.
    pub(crate) fn validate_deletion(
        &mut self,
        kind: &Arc<Kind>,
        name: &str,
        old: &Object,
        dry_run: bool,
    ) -> Result<(), Failure> {
        kind.check_convertible(&old.value)?;
        for webhook in self.webhooks_for(VALIDATING, "DELETE", kind) {
            let subject = Subject {
                operation: "DELETE",
                kind,
                name,
                object: Value::Null,
                old: Some(old),
                dry_run,
            };
            self.ask(&webhook, subject)?;
        }
        Ok(())
    }

    /// Returns the webhook's patch, if it has given one.
    fn ask(&mut self, webhook: &Webhook, subject: Subject<'_>) -> Result<Option<Vec<u8>>, Failure> {
        let old = subject
            .old
            .map(|old| typed(&webhook.kind, webhook.kind.to_served(&old.value)));
        let old = old.unwrap_or_default();
        if !self.is_selected(webhook, [&subject.object, &old]) {
            return Ok(None);
        }
        let Some(calls) = &mut self.webhook_calls else {
            return Ok(None);
        };
        let name = webhook.spec["name"].text();
        let id = QuestionId {
            webhook: name.into(),
            revision: subject.old.map(|old| old.revision),
        };
        let Some((_, answer)) = calls.answers.iter().find(|(asked, _)| *asked == id) else {
            calls.question = Some(question(id, webhook, subject, old, calls));
            return Err(internal("a webhook has yet to answer"));
        };
        let response = match answer {
            Ok(review) => &review["response"],
            Err(_) if webhook.spec["failurePolicy"] == "Ignore" => return Ok(None),
            Err(why) => return Err(internal(&format!("failed calling webhook {name:?}: {why}"))),
        };
        for warning in response["warnings"].items() {
            if !calls.warnings.iter().any(|known| warning == known) {
                calls.warnings.push(warning.text().into());
            }
        }
        if response["allowed"] != true {
            let status = &response["status"];
            let code = u16::try_from(status["code"].int())
                .unwrap_or_default()
                .max(400);
            let message = format!(
                "admission webhook {name:?} denied the request: {}",
                status["message"].text()
            );
            return Err(Failure {
                details: Box::new(status["details"].clone()),
                ..Failure::new(code, message)
            });
        }
        Ok(response["patch"]
            .as_str()
            .map(|patch| BASE64_STANDARD.decode(patch).unwrap_or_default()))
    }
}

fn internal(why: &str) -> Failure {
    Failure::new(500, format!("Internal error occurred: {why}"))
}

fn question(
    id: QuestionId,
    webhook: &Webhook,
    subject: Subject<'_>,
    old: Value,
    calls: &WebhookCalls,
) -> Question {
    let kind_of =
        |kind: &Kind| json!({"group": kind.group, "version": kind.version, "kind": kind.kind});
    let resource_of = |kind: &Kind| json!({"group": kind.group, "version": kind.version, "resource": kind.plural});
    let either = if old.is_null() { &subject.object } else { &old };
    let request = json!({
        "uid": format!("review-{}", calls.answers.len()),
        "kind": kind_of(&webhook.kind),
        "resource": resource_of(&webhook.kind),
        "requestKind": kind_of(subject.kind),
        "requestResource": resource_of(subject.kind),
        "name": subject.name,
        "namespace": either["metadata"]["namespace"].text(),
        "operation": subject.operation,
        "userInfo": {"username": calls.user.name, "groups": calls.user.groups},
        "object": subject.object,
        "oldObject": old,
        "dryRun": subject.dry_run,
    });
    let config = &webhook.spec["clientConfig"];
    let url = config["url"]
        .text()
        .parse::<http::Uri>()
        .unwrap_or_default();
    let path = config["service"]["path"].as_str().unwrap_or(url.path());
    let timeout_seconds = webhook.spec["timeoutSeconds"].as_u64().unwrap_or(10);
    Question {
        id,
        configuration: webhook.configuration.clone(),
        path: format!("{path}?timeout={timeout_seconds}s"),
        timeout_seconds,
        review: json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}),
    }
}
