//! Reads the body of a list or a watch frame by frame, with a deadline on every wait.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::{Instant, sleep, timeout};

use super::{codecs::Frame, error::ReadError, formats::Format, frame::Framer};
use crate::cluster::client::redact;

/// A healthy watch gets a bookmark every minute.
const SILENCE_DEADLINE: Duration = Duration::from_secs(90);
/// A shorter wait for the next chunk is the network's, and does not show an idle server.
const IDLE: Duration = Duration::from_millis(100);
/// A server sends a streaming list object by object, and waking for each costs more than decoding
/// it. So when two chunks in a row took this long to come, the reader pauses and lets the socket
/// gather more. One alone proves nothing: it may be a large read from a socket that is full.
const SERVER_IS_SLOWER: Duration = Duration::from_micros(30);
const GATHERING: Duration = Duration::from_millis(4);

pub(super) struct FrameReader<F: ?Sized> {
    body: Body,
    format: Format,
    /// What has arrived and is not framed yet.
    chunk: Bytes,
    pub(super) framer: Box<F>,
    /// Set while throughput matters more than latency.
    pub(super) bulk: bool,
    last_chunk_was_slow: bool,
    /// If set, the body counts as silent once the server has been idle for this long in all.
    pub(super) idle_allowance: Option<Duration>,
}

impl<F: Framer + ?Sized> FrameReader<F> {
    pub(super) fn new(body: Body, format: Format, framer: Box<F>) -> Self {
        Self {
            body,
            format,
            chunk: Bytes::new(),
            framer,
            bulk: false,
            last_chunk_was_slow: false,
            idle_allowance: None,
        }
    }

    /// `None` at the end of the body.
    pub(super) async fn next(&mut self) -> Result<Option<Frame>, ReadError> {
        loop {
            if let Some(bytes) = self.framer.next(&mut self.chunk)? {
                let format = self.format;
                return Ok(Some(Frame { format, bytes }));
            }
            let asked = Instant::now();
            let patience = self.idle_allowance.unwrap_or(SILENCE_DEADLINE);
            match timeout(patience, self.body.frame()).await {
                Ok(Some(Ok(frame))) => self.chunk = frame.into_data().unwrap_or_default(),
                Ok(Some(Err(error))) => return Err(ReadError::Transport(redact::describe(&error))),
                Ok(None) => return Ok(None),
                Err(_) => return Err(ReadError::Silent),
            }
            let waited = asked.elapsed();
            if let Some(allowance) = &mut self.idle_allowance
                && waited >= IDLE
            {
                *allowance = allowance.saturating_sub(waited);
            }
            let was_slow = self.bulk && waited > SERVER_IS_SLOWER;
            if was_slow && self.last_chunk_was_slow {
                self.last_chunk_was_slow = false;
                sleep(GATHERING).await;
            } else {
                self.last_chunk_was_slow = was_slow;
            }
        }
    }
}
