//! Copies each marked Secret into every namespace, later ones too, and keeps the copies current.
//!
//! An owner must be in its child's namespace, so a second controller removes the copies whose
//! source is gone. This runs on a fake cluster. For a real one, start from
//! `Manager::infer().await?`, and mind that whoever may create a Secret can then put one into every
//! namespace.

use std::sync::Arc;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{
    ResourceExt,
    core::{ObjectMeta, PartialObjectMeta},
};
use serde_json::json;
use trimtab::prelude::*;
use trimtab_testing::{FakeCluster, TestManager};

const MARK: &str = "sync.example.com/everywhere";
/// On a copy: the namespace of its source.
const FROM: &str = "sync.example.com/from";

/// Only marked Secrets are cached with their data.
type AnySecret = PartialObjectMeta<Secret>;

#[derive(Reconciler)]
#[reconciler(kind = Secret, labels = MARK, reads(Namespace, AnySecret), writes(AnySecret, verbs("create", "patch")))]
struct SecretSync;

impl Reconcile<Secret> for SecretSync {
    async fn reconcile(&self, source: Arc<Secret>, cx: &Context<Secret>) -> Outcome {
        let home = source.namespace().unwrap_or_default();
        for namespace in cx.list(Query::<Namespace>::all()).await? {
            let key = Key::new(&namespace.name_any(), cx.key().name());
            // This read also wakes us when the copy is edited or deleted.
            let taken = cx
                .get::<AnySecret>(key)
                .await?
                .is_some_and(|other| other.labels().get(FROM) != Some(&home));
            if taken || namespace.is_terminating() {
                continue;
            }
            let metadata = ObjectMeta {
                name: source.metadata.name.clone(),
                namespace: namespace.metadata.name.clone(),
                labels: Some([(FROM.to_owned(), home.clone())].into()),
                ..Default::default()
            };
            cx.apply(Secret {
                metadata,
                data: source.data.clone(),
                type_: source.type_.clone(),
                ..Default::default()
            })
            .await?;
        }
        Ok(Action::done())
    }
}

#[derive(Reconciler)]
#[reconciler(kind = AnySecret, reads(Secret, labels = MARK), writes(AnySecret, verbs("delete")))]
struct StaleCopies;

impl Reconcile<AnySecret> for StaleCopies {
    async fn reconcile(&self, secret: Arc<AnySecret>, cx: &Context<AnySecret>) -> Outcome {
        if let Some(home) = secret.labels().get(FROM)
            && cx
                .get::<Secret>(Key::new(home, cx.key().name()))
                .await?
                .is_none()
        {
            cx.delete(&*secret).await?;
        }
        Ok(Action::done())
    }
}

const START: &str = "
{apiVersion: v1, kind: Secret, metadata: {name: token, labels: {sync.example.com/everywhere: ''}}, stringData: {value: one}}
---
{apiVersion: v1, kind: Secret, metadata: {name: token, namespace: kube-system}, stringData: {value: theirs}}
";

async fn story() -> Result<()> {
    let cluster = FakeCluster::new();
    cluster.load_yaml(START)?;
    let manager = TestManager::start(
        cluster
            .manager()
            .controller(SecretSync)
            .controller(StaleCopies),
    );
    let expect = async |step: &str, namespace: &str, wanted: Option<&str>| {
        cluster.settle().await?;
        let value = cluster
            .get::<Secret>(namespace, "token")
            .and_then(|secret| secret.data.clone()?.remove("value"));
        println!("{step}");
        ensure!(
            value.as_ref().map(|value| &*value.0) == wanted.map(str::as_bytes),
            "not so in {namespace}: {step}"
        );
        Ok(())
    };
    expect("The Secret is copied.", "kube-public", Some("one")).await?;

    cluster.load_yaml("{apiVersion: v1, kind: Namespace, metadata: {name: later}}")?;
    expect("A later namespace gets it too.", "later", Some("one")).await?;

    cluster.patch::<Secret>("default", "token", json!({"stringData": {"value": "two"}}))?;
    expect("A change reaches the copies.", "later", Some("two")).await?;

    cluster.patch::<Secret>("later", "token", json!({"stringData": {"value": "edited"}}))?;
    expect("An edited copy is put right.", "later", Some("two")).await?;

    cluster.patch::<Secret>("default", "token", json!({"metadata": {"labels": null}}))?;
    expect("Without the mark, the copies go.", "later", None).await?;
    expect(
        "Somebody else's Secret of that name was never touched.",
        "kube-system",
        Some("theirs"),
    )
    .await?;
    Ok(manager.stop().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    story().await
}

#[tokio::test(start_paused = true)]
async fn copies_follow_their_source_and_other_secrets_are_left_alone() -> Result<()> {
    story().await
}
