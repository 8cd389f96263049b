//! Generated permissions.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, Secret, Service};
use trimtab::{LeaderElection, prelude::*};

use crate::world::{Widget, assert_mentions};

#[derive(Reconciler)]
#[reconciler(kind = Widget, namespaces("shop"), owns(ConfigMap), reads(Node))]
#[reconciler(
    reads(Secret, namespaces("vault")),
    writes(Pod, verbs("create eviction"))
)]
#[reconciler(
    writes(Secret, verbs("patch")),
    writes(Service, verbs("create"), namespaces("copies"))
)]
#[reconciler(
    reads(Service, namespaces()),
    writes(ConfigMap, verbs("update"), namespaces())
)]
struct Narrow;

impl Reconcile<Widget> for Narrow {
    async fn reconcile(&self, _: Arc<Widget>, _: &Context<Widget>) -> Outcome {
        Ok(Action::done())
    }
}

#[test]
fn an_account_gets_what_is_declared_where_it_is_declared_and_no_more() {
    let manager = Manager::without_cluster()
        .controller(Narrow)
        .leader_election(LeaderElection::new("lock"));
    let objects = manager.rbac("home", "narrow").unwrap();
    let mut lines = Vec::new();
    for pair in objects.chunks(2) {
        assert_eq!(
            pair[1].data["roleRef"]["kind"],
            pair[0].types.as_ref().unwrap().kind
        );
        assert_eq!(
            (&pair[1].metadata, &pair[1].data["subjects"][0]["namespace"]),
            (&pair[0].metadata, &"home".into())
        );
        for rule in pair[0].data["rules"].as_array().unwrap() {
            let place = pair[0].metadata.namespace.as_deref().unwrap_or("cluster");
            let names = rule
                .get("resourceNames")
                .map(|names| format!(" only {names}"))
                .unwrap_or_default();
            lines.push(
                format!("{place}: {} {}{names}", rule["resources"], rule["verbs"])
                    .replace(['"', '[', ']'], ""),
            );
        }
    }
    let expected = [
        "cluster: configmaps update",
        "cluster: nodes list,watch",
        "cluster: services list,watch",
        "copies: services create",
        "home: leases create",
        "home: leases get,update only lock",
        "shop: configmaps create,delete,get,list,patch,watch",
        "shop: events create,patch",
        "shop: pods/eviction create",
        "shop: widgets list,watch",
        "shop: widgets/finalizers update",
        "shop: widgets/status patch",
        "vault: secrets list,patch,watch",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_write_in_a_namespace_that_cannot_be_is_refused() {
    let refusal = |controller| {
        Manager::without_cluster()
            .controller(controller)
            .rbac("home", "narrow")
            .unwrap_err()
    };
    assert_mentions(
        refusal(Controller::new(Narrow).writes::<Node>(&[], Some(&["a"]))),
        &["nodes", "no namespaces"],
    );
    assert_mentions(
        refusal(Controller::new(Narrow).writes::<Pod>(&[], Some(&["*"]))),
        &["not a valid namespace"],
    );
}
