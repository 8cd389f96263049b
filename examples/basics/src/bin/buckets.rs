//! Keeps something outside the cluster in step with a custom resource: a folder for each Bucket.
//!
//! The poll backend turns the folders into a cache, so reading one subscribes to its drift. A
//! resync finds what happened between two polls. This runs on a fake cluster. For a real one, start
//! from `Manager::infer().await?`.
#![allow(
    missing_docs,
    unreachable_pub,
    reason = "the derive makes a public type"
)]

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use trimtab::{informer::Informer, prelude::*, source::Poll};
use trimtab_testing::{FakeCluster, TestManager};

const POLL: Duration = Duration::from_millis(500);

#[derive(CustomResource, Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "storage.example.com",
    version = "v1",
    kind = "Bucket",
    namespaced,
    status = "BucketStatus"
)]
pub struct BucketSpec {
    policy: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct BucketStatus {
    conditions: Vec<Condition>,
}

/// A bucket as the outside world has it. It is no Kubernetes type.
#[derive(Clone, PartialEq)]
struct Folder {
    path: String,
    policy: Option<String>,
}

impl Object for Folder {
    type Key = String;

    fn key(&self) -> String {
        self.path.clone()
    }
}

#[derive(Reconciler)]
#[reconciler(kind = Bucket, finalizer = "storage.example.com/folder", resync = "10m", reads(Folder, source = self.inventory()))]
struct Buckets {
    root: PathBuf,
}

impl Buckets {
    fn inventory(&self) -> Informer<Folder> {
        let root = self.root.clone();
        Informer::builder(
            "folders",
            Poll::new(POLL, move || std::future::ready(folders(&root))),
        )
        .build()
    }

    /// The uid keeps a new Bucket from inheriting the data of an old one with the same name.
    fn folder(&self, bucket: &Bucket) -> PathBuf {
        self.root.join(child_name(
            &bucket.key().to_string(),
            bucket.incarnation().unwrap_or_default(),
        ))
    }
}

fn folders(root: &Path) -> Result<Vec<Folder>, Failure> {
    let folder = |path: PathBuf| Folder {
        policy: fs::read_to_string(path.join("policy")).ok(),
        path: path.display().to_string(),
    };
    fs::read_dir(root)?
        .map(|entry| Ok(folder(entry?.path())))
        .collect()
}

impl Reconcile<Bucket> for Buckets {
    async fn reconcile(&self, bucket: Arc<Bucket>, cx: &Context<Bucket>) -> Outcome {
        // A poll can be behind our own writes, so this read only subscribes, and the disk has the
        // last word.
        let path = self.folder(&bucket);
        cx.get::<Folder>(path.display().to_string()).await?;
        let mut written = Ok(());
        if fs::read_to_string(path.join("policy")).ok().as_ref() != Some(&bucket.spec.policy) {
            written = fs::create_dir_all(&path)
                .and_then(|()| fs::write(path.join("policy"), &bucket.spec.policy));
        }
        let ready = match &written {
            Ok(()) => cx.condition("Ready", true, "InStep", "The folder matches the spec"),
            Err(error) => cx.condition("Ready", false, "CannotWrite", error.to_string()),
        };
        cx.set_status(BucketStatus {
            conditions: vec![ready],
        })
        .await?;
        written?;
        Ok(Action::done())
    }
}

impl Cleanup<Bucket> for Buckets {
    async fn cleanup(&self, bucket: Arc<Bucket>, _: &Context<Bucket>) -> Outcome {
        match fs::remove_dir_all(self.folder(&bucket)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(Action::done()),
        }
    }
}

async fn story() -> Result<()> {
    let (cluster, root) = (FakeCluster::new(), tempfile::tempdir()?);
    cluster.install::<Bucket>()?;
    let buckets = Buckets {
        root: root.path().to_owned(),
    };
    let folder = buckets.folder(&cluster.create(&Bucket::new(
        "photos",
        BucketSpec {
            policy: "private".into(),
        },
    ))?);
    let manager = TestManager::start(cluster.manager().controller(buckets));
    let expect = async |step: &str, wanted: Option<&str>| {
        tokio::time::sleep(2 * POLL).await;
        cluster.settle().await?;
        println!("{step}");
        ensure!(
            fs::read_to_string(folder.join("policy")).ok().as_deref() == wanted,
            "not so: {step}"
        );
        Ok(())
    };

    expect("A Bucket gets a folder.", Some("private")).await?;
    let status = cluster
        .get::<Bucket>("default", "photos")
        .and_then(|bucket| bucket.status.clone());
    ensure!(
        status.is_some_and(|status| status.conditions[0].status == "True"),
        "it is Ready"
    );

    cluster.patch::<Bucket>("default", "photos", json!({"spec": {"policy": "shared"}}))?;
    expect("An edit reaches the folder.", Some("shared")).await?;

    fs::write(folder.join("policy"), "public")?;
    expect(
        "A policy that was changed behind our back is put right.",
        Some("shared"),
    )
    .await?;

    fs::remove_dir_all(&folder)?;
    expect("So is a folder that was removed.", Some("shared")).await?;

    cluster.delete::<Bucket>("default", "photos")?;
    expect("Deleting the Bucket removes the folder.", None).await?;
    ensure!(
        cluster.list::<Bucket>().is_empty() && !folder.exists(),
        "the finalizer let it go"
    );
    Ok(manager.stop().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    story().await
}

#[tokio::test(start_paused = true)]
async fn the_folder_follows_the_bucket_through_drift_and_deletion() -> Result<()> {
    story().await
}
