//! Finds the cluster to connect to.

mod kubeconfig;
mod proxy;

use std::{env, path::PathBuf};

use kube::Config;

use crate::error::{Error, Result};

/// The cluster of `KUBECONFIG`, or else of `~/.kube/config`, or else the one that runs this pod.
///
/// `kube`'s own `infer` goes on to the pod's cluster after any mistake in a kubeconfig, and so has
/// a controller that is meant for another cluster work on its host.
pub(super) fn infer() -> Result<Config> {
    let variable = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<PathBuf> = env::split_paths(&variable).collect();
    paths.retain(|path| !path.as_os_str().is_empty());
    let mut config = if paths.is_empty() {
        from_home_or_pod()?
    } else {
        kubeconfig::read_all(&paths)
            .and_then(kubeconfig::current_cluster)
            .map_err(|cause| {
                Error::config(format!(
                    "cannot use KUBECONFIG={variable:?}, so no cluster is configured: {cause}"
                ))
            })?
    };
    config.apply_debug_overrides();
    Ok(config)
}

fn from_home_or_pod() -> Result<Config> {
    let path = env::home_dir().map(|home| home.join(".kube").join("config"));
    // A home that the pod's user may not enter counts as empty.
    if let Some(path) = path.filter(|path| path.exists()) {
        let cannot_use = |cause| Error::config(format!("cannot use {}: {cause}", path.display()));
        let found = kubeconfig::read_all(std::slice::from_ref(&path)).map_err(cannot_use)?;
        if found.current_context.is_some() {
            return kubeconfig::current_cluster(found).map_err(cannot_use);
        }
    }
    // This takes no proxy. A pod that has one for its other traffic must still reach its cluster.
    Config::incluster().map_err(|error| {
        Error::config(format!(
            "no cluster is configured; set KUBECONFIG or run in a pod ({error})"
        ))
    })
}
