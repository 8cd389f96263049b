//! Finds the programs of a control plane where envtest would.

use std::ffi::OsString;
use std::path::{self, PathBuf};
use std::{env, io};

pub(super) fn find(name: &str) -> io::Result<PathBuf> {
    find_with(name, |variable| {
        env::var_os(variable).filter(|value| !value.is_empty())
    })
}

/// Like [`find`], with `lookup` in place of the environment.
pub(super) fn find_with(
    name: &str,
    lookup: impl Fn(&str) -> Option<OsString>,
) -> io::Result<PathBuf> {
    let missing = |message| io::Error::new(io::ErrorKind::NotFound, message);
    let variable = format!("TEST_ASSET_{}", name.to_ascii_uppercase().replace('-', "_"));
    if let Some(file) = lookup(&variable).map(PathBuf::from) {
        // Falling back would quietly test another Kubernetes release than the one asked for.
        if !file.is_file() {
            return Err(missing(format!(
                "{variable} is {}, which is not a file",
                file.display()
            )));
        }
        return path::absolute(file);
    }

    let search_path = lookup("PATH").unwrap_or_default();
    let assets = lookup("KUBEBUILDER_ASSETS").map(PathBuf::from);
    for folder in assets.into_iter().chain(env::split_paths(&search_path)) {
        let file = folder.join(name);
        if file.is_file() {
            return path::absolute(file);
        }
    }
    Err(missing(format!(
        "cannot find {name}: set {variable} to the program, set KUBEBUILDER_ASSETS to its folder, \
         or put it on PATH. `setup-envtest use -p path` fetches etcd, kube-apiserver and kubectl. \
         `micromamba create -p DIR -c conda-forge kubernetes-server kubernetes-client etcd` puts \
         those, kube-scheduler and kube-controller-manager in DIR/bin"
    )))
}
