//! What can go wrong with one request.

use std::time::Duration;

use super::{base::Failure, server::Server, wire::Call};

/// What happens to one request. [`Link::intercept`](crate::Link::intercept) chooses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The server does nothing, and answers with a failure `Status` of this code. A 409 is an
    /// optimistic-lock conflict.
    Status(u16),
    /// The same, with a `Retry-After` of this long, rounded up to whole seconds.
    RetryAfter(u16, Duration),
    /// A watch is accepted, sends an `ERROR` event with this code, and ends. Other requests get
    /// [`Fault::Status`].
    WatchError(u16),
    /// The connection is refused. This is what requests meet during a partition.
    Unreachable,
    /// The server does nothing, and never answers.
    Hang,
    /// The request arrives this much later, unless the client has dropped it by then.
    Delay(Duration),
    /// The server acts, and the connection breaks before the reply.
    LoseReply,
    /// The server acts, and then answers with a failure `Status` of this code.
    ActThenStatus(u16),
    /// The server answers with a failure `Status` of this code, and carries out a write this much
    /// later, as after a timeout. The log has the request twice: answered, and then carried out.
    StatusThenAct(u16, Duration),
    /// The server acts, and the connection breaks after this many bytes of the body.
    CutBody(usize),
    /// The server acts, and sends nothing more after this many bytes of the body.
    StallBody(usize),
    /// The server acts, and the body ends as if complete after this many bytes.
    EndBody(usize),
}

/// An injected failure, in the words of a real server where clients depend on them.
pub(super) fn injected(code: u16, server: &Server, call: &Call) -> Failure {
    let Call {
        plural,
        group,
        name,
        ..
    } = call;
    let verb = call.verb.name();
    match (code, server.find(group, &call.version, plural)) {
        (401, _) => Failure::new(code, "Unauthorized"),
        (403, Some(kind)) => {
            let why =
                format!("User \"test\" cannot {verb} resource {plural:?} in API group {group:?}");
            Failure::forbidden(kind.resource(), name, why)
        }
        (404, Some(kind)) if !name.is_empty() => Failure::not_found(kind.resource(), name),
        (404, _) => Failure::no_such_path(),
        (409, Some(kind)) => Failure::modified(kind.resource(), name),
        (410, _) => Failure::new(code, "too old resource version"),
        _ => Failure::new(code, format!("injected fault: cannot {verb} {plural}")),
    }
}
