//! A manager's webhooks from their declaration to the end of its shutdown.

use std::{net::IpAddr, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use prometheus::{Histogram, HistogramOpts};
use serde_json::Value;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};

use super::{
    admission::Caches,
    certificates::{Current, Rotation, keep_loading, secret_name},
    conversion::Conversions,
    objects::{DEFAULT_PORT, service_name, targets},
    review::Reviewer,
    router::{Body, CONVERT_PATH, Router, Target},
    server::{Server, Stage, bind},
    spec::{Role, Spec},
};
use crate::{
    clock::{Clock, after},
    cluster::{AnyCache, Cluster, Key, same_resource},
    error::{Error, Result},
};

/// How long the requests in flight get at the very end.
const LAST_REPLIES: Duration = Duration::from_secs(3);

/// The handlers, with their caches and metrics. Nothing is served yet.
#[derive(Clone)]
pub(crate) struct Prepared {
    router: Arc<Router>,
    conversions: Conversions,
}

impl Prepared {
    pub(crate) fn new(spec: &Spec, cluster: &Arc<Cluster>) -> Result<Self> {
        spec.check()?;
        let declared = spec.reads.iter().map(|(_, make)| make(cluster));
        let unregistered = HistogramOpts::new("write_wait", "Not exported.");
        let caches = Arc::new(Caches {
            cluster: cluster.clone(),
            declared: declared.collect::<Result<_>>()?,
            write_wait: Histogram::with_opts(unregistered).expect("the name is valid"),
        });
        let mut router = Router::default();
        for webhook in &spec.admission {
            let reviewer = Reviewer {
                handler: webhook.handler.clone(),
                is_mutation: matches!(webhook.role, Role::Mutate),
                sees_every_update: webhook.sees_every_update,
                caches: caches.clone(),
            };
            router.add(
                &format!("/{}", webhook.id),
                Target::Admission(reviewer),
                &cluster.metrics,
            )?;
        }
        if !spec.crds.is_empty() {
            router.add(
                CONVERT_PATH,
                Target::Conversion(spec.conversions.clone()),
                &cluster.metrics,
            )?;
        }
        Ok(Self {
            router: Arc::new(router),
            conversions: spec.conversions.clone(),
        })
    }

    /// Answers without a socket. `target` is a path and a query. The error is the text of a reply
    /// that is no review.
    pub(crate) async fn review(self, target: String, body: Vec<u8>) -> Result<String, String> {
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let route = self.router.find(path).ok_or("no webhook has this path")?;
        let reply = route
            .answer(query, Body::Whole(&body), Instant::now())
            .await;
        if reply.code.is_success() {
            Ok(reply.body)
        } else {
            Err(reply.body)
        }
    }

    pub(crate) fn convert(&self, object: &Value, desired: &str) -> Result<Value, String> {
        self.conversions.convert(object, desired)
    }
}

/// The server. Dropping it closes every connection at once.
pub(crate) struct Running {
    certificate: Arc<Current>,
    /// Until these have synced, a handler that reads one would refuse its write.
    awaited: Vec<Arc<dyn AnyCache>>,
    server: JoinSet<()>,
    stage: watch::Sender<Stage>,
    shutdown_delay: Duration,
    /// When it stops, once a shutdown has begun.
    end: Option<Instant>,
}

impl Running {
    /// Also returns the task that keeps the certificate.
    pub(crate) fn start(
        spec: &Spec,
        cluster: &Arc<Cluster>,
        clock: &Clock,
    ) -> Result<(Self, BoxFuture<'static, Result<()>>)> {
        let Prepared { router, .. } = Prepared::new(spec, cluster)?;
        let namespace = cluster.transport.default_namespace();
        let (address, hosts) = address_and_hosts(spec, namespace)?;
        let certificate = Arc::new(Current::new(&cluster.metrics)?);
        let current = certificate.clone();
        let keep_certificate = match spec.certificate_files.clone() {
            Some(folder) => async move { match keep_loading(&folder, &current).await {} }.boxed(),
            None if !cluster.transport.is_connected() => {
                return Err(Error::config(
                    "webhooks without a cluster need `certificate_files`",
                ));
            }
            None => {
                let rotation = Rotation {
                    cluster: cluster.clone(),
                    clock: clock.clone(),
                    secret: Key::new(namespace, &secret_name(&spec.name)),
                    targets: targets(spec),
                    hosts,
                    lifetimes: spec.lifetimes,
                    current,
                };
                async move { match rotation.run().await? {} }.boxed()
            }
        };

        #[expect(clippy::disallowed_methods, reason = "a simulation has no sockets")]
        let (stage, stages) = watch::channel(Stage::Serving);
        let mut server = JoinSet::new();
        server.spawn(Server::new(bind(&address)?, router, certificate.clone(), stages)?.run());
        tracing::info!(address, "serving webhooks");
        let running = Self {
            certificate,
            awaited: awaited_caches(spec, cluster),
            server,
            stage,
            shutdown_delay: spec.shutdown_delay,
            end: None,
        };
        Ok((running, keep_certificate))
    }

    /// Tells why the API server cannot call this replica yet.
    pub(crate) fn readiness(&self) -> impl Fn() -> Option<String> + Send + Sync + use<> {
        let certificate = self.certificate.clone();
        let awaited = self.awaited.clone();
        move || {
            let unsynced = awaited
                .iter()
                .find(|cache| cache.synced().now_or_never().is_none());
            let waiting = unsynced
                .map(|cache| format!("the webhooks' cache of {} has not synced", cache.name()));
            certificate.problem().or(waiting)
        }
    }

    pub(crate) fn begin_shutdown(&mut self) {
        self.stage.send_replace(Stage::Leaving);
        self.end = Some(after(Instant::now(), self.shutdown_delay));
    }

    pub(crate) async fn finish(mut self) {
        if let Some(end) = self.end {
            sleep_until(end).await;
        }
        self.stage.send_replace(Stage::Closing);
        let _ = timeout(LAST_REPLIES, self.server.join_next()).await;
    }
}

/// Where to listen, and the names that the API server checks.
fn address_and_hosts(spec: &Spec, namespace: &str) -> Result<(String, Vec<String>)> {
    let Some(url) = spec.parsed_url()? else {
        let address = spec
            .listen
            .clone()
            .unwrap_or(format!("0.0.0.0:{DEFAULT_PORT}"));
        return Ok((
            address,
            vec![format!("{}.{namespace}.svc", service_name(spec))],
        ));
    };
    let host = url.host().unwrap_or_default();
    let bare = host.trim_matches(['[', ']']);
    let interface = match bare.parse::<IpAddr>() {
        Ok(ip) if ip.is_loopback() => host,
        Ok(IpAddr::V6(_)) => "[::]",
        _ if host == "localhost" => "127.0.0.1",
        _ => "0.0.0.0",
    };
    let address = format!("{interface}:{}", url.port_u16().unwrap_or(443));
    Ok((
        spec.listen.clone().unwrap_or(address),
        vec![bare.to_owned()],
    ))
}

/// Those of `reads`, but for a kind whose list may need this replica's conversion.
fn awaited_caches(spec: &Spec, cluster: &Cluster) -> Vec<Arc<dyn AnyCache>> {
    let mut caches = cluster.caches.all();
    caches.retain(|cache| {
        cache.scope().is_some_and(|scope| {
            let resource = &scope.resource;
            spec.reads
                .iter()
                .any(|(read, _)| same_resource(&read.resource, resource))
                && !spec
                    .crds
                    .contains_key(&format!("{}.{}", resource.plural, resource.group))
        })
    });
    caches
}
