//! Seeding from YAML as people save it.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use trimtab_testing::{Error, FakeCluster};

const TWO_MAPS: &str = "\
# Settings
apiVersion: v1
kind: ConfigMap
metadata:
  name: a # the first
data:
  script: |
    one
    ---
    two
---
apiVersion: v1
kind: ConfigMap
metadata: {name: b, namespace: kube-system}
";

fn mistake(text: &str) -> (usize, usize, String) {
    match FakeCluster::new().load_yaml(text) {
        Err(Error::Yaml {
            document,
            line,
            message,
            ..
        }) => (document, line, message),
        other => panic!("not a YAML error: {other:?}"),
    }
}

#[test]
fn every_way_of_saving_gives_the_same_objects() {
    for text in [
        TWO_MAPS.to_owned(),
        TWO_MAPS.replace('\n', "\r\n"),
        TWO_MAPS.trim_end().to_owned(),
        format!(
            "\u{feff}{}",
            TWO_MAPS.replace("\n---\n", "\n\u{feff}--- # joined\n")
        ),
        format!("%YAML 1.2\n---\n\n---\n# nothing\n---\n{TWO_MAPS}...\n---\n"),
    ] {
        let cluster = FakeCluster::new();
        cluster
            .load_yaml(&text)
            .unwrap_or_else(|error| panic!("{error} in {text:?}"));
        let maps = cluster.list::<ConfigMap>();
        assert_eq!(
            maps.iter()
                .map(|map| map.namespace().unwrap())
                .collect::<Vec<_>>(),
            ["default", "kube-system"]
        );
        assert_eq!(maps[0].data.as_ref().unwrap()["script"], "one\n---\ntwo\n");
    }
}

#[test]
fn mistake_names_its_document_and_line() {
    let third = |rest: &str| mistake(&format!("{TWO_MAPS}---\n\napiVersion: v1\n{rest}"));
    for (rest, line, words) in [
        ("kind: ConfigMap\nmetadata:\n\tname: c\n", 20, "tab"),
        ("kind: ConfigMap\nkind: Secret\n", 19, "duplicate"),
        (
            "kind: ConfigMap\nmetadata: {name: c}\ndaata: {}\n",
            17,
            "unknown field \"daata\"",
        ),
        (
            "kind: ConfigMap\nmetadata: {name: c}\ndata: {port: 80}\n",
            17,
            "data.port",
        ),
        (
            "kind: ConfigMap\nmetadata: {name: a}\n",
            17,
            "already exists",
        ),
        ("kind: Gizmo\n", 17, "no kind Gizmo"),
        ("metadata: {name: c}\n", 17, "apiVersion and kind"),
    ] {
        let found = third(rest);
        assert!(
            (found.0, found.1) == (3, line) && found.2.contains(words) && !found.2.contains("line"),
            "{found:?}"
        );
    }
}

#[test]
fn syntax_error_creates_nothing() {
    let cluster = FakeCluster::new();
    assert!(cluster.load_yaml(&format!("{TWO_MAPS}---\n[")).is_err());
    assert!(cluster.list::<ConfigMap>().is_empty());
}

#[test]
fn saved_list_keeps_status_and_owners_in_any_order() {
    let cluster = FakeCluster::new();
    let saved = "
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: child
    resourceVersion: '812'
    creationTimestamp: 2024-03-01T08:00:00Z
    ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: saved-uid}]
  spec:
    containers: [{name: main, image: app}]
    volumes: [{name: files, configMap: {name: owner, defaultMode: 0644}}]
  status: {phase: Running}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: owner, uid: saved-uid}}
";
    cluster.load_yaml(saved).unwrap();
    let pod = serde_json::json!(*cluster.get::<Pod>("default", "child").unwrap());
    assert_eq!(pod["status"]["phase"], "Running");
    assert_eq!(pod["metadata"]["creationTimestamp"], "2024-03-01T08:00:00Z");
    assert_eq!(pod["spec"]["volumes"][0]["configMap"]["defaultMode"], 0o644);
    cluster.delete::<ConfigMap>("default", "owner").unwrap();
    assert!(cluster.list::<Pod>().is_empty());
}

#[test]
fn typed_list_loads_and_a_misspelt_items_is_named() {
    let cluster = FakeCluster::new();
    cluster
        .load_yaml("{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}]}")
        .unwrap();
    assert_eq!(cluster.list::<ConfigMap>().len(), 1);
    let (_, _, message) = mistake("{apiVersion: v1, kind: List, Items: [{}]}");
    assert!(message.contains("unknown field \"Items\""), "{message}");
}

#[test]
fn list_with_many_aliases_and_nodes_loads() {
    let mut text = "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: first, labels: &labels {a: b}}\n".to_owned();
    let data: String = (0..1000).map(|key| format!("k{key}: v, ")).collect();
    for index in 0..130 {
        text += &format!("- {{metadata: {{name: m{index}, labels: *labels}}, data: {{{data}}}}}\n");
    }
    let cluster = FakeCluster::new();
    cluster.load_yaml(&text).unwrap();
    assert_eq!(cluster.list::<ConfigMap>().len(), 131);
}
