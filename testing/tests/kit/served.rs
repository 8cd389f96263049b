//! The cluster on a socket, and the program that serves it.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use kube::{Client, Config, config::Kubeconfig};
use serde_json::json;
use trimtab_testing::FakeCluster;

use crate::rest::*;

/// A child process that ends with the test.
pub(crate) struct Running(pub(crate) Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn program(kubeconfig: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trimtab-fake-apiserver"));
    command.arg("--kubeconfig").arg(kubeconfig);
    command
}

pub(crate) fn start_program(kubeconfig: &Path, flags: &[&str]) -> Running {
    let mut running = Running(
        program(kubeconfig)
            .args(flags)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut line = String::new();
    BufReader::new(running.0.stderr.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert!(line.starts_with("serving on http://127.0.0.1:"), "{line}");
    running
}

async fn connect(kubeconfig: &Path) -> Rest {
    let config = Config::from_custom_kubeconfig(
        Kubeconfig::read_from(kubeconfig).unwrap(),
        &Default::default(),
    )
    .await;
    Scope::new(Client::try_from(config.unwrap()).unwrap(), "default").config_maps()
}

#[tokio::test]
async fn socket_carries_watches_and_faults_until_dropped() {
    let (cluster, folder) = (FakeCluster::new(), tempfile::tempdir().unwrap());
    let (served, kubeconfig) = (
        cluster.serve(0).await.unwrap(),
        folder.path().join("config"),
    );
    served.write_kubeconfig(&kubeconfig).unwrap();
    let api = connect(&kubeconfig).await;

    let mut watch = api.watch("").await;
    api.add("a", json!({})).await;
    watch.expect("ADDED a").await;
    cluster.link("served").cut_watches();
    assert!(watch.next().await.is_err());
    api.try_add("b", json!({"data": {"k": "x".repeat(8 << 20)}}))
        .await
        .fails(413, "RequestEntityTooLarge");

    let mut watch = api.watch("").await;
    watch.expect("ADDED a").await;
    drop(served);
    assert!(watch.next().await.is_err());
    assert!(api.open("GET", "", JSON, Vec::new()).await.is_err());
}

#[tokio::test]
async fn program_is_ready_when_it_has_written_its_kubeconfig() {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("config");
    let _running = start_program(&kubeconfig, &[]);
    let made = connect(&kubeconfig).await.add("a", json!({})).await;
    assert!(
        !made["metadata"]["creationTimestamp"]
            .as_str()
            .unwrap()
            .starts_with("2025-01-01")
    );
}

#[test]
fn program_says_why_it_cannot_start() {
    let (folder, taken) = (
        tempfile::tempdir().unwrap(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let port = taken.local_addr().unwrap().port().to_string();
    for (file, port, words) in [
        ("config", &*port, "cannot listen on 127.0.0.1:"),
        ("absent/config", "0", "cannot write"),
    ] {
        let output = program(&folder.path().join(file))
            .args(["--port", port])
            .output()
            .unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(words),
            "{output:?}"
        );
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn kubeconfig_is_written_through_a_link_and_a_pipe() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link, pipe] = ["file", "link", "pipe"].map(|name| folder.path().join(name));
    let served = FakeCluster::new().serve(0).await.unwrap();

    std::os::unix::fs::symlink(&file, &link).unwrap();
    served.write_kubeconfig(&link).unwrap();
    assert!(link.is_symlink());
    let config = std::fs::read_to_string(file).unwrap();
    assert!(config.contains(served.url()));

    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let path = pipe.clone();
    let reader = std::thread::spawn(|| std::fs::read_to_string(path).unwrap());
    served.write_kubeconfig(&pipe).unwrap();
    assert_eq!(reader.join().unwrap(), config);
    assert!(!pipe.is_file());
}
