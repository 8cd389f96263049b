//! The program's Helm chart.

use std::fs;

use databases::{Database, ServiceMonitor};
use k8s_openapi::api::core::v1::Secret;
use tempfile::TempDir;
use trimtab_testing::ControlPlane;

use crate::{ORDERS, lab::*};

#[test]
fn it_replaces_only_its_own_files() {
    let folder = TempDir::new().unwrap();
    let file = |name| folder.path().join(name);
    let write = |flags: &str| {
        let mut command = command(
            PROGRAM,
            &file("none"),
            &format!("manifests --helm .{flags}"),
        );
        command.current_dir(&folder);
        output(command)
    };
    assert!(
        write(" --namespace Shop")
            .unwrap_err()
            .contains("not a valid namespace")
    );
    assert!(write(" --image=").unwrap_err().contains("is not an image"));
    fs::write(file("values.yaml"), "mine").unwrap();
    assert!(
        write("")
            .unwrap_err()
            .contains("values.yaml was not generated")
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    fs::remove_file(file("values.yaml")).unwrap();
    assert_eq!(write(" --image one").unwrap(), "");
    fs::write(file("Chart.yaml"), "mine").unwrap();
    write(" --image two --namespace shop").unwrap();
    assert_eq!(fs::read_to_string(file("Chart.yaml")).unwrap(), "mine");
    let values = fs::read_to_string(file("values.yaml")).unwrap();
    assert!(
        values.contains("image: two") && values.contains("- shop"),
        "{values}"
    );
}

#[tokio::test]
#[ignore = "needs a real control plane and helm"]
async fn it_installs_upgrades_and_uninstalls() {
    let lab = Lab::new(ControlPlane::builder().start().await.unwrap());
    let chart = lab.file("chart").display().to_string();
    let generate = |flags: &str| {
        let arguments = format!("manifests --helm {chart} {flags}");
        output(command(PROGRAM, &lab.file("none"), &arguments)).unwrap();
    };
    let helm = |arguments: &str| {
        let helm = ControlPlane::program("helm").unwrap();
        output(command(
            helm,
            lab.plane.kubeconfig(),
            &format!("{arguments} -n tools"),
        ))
    };
    let get = |what: &str, path: &str| {
        lab.kubectl(&format!("get {what} -n tools -o jsonpath={{{path}}}"))
            .unwrap()
    };
    let may_list = |scope: &str| {
        let account = "system:serviceaccount:tools:databases";
        lab.kubectl(&format!(
            "auth can-i list statefulsets {scope} --as {account}"
        ))
        .is_ok()
    };
    let args = || {
        get(
            "deployment/databases",
            ".spec.template.spec.containers[0].args",
        )
    };
    let crd = "crd/databases.db.example.com";
    let validation = "validatingwebhookconfiguration/databases";

    generate("--shard");
    helm(&format!(
        "lint --strict {chart} --set image=i,serviceMonitor.enabled=true,namespaces={{a}}"
    ))
    .unwrap();
    let install = format!("install db {chart} --create-namespace");
    assert!(helm(&install).unwrap_err().contains("`image` is not set"));
    let mistyped = helm(&format!("{install} --set image=i,namespaces={{Shop}}"));
    assert!(mistyped.unwrap_err().contains("namespaces"));
    helm(&format!("{install} --set image=one")).unwrap();
    for (mistake, cause) in [
        ("replica=3", "replica"),
        ("namespaces={typo}", "typo, which does not exist"),
    ] {
        let refusal = helm(&format!("upgrade db {chart} --set image=one,{mistake}")).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(
        get(
            crd,
            ".spec.conversion.webhook.clientConfig.service.namespace"
        ),
        "tools"
    );
    assert_eq!(
        get(validation, ".webhooks[0].clientConfig.service.namespace"),
        "tools"
    );
    assert_eq!(
        get("service/databases-webhooks", ".spec.ports[0].port"),
        "443"
    );
    assert_eq!(get("deployment/databases", ".spec.replicas"), "2");
    assert!(args().contains("--shard") && !args().contains("--namespace"));
    lab.until("it may list everywhere", async || may_list("-A"))
        .await;

    lab.plane.install::<ServiceMonitor>().await.unwrap();
    let values = "image=two,replicas=3,resources.limits.memory=1Gi,namespaces={default,tools,default},\
                  serviceMonitor.enabled=true,serviceMonitor.labels.team=db,\
                  env[0].name=RUST_LOG,env[0].value=debug";
    helm(&format!("upgrade db {chart} --set {values}")).unwrap();
    let container = |field| {
        get(
            "deployment/databases",
            &format!(".spec.template.spec.containers[0].{field}"),
        )
    };
    assert_eq!(
        [container("image"), container("resources.limits.memory")],
        ["two", "1Gi"]
    );
    assert_eq!(container("env[0].value"), "debug");
    assert_eq!(get("deployment/databases", ".spec.replicas"), "3");
    assert!(args().contains(r#""--namespace=default","--namespace=tools","--shard""#));
    assert_eq!(
        get(
            validation,
            ".webhooks[0].namespaceSelector.matchExpressions[0].values[*]"
        ),
        "default tools"
    );
    assert_eq!(
        get("servicemonitor/databases", ".metadata.labels.team"),
        "db"
    );
    assert_eq!(
        get("servicemonitor/databases", ".spec.selector.matchLabels"),
        get("service/databases", ".metadata.labels")
            .replace(r#""app.kubernetes.io/managed-by":"Helm","#, "")
    );
    lab.until("it may list only there", async || {
        may_list("-n default") && !may_list("-A")
    })
    .await;

    // No pod runs here, so the process stands in for them.
    let url = webhook_url_flag();
    generate(&format!("--image three --namespace default {url}"));
    helm(&format!("upgrade db {chart} --reset-values")).unwrap();
    // The sharded replicas that this upgrade stops can still release their Leases.
    lab.kubectl("auth can-i list leases -n tools --as system:serviceaccount:tools:databases")
        .unwrap();
    lab.kubectl("create secret generic registry -n tools --from-literal .dockerconfigjson={}")
        .unwrap();
    let operator = lab.run(
        "tools",
        &format!("run --leader-elect --metrics-addr 127.0.0.1:0 --namespace default {url}"),
    );
    lab.until_admitting().await;
    lab.apply(ORDERS).unwrap();
    lab.until("it has a password and the pull secret", async || {
        lab.all::<Secret>().await.len() == 2
    })
    .await;

    // An upgrade leaves the CA in the bundles, and does not quarrel over them.
    let bundles = || {
        [
            get(validation, ".webhooks[0].clientConfig.caBundle"),
            get(crd, ".spec.conversion.webhook.clientConfig.caBundle"),
        ]
    };
    let before = bundles();
    assert!(before.iter().all(|bundle| !bundle.is_empty()));
    drop(operator);
    let log = fs::read_to_string(lab.file("log")).unwrap();
    assert!(!log.contains("403 Forbidden"), "{log}");
    helm(&format!("upgrade db {chart} --set image=four")).unwrap();
    assert_eq!(bundles(), before);

    helm("uninstall db").unwrap();
    for gone in [
        "deployment/databases",
        "clusterrole/tools:databases",
        validation,
    ] {
        assert!(
            lab.kubectl(&format!("get {gone} -n tools"))
                .unwrap_err()
                .contains("NotFound")
        );
    }
    assert_eq!(lab.all::<Database>().await.len(), 1);
    helm(&install).unwrap();

    helm("uninstall db").unwrap();
    let renamed = format!("install other {chart}");
    assert!(helm(&renamed).unwrap_err().contains("ownership"));
    helm(&format!("{renamed} --take-ownership")).unwrap();

    // From the plain manifests to a release.
    helm("uninstall other").unwrap();
    let plain = command(
        PROGRAM,
        &lab.file("none"),
        &format!("manifests --image old {url}"),
    );
    lab.apply(&output(plain).unwrap()).unwrap();
    let adopt = format!("install db {chart} -n databases --take-ownership --force-conflicts");
    let program = ControlPlane::program("helm").unwrap();
    output(command(program, lab.plane.kubeconfig(), &adopt)).unwrap();
    let image = "get deployment databases -n databases -o jsonpath={..image}";
    assert_eq!(lab.kubectl(image).unwrap(), "three");
    assert_eq!(lab.all::<Database>().await.len(), 1);
}
