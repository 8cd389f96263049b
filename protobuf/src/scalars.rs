//! Writes single values as Go's JSON has them.

use std::{borrow::Cow, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{
    SignedDuration, Timestamp,
    civil::{self, DateTime},
};

use crate::{
    error::Error::{self, Malformed},
    fields::Fields,
};

pub(crate) const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// The start of the year 1, which is Go's zero time.
pub(crate) const ZERO_SECOND: i64 = -62_135_596_800;
/// The end of the year 9999.
const LAST_SECOND: i64 = 253_402_300_799;

/// Where JSON goes. Every method does nothing by default, which is how a message is only checked.
pub(crate) trait Sink {
    fn raw(&mut self, _json: &[u8]) {}
    /// Ends a list or an object, in place of the comma after its last element.
    fn close(&mut self, _bracket: u8) {}
    fn integer(&mut self, _value: i64) {}
    fn text(&mut self, _bytes: &[u8]) {}
    fn base64(&mut self, _bytes: &[u8]) {}
    fn time(&mut self, _time: Time, _digits: usize) {}
}

pub(crate) struct Discard;

impl Sink for Discard {}

// Writing to a `Vec` cannot fail.
impl Sink for Vec<u8> {
    #[inline]
    fn raw(&mut self, json: &[u8]) {
        self.extend_from_slice(json);
    }

    fn close(&mut self, bracket: u8) {
        self.pop_if(|last| *last == b',');
        self.push(bracket);
    }

    fn integer(&mut self, value: i64) {
        let _ = serde_json::to_writer(self, &value);
    }

    fn text(&mut self, bytes: &[u8]) {
        let _ = serde_json::to_writer(self, &*lossy(bytes));
    }

    fn base64(&mut self, bytes: &[u8]) {
        self.push(b'"');
        self.extend_from_slice(BASE64_STANDARD.encode(bytes).as_bytes());
        self.push(b'"');
    }

    fn time(&mut self, time: Time, digits: usize) {
        let utc = EPOCH.saturating_add(SignedDuration::new(time.seconds, time.nanos));
        let _ = write!(self, "\"{utc:.digits$}Z\"");
    }
}

/// Go replaces each byte that is not UTF-8, where Rust replaces each broken sequence.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text.into()
}

/// An instant in the years 1 to 9999.
#[derive(Clone, Copy)]
pub(crate) struct Time {
    seconds: i64,
    nanos: i32,
}

impl Time {
    /// `None` for the zero time.
    pub(crate) fn read(message: &[u8]) -> Result<Option<Self>, Error> {
        let mut fields = Fields::new(message)?;
        let seconds = fields.varint(1)? as i64;
        let nanos = fields.varint(2)?;
        if !(ZERO_SECOND..=LAST_SECOND).contains(&seconds) || nanos >= 1_000_000_000 {
            return Err(Malformed);
        }
        let is_zero = message.is_empty() || (seconds, nanos) == (ZERO_SECOND, 0);
        let nanos = nanos as i32;
        Ok((!is_zero).then_some(Self { seconds, nanos }))
    }

    /// `k8s_openapi` holds a time as a [`Timestamp`], whose range ends a day early.
    pub(crate) fn is_timestamp(self) -> bool {
        self.seconds < Timestamp::MAX.as_second()
    }
}
