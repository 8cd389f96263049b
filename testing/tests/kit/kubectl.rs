//! The real kubectl and helm against the program, with no flags to help it.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use kube::CustomResourceExt;
use serde_json::{Value, json};
use tempfile::TempDir;
use trimtab_testing::ControlPlane;

use crate::{
    served::{Running, start_program},
    widget::{Widget, widget},
};

struct Kubectl {
    home: TempDir,
    _server: Running,
}

impl Kubectl {
    fn start() -> Self {
        Self::start_with(&[])
    }

    fn start_with(flags: &[&str]) -> Self {
        let home = tempfile::tempdir().unwrap();
        Self {
            _server: start_program(&home.path().join("config"), flags),
            home,
        }
    }

    fn command(&self, line: &str) -> Command {
        let (name, line) = line
            .strip_prefix("helm ")
            .map_or(("kubectl", line), |rest| ("helm", rest));
        let home = self.home.path();
        let mut command = Command::new(ControlPlane::program(name).unwrap());
        command
            .args(line.split(' '))
            .current_dir(home)
            .env("HOME", home)
            .env("KUBECONFIG", home.join("config"));
        command
    }

    /// What it prints, with each run of white space as one space.
    #[track_caller]
    fn run(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{line}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        squeeze(&String::from_utf8(output.stdout).unwrap())
    }

    fn save(&self, object: Value) -> &Self {
        std::fs::write(self.home.path().join("object.json"), object.to_string()).unwrap();
        self
    }
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_drives_a_custom_resource() {
    let kubectl = Kubectl::start();
    kubectl
        .save(json!(Widget::crd()))
        .run("apply -f object.json");
    kubectl.run("wait --for=condition=Established crd/widgets.kit.example.com");
    assert_eq!(
        kubectl
            .save(json!(widget("a", 1)))
            .run("apply -f object.json"),
        "widget.kit.example.com/a created"
    );
    assert_eq!(
        kubectl.run("apply -f object.json"),
        "widget.kit.example.com/a unchanged"
    );
    assert_eq!(kubectl.run("get wd"), "NAME SIZE GEAR a 1");

    let mut watching = Running(
        kubectl
            .command("get wd -w")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut rows = BufReader::new(watching.0.stdout.take().unwrap())
        .lines()
        .map(|line| squeeze(&line.unwrap()));
    assert_eq!(rows.nth(1).unwrap(), "a 1");
    let mut waiting = Running(
        kubectl
            .command("wait --for=jsonpath={.spec.size}=3 wd/a")
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    kubectl
        .save(json!(widget("a", 2)))
        .run("apply -f object.json");
    kubectl.run(r#"patch wd a --type=merge -p {"spec":{"size":3}}"#);
    assert_eq!([rows.next().unwrap(), rows.next().unwrap()], ["a 2", "a 3"]);
    assert!(waiting.0.wait().unwrap().success());

    let refused = kubectl
        .save(json!(widget("a", 99)))
        .command("apply -f object.json")
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("spec.size: Invalid value: 99"),
        "{refused:?}"
    );
    kubectl
        .save(json!(widget("a", 3)))
        .run("apply --server-side -f object.json");
    assert!(kubectl.run("describe wd a").contains("Size: 3"));
    kubectl.run("delete wd a");
    assert_eq!(kubectl.run("get wd -o name"), "");
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_applies_a_built_in_again_and_again() {
    let kubectl = Kubectl::start();
    for names in [&["one", "two"][..], &["three", "one"], &["three"]] {
        let containers: Vec<_> = names
            .iter()
            .map(|name| json!({"name": name, "image": "app:1"}))
            .collect();
        let template =
            json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}});
        let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
        kubectl.save(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}));
        kubectl.run("apply -f object.json");
        assert_eq!(
            kubectl.run("get deploy web -o jsonpath={.spec.template.spec.containers[*].name}"),
            names.join(" ")
        );
    }
    assert_eq!(kubectl.run("get all -o name"), "deployment.apps/web");
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_creates_built_ins_in_protobuf() {
    let kubectl = Kubectl::start();
    kubectl.run("create namespace shop");
    kubectl.run("-n shop create configmap a --from-literal=mode=fast");
    kubectl.run("-n shop create secret generic a --from-literal=key=hidden");
    kubectl.run("-n shop create deployment a --image=app:1 --replicas=0");
    for (object, field, value) in [
        ("cm/a", ".data.mode", "fast"),
        ("secret/a", ".data.key", "aGlkZGVu"),
        ("deploy/a", ".spec.replicas", "0"),
    ] {
        let get = format!("-n shop get {object} -o jsonpath={{{field}}}");
        assert_eq!(kubectl.run(&get), value);
    }
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_scales_rolls_out_and_undoes() {
    let kubectl = Kubectl::start_with(&["--workloads"]);
    kubectl.run("create deployment web --image=app:1");
    for line in [
        "scale deploy/web --replicas=2",
        "set image deploy/web app=app:2",
        "rollout undo deploy/web",
    ] {
        kubectl.run(line);
        assert!(
            kubectl
                .run("rollout status deploy/web --timeout=60s")
                .ends_with("successfully rolled out")
        );
    }
    let get = "get deploy web -o jsonpath={.status.readyReplicas},{..containers[0].image}";
    assert_eq!(kubectl.run(get), "2,app:1");
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_asks_for_permissions_and_explains_a_custom_kind() {
    let kubectl = Kubectl::start();
    kubectl.run("create rolebinding ann --clusterrole=view --user=ann");
    assert_eq!(kubectl.run("auth can-i list pods --as=ann"), "yes");
    let refused = kubectl
        .command("auth can-i list secrets --as=ann")
        .output()
        .unwrap();
    assert_eq!(refused.stdout, b"no\n");

    kubectl
        .save(json!(Widget::crd()))
        .run("apply -f object.json");
    assert!(
        kubectl
            .run("explain widget.spec")
            .contains("size <integer> -required-")
    );
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_prunes_what_is_no_longer_applied() {
    let kubectl = Kubectl::start();
    for name in ["a", "b"] {
        kubectl.save(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {"set": "x"}}}));
        // It warns that its default list of kinds will change.
        let applied = kubectl
            .command("apply --prune -l set=x -f object.json")
            .output()
            .unwrap();
        assert!(applied.status.success(), "{applied:?}");
    }
    assert_eq!(kubectl.run("get cm -o name"), "configmap/b");
}

#[test]
#[ignore = "needs helm"]
fn helm_installs_upgrades_and_uninstalls() {
    let tools = Kubectl::start_with(&["--workloads"]);
    tools.run("helm create web");
    tools.run("helm install web ./web --wait --timeout=60s");
    tools.run("helm upgrade web ./web --set=replicaCount=2 --wait --timeout=60s");
    assert_eq!(
        tools.run("get deploy web -o jsonpath={.status.readyReplicas}"),
        "2"
    );
    tools.run("helm uninstall web --wait --timeout=60s");
    assert_eq!(tools.run("get deploy,svc,sa,secret -o name"), "");
}
