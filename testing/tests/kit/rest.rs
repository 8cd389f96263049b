//! A client of raw JSON, which hides nothing that the server says.

use std::time::Duration;

use http::HeaderMap;
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use serde_json::{Value, json};

pub(crate) const JSON: &str = "application/json";
pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
pub(crate) const STRATEGIC: &str = "application/strategic-merge-patch+json";
pub(crate) const APPLY: &str = "application/apply-patch+yaml";
pub(crate) const HOLD: &str = "kit.example.com/hold";

/// The collections of one namespace.
pub(crate) struct Scope {
    pub(crate) client: Client,
    pub(crate) namespace: String,
}

impl Scope {
    pub(crate) fn new(client: Client, namespace: &str) -> Self {
        Self {
            client,
            namespace: namespace.into(),
        }
    }

    pub(crate) fn of(&self, api_version: &str, kind: &str) -> Rest {
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let cluster_wide = matches!(
            kind,
            "Namespace"
                | "Node"
                | "CustomResourceDefinition"
                | "PriorityClass"
                | "SelfSubjectAccessReview"
        ) || kind.starts_with("Cluster");
        let scope = if cluster_wide {
            String::new()
        } else {
            format!("/namespaces/{}", self.namespace)
        };
        let mut base = match kind {
            "Widget" => json!({"spec": {"size": 1}}),
            "Pod" => json!({"spec": pod_spec()}),
            "Deployment" => json!({"spec": {
                "selector": {"matchLabels": {"app": "web"}},
                "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec()},
            }}),
            _ => json!({}),
        };
        (base["apiVersion"], base["kind"]) = (api_version.into(), kind.into());
        let ending = if kind.ends_with('s') { "es" } else { "s" };
        let path = format!(
            "/{root}/{api_version}{scope}/{}{ending}",
            kind.to_lowercase()
        );
        Rest {
            client: self.client.clone(),
            path,
            base,
            accept: JSON.into(),
        }
    }

    pub(crate) fn config_maps(&self) -> Rest {
        self.of("v1", "ConfigMap")
    }

    pub(crate) fn pods(&self) -> Rest {
        self.of("v1", "Pod")
    }

    pub(crate) fn deployments(&self) -> Rest {
        self.of("apps/v1", "Deployment")
    }

    pub(crate) fn widgets(&self) -> Rest {
        self.of("kit.example.com/v1", "Widget")
    }

    /// One built-in and one custom kind, which a real server handles in separate code.
    pub(crate) fn both(&self) -> [Rest; 2] {
        [self.config_maps(), self.widgets()]
    }
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "app:1"}]})
}

/// One collection. A `tail` is what follows its path, such as `/a/status?dryRun=All`.
pub(crate) struct Rest {
    client: Client,
    path: String,
    base: Value,
    accept: String,
}

impl Rest {
    pub(crate) fn viewed_as(self, kind: &str) -> Self {
        self.accepting(&format!("{JSON};as={kind};g=meta.k8s.io;v=v1"))
    }

    pub(crate) fn accepting(self, accept: &str) -> Self {
        Self {
            accept: accept.into(),
            ..self
        }
    }

    /// The least valid object, with `extra` merged in.
    pub(crate) fn object(&self, name: &str, extra: Value) -> Value {
        with(
            &with(&self.base, json!({"metadata": {"name": name}})),
            extra,
        )
    }

