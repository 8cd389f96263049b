//! How a manager names itself, and what that does to field managers.

use http::{HeaderValue, Request, header::USER_AGENT};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::{Api, api::Patch};
use serde_json::{Value, json};
use trimtab::{LeaderElection, Manager};

use super::{create, gateway::Gateway};
use crate::{probe::*, server::*, world::*};

fn program() -> String {
    let path = std::env::current_exe().unwrap();
    path.file_name().unwrap().to_str().unwrap().to_owned()
}

/// The values of the header in the last request.
fn sent(gateway: &Gateway) -> Vec<HeaderValue> {
    let last = gateway.visits().pop().unwrap();
    last.headers.get_all(USER_AGENT).iter().cloned().collect()
}

#[tokio::test]
async fn requests_name_the_program_and_trimtabs_version() {
    let gateway = Gateway::start().await;
    let client = Manager::from_config(gateway.config()).unwrap().client();
    create(&client, "a").await.unwrap();
    let sent = sent(&gateway);
    let sent = sent[0].to_str().unwrap();
    assert!(sent.starts_with(&format!("{}/", program())), "{sent}");
    assert!(sent.ends_with(concat!(" trimtab/", env!("CARGO_PKG_VERSION"))));
}

#[tokio::test]
async fn a_user_agent_of_the_users_is_the_only_one() {
    let gateway = Gateway::start().await;
    let client = Manager::from_config(gateway.config()).unwrap().client();
    let request = Request::get("/version").header(USER_AGENT, "one/1");
    client
        .request_text(request.body(Vec::new()).unwrap())
        .await
        .unwrap();
    assert_eq!(sent(&gateway), ["one/1"]);

    let mut config = gateway.config();
    config
        .headers
        .push((USER_AGENT, HeaderValue::from_static("all/1")));
    let own_client = config.clone().try_into().unwrap();
    for manager in [
        Manager::from_config(config).unwrap(),
        Manager::new(own_client),
    ] {
        manager.client().apiserver_version().await.unwrap();
        assert_eq!(sent(&gateway), ["all/1"]);
    }
}

fn managers(object: &Value) -> Vec<&str> {
    let entries = object["metadata"]["managedFields"].as_array().unwrap();
    let mut names: Vec<_> = entries
        .iter()
        .map(|it| it["manager"].as_str().unwrap())
        .collect();
    names.sort();
    names.dedup();
    names
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn what_was_written_without_a_user_agent_still_works() {
    let server = Server::real().await;
    let widgets = server.of::<Widget>();
    let leases = server.of::<Lease>();
    let maps = server.of::<ConfigMap>();
    let start = |manager: Manager, identity: &str| {
        let reconcile: Hook = hook!(|widget, cx, _| {
            let size = widget.spec.size.to_string();
            let patch = Patch::Merge(json!({"data": {"size": size}}));
            let maps = Api::<ConfigMap>::namespaced(cx.client(), cx.key().namespace().unwrap());
            maps.patch("plain", &Default::default(), &patch).await?;
            cx.set_status(noted(size)).await?
        });
        let controller = probe(Mode::Default, reconcile, IDLE)
            .0
            .finalizer("example.com/ours");
        let election = LeaderElection::new("lock").namespace(&server.namespace);
        Running::start(
            manager
                .controller(controller.namespaces([&server.namespace]))
                .leader_election(election.identity(identity)),
        )
    };

    // The server tracks no updates of an object that was created without any managed field.
    maps.create("plain", json!({"data": {"size": "0"}})).await;
    server.put("a", 1).await;
    let old = start(Manager::new(server.link.client()), "old");
    widgets.when("a", |it| it["status"]["note"] == "1").await;
    assert_eq!(managers(&leases.get("lock").await), ["unknown"]);
    assert_eq!(managers(&maps.get("plain").await), ["unknown"]);
    old.stop().await;

    server.put("a", 2).await;
    let new = start(
        Manager::from_config(control_plane().config()).unwrap(),
        "new",
    );
    let widget = widgets.when("a", |it| it["status"]["note"] == "2").await;
    assert_eq!(managers(&widget), ["probe", "unknown"]);
    let lease = leases.get("lock").await;
    assert_eq!(lease["spec"]["holderIdentity"], "new");
    assert!(managers(&lease).contains(&&*program()));
    let map = maps.get("plain").await;
    assert_eq!(map["data"]["size"], "2");
    assert!(managers(&map).contains(&&*program()));

    widgets.delete("a").await;
    widgets.gone("a").await;
    assert_eq!(new.errors(), 0.0);
    new.stop().await;
}
