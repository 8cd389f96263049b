//! The server under clients that no API server is, and with a certificate from files.

use std::{fs, net::SocketAddr, path::Path, sync::Arc};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{ClientConfig, RootCertStore, crypto::ring},
};
use trimtab::{Manager, Watch, k8s_openapi::api::core::v1::ConfigMap, webhook::Webhooks};
use trimtab_testing::FakeCluster;

use super::notes::*;
use crate::{
    manager::get,
    server::{Running, in_time},
    world::{seconds, until},
};

/// Writes a new self-signed pair, and returns a client that trusts only that.
fn mount(folder: &Path) -> TlsConnector {
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let write = |file, label, der: &[u8]| {
        fs::write(folder.join(file), pem::encode(&pem::Pem::new(label, der))).unwrap()
    };
    write("tls.crt", "CERTIFICATE", pair.cert.der());
    write("tls.key", "PRIVATE KEY", &pair.signing_key.serialize_der());
    let mut roots = RootCertStore::empty();
    roots.add(pair.cert.der().clone()).unwrap();
    #[allow(
        deprecated,
        reason = "it is the provider that `kube` builds by default"
    )]
    let crypto = Arc::new(ring::default_provider());
    let config = ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
    Arc::new(
        config
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth(),
    )
    .into()
}

struct Lab {
    address: SocketAddr,
    connector: TlsConnector,
    folder: tempfile::TempDir,
    manager: Running,
}

impl Lab {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let webhooks = Webhooks::new("notes")
            .validate::<Note>(Rules)
            .convert::<Note, v1alpha1::Note>()
            .certificate_files(folder.path())
            .listen(&address.to_string());
        let lab = Self {
            address,
            connector: mount(folder.path()),
            folder,
            manager: Running::start(Manager::without_cluster().webhooks(webhooks)),
        };
        until("it serves", async || lab.connect().await.is_ok()).await;
        lab
    }

    async fn connect(&self) -> std::io::Result<TlsStream<TcpStream>> {
        let stream = TcpStream::connect(self.address).await?;
        self.connector
            .connect("localhost".try_into().unwrap(), stream)
            .await
    }

    /// Announces `length` bytes, and sends `body`.
    async fn begin(&self, path: &str, length: usize, body: &[u8]) -> TlsStream<TcpStream> {
        let mut stream = self.connect().await.unwrap();
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
        );
        stream
            .write_all(&[head.as_bytes(), body].concat())
            .await
            .unwrap();
        stream.flush().await.unwrap();
        stream
    }

    async fn post(&self, path: &str, body: &[u8]) -> (u16, Value) {
        reply(self.begin(path, body.len(), body).await).await
    }
}

/// The HTTP code, and the `response` of the review if there is one.
async fn reply(mut stream: impl AsyncReadExt + Unpin) -> (u16, Value) {
    let mut bytes = Vec::new();
    let _ = stream.read_to_end(&mut bytes).await;
    let text = String::from_utf8_lossy(&bytes);
    let code = text.split(' ').nth(1).and_then(|code| code.parse().ok());
    let body = text
        .split_once("\r\n\r\n")
        .and_then(|(_, body)| serde_json::from_str::<Value>(body).ok());
    (
        code.unwrap_or_default(),
        body.unwrap_or_default()["response"].clone(),
    )
}

