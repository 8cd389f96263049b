use std::fs;
use std::net::TcpListener;
use std::pin::pin;
use std::process::Command;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use kube::api::{PostParams, WatchEvent, WatchParams};
use kube::{CustomResource, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::processes::Processes;
use super::*;

#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Widget", namespaced)]
struct WidgetSpec {
    size: i32,
}

fn config_map(name: &str) -> ConfigMap {
    serde_json::from_value(json!({ "metadata": { "name": name } })).unwrap()
}

fn exists(id: u32) -> bool {
    Command::new("/bin/sh")
        .args(["-c", &format!("kill -0 {id}")])
        .output()
        .unwrap()
        .status
        .success()
}

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(Duration::from_secs(120), wait)
        .await
        .expect("the condition never held");
}

#[test]
fn a_programs_own_variable_comes_before_the_assets_folder_and_that_before_path() {
    let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let files = folders
        .each_ref()
        .map(|folder| folder.path().join("kube-apiserver"));
    files.iter().for_each(|file| fs::write(file, "").unwrap());
    let variables = [
        ("TEST_ASSET_KUBE_APISERVER", files[0].as_path()),
        ("KUBEBUILDER_ASSETS", folders[1].path()),
        ("PATH", folders[2].path()),
    ];
    for first in 0..3 {
        let lookup = |name: &str| {
            variables[first..]
                .iter()
                .find(|set| set.0 == name)
                .map(|set| set.1.into())
        };
        assert_eq!(
            programs::find_with("kube-apiserver", lookup).unwrap(),
            files[first]
        );
    }
    let error = programs::find_with("etcd", |_| None)
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("TEST_ASSET_ETCD") && error.contains("setup-envtest"),
        "{error}"
    );
}

#[tokio::test]
async fn the_watchdog_cleans_up_after_an_owner_that_died() {
    let processes = Processes::new().unwrap();
    processes
        .spawn("sleep", Command::new("sleep").arg("300"))
        .unwrap();
    processes.abandon();
    eventually(async || !processes.folder().exists()).await;
    assert!(processes.exit_status("sleep").unwrap().is_some());
}

