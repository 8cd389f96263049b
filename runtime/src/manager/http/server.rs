//! Serves the endpoints. Each connection has its own task and a deadline, so no client can hold up
//! another.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    net::TcpListener,
    task::{AbortHandle, JoinSet},
};

use super::endpoints::Endpoints;
use crate::{
    error::{Error, Result},
    manager::health::Health,
};

const CONNECTION_DEADLINE: Duration = Duration::from_secs(30);
/// One more closes the oldest, so idle clients can use up neither the slots nor the process's
/// descriptors.
const MOST_CONNECTIONS: usize = 128;

pub(in crate::manager) async fn serve(
    listener: std::net::TcpListener,
    health: Arc<Health>,
) -> Result<()> {
    let listener = TcpListener::from_std(listener)
        .map_err(|error| Error::config(format!("cannot listen: {error}")))?;
    let mut tasks = JoinSet::new();
    // Oldest first.
    let mut open = VecDeque::<AbortHandle>::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Most likely the process is out of file descriptors, which spinning would not fix.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        // Forget the connections that have ended.
        while tasks.try_join_next().is_some() {}
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MOST_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let service = TowerToHyperService::new(Endpoints(health.clone()));
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(64 << 10)
            .serve_connection(TokioIo::new(stream), service);
        let task = tasks.spawn(tokio::time::timeout(CONNECTION_DEADLINE, connection));
        open.push_back(task);
    }
}