    pub(crate) async fn open(
        &self,
        method: &str,
        tail: &str,
        media: &str,
        body: Vec<u8>,
    ) -> kube::Result<http::Response<Body>> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{tail}", self.path));
        let request = request
            .header("content-type", media)
            .header("accept", &self.accept);
        self.client
            .send(
                request
                    .header("user-agent", "kit/1")
                    .body(body.into())
                    .unwrap(),
            )
            .await
    }

    pub(crate) async fn send_bytes(
        &self,
        method: &str,
        tail: &str,
        media: &str,
        body: Vec<u8>,
    ) -> Reply {
        let (head, body) = self
            .open(method, tail, media, body)
            .await
            .unwrap()
            .into_parts();
        let text = String::from_utf8(body.collect_bytes().await.unwrap().into()).unwrap();
        Reply {
            code: head.status.as_u16(),
            headers: head.headers,
            text,
        }
    }

    pub(crate) async fn send(&self, method: &str, tail: &str, media: &str, body: &Value) -> Reply {
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into()
        };
        self.send_bytes(method, tail, media, body).await
    }

    pub(crate) async fn get(&self, tail: &str) -> Reply {
        self.send("GET", tail, JSON, &Value::Null).await
    }

    pub(crate) async fn post(&self, tail: &str, body: &Value) -> Reply {
        self.send("POST", tail, JSON, body).await
    }

    pub(crate) async fn put(&self, tail: &str, body: &Value) -> Reply {
        self.send("PUT", tail, JSON, body).await
    }

    pub(crate) async fn merge(&self, tail: &str, patch: Value) -> Reply {
        self.send("PATCH", tail, MERGE, &patch).await
    }

    pub(crate) async fn delete(&self, tail: &str, options: Value) -> Reply {
        self.send("DELETE", tail, JSON, &options).await
    }

    /// Applies `fields` to the object `a`. `tail` follows that name.
    pub(crate) async fn apply(&self, tail: &str, mut fields: Value) -> Reply {
        (fields["apiVersion"], fields["kind"]) =
            (self.base["apiVersion"].clone(), self.base["kind"].clone());
        fields["metadata"]["name"] = "a".into();
        self.send("PATCH", &format!("/a{tail}"), APPLY, &fields)
            .await
    }

    pub(crate) async fn try_add(&self, name: &str, extra: Value) -> Reply {
        self.post("", &self.object(name, extra)).await
    }

    pub(crate) async fn add(&self, name: &str, extra: Value) -> Value {
        self.try_add(name, extra).await.is(201)
    }

    pub(crate) async fn names(&self, query: &str) -> Vec<String> {
        names(&self.get(query).await.is(200))
    }

    pub(crate) async fn watch(&self, query: &str) -> Watch {
        let response = self
            .open("GET", &format!("?watch=true&{query}"), JSON, Vec::new())
            .await
            .unwrap();
        assert_eq!(response.status(), 200);
        Watch {
            body: response.into_body(),
            unread: Vec::new(),
        }
    }

    pub(crate) async fn watch_after(&self, object: &Value) -> Watch {
        self.watch(&format!("resourceVersion={}", version(object)))
            .await
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) code: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Reply {
    #[track_caller]
    pub(crate) fn is(&self, code: u16) -> Value {
        assert_eq!(self.code, code, "{:.600}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// `reason` is empty for a Status without one.
    #[track_caller]
    pub(crate) fn fails(&self, code: u16, reason: &str) -> Value {
        let status = self.is(code);
        assert_eq!(
            (&status["kind"], &status["code"]),
            (&json!("Status"), &json!(code))
        );
        assert_eq!(
            status["reason"].as_str().unwrap_or_default(),
            reason,
            "{status}"
        );
        status
    }

    /// The causes of a 422, each as `field Reason`.
    #[track_caller]
    pub(crate) fn invalid(&self) -> Vec<String> {
        causes(&self.fails(422, "Invalid"))
    }
}

pub(crate) fn causes(status: &Value) -> Vec<String> {
    let all = status["details"]["causes"].as_array().into_iter().flatten();
    let spell = |cause: &Value| {
        let reason = cause["reason"]
            .as_str()
            .unwrap()
            .trim_start_matches("FieldValue");
        format!("{} {reason}", cause["field"].as_str().unwrap_or_default())
            .trim()
            .to_owned()
    };
    let mut causes: Vec<_> = all.map(spell).collect();
    // A real server checks metadata twice, and reports what it finds twice.
    causes.dedup();
    causes
}

pub(crate) struct Watch {
    body: Body,
    pub(crate) unread: Vec<u8>,
}

impl Watch {
    /// `None` at a clean end.
    pub(crate) async fn next(&mut self) -> kube::Result<Option<Value>> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                return Ok(Some(serde_json::from_slice(&line).unwrap()));
            }
            let Some(frame) = self.body.frame().await else {
                return Ok(None);
            };
            self.unread.extend(frame?.into_data().unwrap());
        }
    }

    /// The object of the next event, which must be as `expected` says, such as `ADDED a`.
    pub(crate) async fn expect(&mut self, expected: &str) -> Value {
        let next = tokio::time::timeout(Duration::from_secs(100), self.next())
            .await
            .expect("no event came");
        let mut event = next.unwrap().expect("the watch ended");
        let name = event["object"]["metadata"]["name"]
            .as_str()
            .unwrap_or_default();
        assert_eq!(
            format!("{} {name}", event["type"].as_str().unwrap()).trim(),
            expected,
            "{event}"
        );
        event["object"].take()
    }

    pub(crate) async fn expect_end(&mut self) {
        assert_eq!(self.next().await.unwrap(), None);
    }

    /// For the paused clock.
    pub(crate) async fn expect_silence(&mut self, seconds: u64) {
        let next = tokio::time::timeout(Duration::from_secs(seconds), self.next()).await;
        assert!(next.is_err(), "the watch sent {next:?}");
    }
}

pub(crate) fn with(object: &Value, patch: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &patch);
    object
}

pub(crate) fn labelled(value: &str) -> Value {
    json!({"metadata": {"labels": {"k": value}}})
}

pub(crate) fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

pub(crate) fn names(list: &Value) -> Vec<String> {
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

/// Waits for what a real cluster does in the background.
pub(crate) async fn eventually(claim: &str, mut holds: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), poll)
        .await
        .unwrap_or_else(|_| panic!("never true: {claim}"));
}
