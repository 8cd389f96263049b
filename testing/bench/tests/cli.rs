//! The program on a machine with only Rust.
#![cfg(target_os = "linux")]

use std::process::{Command, Output};

fn bench(arguments: &[&str]) -> Output {
    let empty = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_trimtab-bench"));
    command
        .args(arguments)
        .env_clear()
        .env("PATH", empty.path())
        .env("HOME", empty.path())
        .output()
        .unwrap()
}

#[test]
fn it_measures_what_it_can_and_says_what_it_skipped() {
    let output = bench(&[
        "--tiny",
        "--workloads=sync,custom,operator,dispatch,read",
        "--subjects=kube-runtime,controller-runtime",
    ]);
    assert!(output.status.success(), "{output:?}");
    let report = String::from_utf8(output.stdout).unwrap();
    for expected in [
        "| Custom resources: peak memory",
        "| List all: repeated",
        "| Dispatch: empty reconciles",
        "Skipped controller-runtime",
        "Skipped sync: cannot find etcd",
        "Skipped operator: cannot find etcd",
    ] {
        assert!(report.contains(expected), "{report}");
    }
}

#[test]
fn sync_reads_no_cluster_unless_kubeconfig_names_one() {
    let output = bench(&["sync", "kube-runtime"]);
    assert!(!output.status.success());
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("set KUBECONFIG")
    );
}
