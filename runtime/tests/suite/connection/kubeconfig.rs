//! Which cluster `Manager::infer` chooses.

use serde_json::json;

use super::{
    child::{CONNECTED, Home},
    gateway::Gateway,
};
use crate::world::assert_mentions;

const BROKEN: &str = "users:\n- name: u\n  user: hunter2\n";
/// Without the variables of a pod, this is how going on to the pod's cluster ends.
const TRIED_THE_POD: &str = "failed to read an incluster environment variable";

#[tokio::test]
async fn a_kubeconfig_that_cannot_be_used_is_an_error_and_the_pods_cluster_is_not_tried() {
    let gateway = Gateway::start().await;
    let home = Home::new(&gateway);
    let mut config = home.kubeconfig(&format!("https://{}", gateway.address));
    home.write("good", &config);
    config["current-context"] = json!("other");
    home.write("wrong-context", config);
    home.write("broken", BROKEN);
    home.write("empty", "");
    for (files, cause) in [
        ("missing", "no such file"),
        ("missing:absent", "no such file"),
        ("broken", "broken is not a valid kubeconfig at line 3"),
        ("good:broken", "broken is not a valid kubeconfig"),
        ("empty", "current context"),
        ("wrong-context", "current context: other"),
        (".", "failed to read"),
    ] {
        let output = home.infer(&[("KUBECONFIG", files)]).await;
        assert_mentions(&output, &["Config: cannot use KUBECONFIG", files, cause]);
        assert!(!output.contains(TRIED_THE_POD), "{output}");
        assert!(!output.contains("hunter2"), "{output}");
    }
    assert!(gateway.visits().is_empty());
}

#[tokio::test]
async fn a_list_of_files_is_merged_as_kubectl_does() {
    let gateway = Gateway::start().await;
    let home = Home::new(&gateway);
    home.write(
        "good",
        home.kubeconfig(&format!("https://{}", gateway.address)),
    );
    home.write("later", home.kubeconfig("https://later.invalid"));
    home.write("no-context", json!({"current-context": ""}));
    for files in ["missing:good", ":good:", "good:later", "no-context:good"] {
        assert_mentions(home.infer(&[("KUBECONFIG", files)]).await, &[CONNECTED]);
    }
}

#[tokio::test]
async fn without_the_variable_the_pods_cluster_comes_after_the_file_at_home() {
    let gateway = Gateway::start().await;
    let home = Home::new(&gateway);
    assert_mentions(home.infer(&[]).await, &[TRIED_THE_POD]);
    home.write(".kube/config", "");
    assert_mentions(home.infer(&[]).await, &[TRIED_THE_POD]);

    home.write(".kube/config", BROKEN);
    let output = home.infer(&[]).await;
    assert_mentions(&output, &["Config: cannot use", "not a valid kubeconfig"]);

    let server = format!("https://{}", gateway.address);
    home.write(".kube/config", home.kubeconfig(&server));
    assert_mentions(home.infer(&[]).await, &[CONNECTED]);
    assert_mentions(home.infer(&[("KUBECONFIG", "")]).await, &[CONNECTED]);
}
