//! The faults of one run as data, so that another run can meet only some of them.

use std::{fmt, time::Duration};

use crate::{Fault, Request};

#[derive(Clone, Default)]
pub(super) struct Plan {
    /// In the order in which they began.
    pub(super) steps: Vec<Step>,
    /// How long a manager stayed down, each time that one gave up by itself.
    pub(super) exits: Vec<Duration>,
}

#[derive(Clone)]
pub(super) struct Step {
    /// When it happened. A request's fault waits for its request, and not for this time.
    pub(super) at: Duration,
    pub(super) trouble: Trouble,
    /// How long the manager stayed down, if this crashed it.
    pub(super) downtime: Option<Duration>,
}

#[derive(Clone)]
pub(super) enum Trouble {
    /// `turn` counts the requests for this target that the server acted on before.
    Request {
        target: Target,
        turn: usize,
        mishap: Mishap,
    },
    Disturbance {
        replica: usize,
        disturbance: Disturbance,
    },
    /// The garbage collector takes this long for its next step.
    CollectorLag(Duration),
    /// A call to a service outside the cluster fails. `turn` counts those that succeeded before.
    Outage { service: String, turn: usize },
}

/// What requests have in common that stand for each other in two runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    link: String,
    verb: &'static str,
    path: String,
}

impl Target {
    pub(super) fn of(request: &Request) -> Self {
        let path = request.path.split('?').next().unwrap_or_default();
        Self {
            link: request.link.clone(),
            verb: request.verb,
            path: path.into(),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Mishap {
    pub(super) fault: Fault,
    pub(super) crashes: bool,
}

impl Mishap {
    pub(super) fn reaches_server(self) -> bool {
        !matches!(
            self.fault,
            Fault::Status(_) | Fault::RetryAfter(..) | Fault::Unreachable | Fault::Hang
        )
    }
}

#[derive(Clone)]
pub(super) enum Disturbance {
    Lag(String, Duration),
    EndOfLag,
    Hold(String, Duration),
    Partition(Duration),
    Crash,
    DropWatches,
    CutWatches,
    SilenceWatches,
    ExpireWatches,
    ServerRestart,
}

impl fmt::Display for Disturbance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lag(kind, length) => write!(f, "events of {kind} lag by {length:?}"),
            Self::EndOfLag => f.write_str("events no longer lag"),
            Self::Hold(kind, length) => write!(f, "events of {kind} are held for {length:?}"),
            Self::Partition(length) => write!(
                f,
                "a partition of {length:?}, whose events are compacted away"
            ),
            Self::Crash => f.write_str("the manager crashes"),
            Self::DropWatches => f.write_str("watches are dropped"),
            Self::CutWatches => f.write_str("watches are cut"),
            Self::SilenceWatches => f.write_str("watches go silent"),
            Self::ExpireWatches => f.write_str("watches expire"),
            Self::ServerRestart => f.write_str("the API server restarts"),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}s ", self.at.as_secs_f64())?;
        match &self.trouble {
            Trouble::Request { target, mishap, .. } => {
                let Target { link, verb, path } = target;
                match mishap.crashes {
                    true if mishap.reaches_server() => {
                        write!(f, "{link} crashes just after {verb} {path}")
                    }
                    true => write!(f, "{link} crashes just before {verb} {path}"),
                    false => write!(f, "{link}: {verb} {path} meets {:?}", mishap.fault),
                }
            }
            Trouble::Disturbance {
                replica,
                disturbance,
            } => write!(f, "{}: {disturbance}", link_name(*replica)),
            Trouble::CollectorLag(length) => write!(f, "the garbage collector lags by {length:?}"),
            Trouble::Outage { service, .. } => write!(f, "a call to {service} fails"),
        }
    }
}

pub(super) fn link_name(replica: usize) -> String {
    match replica {
        0 => "controller".into(),
        _ => format!("controller-{}", replica + 1),
    }
}
