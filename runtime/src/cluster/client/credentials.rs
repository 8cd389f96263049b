//! Tells when credentials have stopped working.

use std::time::Duration;

use http::{Response, StatusCode};
use kube::client::{AuthError, Body};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::chain;

/// Twice the time after which `kube` reads a token file again.
const LASTING: Duration = Duration::from_secs(120);
/// Refusals that are further apart are separate events. An informer that is refused tries again
/// well within this.
const LONGEST_GAP: Duration = Duration::from_secs(90);

/// Whether a request failed for its credentials: the server refused them, or a plugin gave none.
pub(super) fn are_refused(result: &kube::Result<Response<Body>>) -> bool {
    match result {
        Ok(response) => response.status() == StatusCode::UNAUTHORIZED,
        Err(error) => chain(error).any(|link| link.is::<AuthError>() || is_certificate_alert(link)),
    }
}

/// The API server answers a bad client certificate with a 401, but a gateway in front of it ends
/// the handshake. That error's type is private to whichever TLS library the program has chosen.
fn is_certificate_alert(error: &dyn std::error::Error) -> bool {
    let text = error.to_string().to_lowercase();
    text.split_once("alert")
        .is_some_and(|(_, alert)| alert.contains("certificate"))
}

/// For how long every request has failed for its credentials.
///
/// The election is counted apart, because its credentials are loaded apart. Nothing else is locked
/// while one of its locks is.
#[derive(Default)]
pub(crate) struct Refusals {
    election: Mutex<Option<Streak>>,
    others: Mutex<Option<Streak>>,
}

/// Refusals with no other result between them.
#[derive(Clone, Copy)]
struct Streak {
    first: Instant,
    last: Instant,
}

impl Streak {
    fn goes_on(&self) -> bool {
        self.last.elapsed() <= LONGEST_GAP
    }
}

impl Refusals {
    pub(super) fn record(&self, for_election: bool, result: &kube::Result<Response<Body>>) {
        let streak = if for_election {
            &self.election
        } else {
            &self.others
        };
        if !are_refused(result) {
            *streak.lock() = None;
            return;
        }
        let mut streak = streak.lock();
        let last = Instant::now();
        let first = streak.filter(Streak::goes_on).map_or(last, |it| it.first);
        *streak = Some(Streak { first, last });
    }

    /// Set once only a restart can be expected to bring credentials that work.
    pub(crate) fn problem(&self) -> Option<String> {
        let election = *self.election.lock();
        let others = *self.others.lock();
        let streaks = [election, others].into_iter().flatten();
        let lengths = streaks.filter(Streak::goes_on).map(|it| it.last - it.first);
        let seconds = lengths.max().filter(|length| *length >= LASTING)?.as_secs();
        Some(format!(
            "the API server has accepted no credentials for {seconds}s"
        ))
    }
}
