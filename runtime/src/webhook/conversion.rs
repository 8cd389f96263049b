//! Converts between the API versions of a kind, by way of its hub.

use std::{collections::BTreeMap, sync::Arc};

use kube::Resource;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    cluster::decode_json,
    controller::to_json,
    error::{Error, Result, contain},
};

type Step = fn(&Value) -> Result<Value, String>;

/// One API version other than the hub.
#[derive(Clone)]
struct Spoke {
    hub: String,
    to_hub: Step,
    from_hub: Step,
}

/// All the conversions of one manager, by kind and API version.
#[derive(Clone, Default)]
pub(super) struct Conversions(Arc<BTreeMap<(String, String), Spoke>>);

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired: String,
    objects: Option<Vec<Value>>,
}

impl Conversions {
    pub(super) fn add<Hub, Other>(&mut self)
    where
        Hub: Resource<DynamicType = ()> + DeserializeOwned + Serialize + From<Other>,
        Other: Resource<DynamicType = ()> + DeserializeOwned + Serialize + From<Hub>,
    {
        let spoke = Spoke {
            hub: Hub::api_version(&()).into_owned(),
            to_hub: step::<Other, Hub>,
            from_hub: step::<Hub, Other>,
        };
        let id = (
            Other::kind(&()).into_owned(),
            Other::api_version(&()).into_owned(),
        );
        Arc::make_mut(&mut self.0).insert(id, spoke);
    }

    /// The error names the object, and holds none of its content.
    pub(super) fn convert(&self, object: &Value, desired: &str) -> Result<Value, String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let kind = text(&object["kind"]);
        let mut version = text(&object["apiVersion"]);
        let spoke = |version: &str| self.0.get(&(kind.clone(), version.to_owned()));
        let convert = || {
            let mut object = object.clone();
            if version != desired
                && let Some(from) = spoke(&version)
            {
                object = (from.to_hub)(&object)?;
                version.clone_from(&from.hub);
            }
            match spoke(desired) {
                _ if version == desired => Ok(object),
                Some(to) if to.hub == version => (to.from_hub)(&object),
                _ => Err(format!("no conversion leads there from {version:?}")),
            }
        };
        let result = contain(convert).unwrap_or_else(|| Err("the conversion panicked".to_owned()));
        result.map_err(|reason| {
            let name = text(&object["metadata"]["name"]);
            format!(
                "cannot convert the {} {name:?} to {desired:?}: {reason}",
                kind.escape_debug()
            )
        })
    }

    /// `None` if `body` is no ConversionReview. Also returns whether it has succeeded.
    pub(super) fn answer(&self, body: &str) -> Option<(Value, bool)> {
        let Review { request } = serde_json::from_str(body).ok()?;
        let objects = request.objects.iter().flatten();
        let converted: Result<Vec<_>, _> = objects
            .map(|object| self.convert(object, &request.desired))
            .collect();
        Some(match converted {
            Ok(objects) => {
                let response = json!({"uid": request.uid, "result": {"status": "Success"}, "convertedObjects": objects});
                (envelope(response), true)
            }
            Err(error) => {
                tracing::error!(error, "a conversion failed");
                (refusal(&request.uid, &error), false)
            }
        })
    }
}

pub(super) fn refusal(uid: &str, message: &str) -> Value {
    envelope(json!({"uid": uid, "result": {"status": "Failure", "message": message}}))
}

fn envelope(response: Value) -> Value {
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": response})
}

/// The metadata is copied as it is. Only a conversion that has passed it on itself can change the
/// annotations, so one that leaves it empty erases nothing.
fn step<Old, New>(object: &Value) -> Result<Value, String>
where
    Old: DeserializeOwned,
    New: Resource<DynamicType = ()> + Serialize + From<Old>,
{
    let old: Old = decode_json(&object.to_string())
        .map_err(|reason| format!("it does not decode at {reason}"))?;
    let new = New::from(old);
    let Value::Object(mut members) =
        to_json("the result", &new).map_err(|error| error.to_string())?
    else {
        return Err("the result is no object".to_owned());
    };
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    let given = new.meta();
    let has_passed_on = |field: &str, value: &Option<String>| {
        value.as_deref() == object["metadata"][field].as_str()
    };
    if has_passed_on("name", &given.name)
        && has_passed_on("namespace", &given.namespace)
        && has_passed_on("uid", &given.uid)
    {
        match &given.annotations {
            Some(annotations) => metadata.insert("annotations".to_owned(), json!(annotations)),
            None => metadata.remove("annotations"),
        };
    }
    members.insert("metadata".to_owned(), Value::Object(metadata));
    members.insert("apiVersion".to_owned(), json!(New::api_version(&())));
    members.insert("kind".to_owned(), json!(New::kind(&())));
    Ok(Value::Object(members))
}

/// For tests: fails unless `object` comes back the same from a conversion to `Via` and back, as the
/// webhook would make it. The error names the first field that differs.
///
/// Check both directions. A client of an old version reads, edits and writes back, and erases what
/// does not survive that. [`Webhooks::convert`](super::Webhooks::convert) has an example.
pub fn check_round_trip<K, Via>(object: &K) -> Result<(), Error>
where
    K: Resource<DynamicType = ()> + DeserializeOwned + Serialize + From<Via>,
    Via: Resource<DynamicType = ()> + DeserializeOwned + Serialize + From<K>,
{
    let mut sent = to_json("the object", object)?;
    if let Some(Value::Object(metadata)) = sent.get_mut("metadata") {
        // As a stored object has.
        metadata.entry("uid").or_insert(json!("round-trip"));
    }
    let mut back = step::<K, Via>(&sent)
        .and_then(|there| step::<Via, K>(&there))
        .map_err(Error::config)?;
    for object in [&mut sent, &mut back] {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.retain(|_, member| *member != json!({}));
        }
    }
    match json_patch::diff(&sent, &back).first() {
        None => Ok(()),
        Some(change) => Err(Error::config(format!(
            "{} does not survive a conversion to {} and back",
            change.path(),
            Via::api_version(&())
        ))),
    }
}
