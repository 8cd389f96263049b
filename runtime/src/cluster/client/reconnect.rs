//! The client that a manager makes for itself. It gets new credentials when its own are refused,
//! and new connections when its own go silent.

use std::{pin::pin, sync::Arc, time::Duration};

use http::{Request, Response, StatusCode, header::USER_AGENT};
use kube::{Client, Config, client::Body};
use tokio::time::{Instant, timeout};

use super::{
    credentials,
    fence::Fence,
    pool::{BUILD_TIME, Pool, Reason, build_client},
    transport::{ForElection, is_proxied},
    user_agent::user_agent,
};

/// When a request has waited so long for its reply, the next ones take new connections. It goes on
/// waiting itself, since the server may only be slow.
const SILENT_AFTER: Duration = Duration::from_secs(10);
/// The same, for a request whose caller gives up sooner.
const ABANDONED_AFTER: Duration = Duration::from_secs(1);
/// A renewal cannot sit out a slow exec plugin. Nor does it have to after a silence: its pool had
/// one connection in use, and giving up on that closed it.
const ELECTION_PATIENCE: Duration = Duration::from_secs(1);

/// A client for `config`, or the cause why there is none.
pub(crate) fn reconnecting_client(config: Config) -> Result<Client, String> {
    let first = Arc::new(build_client(&config)?);
    let others = Pool::new(config.clone(), first.clone(), BUILD_TIME);
    // It gets a client of its own at its first request, so a manager without an election has none.
    let election = Pool::new(config.clone(), first.clone(), ELECTION_PATIENCE);
    election.retire(&first, Reason::Borrowed);

    let has_user_agent = config.headers.iter().any(|(name, _)| name == USER_AGENT);
    let user_agent = user_agent();
    let service = tower::service_fn(move |mut request: Request<Body>| {
        if !has_user_agent {
            let header = request.headers_mut().entry(USER_AGENT);
            header.or_insert_with(|| user_agent.clone());
        }
        let pool = if is_for_election(&request) {
            &election
        } else {
            &others
        };
        send(pool.clone(), request)
    });
    Ok(Client::new(service, config.default_namespace))
}

fn is_for_election(request: &Request<Body>) -> bool {
    request.extensions().get::<ForElection>().is_some()
}

/// Sends a request, and once more if it got a 401 and there are new credentials. The server has
/// done nothing about a request that it answers with a 401.
async fn send(pool: Arc<Pool>, request: Request<Body>) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let can_repeat = !is_proxied(&head.uri);
    let copy = body.try_clone().filter(|_| can_repeat);
    let copy = copy.map(|body| Request::from_parts(head.clone(), body));
    let client = pool.client().await;
    let response = send_once(&pool, &client, Request::from_parts(head, body)).await?;
    if response.status() == StatusCode::UNAUTHORIZED
        && let Some(copy) = copy
    {
        let renewed = pool.client().await;
        if !Arc::ptr_eq(&renewed, &client) {
            return send_once(&pool, &renewed, copy).await;
        }
    }
    Ok(response)
}

/// Retires `client` if its credentials are refused or the reply does not come.
async fn send_once(
    pool: &Pool,
    client: &Arc<Client>,
    request: Request<Body>,
) -> kube::Result<Response<Body>> {
    // The lease may have been lost while this waited for a client.
    if let Some(fence) = request.extensions().get::<Fence>() {
        fence
            .check()
            .map_err(|error| kube::Error::Service(error.into()))?;
    }
    let mut pending = Pending {
        pool,
        client,
        for_election: is_for_election(&request),
        sent: Instant::now(),
        has_ended: false,
    };
    let is_proxied = is_proxied(request.uri());
    let mut reply = pin!(client.send(request));
    let result = match timeout(SILENT_AFTER, &mut reply).await {
        Ok(result) => result,
        Err(_) => {
            pool.retire(client, Reason::Unanswered);
            reply.await
        }
    };
    pending.has_ended = true;
    if !is_proxied && credentials::are_refused(&result) {
        pool.retire(client, Reason::CredentialsRefused);
    }
    result
}

/// A request that waits for its reply. It retires its client if the caller gives up.
struct Pending<'a> {
    pool: &'a Pool,
    client: &'a Arc<Client>,
    for_election: bool,
    sent: Instant,
    has_ended: bool,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.has_ended {
            return;
        }
        if self.for_election {
            self.pool.retire(self.client, Reason::ElectionUnanswered);
        } else if self.sent.elapsed() >= ABANDONED_AFTER {
            self.pool.retire(self.client, Reason::Unanswered);
        }
    }
}
