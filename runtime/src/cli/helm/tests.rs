//! A program's text goes through Helm unchanged.

use std::process::Command;

use k8s_openapi::{
    api::apps::v1::Deployment,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::Api;
use serde_json::json;
use trimtab_testing::ControlPlane;

use super::chart::Chart;
use crate::manager::Manager;

const TEXTS: [&str; 12] = [
    "{{ .Values.image }}",
    "a {{- fail \"b\" -}} \\ c\n  d\n",
    "{{{ é\u{2028}🙂\t",
    "<no value>",
    "}} {",
    "a\n---\nb",
    "a\n# Source: b\n\n",
    "on",
    "y",
    "1e3",
    "0o17",
    "1_000",
];

#[tokio::test]
#[ignore = "needs a real control plane and helm"]
async fn text_stays_text() {
    let properties: serde_json::Map<_, _> = TEXTS
        .iter()
        .map(|&text| {
            (
                text.to_owned(),
                json!({"type": "string", "description": text, "default": text}),
            )
        })
        .collect();
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    let crd = json!({
        "metadata": {"name": "notes.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Note", "plural": "notes"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let mut manager = Manager::without_cluster();
    manager.crds.push(serde_json::from_value(crd).unwrap());
    let chart = Chart {
        name: "notes",
        image: Some("{{<no_value>}}".to_owned()),
        namespaces: Vec::new(),
        args: TEXTS.map(str::to_owned).into(),
    };
    let folder = tempfile::tempdir().unwrap();
    chart.write(manager, &folder.path().join("chart")).unwrap();

    let plane = ControlPlane::builder().start().await.unwrap();
    // A namespace that YAML would read as a number.
    let output = Command::new(ControlPlane::program("helm").unwrap())
        .args([
            "install",
            "notes",
            "./chart",
            "-n",
            "123",
            "--create-namespace",
        ])
        .current_dir(&folder)
        .env_clear()
        .env("HOME", folder.path())
        .env("KUBECONFIG", plane.kubeconfig())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    let crds = Api::<CustomResourceDefinition>::all(plane.client());
    let stored = json!(crds.get("notes.example.com").await.unwrap());
    assert_eq!(stored["spec"]["versions"][0]["schema"], schema);
    let deployments = Api::<Deployment>::namespaced(plane.client(), "123");
    let stored = json!(deployments.get("notes").await.unwrap());
    let container = &stored["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], json!(chart.image));
    assert!(
        container["args"]
            .as_array()
            .unwrap()
            .ends_with(&TEXTS.map(Into::into))
    );
}
