//! The life of one request on a link: its fault, the server's answer, its log entry and its body.

use std::{future::pending, io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::stream;
use serde_json::Value;
use tokio::time::{sleep, timeout, timeout_at};

use super::{
    FakeCluster, Fault, ReplyBody, Request,
    fault::injected,
    server::{Question, WebhookCalls},
    state::{State, counts_as_activity},
    wire::{Call, Content, Reply, Step, Verb, WatchId},
};

pub(super) async fn exchange(
    cluster: FakeCluster,
    link: usize,
    call: Call,
) -> io::Result<http::Response<ReplyBody>> {
    let mut request = choose_fault(&cluster, link, &call);
    if let Some(Fault::Delay(delay)) = request.fault {
        // While this clone lives, the cluster does not count as settled.
        let _in_flight = cluster.lock().delayed.clone();
        sleep(delay).await;
        request.elapsed = cluster.clock.elapsed();
    }
    let admission = take_seat(&cluster, link, &mut request).await;
    let is_late = matches!(request.fault, Some(Fault::StatusThenAct(..))) && request.is_write();
    let late = is_late.then(|| request.clone());
    let attempt = |state: &mut State, calls: &mut _| {
        handle(state, link, &call, request.clone(), admission, calls)
    };
    let Handled { fault, reply } = with_webhooks(&cluster, attempt).await;
    if let Some(Fault::StatusThenAct(_, delay)) = fault
        && let Some(request) = late
    {
        let in_flight = cluster.lock().delayed.clone();
        tokio::spawn(act_late(
            cluster.clone(),
            link,
            call,
            request,
            delay,
            in_flight,
        ));
    }
    let Some(reply) = reply else {
        return match fault {
            Some(Fault::Hang) => pending().await,
            Some(Fault::Unreachable) => Err(io::ErrorKind::ConnectionRefused.into()),
            _ => Err(reset()),
        };
    };

    let body = match &reply.content {
        Content::Watch(id) => watch_body(WatchGuard { cluster, id: *id }),
        // A success sends its head at once and its body late. A failure is late as a whole.
        Content::Whole(bytes) if reply.code == 200 => whole_body(bytes.clone(), reply.delay),
        Content::Whole(bytes) => {
            pause(reply.delay).await;
            whole_body(bytes.clone(), Duration::ZERO)
        }
    };
    let body = match fault {
        Some(Fault::CutBody(bytes)) => {
            body.truncate(bytes, ReplyBody::new(stream::once(break_connection())))
        }
        Some(Fault::StallBody(bytes)) => body.truncate(bytes, ReplyBody::new(stream::pending())),
        Some(Fault::EndBody(bytes)) => body.truncate(bytes, ReplyBody::new(stream::empty())),
        _ => body,
    };
    Ok(reply.to_response(body))
}

/// Carries out a write whose client has been told that it failed, and may be gone.
async fn act_late(
    cluster: FakeCluster,
    link: usize,
    call: Call,
    mut request: Request,
    delay: Duration,
    _in_flight: Arc<()>,
) {
    sleep(delay).await;
    request.elapsed = cluster.clock.elapsed();
    let attempt = |state: &mut State, calls: &mut _| {
        state.answer(link, &call, calls)?;
        record(state, &call, request.clone());
        Some(())
    };
    with_webhooks(&cluster, attempt).await;
}

/// Repeats `attempt` until it has the answers of all the admission webhooks that it needs.
async fn with_webhooks<T>(
    cluster: &FakeCluster,
    mut attempt: impl FnMut(&mut State, &mut Option<WebhookCalls>) -> Option<T>,
) -> T {
    let mut calls = None;
    loop {
        if let Some(outcome) = cluster.transact(|state| attempt(state, &mut calls)) {
            return outcome;
        }
        if let Some(calls) = &mut calls
            && let Some(question) = calls.question.take()
        {
            let answer = call_webhook(cluster, &question).await;
            calls.answer(question, answer);
        }
    }
}

async fn call_webhook(cluster: &FakeCluster, question: &Question) -> Result<Value, String> {
    let (replica, _in_flight) = {
        let mut state = cluster.lock();
        let serving = state.reachable(&question.configuration);
        (
            state.replicas.choose(&serving).unwrap_or_default(),
            state.delayed.clone(),
        )
    };
    let review = replica
        .upgrade()
        .ok_or("no endpoints available")?
        .review
        .clone();
    let reply = review(
        question.path.clone(),
        question.review.to_string().into_bytes(),
    );
    let reply = timeout(Duration::from_secs(question.timeout_seconds), reply).await;
    let reply = reply.map_err(|_| "context deadline exceeded")??;
    if replica.strong_count() == 0 {
        return Err("connection reset by peer".into());
    }
    serde_json::from_str(&reply).map_err(|error| error.to_string())
}

/// Starts the request's log entry, with the fault that it is to meet.
fn choose_fault(cluster: &FakeCluster, link: usize, call: &Call) -> Request {
    let state = cluster.lock();
    let link = &state.links[link];
    let mut request = Request::new(&link.name, call, cluster.clock.elapsed());
    let is_partitioned = link.faults.partitioned;
    let mut interceptors = Vec::from_iter(state.guard.clone());
    if !is_partitioned {
        interceptors.extend_from_slice(&link.faults.interceptors);
    }
    // An interceptor may use the cluster, so it runs without the lock.
    drop(state);
    request.fault = interceptors
        .iter()
        .find_map(|choose| choose.lock()(&request));
    if is_partitioned {
        request.fault = Some(Fault::Unreachable);
    }
    request
}

#[derive(Clone, Copy, PartialEq)]
enum Admission {
    Served,
    Rejected,
}

/// Holds one of the link's seats for as long as a request takes, if it has a limit.
async fn take_seat(cluster: &FakeCluster, link: usize, request: &mut Request) -> Admission {
    let (seat, _in_flight) = {
        let mut state = cluster.lock();
        let reaches_server = !matches!(request.fault, Some(Fault::Unreachable | Fault::Hang));
        let seat = match &mut state.links[link].faults.seats {
            Some(seats) if reaches_server => seats.take(),
            _ => return Admission::Served,
        };
        // A leader renews its lease for ever.
        let in_flight = counts_as_activity(&request.resource).then(|| state.delayed.clone());
        (seat, in_flight)
    };
    let Some(seat) = seat else {
        request.fault = None;
        return Admission::Rejected;
    };
    pause(seat.service_time).await;
    request.elapsed = cluster.clock.elapsed();
    Admission::Served
}

struct Handled {
    /// The fault that the request met in the end.
    fault: Option<Fault>,
    /// `None` if no reply reaches the client.
    reply: Option<Reply>,
}

/// Lets the server act as far as the fault allows, and logs the request. `None` if a webhook must
/// answer first.
fn handle(
    state: &mut State,
    link: usize,
    call: &Call,
    mut request: Request,
    admission: Admission,
    calls: &mut Option<WebhookCalls>,
) -> Option<Handled> {
    // A partition can have begun during the delay, or in an interceptor.
    if state.links[link].faults.partitioned {
        request.fault = Some(Fault::Unreachable);
    }
    let fault = request.fault;
    if matches!(fault, Some(Fault::LoseReply | Fault::ActThenStatus(_))) {
        // The server acts, but its reply is lost, so nobody would read or close a watch.
        let lost = state.answer(link, call, calls)?;
        if let Content::Watch(id) = lost.content {
            state.watches.close(id);
        }
    }
    let failure = |code| injected(code, &state.server, call);
    let reply = match fault {
        Some(Fault::Unreachable | Fault::Hang | Fault::LoseReply) => None,
        Some(Fault::WatchError(code)) if call.verb == Verb::Watch => {
            Some(Reply::in_stream(&failure(code)))
        }
        Some(
            Fault::Status(code)
            | Fault::WatchError(code)
            | Fault::ActThenStatus(code)
            | Fault::StatusThenAct(code, _),
        ) => Some(failure(code).into()),
        Some(Fault::RetryAfter(code, wait)) => {
            let seconds = wait.as_secs_f64().ceil() as u32;
            Some(failure(code).detail("retryAfterSeconds", seconds).into())
        }
        None if admission == Admission::Rejected => Some(Reply::too_many_requests()),
        None
        | Some(Fault::Delay(_) | Fault::CutBody(_) | Fault::StallBody(_) | Fault::EndBody(_)) => {
            Some(state.answer(link, call, calls)?)
        }
    };
    if let Some(reply) = &reply {
        request.code = Some(reply.code);
        if counts_as_activity(&request.resource) {
            state.expect_return(reply);
        } else if fault.is_none() && admission == Admission::Rejected {
            state.expect_election_hold();
        }
    }
    record(state, call, request);
    let reply = reply.map(|reply| reply.in_format(&state.server, call));
    Some(Handled { fault, reply })
}

fn record(state: &mut State, call: &Call, mut request: Request) {
    if let Some(change) = state.server.storage.fresh().first() {
        request.changed = true;
        // The name of a new object is not in the path, and may be generated.
        if call.verb == Verb::Create {
            request.name = change.after.name().into();
        }
    }
    state.record(request);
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
struct WatchGuard {
    cluster: FakeCluster,
    id: WatchId,
}

impl Drop for WatchGuard {
    fn drop(&mut self) {
        self.cluster.lock().watches.close(self.id);
    }
}

fn watch_body(watch: WatchGuard) -> ReplyBody {
    ReplyBody::new(stream::unfold(Some(watch), |watch| async move {
        let watch = watch?;
        loop {
            let step = watch.cluster.lock().step_watch(watch.id);
            match step {
                Step::Send(bytes) => return Some((Ok(bytes), Some(watch))),
                Step::Wait { until, wake } => {
                    // Whichever comes first, the next step tells what to do.
                    let _ = timeout_at(until, wake.notified()).await;
                }
                Step::End => return None,
                Step::Break => return Some((break_connection().await, None)),
                Step::Hang => pending().await,
            }
        }
    }))
}
