//! From the path of a request to its handler, with the metrics that controller-runtime has.

use std::{collections::BTreeMap, time::Duration};

use http::StatusCode;
use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge, Registry};
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    conversion::{self, Conversions},
    denial::Denial,
    review::{self, Ending, Reviewer},
};
use crate::{error::Result, metrics::Group};

pub(super) const CONVERT_PATH: &str = "/convert";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT_SECONDS: u64 = 30;

pub(super) enum Target {
    Admission(Reviewer),
    Conversion(Conversions),
}

/// The body of a request, as far as it could be read.
pub(super) enum Body<'a> {
    Whole(&'a [u8]),
    /// With its start, and the reason.
    Cut(&'a [u8], Denial),
}

pub(super) struct Reply {
    pub(super) code: StatusCode,
    /// JSON with a 200, and text otherwise.
    pub(super) body: String,
}

pub(super) struct Route {
    path: String,
    target: Target,
    requests: IntCounterVec,
    latency: Histogram,
    in_flight: IntGauge,
    panics: IntCounter,
    denials: IntCounter,
}

#[derive(Default)]
pub(super) struct Router(BTreeMap<String, Route>);

impl Router {
    pub(super) fn add(&mut self, path: &str, target: Target, registry: &Registry) -> Result<()> {
        let mut group = Group::new(&[("webhook", path)]);
        let route = Route {
            path: path.to_owned(),
            target,
            requests: group.counter_vec(
                "controller_runtime_webhook_requests_total",
                "Requests, by HTTP code.",
                &["code"],
            ),
            latency: group.histogram(
                "controller_runtime_webhook_latency_seconds",
                "How long a request took.",
                prometheus::DEFAULT_BUCKETS,
            ),
            in_flight: group.gauge(
                "controller_runtime_webhook_requests_in_flight",
                "Requests that are being served.",
            ),
            panics: group.counter(
                "controller_runtime_webhook_panics_total",
                "Handlers that panicked.",
            ),
            denials: group.counter(
                "trimtab_webhook_denials_total",
                "Writes refused and conversions failed.",
            ),
        };
        route.requests.with_label_values(&["200"]);
        group.register(registry, "a webhook of this path", || {})?;
        self.0.insert(path.to_owned(), route);
        Ok(())
    }

    pub(super) fn find(&self, path: &str) -> Option<&Route> {
        self.0.get(path)
    }
}

/// A request can be dropped at any `await`.
struct InFlight<'a>(&'a IntGauge);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl Route {
    /// `begun` is when the head of the request arrived.
    pub(super) async fn answer(&self, query: &str, body: Body<'_>, begun: Instant) -> Reply {
        self.in_flight.inc();
        let _in_flight = InFlight(&self.in_flight);
        let span = tracing::info_span!("webhook", path = self.path);
        let reply = match body {
            Body::Whole(bytes) => {
                let patience = patience(query).saturating_sub(begun.elapsed());
                match self.review(bytes, patience).instrument(span).await {
                    Some(review) => Reply {
                        code: StatusCode::OK,
                        body: review.to_string(),
                    },
                    None => self.refuse(bytes, &Denial::with_code(400, "the request is malformed")),
                }
            }
            Body::Cut(start, denial) => self.refuse(start, &denial),
        };
        self.requests
            .with_label_values(&[reply.code.as_str()])
            .inc();
        self.latency.observe(begun.elapsed().as_secs_f64());
        reply
    }

    async fn review(&self, body: &[u8], patience: Duration) -> Option<Value> {
        let body = str::from_utf8(body).ok()?;
        let (review, ending) = match &self.target {
            Target::Admission(reviewer) => reviewer.answer(body, patience).await?,
            Target::Conversion(conversions) => match conversions.answer(body)? {
                (review, true) => (review, Ending::Admitted),
                (review, false) => (review, Ending::Denied),
            },
        };
        if ending == Ending::Panicked {
            self.panics.inc();
        }
        if ending != Ending::Admitted {
            self.denials.inc();
        }
        Some(review)
    }

    /// The server takes anything but a review with its uid for a failed call, which it may ignore.
    fn refuse(&self, start: &[u8], denial: &Denial) -> Reply {
        self.denials.inc();
        let Some(uid) = uid_in(start) else {
            return Reply {
                code: StatusCode::from_u16(denial.code).unwrap_or(StatusCode::BAD_REQUEST),
                body: format!("{}\n", denial.message),
            };
        };
        let review = match self.target {
            Target::Admission(_) => review::refusal(&uid, denial),
            Target::Conversion(_) => conversion::refusal(&uid, &denial.message),
        };
        Reply {
            code: StatusCode::OK,
            body: review.to_string(),
        }
    }
}

/// A little less than the server waits, so that it hears of a timeout as a denial.
fn patience(query: &str) -> Duration {
    let mut parameters = form_urlencoded::parse(query.as_bytes());
    let given = parameters.find(|(name, _)| name == "timeout");
    let seconds = given.and_then(|(_, value)| value.strip_suffix('s')?.parse::<u64>().ok());
    let timeout = seconds.map_or(DEFAULT_TIMEOUT, |seconds| {
        Duration::from_secs(seconds.min(LONGEST_TIMEOUT_SECONDS))
    });
    // The server rounds up to whole seconds.
    timeout
        .saturating_sub(Duration::from_secs(1))
        .max(timeout / 2)
}

/// The first uid after `"request"` is the request's own, as a server writes it.
fn uid_in(start: &[u8]) -> Option<String> {
    let after = |bytes: &[u8], word: &[u8]| Some(memchr::memmem::find(bytes, word)? + word.len());
    let request = &start[after(start, br#""request""#)?..];
    let rest = request[after(request, br#""uid""#)?..]
        .trim_ascii_start()
        .strip_prefix(b":")?;
    let uid: String = serde_json::Deserializer::from_slice(rest)
        .into_iter()
        .next()?
        .ok()?;
    Some(uid)
}
