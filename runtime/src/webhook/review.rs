//! One AdmissionReview. The envelope is decoded first and the objects second, so that a reply always
//! carries the request's uid. Without that, a webhook whose failures are ignored would admit.

use std::{marker::PhantomData, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{FutureExt, future::BoxFuture};
use json_patch::Patch;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{
    admission::{Admission, Caches},
    denial::Denial,
    hooks::{Mutate, Validate, ValidateDelete},
    patch::patch,
};
use crate::{
    cluster::{decode_json, redact},
    controller::to_json,
};

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<'a> {
    uid: String,
    #[serde(default)]
    kind: GroupKind,
    #[serde(default)]
    name: String,
    #[serde(default)]
    user_info: UserInfo,
    dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind {
    group: String,
    kind: String,
}

/// The patch, if the write is admitted with changes.
type Verdict = Result<Option<Patch>, Denial>;

/// A user's webhook, without its kind.
pub(super) trait Handler: Send + Sync {
    fn review<'a>(&'a self, request: &'a Request<'_>, cx: &'a Admission) -> BoxFuture<'a, Verdict>;
}

/// A handler that is given the objects of a request as `K`.
pub(super) struct Typed<Role, K>(Role, PhantomData<fn(K)>);
pub(super) struct Validating<T>(pub(super) T);
pub(super) struct ValidatingDelete<T>(pub(super) T);
pub(super) struct Mutating<T>(pub(super) T);

impl<Role, K> Typed<Role, K> {
    pub(super) fn new(role: Role) -> Self {
        Self(role, PhantomData)
    }
}

fn decode<K: DeserializeOwned>(what: &str, object: Option<&RawValue>) -> Result<K, Denial> {
    let object =
        object.ok_or_else(|| Denial::with_code(400, format!("the request has no {what}")))?;
    decode_json(object.get())
        .map_err(|reason| Denial::with_code(400, format!("the {what} does not decode at {reason}")))
}

impl Request<'_> {
    fn old<K: DeserializeOwned>(&self) -> Result<Option<K>, Denial> {
        self.old_object
            .map(|old| decode("stored object", Some(old)))
            .transpose()
    }

    /// Whether it is an update of nothing that a handler is called for.
    fn leaves_content_alone(&self, is_mutation: bool) -> bool {
        let content = |object: Option<&RawValue>| {
            let mut members: serde_json::Map<_, _> = serde_json::from_str(object?.get()).ok()?;
            if is_mutation {
                // Labelling a running pod would otherwise fail, because its spec cannot change.
                members.retain(|name, _| name != "metadata" && name != "status");
            } else if let Some(Value::Object(metadata)) = members.get_mut("metadata") {
                metadata.retain(|name, _| name == "labels" || name == "annotations");
            }
            Some(members)
        };
        content(self.old_object).is_some_and(|old| Some(old) == content(self.object))
    }
}

impl<K: DeserializeOwned + Send + Sync, T: Validate<K>> Handler for Typed<Validating<T>, K> {
    fn review<'a>(&'a self, request: &'a Request<'_>, cx: &'a Admission) -> BoxFuture<'a, Verdict> {
        let review = async move {
            let new: K = decode("object", request.object)?;
            self.0.0.validate(&new, request.old()?.as_ref(), cx).await?;
            Ok(None)
        };
        review.boxed()
    }
}

impl<K: DeserializeOwned + Send + Sync, T: ValidateDelete<K>> Handler
    for Typed<ValidatingDelete<T>, K>
{
    fn review<'a>(&'a self, request: &'a Request<'_>, cx: &'a Admission) -> BoxFuture<'a, Verdict> {
        let review = async move {
            let old: K = decode("stored object", request.old_object)?;
            self.0.0.validate_delete(&old, cx).await?;
            Ok(None)
        };
        review.boxed()
    }
}

impl<K: DeserializeOwned + Serialize + Send + Sync, T: Mutate<K>> Handler
    for Typed<Mutating<T>, K>
{
    fn review<'a>(&'a self, request: &'a Request<'_>, cx: &'a Admission) -> BoxFuture<'a, Verdict> {
        let review = async move {
            let mut object: K = decode("object", request.object)?;
            let before = to_json("the object", &object)?;
            self.0
                .0
                .mutate(&mut object, request.old()?.as_ref(), cx)
                .await?;
            let after = to_json("the mutated object", &object)?;
            if before == after {
                return Ok(None);
            }
            let sent = request.object.unwrap_or(RawValue::NULL);
            let patch = patch(sent, &before, &after).map_err(|error| {
                let reason = redact::serde_error(&error);
                Denial::with_code(400, format!("the object does not decode: {reason}"))
            })?;
            Ok((!patch.is_empty()).then_some(patch))
        };
        review.boxed()
    }
}

/// How a review has ended, for the metrics.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Admitted,
    Denied,
    Panicked,
}

/// One admission webhook as it is served.
pub(super) struct Reviewer {
    pub(super) handler: Arc<dyn Handler>,
    pub(super) is_mutation: bool,
    pub(super) sees_every_update: bool,
    pub(super) caches: Arc<Caches>,
}

impl Reviewer {
    /// `None` if `body` is no AdmissionReview.
    pub(super) async fn answer(&self, body: &str, patience: Duration) -> Option<(Value, Ending)> {
        let Review { mut request } = serde_json::from_str(body).ok()?;
        let user = std::mem::take(&mut request.user_info);
        let cx = Admission::new(user, request.dry_run == Some(true), self.caches.clone());
        let (verdict, ending) = self.decide(&request, &cx, patience).await;
        let mut response = json!({"uid": request.uid, "allowed": verdict.is_ok()});
        match verdict {
            Ok(None) => {}
            Ok(Some(patch)) => {
                response["patchType"] = json!("JSONPatch");
                response["patch"] = json!(BASE64_STANDARD.encode(json!(patch).to_string()));
            }
            Err(denial) => {
                if denial.code >= 500 {
                    tracing::error!(
                        error = denial.message,
                        "a webhook failed, and refuses the write"
                    );
                }
                response["status"] =
                    denial.status(&request.kind.group, &request.kind.kind, &request.name);
            }
        }
        let warnings = cx.into_warnings();
        if !warnings.is_empty() {
            response["warnings"] = json!(warnings);
        }
        Some((envelope(response), ending))
    }

    async fn decide(
        &self,
        request: &Request<'_>,
        cx: &Admission,
        patience: Duration,
    ) -> (Verdict, Ending) {
        // Otherwise an object that breaks a newer rule could not even lose its finalizer.
        if !self.sees_every_update
            && request.object.is_some()
            && request.leaves_content_alone(self.is_mutation)
        {
            return (Ok(None), Ending::Admitted);
        }
        let review = AssertUnwindSafe(self.handler.review(request, cx)).catch_unwind();
        let failed = |message| Err(Denial::with_code(500, message));
        match tokio::time::timeout(patience, review).await {
            Ok(Ok(Ok(patch))) => (Ok(patch), Ending::Admitted),
            Ok(Ok(denial)) => (denial, Ending::Denied),
            Ok(Err(_)) => (failed("the webhook panicked"), Ending::Panicked),
            Err(_) => (failed("the webhook timed out"), Ending::Denied),
        }
    }
}

/// The reply to a request that could not be read.
pub(super) fn refusal(uid: &str, denial: &Denial) -> Value {
    envelope(json!({"uid": uid, "allowed": false, "status": denial.status("", "", "")}))
}

fn envelope(response: Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
