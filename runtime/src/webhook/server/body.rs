//! Reads the body of a request, within limits of size and time.

use std::time::Duration;

use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout_at},
};

use crate::webhook::denial::Denial;

/// As in controller-runtime: two objects of the largest size, and the envelope.
const LARGEST: usize = 7 << 20;
/// A conversion can hold a whole list.
const LARGEST_CONVERSION: usize = 128 << 20;
/// A larger body needs one of a few permits, which bounds the memory of many connections.
const SMALL: usize = 256 << 10;
/// What is kept of a body that is refused. The uid comes early.
const START: usize = 4 << 10;
const DEADLINE: Duration = Duration::from_secs(5);
/// How long a body that is too large may pause.
const STALL: Duration = Duration::from_millis(500);

pub(super) const LARGE_BODIES: usize = 16;

pub(super) struct Read<'a> {
    pub(super) bytes: Vec<u8>,
    /// Set if `bytes` are only the start.
    pub(super) refusal: Option<Denial>,
    _permit: Option<SemaphorePermit<'a>>,
}

/// A body that is too large is still read to its end. Otherwise the API server could see a broken
/// connection and not the denial, and a webhook whose failures are ignored would admit the write.
pub(super) async fn read(mut body: Incoming, is_conversion: bool, large: &Semaphore) -> Read<'_> {
    let limit = if is_conversion {
        LARGEST_CONVERSION
    } else {
        LARGEST
    };
    let deadline = Instant::now() + DEADLINE;
    let mut is_too_large = body.size_hint().lower() > limit as u64;
    let mut bytes = Vec::new();
    let mut permit = None;
    let is_whole = loop {
        let until = if is_too_large {
            deadline.min(Instant::now() + STALL)
        } else {
            deadline
        };
        let data = match timeout_at(until, body.frame()).await {
            Ok(None) => break true,
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(Some(Err(_))) | Err(_) => break false,
        };
        is_too_large |= bytes.len() + data.len() > limit;
        if !is_too_large && permit.is_none() && bytes.len() + data.len() > SMALL {
            match timeout_at(deadline, large.acquire()).await {
                Ok(Ok(acquired)) => permit = Some(acquired),
                _ => break false,
            }
        }
        bytes.extend_from_slice(&data);
        if is_too_large {
            bytes.truncate(START);
            bytes.shrink_to_fit();
            permit = None;
        }
        if Instant::now() >= deadline {
            break false;
        }
    };
    let refusal = if is_too_large {
        Some(Denial::with_code(
            413,
            format!("the request is larger than {} MiB", limit >> 20),
        ))
    } else {
        (!is_whole).then(|| {
            Denial::with_code(
                400,
                format!("the request did not arrive whole in {DEADLINE:?}"),
            )
        })
    };
    Read {
        bytes,
        refusal,
        _permit: permit,
    }
}
