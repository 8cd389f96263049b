//! Roles and bindings, for an impersonated service account.

use kube::{Client, client::Body};
use serde_json::{Value, json};

use crate::rest::*;

cases! {
    refusal_names_the_user_and_comes_before_a_missing_kind,
    rule_covers_only_its_verbs_resources_and_names,
    write_that_creates_needs_that_verb_too,
    open_watch_outlives_its_permission,
    group_is_bound_in_one_namespace_or_in_all,
    nobody_grants_more_than_they_hold,
    review_answers_as_the_authorizer_would,
}

const GROUP: &str = "rbac.authorization.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// The account `robot` of the case's namespace, looking at `namespace`.
fn robot_in(c: &Scope, namespace: &str) -> Scope {
    let (client, user) = (
        c.client.clone(),
        format!("system:serviceaccount:{}:robot", c.namespace),
    );
    let impersonate = tower::service_fn(move |mut request: http::Request<Body>| {
        request
            .headers_mut()
            .insert("impersonate-user", user.parse().unwrap());
        let client = client.clone();
        async move { client.send(request).await }
    });
    Scope::new(Client::new(impersonate, "default"), namespace)
}

async fn grant(c: &Scope, mut rules: Vec<Value>) -> Scope {
    // A real server takes a moment to notice, and this rule shows when it has.
    rules.push(json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}));
    c.of(RBAC, "Role")
        .add("robot", json!({"rules": rules}))
        .await;
    let role = json!({"apiGroup": GROUP, "kind": "Role", "name": "robot"});
    let subjects = json!([{"kind": "ServiceAccount", "name": "robot"}]);
    c.of(RBAC, "RoleBinding")
        .add("robot", json!({"roleRef": role, "subjects": subjects}))
        .await;
    let robot = robot_in(c, &c.namespace);
    eventually("the role counts", async || {
        robot.of("v1", "Secret").get("").await.code == 200
    })
    .await;
    robot
}

async fn refusal_names_the_user_and_comes_before_a_missing_kind(c: &Scope) {
    let (robot, home) = (robot_in(c, &c.namespace), &c.namespace);
    let status = robot.deployments().get("/a").await.fails(403, "Forbidden");
    assert_eq!(
        status["details"],
        json!({"name": "a", "group": "apps", "kind": "deployments"})
    );
    assert_eq!(
        status["message"],
        format!(
            "deployments.apps \"a\" is forbidden: User \"system:serviceaccount:{home}:robot\" cannot get resource \
             \"deployments\" in API group \"apps\" in the namespace \"{home}\""
        )
    );
    assert_eq!(
        robot
            .of("absent.example.com/v1", "Thing")
            .get("")
            .await
            .is(403)["details"]["kind"],
        "things"
    );
    robot.client.list_api_groups().await.unwrap();
}

async fn rule_covers_only_its_verbs_resources_and_names(c: &Scope) {
    let rules = vec![
        json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["a"], "verbs": ["*"]}),
        json!({"apiGroups": ["*"], "resources": ["*/status"], "verbs": ["patch"]}),
        json!({"apiGroups": ["apps"], "resources": ["pods"], "verbs": ["list"]}),
    ];
    let robot = grant(c, rules).await;
    c.config_maps().add("a", json!({})).await;
    c.widgets().add("a", json!({})).await;
    for (tail, code) in [
        ("/a", 200),
        ("/b", 403),
        ("", 403),
        ("?fieldSelector=metadata.name%3Da", 200),
    ] {
        robot.config_maps().get(tail).await.is(code);
    }
    robot.config_maps().try_add("a", json!({})).await.is(403);
    robot_in(c, "default").config_maps().get("/a").await.is(403);
    robot.widgets().merge("/a/status", json!({})).await.is(200);
    robot.widgets().merge("/a", json!({})).await.is(403);
    robot.widgets().get("/a/status").await.is(403);
    robot.pods().get("").await.is(403);
}