/// With the uid first, as a server writes it.
fn review(object: &Value) -> Vec<u8> {
    format!(r#"{{"kind":"AdmissionReview","request":{{"uid":"u-1","userInfo":{{"username":"u"}},"object":{object}}}}}"#).into()
}

#[tokio::test(flavor = "multi_thread")]
async fn slow_idle_oversized_and_malformed_requests_are_refused_and_hold_up_no_other() {
    in_time(async {
        const PATH: &str = "/validate-notes";
        let lab = Lab::start().await;
        let good = review(&json!(note("a", 1)));
        let mut silent = Vec::new();
        for _ in 0..600 {
            silent.push(TcpStream::connect(lab.address).await.unwrap());
        }
        let idle = lab.connect().await.unwrap();
        let mut half_a_head = lab.connect().await.unwrap();
        half_a_head.write_all(b"POST /validate-notes HTTP/1.1\r\nHo").await.unwrap();
        let slow = lab.begin(PATH, good.len(), &good[..60]).await;
        let hanging = review(&json!(note("a", 777)));
        let hanging = lab.begin("/validate-notes?timeout=6s", hanging.len(), &hanging).await;

        let (_, admitted) = lab.post(PATH, &good).await;
        assert_eq!((&admitted["uid"], &admitted["allowed"]), (&json!("u-1"), &json!(true)));
        let requests = || lab.manager.metric("controller_runtime_webhook_requests_total", "");
        assert_eq!(requests(), 1.0, "it was answered while the others were still waiting");

        let denied = |(http, response): (u16, Value), code: u16| {
            assert_eq!((http, &response["uid"], &response["allowed"]), (200, &json!("u-1"), &json!(false)));
            assert_eq!(response["status"]["code"], code, "{response}");
        };
        denied(lab.post(PATH, &review(&json!({"padding": "x".repeat(8 << 20)}))).await, 413);
        denied(reply(lab.begin(PATH, 1 << 40, &good).await).await, 413);
        denied(lab.post(PATH, &good[..good.len() - 1]).await, 400);
        denied(lab.post(PATH, &[&good[..60], b"\xff"].concat()).await, 400);
        denied(lab.post(PATH, &review(&Value::Null)).await, 400);
        denied(lab.post(PATH, &review(&json!({"spec": []}))).await, 400);
        let deep = format!(r#"{{"request":{{"uid":"u-1","object":{}"#, "[".repeat(100_000));
        denied(lab.post(PATH, deep.as_bytes()).await, 400);
        for body in ["", "null", "{}", r#"{"request":{"uid":7}}"#] {
            assert_eq!(lab.post(PATH, body.as_bytes()).await.0, 400, "{body}");
        }
        assert_eq!(lab.post("/other", &good).await.0, 404);
        for objects in ["[7]", "7", r#"[{"apiVersion":"notes.example.com/v9","kind":"Note"}]"#] {
            let body = format!(r#"{{"request":{{"uid":"u-2","desiredAPIVersion":"notes.example.com/v1","objects":{objects}}}}}"#);
            let (_, response) = lab.post("/convert", body.as_bytes()).await;
            assert_eq!((&response["uid"], &response["result"]["status"]), (&json!("u-2"), &json!("Failure")));
        }

        denied(reply(slow).await, 400);
        denied(reply(hanging).await, 500);
        let closed = async {
            assert_eq!((reply(idle).await.0, reply(half_a_head).await.0), (0, 0));
            for stream in silent {
                assert_eq!(reply(stream).await.0, 0);
            }
        };
        tokio::time::timeout(seconds(60), closed).await.expect("they are closed long before an idle one that has asked");
    })
    .await;
}

#[tokio::test]
async fn mounted_files_are_read_again_and_a_broken_pair_leaves_the_last_in_use() {
    let mut lab = Lab::start().await;
    fs::write(lab.folder.path().join("tls.key"), "half written").unwrap();
    until("it has tried", async || {
        lab.manager
            .metric("certwatcher_read_certificate_errors_total", "")
            > 0.0
    })
    .await;
    lab.connect().await.unwrap();

    lab.connector = mount(lab.folder.path());
    until("it shows the new one", async || lab.connect().await.is_ok()).await;
}

#[tokio::test]
async fn readiness_waits_for_the_caches_that_handlers_read() {
    let folder = tempfile::tempdir().unwrap();
    mount(folder.path());
    let link = FakeCluster::new().link("webhooks");
    link.partition();
    let webhooks = Webhooks::new("notes")
        .validate::<Note>(Rules)
        .reads(Watch::<ConfigMap>::new())
        .certificate_files(folder.path())
        .listen("127.0.0.1:0");
    let manager = Manager::new(link.client()).webhooks(webhooks);
    let endpoints = manager.endpoints();
    let _manager = Running::start(manager);
    let readiness = async || get(&endpoints, "/readyz").await.1;
    until("it names the cache", async || {
        readiness().await.contains("configmaps")
    })
    .await;
    link.heal();
    until("it is ready", async || readiness().await == "ok\n").await;
}
