//! Replicas on a real control plane, under their generated RBAC, behind a stand-in for their Service.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use k8s_openapi::api::{
    admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Secret,
};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams, PostParams},
    core::{ApiResource, GroupVersionKind},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::sleep,
};
use trimtab::{Endpoints, LeaderElection, prelude::*, webhook::Webhooks};
use trimtab_testing::ControlPlane;

use super::notes::*;
use crate::{
    server::{Running, in_time, is_ready},
    world::{capture_logs, seconds, until},
};

/// Its first list needs the conversion webhook.
#[derive(Reconciler)]
#[reconciler(kind = Note)]
struct Notes;

impl Reconcile<Note> for Notes {
    async fn reconcile(&self, _: Arc<Note>, _: &Context<Note>) -> Outcome {
        Ok(Action::done())
    }
}

/// Sends each connection to a replica that is ready, and can close them all.
#[derive(Default)]
struct Service {
    replicas: Mutex<Vec<(SocketAddr, Endpoints)>>,
    connections: Mutex<JoinSet<()>>,
    accepted: AtomicUsize,
}

impl Service {
    async fn run(self: Arc<Self>, listener: TcpListener) {
        loop {
            let (mut from, _) = listener.accept().await.unwrap();
            let mut ready = Vec::new();
            let replicas = self.replicas.lock().clone();
            for (address, endpoints) in replicas {
                if is_ready(&endpoints).await {
                    ready.push(address);
                }
            }
            let Some(turn) = self.accepted.fetch_add(1, SeqCst).checked_rem(ready.len()) else {
                continue;
            };
            self.connections.lock().spawn(async move {
                let mut to = TcpStream::connect(ready[turn]).await.unwrap();
                from.set_nodelay(true).and(to.set_nodelay(true)).unwrap();
                let _ = tokio::io::copy_bidirectional(&mut from, &mut to).await;
            });
        }
    }

    /// A pooled connection would hide a certificate that is not trusted.
    async fn close_connections(&self) {
        sleep(Duration::from_millis(30)).await;
        self.connections.lock().abort_all();
        sleep(Duration::from_millis(30)).await;
    }
}

struct Lab {
    plane: ControlPlane,
    service: Arc<Service>,
    url: String,
    _task: JoinSet<()>,
}

impl Lab {
    async fn new() -> Self {
        capture_logs();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let service = Arc::new(Service::default());
        Self {
            plane: ControlPlane::start().await.unwrap(),
            url: format!("https://{}", listener.local_addr().unwrap()),
            _task: JoinSet::from_iter([service.clone().run(listener)]),
            service,
        }
    }

    fn wire(&self, manager: Manager, webhooks: Webhooks) -> Manager {
        let manager = manager
            .controller(Notes)
            .leader_election(LeaderElection::new("notes"));
        manager.webhooks(webhooks).webhook_url(&self.url).unwrap()
    }

    async fn install(&self) {
        let manager = self.wire(Manager::without_cluster(), webhooks());
        let objects = [
            manager.webhook_objects("default").unwrap(),
            manager.rbac("default", "notes").unwrap(),
        ];
        for object in objects.concat() {
            let resource = ApiResource::from_gvk(
                &GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap(),
            );
            let api: Api<DynamicObject> = match object.namespace() {
                Some(namespace) => Api::namespaced_with(self.plane.client(), &namespace, &resource),
                None => Api::all_with(self.plane.client(), &resource),
            };
            api.patch(
                &object.name_any(),
                &PatchParams::apply("kubectl").force(),
                &Patch::Apply(&object),
            )
            .await
            .unwrap();
        }
    }

    /// Starts two at once, and waits until both are ready and one has reconciled `notes`.
    async fn start(&self, webhooks: impl Fn() -> Webhooks, notes: f64) -> [Running; 2] {
        let replicas = [(); 2].map(|()| {
            let address = std::net::TcpListener::bind("127.0.0.1:0")
                .unwrap()
                .local_addr()
                .unwrap();
            let mut config = self.plane.config();
            config.auth_info.impersonate = Some("system:serviceaccount:default:notes".to_owned());
            let manager = self.wire(
                Manager::from_config(config).unwrap(),
                webhooks().listen(&address.to_string()),
            );
            self.service
                .replicas
                .lock()
                .push((address, manager.endpoints()));
            Running::start(manager)
        });
        let started = self.service.replicas.lock().clone();
        for (_, endpoints) in &started {
            until("it is ready", async || is_ready(endpoints).await).await;
        }
        let sum = |name| {
            replicas
                .iter()
                .map(|replica| replica.metric(name, ""))
                .sum::<f64>()
        };
        until("one leads", async || {
            sum("leader_election_master_status") == 1.0
                && sum("controller_runtime_reconcile_total") >= notes
        })
        .await;
        replicas
    }

