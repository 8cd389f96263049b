//! The life of one request on a link: its fault, the server's answer, its log entry and its body.

use std::{future::pending, io, time::Duration};

use bytes::Bytes;
use futures::stream;
use tokio::time::{sleep, timeout_at};

use super::{
    FakeCluster, Fault, ReplyBody, Request,
    fault::injected,
    state::State,
    wire::{self, Call, Content, Reply, Step},
};

pub(super) async fn exchange(
    cluster: FakeCluster,
    link: usize,
    call: Call,
) -> io::Result<http::Response<ReplyBody>> {
    let mut request = choose_fault(&cluster, link, &call);
    if let Some(Fault::Delay(delay)) = request.fault {
        let _in_flight = cluster.lock().delayed.clone();
        sleep(delay).await;
        request.elapsed = cluster.clock.elapsed();
    }
    let (fault, reply) = cluster.transact(|state| handle(state, link, &call, request));
    let Some(reply) = reply else {
        return match fault {
            Some(Fault::Hang) => pending().await,
            Some(Fault::Unreachable) => Err(io::ErrorKind::ConnectionRefused.into()),
            _ => Err(reset()),
        };
    };

    let body = match &reply.content {
        Content::Watch(id) => watch_body(OpenWatch { cluster, id: *id }),
        Content::Whole(bytes) if reply.code == 200 => whole_body(bytes.clone(), reply.delay),
        Content::Whole(bytes) => {
            pause(reply.delay).await;
            whole_body(bytes.clone(), Duration::ZERO)
        }
    };
    Ok(reply.to_response(match fault {
        Some(Fault::CutBody(bytes)) => {
            body.truncate(bytes, ReplyBody::new(stream::once(break_connection())))
        }
        Some(Fault::StallBody(bytes)) => body.truncate(bytes, ReplyBody::new(stream::pending())),
        Some(Fault::EndBody(bytes)) => body.truncate(bytes, ReplyBody::new(stream::empty())),
        _ => body,
    }))
}

fn choose_fault(cluster: &FakeCluster, link: usize, call: &Call) -> Request {
    let state = cluster.lock();
    let (name, faults) = &state.links[link];
    let request = Request::new(name, call, cluster.clock.elapsed());
    if faults.partitioned {
        return Request {
            fault: Some(Fault::Unreachable),
            ..request
        };
    }
    let interceptors = faults.interceptors.clone();
    drop(state);
    Request {
        fault: interceptors
            .iter()
            .find_map(|choose| choose.lock()(&request)),
        ..request
    }
}

/// Returns the fault that the request met in the end, and the reply if one reaches the client.
fn handle(
    state: &mut State,
    link: usize,
    call: &Call,
    mut request: Request,
) -> (Option<Fault>, Option<Reply>) {
    // A partition can have begun during the delay, or in an interceptor.
    if state.links[link].1.partitioned {
        request.fault = Some(Fault::Unreachable);
    }
    let fault = request.fault;
    if matches!(fault, Some(Fault::LoseReply | Fault::ActThenStatus(_)))
        && let Content::Watch(id) = wire::answer(state, link, call).content
    {
        state.watches.close(id);
    }
    let failure = |code| injected(code, &state.server, call);
    let reply = match fault {
        Some(Fault::Unreachable | Fault::Hang | Fault::LoseReply) => None,
        Some(Fault::WatchError(code)) if call.verb == "watch" => {
            Some(Reply::in_stream(&failure(code)))
        }
        Some(Fault::Status(code) | Fault::WatchError(code) | Fault::ActThenStatus(code)) => {
            Some(failure(code).into())
        }
        Some(Fault::RetryAfter(code, wait)) => Some(
            failure(code)
                .detail("retryAfterSeconds", wait.as_secs_f64().ceil() as u32)
                .into(),
        ),
        None
        | Some(Fault::Delay(_) | Fault::CutBody(_) | Fault::StallBody(_) | Fault::EndBody(_)) => {
            Some(wire::answer(state, link, call))
        }
    };
    request.code = reply.as_ref().map(|reply| reply.code);
    if let Some(change) = state.server.storage.fresh().first() {
        request.changed = true;
        if call.verb == "create" {
            request.name = change.after.name().into();
        }
    }
    state.record(request);
    (fault, reply)
}

fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

/// Yields first, so that over a socket what came before is flushed.
async fn break_connection() -> io::Result<Bytes> {
    tokio::task::yield_now().await;
    Err(reset())
}

/// Even a sleep of zero would wait for the timer's next tick.
async fn pause(delay: Duration) {
    if !delay.is_zero() {
        sleep(delay).await;
    }
}

fn whole_body(bytes: Bytes, delay: Duration) -> ReplyBody {
    ReplyBody::new(stream::once(async move {
        pause(delay).await;
        Ok(bytes)
    }))
}

/// Closes the watch when the client drops its body.
struct OpenWatch {
    cluster: FakeCluster,
    id: u64,
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        self.cluster.lock().watches.close(self.id);
    }
}

fn watch_body(watch: OpenWatch) -> ReplyBody {
    ReplyBody::new(stream::unfold(Some(watch), |watch| async move {
        let watch = watch?;
        loop {
            let step = watch.cluster.lock().step_watch(watch.id);
            match step {
                Step::Send(bytes) => return Some((Ok(bytes), Some(watch))),
                Step::Wait(until, wake) => drop(timeout_at(until, wake.notified()).await),
                Step::End => return None,
                Step::Break => return Some((break_connection().await, None)),
                Step::Hang => pending().await,
            }
        }
    }))
}