#[tokio::test]
async fn a_program_that_exits_is_reported_with_its_log() {
    let processes = Processes::new().unwrap();
    processes
        .spawn(
            "etcd",
            Command::new("/bin/sh").args(["-c", "echo bad flag; exit 2"]),
        )
        .unwrap();
    let error = processes
        .wait_for_log("etcd", "ready")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("etcd ended") && error.ends_with("bad flag"),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn a_taken_port_is_told_apart_from_other_failures() {
    let (etcd, api_server) = (
        programs::find("etcd").unwrap(),
        programs::find(API_SERVER).unwrap(),
    );
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut ports = launch::free_ports().unwrap();
    ports.etcd = taken.local_addr().unwrap().port();
    let error = Servers::start_on(&etcd, &api_server, ports)
        .await
        .err()
        .unwrap();
    assert_eq!(error.kind(), io::ErrorKind::AddrInUse, "{error}");
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn it_collects_garbage_survives_a_restart_and_leaves_nothing_behind() {
    let plane = ControlPlane::builder()
        .garbage_collector(true)
        .scheduler(true)
        .start()
        .await
        .unwrap();
    let maps = Api::<ConfigMap>::default_namespaced(plane.client());
    let owner = maps
        .create(&PostParams::default(), &config_map("owner"))
        .await
        .unwrap();
    let mut child = config_map("child");
    child.owner_references_mut().extend(owner.owner_ref(&()));
    maps.create(&PostParams::default(), &child).await.unwrap();
    maps.delete("owner", &Default::default()).await.unwrap();
    eventually(async || maps.get_opt("child").await.unwrap().is_none()).await;

    plane.install::<Widget>().await.unwrap();
    let widgets = Api::<Widget>::default_namespaced(plane.client());
    widgets
        .create(
            &PostParams::default(),
            &Widget::new("a", WidgetSpec { size: 3 }),
        )
        .await
        .unwrap();
    assert_eq!(
        plane.start_api_server().await.unwrap_err().kind(),
        io::ErrorKind::AlreadyExists
    );
    plane.kill_api_server();
    widgets.get("a").await.unwrap_err();
    plane.start_api_server().await.unwrap();
    assert_eq!(widgets.get("a").await.unwrap().spec.size, 3);

    let (ids, folder) = (
        plane.servers.processes.ids(),
        plane.servers.processes.folder().to_owned(),
    );
    assert_eq!(ids.iter().filter(|&&id| exists(id)).count(), 4);
    drop(plane);
    assert!(!ids.into_iter().any(exists) && !folder.exists());
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn rbac_applies_to_impersonated_users_and_service_account_tokens() {
    let plane = ControlPlane::start().await.unwrap();
    let accounts = Api::<ServiceAccount>::default_namespaced(plane.client());
    let account = serde_json::from_value(json!({ "metadata": { "name": "robot" } })).unwrap();
    accounts
        .create(&PostParams::default(), &account)
        .await
        .unwrap();
    let request = http::Request::post("/api/v1/namespaces/default/serviceaccounts/robot/token");
    let request = request
        .header("content-type", "application/json")
        .body(br#"{"spec":{}}"#.to_vec())
        .unwrap();
    let granted: Value = plane.client().request(request).await.unwrap();

    let (mut robot, mut guest) = (plane.config(), plane.config());
    robot.auth_info.token = Some(granted["status"]["token"].as_str().unwrap().into());
    guest.auth_info.impersonate = Some("guest".into());
    for (config, user) in [
        (robot, "system:serviceaccount:default:robot"),
        (guest, "guest"),
    ] {
        let error = Api::<ConfigMap>::default_namespaced(config.try_into().unwrap())
            .get("a")
            .await
            .unwrap_err();
        assert!(
            matches!(&error, kube::Error::Api(s) if s.code == 403 && s.message.contains(user)),
            "{error}"
        );
    }
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn the_proxy_delays_watches_records_writes_and_wants_its_secret() {
    let lag = Duration::from_secs(1);
    let plane = ControlPlane::start().await.unwrap();
    let proxy = plane.proxy(lag).await.unwrap();
    let maps = Api::<ConfigMap>::default_namespaced(proxy.client());
    // With bookmarks, a watch from 0 is a streaming list, whose end or refusal would come first.
    let mut events = pin!(
        maps.watch(&WatchParams::default().disable_bookmarks(), "0")
            .await
            .unwrap()
    );
    maps.create(&PostParams::default(), &config_map("a"))
        .await
        .unwrap();
    let event = events.try_next().await.unwrap().unwrap();
    assert!(
        matches!(&event, WatchEvent::Added(map) if map.name_any() == "a"),
        "{event:?}"
    );
    let [write] = &proxy.writes()[..] else {
        panic!("{:?}", proxy.writes())
    };
    assert_eq!(
        (write.method.as_str(), write.path.as_str()),
        ("POST", "/api/v1/namespaces/default/configmaps")
    );
    assert!(Instant::now() >= write.at + lag);

    let mut kubectl = Command::new(ControlPlane::program("kubectl").unwrap());
    kubectl
        .args(["get", "configmap", "a", "--kubeconfig"])
        .arg(proxy.kubeconfig());
    kubectl
        .arg("--cache-dir")
        .arg(plane.servers.processes.folder().join("kubectl"));
    let output = tokio::task::spawn_blocking(move || kubectl.output())
        .await
        .unwrap()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    let bare = Config::new(
        format!("http://{}", proxy.config().cluster_url.authority().unwrap())
            .parse()
            .unwrap(),
    );
    let error = Api::<ConfigMap>::default_namespaced(bare.try_into().unwrap())
        .get("a")
        .await
        .unwrap_err();
    assert!(
        matches!(&error, kube::Error::Api(status) if status.code == 401),
        "{error}"
    );
}