    fn secrets(&self) -> Api<Secret> {
        Api::default_namespaced(self.plane.client())
    }

    /// The CAs in the Secret, in PEM.
    async fn authorities(&self) -> Vec<String> {
        let Some(secret) = self.secrets().get_opt("notes-webhook-ca").await.unwrap() else {
            return Vec::new();
        };
        let bundle = String::from_utf8(secret.data.unwrap()["ca.crt"].0.clone()).unwrap();
        bundle
            .split("-----BEGIN")
            .skip(1)
            .map(|pem| pem.trim().to_owned())
            .collect()
    }

    /// Calls the mutator, the validator and the conversion, on new connections and with no retry.
    async fn write(&self, number: i64) {
        self.service.close_connections().await;
        let mut config = self.plane.config();
        config.default_retry = false;
        let api = Api::<v1alpha1::Note>::default_namespaced(config.try_into().unwrap());
        let note = v1alpha1::Note::new(&format!("note-{number}"), v1alpha1::NoteSpec { size: 1 });
        let stored = api
            .create(&PostParams::default(), &note)
            .await
            .unwrap_or_else(|error| panic!("write {number}: {error}"));
        assert_eq!(stored.annotations()["title"], "untitled");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a real control plane"]
async fn in_an_empty_cluster_two_agree_on_one_ca_repair_a_bundle_and_replace_a_lost_secret() {
    in_time(async {
        let lab = Lab::new().await;
        lab.install().await;
        let _replicas = lab.start(webhooks, 0.0).await;
        let first = lab.authorities().await;
        assert_eq!(first.len(), 1);
        for number in 0..4 {
            lab.write(number).await;
        }

        let configurations = Api::<ValidatingWebhookConfiguration>::all(lab.plane.client());
        let before = configurations.get("notes").await.unwrap().webhooks;
        let erase = json!({"webhooks": [{"name": "validate-notes.notes.trimtab", "clientConfig": {"caBundle": null}}]});
        let erased = configurations.patch("notes", &PatchParams::default(), &Patch::Strategic(erase)).await.unwrap();
        assert_ne!(erased.webhooks, before);
        until("it is repaired", async || configurations.get("notes").await.unwrap().webhooks == before).await;
        sleep(Duration::from_millis(500)).await;

        lab.secrets().delete("notes-webhook-ca", &Default::default()).await.unwrap();
        for number in 4..20 {
            lab.write(number).await;
        }
        let second = lab.authorities().await;
        assert!(second.len() == 2 && second[0] == first[0]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a real control plane"]
async fn with_old_objects_two_start_and_no_write_fails_through_rotations_and_a_stop() {
    in_time(async {
        let lab = Lab::new().await;
        lab.plane.install::<v1alpha1::Note>().await.unwrap();
        let old = Api::<v1alpha1::Note>::default_namespaced(lab.plane.client());
        for name in ["a", "b", "c"] {
            old.create(
                &PostParams::default(),
                &v1alpha1::Note::new(name, Default::default()),
            )
            .await
            .unwrap();
        }
        lab.install().await;
        let [leaving, staying] = lab
            .start(|| webhooks().lifetimes(seconds(24), seconds(6)), 3.0)
            .await;
        let first = lab.authorities().await;
        assert_eq!(first.len(), 1);

        let mut seen = BTreeSet::new();
        let mut writes = 0;
        loop {
            lab.write(writes).await;
            writes += 1;
            let authorities = lab.authorities().await;
            let has_expired = !authorities.contains(&first[0]);
            seen.extend(authorities);
            if has_expired {
                break;
            }
        }
        for replica in [&leaving, &staying] {
            assert!(replica.metric("certwatcher_read_certificate_total", "") >= 4.0);
            assert!(replica.metric("controller_runtime_webhook_requests_total", "") > 0.0);
        }
        let stopping = tokio::spawn(leaving.stop());
        let mut after_the_stop = 0;
        while after_the_stop < 5 {
            after_the_stop += usize::from(stopping.is_finished());
            lab.write(writes).await;
            writes += 1;
        }
        stopping.await.unwrap();
        let connections = lab.service.accepted.load(SeqCst);
        println!(
            "{writes} writes on {connections} connections, and {} CAs",
            seen.len()
        );
        assert!(seen.len() >= 2 && connections >= writes as usize);
    })
    .await;
}