async fn write_that_creates_needs_that_verb_too(c: &Scope) {
    let rule = json!({"apiGroups": ["*"], "resources": ["configmaps", "leases"], "verbs": ["patch", "update"]});
    let robot = grant(c, vec![rule]).await;
    let (maps, leases) = (
        robot.config_maps(),
        robot.of("coordination.k8s.io/v1", "Lease"),
    );
    maps.apply("?fieldManager=m", json!({}))
        .await
        .fails(403, "Forbidden");
    leases
        .put("/a", &leases.object("a", json!({})))
        .await
        .fails(403, "Forbidden");
    maps.put("/a", &maps.object("a", json!({}))).await.is(404);
    c.config_maps().add("a", json!({})).await;
    maps.apply("?fieldManager=m", json!({})).await.is(200);
}

async fn open_watch_outlives_its_permission(c: &Scope) {
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "watch"]});
    let maps = grant(c, vec![rule]).await.config_maps();
    let mut watch = maps
        .watch_after(&c.config_maps().add("a", json!({})).await)
        .await;
    c.of(RBAC, "RoleBinding")
        .delete("/robot", json!(null))
        .await
        .is(200);
    eventually("the permission is gone", async || {
        maps.get("/a").await.code == 403
    })
    .await;
    c.config_maps().add("b", json!({})).await;
    watch.expect("ADDED b").await;
}

async fn group_is_bound_in_one_namespace_or_in_all(c: &Scope) {
    let rules =
        json!([{"apiGroups": [""], "resources": ["pods", "namespaces"], "verbs": ["get", "list"]}]);
    c.of(RBAC, "ClusterRole")
        .add(&c.namespace, json!({"rules": rules}))
        .await;
    let binding = json!({
        "roleRef": {"apiGroup": GROUP, "kind": "ClusterRole", "name": c.namespace},
        "subjects": [{"apiGroup": GROUP, "kind": "Group", "name": format!("system:serviceaccounts:{}", c.namespace)}],
    });
    let (at_home, away) = (robot_in(c, &c.namespace), robot_in(c, "default"));
    c.of(RBAC, "RoleBinding").add("all", binding.clone()).await;
    eventually("the binding counts", async || {
        at_home.pods().get("").await.code == 200
    })
    .await;
    at_home
        .of("v1", "Namespace")
        .get(&format!("/{}", c.namespace))
        .await
        .is(200);
    at_home.of("v1", "Namespace").get("").await.is(403);
    away.pods().get("").await.is(403);
    c.of(RBAC, "ClusterRoleBinding")
        .add(&c.namespace, binding)
        .await;
    eventually("the cluster-wide binding counts", async || {
        away.pods().get("").await.code == 200
    })
    .await;
}

async fn nobody_grants_more_than_they_hold(c: &Scope) {
    let rule = |group: &str, resources: Value, verb: &str| json!({"apiGroups": [group], "resources": resources, "verbs": [verb]});
    let robot = grant(
        c,
        vec![rule(GROUP, json!(["roles", "rolebindings"]), "create")],
    )
    .await;

    let roles = robot.of(RBAC, "Role");
    roles
        .add(
            "held",
            json!({"rules": [rule("", json!(["secrets"]), "list")]}),
        )
        .await;
    let more = json!({"rules": [rule("", json!(["secrets"]), "delete")]});
    roles.try_add("more", more).await.fails(403, "Forbidden");

    let bindings = robot.of(RBAC, "RoleBinding");
    let to = |kind: &str, name: &str| json!({"roleRef": {"apiGroup": GROUP, "kind": kind, "name": name}});
    bindings.add("held", to("Role", "robot")).await;
    let refusal = bindings
        .try_add("more", to("ClusterRole", "cluster-admin"))
        .await
        .fails(403, "Forbidden");
    assert!(
        refusal["message"]
            .as_str()
            .unwrap()
            .contains("not currently held"),
        "{refusal}"
    );
}

async fn review_answers_as_the_authorizer_would(c: &Scope) {
    let robot = grant(c, Vec::new()).await;
    let reviews = robot.of("authorization.k8s.io/v1", "SelfSubjectAccessReview");
    for (verb, allowed) in [("list", true), ("delete", false)] {
        let access = json!({"namespace": c.namespace, "resource": "secrets", "verb": verb});
        let review = reviews
            .add("", json!({"spec": {"resourceAttributes": access}}))
            .await;
        assert_eq!(review["status"]["allowed"], allowed);
    }
}
