//! Reads kubeconfig files by kubectl's rules. An error is a cause, and never quotes a file.

use std::{io, path::PathBuf};

use kube::{
    Config,
    config::{Cluster, Context, ExecAuthCluster, Kubeconfig, KubeconfigError},
};

use super::proxy;
use crate::error::{Error, Result};

/// Merges the files that exist, of which there must be one. The first to set a value wins.
pub(super) fn read_all(paths: &[PathBuf]) -> Result<Kubeconfig> {
    let mut merged: Option<Kubeconfig> = None;
    for path in paths {
        let mut next = match Kubeconfig::read_from(path) {
            Ok(next) => next,
            Err(KubeconfigError::ReadConfig(error, _))
                if error.kind() == io::ErrorKind::NotFound =>
            {
                continue;
            }
            // The parser's message quotes the file, which holds credentials.
            Err(KubeconfigError::Parse(error)) => {
                let place = error.location().map(|at| format!(" at line {}", at.line()));
                return Err(Error::config(format!(
                    "{} is not a valid kubeconfig{}",
                    path.display(),
                    place.unwrap_or_default()
                )));
            }
            Err(error) => return Err(cause(error)),
        };
        // kubectl writes an empty name for "none".
        next.current_context.take_if(|name| name.is_empty());
        merged = Some(merged.unwrap_or_default().merge(next).map_err(cause)?);
    }
    merged.ok_or_else(|| Error::config("no such file"))
}

/// How to reach the cluster of the current context.
pub(super) fn current_cluster(kubeconfig: Kubeconfig) -> Result<Config> {
    let (context, cluster) = current_entries(&kubeconfig).map_err(cause)?;
    let mut config = match Config::try_from(kubeconfig.clone()) {
        Ok(config) => config,
        // `kube` refuses variables that kubectl takes, such as a NO_PROXY that ends in a comma.
        Err(KubeconfigError::ParseNoProxy(_) | KubeconfigError::ParseProxyUrl(_)) => {
            without_proxy(&kubeconfig, context, cluster).map_err(cause)?
        }
        Err(error) => return Err(cause(error)),
    };
    config.proxy_url = proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url)?;
    Ok(config)
}

fn current_entries(kubeconfig: &Kubeconfig) -> Result<(&Context, &Cluster), KubeconfigError> {
    let name = kubeconfig.current_context.as_ref();
    let name = name.ok_or(KubeconfigError::CurrentContextNotSet)?;
    let context = kubeconfig.contexts.iter().find(|it| it.name == *name);
    let context = context
        .and_then(|named| named.context.as_ref())
        .ok_or_else(|| KubeconfigError::LoadContext(name.clone()))?;
    let name = &context.cluster;
    let cluster = kubeconfig.clusters.iter().find(|it| it.name == *name);
    let cluster = cluster
        .and_then(|named| named.cluster.as_ref())
        .ok_or_else(|| KubeconfigError::LoadClusterOfContext(name.clone()))?;
    Ok((context, cluster))
}

/// What `Config::try_from` gives, which cannot be told to leave the proxy variables alone.
fn without_proxy(
    kubeconfig: &Kubeconfig,
    context: &Context,
    cluster: &Cluster,
) -> Result<Config, KubeconfigError> {
    let server = cluster.server.as_ref();
    let server = server.ok_or(KubeconfigError::MissingClusterUrl)?;
    let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
    if let Some(namespace) = &context.namespace {
        config.default_namespace.clone_from(namespace);
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.tls_server_name.clone_from(&cluster.tls_server_name);

    // This form has the certificate authority loaded, from a file or from base64.
    let loaded = ExecAuthCluster::try_from(cluster)?;
    if let Some(bundle) = &loaded.certificate_authority_data {
        let mut blocks = pem::parse_many(bundle).map_err(KubeconfigError::ParseCertificates)?;
        blocks.retain(|block| block.tag() == "CERTIFICATE");
        config.root_cert = Some(blocks.into_iter().map(pem::Pem::into_contents).collect());
    }

    let mut users = kubeconfig.auth_infos.iter();
    if let Some(user) = users.find(|user| Some(&user.name) == context.user.as_ref()) {
        config.auth_info = user.auth_info.clone().unwrap_or_default();
    }
    if let Some(plugin) = &mut config.auth_info.exec
        && plugin.provide_cluster_info
    {
        plugin.cluster = Some(loaded);
    }
    Ok(config)
}

fn cause(error: KubeconfigError) -> Error {
    Error::config(error.to_string())
}
