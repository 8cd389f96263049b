//! Each controller of docs/recipes.md does what the page says, on both servers.

mod site;
#[expect(unreachable_pub, reason = "the starter is a program")]
#[path = "../../../starter/src/website.rs"]
mod website;

use std::{collections::BTreeSet, sync::Mutex};

use kube::api::{Api, Patch, PostParams};
use trimtab_testing::{ControlPlane, FakeCluster};

use self::{
    site::{Server, until},
    website::{Website, WebsiteStatus},
};

include!(concat!(env!("OUT_DIR"), "/recipes.rs"));

#[tokio::test(start_paused = true)]
async fn on_the_fake() {
    every_recipe(&Server::Fake(FakeCluster::new())).await;
}

#[tokio::test]
#[ignore = "needs a real control plane"]
async fn on_the_real_server() {
    let plane = ControlPlane::start().await.unwrap();
    every_recipe(&Server::Real(Box::new(plane))).await;
}

async fn every_recipe(server: &Server) {
    a_failure_shows_in_ready(server).await;
    the_status_follows_the_deployment(server).await;
    spare_children_are_pruned(server).await;
    the_password_stays(server).await;
    a_crd_is_used_once_it_is_installed(server).await;
    a_new_image_gives_a_new_job(server).await;
    the_autoscalers_count_stays(server).await;
    a_binding_goes_with_its_website(server).await;
    a_record_goes_with_its_website(server).await;
    the_old_controllers_port_goes(server).await;
}

async fn a_failure_shows_in_ready(server: &Server) {
    let site = server.deploy("checks", Checks).await;
    site.put("nginx:latest", 1).await;
    let sites = site
        .when::<Website>(|all| all[0]["status"]["conditions"][0]["status"] == "False")
        .await;
    let ready = &sites[0]["status"]["conditions"][0];
    assert_eq!(ready["reason"], "ReconcileFailed");
    assert_eq!(ready["message"], "pin the image to a version");
    site.put("nginx:1", 1).await;
    site.when::<Website>(|all| all[0]["status"]["conditions"][0]["status"] == "True")
        .await;
}

async fn the_status_follows_the_deployment(server: &Server) {
    let site = server.deploy("counts", Counts).await;
    site.put("nginx:1", 2).await;
    let name = child_name("shop", "web");
    let labels = json!({"a": "b"});
    let pod = json!({"containers": [{"name": "web", "image": "nginx:1"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let deployment = from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
    let deployments = site.api::<Deployment>();
    deployments
        .create(&Default::default(), &deployment)
        .await
        .unwrap();
    let status = Patch::Merge(json!({"status": {"replicas": 2, "readyReplicas": 2}}));
    deployments
        .patch_status(&name, &Default::default(), &status)
        .await
        .unwrap();
    let sites = site
        .when::<Website>(|all| all[0]["status"]["readyReplicas"] == 2)
        .await;
    assert_eq!(sites[0]["status"]["conditions"][0]["status"], "True");
    site.assert_no_errors();
}

async fn spare_children_are_pruned(server: &Server) {
    let site = server.deploy("slots", Slots).await;
    for replicas in [3, 1] {
        site.put("nginx:1", replicas).await;
        site.when::<ConfigMap>(|all| all.len() == replicas as usize)
            .await;
    }
    site.assert_no_errors();
}

async fn the_password_stays(server: &Server) {
    let site = server.deploy("passwords", Passwords).await;
    site.put("nginx:1", 1).await;
    let first = site.when::<Secret>(|all| all.len() == 1).await;
    site.put("nginx:2", 1).await;
    assert_eq!(site.when::<Secret>(|_| true).await, first);
    site.assert_no_errors();
}

async fn a_crd_is_used_once_it_is_installed(server: &Server) {
    let site = server.deploy("monitors", Monitors).await;
    site.put("nginx:1", 1).await;
    server.install::<PodMonitor>().await;
    site.when::<PodMonitor>(|all| all.len() == 1).await;
    site.assert_no_errors();
}

/// Whether there is one workload, and it has this image.
fn runs(workloads: &[serde_json::Value], image: &str) -> bool {
    matches!(workloads, [one] if one["spec"]["template"]["spec"]["containers"][0]["image"] == image)
}

async fn a_new_image_gives_a_new_job(server: &Server) {
    let site = server.deploy("migrations", Migrations).await;
    site.put("nginx:1", 1).await;
    let old = site.when::<Job>(|all| runs(all, "nginx:1")).await;
    site.put("nginx:2", 1).await;
    let new = site.when::<Job>(|all| runs(all, "nginx:2")).await;
    assert_ne!(old[0]["metadata"]["uid"], new[0]["metadata"]["uid"]);
    site.assert_no_errors();
}

async fn the_autoscalers_count_stays(server: &Server) {
    let site = server.deploy("scaled", Scaled).await;
    site.put("nginx:1", 2).await;
    let created = site.when::<Deployment>(|all| runs(all, "nginx:1")).await;
    assert_eq!(created[0]["spec"]["replicas"], 2);
    let scale = Patch::Merge(json!({"spec": {"replicas": 7}}));
    site.api::<Deployment>()
        .patch_scale(&child_name("shop", "web"), &Default::default(), &scale)
        .await
        .unwrap();
    site.put("nginx:2", 2).await;
    let updated = site.when::<Deployment>(|all| runs(all, "nginx:2")).await;
    assert_eq!(updated[0]["spec"]["replicas"], 7);
    site.assert_no_errors();
}

async fn a_binding_goes_with_its_website(server: &Server) {
    let site = server.deploy("bindings", Bindings).await;
    let bindings = Api::<ClusterRoleBinding>::all(site.client.clone());
    let exists = async || {
        let found = bindings.get_opt("website:bindings:shop").await;
        found.unwrap().is_some()
    };
    site.put("nginx:1", 1).await;
    until(exists).await;
    site.delete().await;
    assert!(!exists().await);
    site.assert_no_errors();
}

type Zone = Arc<Mutex<BTreeSet<String>>>;

impl Dns for Zone {
    async fn put(&self, host: &str) -> Result<(), Failure> {
        self.lock().unwrap().insert(host.to_owned());
        Ok(())
    }

    async fn remove(&self, host: &str) -> Result<(), Failure> {
        self.lock().unwrap().remove(host);
        Ok(())
    }
}

async fn a_record_goes_with_its_website(server: &Server) {
    let zone = Zone::default();
    let site = server.deploy("records", Records(zone.clone())).await;
    site.put("nginx:1", 1).await;
    until(async || zone.lock().unwrap().contains("shop.records.example.com")).await;
    site.delete().await;
    assert!(zone.lock().unwrap().is_empty());
    site.assert_no_errors();
}

async fn the_old_controllers_port_goes(server: &Server) {
    let site = server.deploy("successor", Successor).await;
    let old =
        json!({"metadata": {"name": "shop"}, "spec": {"ports": [{"name": "http", "port": 80}]}});
    let as_the_old_controller = PostParams {
        field_manager: Some("website-operator".into()),
        ..Default::default()
    };
    site.api::<Service>()
        .create(&as_the_old_controller, &from_value(old).unwrap())
        .await
        .unwrap();
    site.put("nginx:1", 1).await;
    let services = site
        .when::<Service>(|all| all[0]["spec"]["ports"][0]["port"] == 8080)
        .await;
    assert!(services[0]["spec"]["ports"][1].is_null());
    site.assert_no_errors();
}
