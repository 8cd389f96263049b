//! Cuts a byte stream into objects without parsing them. Memory is bounded by the size limit of one
//! object.

use std::ops::Range;

use bytes::{Buf, Bytes};
use serde::{Deserialize, de::IgnoredAny};

use crate::cluster::wire::{
    error::FrameError,
    frame::{Framer, ListEnd, ListFramer, Partial, WatchFramer},
};

/// A watch: one event a line.
pub(crate) struct Lines(Partial);

impl Lines {
    pub(crate) fn new(limit: usize) -> Self {
        Self(Partial::new(limit))
    }
}

impl WatchFramer for Lines {
    fn is_between_frames(&self) -> bool {
        self.0.bytes.trim_ascii().is_empty()
    }
}

impl Framer for Lines {
    fn next(&mut self, chunk: &mut Bytes) -> Result<Option<Bytes>, FrameError> {
        loop {
            let end = memchr::memchr(b'\n', chunk).map(|at| at + 1);
            match self.0.take(chunk, end)? {
                Some(line) if line.trim_ascii().is_empty() => {}
                line => return Ok(line),
            }
        }
    }
}

/// Follows the nesting of JSON text.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    /// The last chunk ended with a backslash inside a string.
    escaped: bool,
}

impl Nesting {
    /// The length of `bytes` up to and including the first bracket for which `stop` holds. `stop`
    /// gets the bracket, and the depth after it.
    fn scan(&mut self, bytes: &[u8], stop: impl Fn(u8, usize) -> bool) -> Option<usize> {
        let mut at = 0;
        if self.escaped && !bytes.is_empty() {
            self.escaped = false;
            at = 1;
        }
        loop {
            while self.in_string {
                // Most strings are short, so a plain loop beats a call to `memchr`.
                let rest = bytes.get(at..)?;
                at += rest
                    .iter()
                    .position(|&byte| byte == b'"' || byte == b'\\')?
                    + 1;
                if bytes[at - 1] == b'"' {
                    self.in_string = false;
                } else {
                    // Skips the byte after the backslash, which may be in the next chunk.
                    self.escaped = at == bytes.len();
                    at += 1;
                }
            }
            let byte = *bytes.get(at)?;
            at += 1;
            match byte {
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {
                    self.in_string = byte == b'"';
                    continue;
                }
            }
            if stop(byte, self.depth) {
                return Some(at);
            }
        }
    }
}

/// Where the value of `metadata.managedFields` is in an object, if it is spelled as an API server
/// spells it.
pub(super) fn find_managed_fields(object: &[u8]) -> Option<Range<usize>> {
    let mut nesting = Nesting::default();
    let mut at = 0;
    let mut advance = |stop: fn(u8, usize) -> bool| {
        at += nesting.scan(&object[at..], stop)?;
        Some(at)
    };
    loop {
        let inside_member = advance(|byte, depth| byte == b'{' && depth == 2)?;
        if object[..inside_member].ends_with(b",\"metadata\":{") {
            break;
        }
    }
    loop {
        // Stops in each list of the metadata, and at its end.
        let start = advance(|byte, depth| (byte == b'[' && depth == 3) || depth < 2)?;
        if object[..start].ends_with(b",\"managedFields\":[") {
            let end = advance(|_, depth| depth == 2)?;
            return Some(start - 1..end);
        }
        if object[start - 1] != b'[' {
            return None;
        }
    }
}

enum Place {
    Outside,
    BetweenItems,
    InItem,
}

/// A list: the elements of `items`. The rest is kept, because the `resourceVersion` can come before
/// or after them.
pub(crate) struct Items {
    place: Place,
    nesting: Nesting,
    item: Partial,
    envelope: Partial,
}

impl Items {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            place: Place::Outside,
            nesting: Nesting::default(),
            item: Partial::new(limit),
            envelope: Partial::new(1 << 20),
        }
    }

    /// The list with no items in it.
    fn envelope(&self) -> &[u8] {
        &self.envelope.bytes
    }

    fn at_items(&self) -> bool {
        let before = self
            .envelope()
            .strip_suffix(b"[")
            .and_then(|text| text.trim_ascii_end().strip_suffix(b":"));
        before.is_some_and(|text| text.trim_ascii_end().ends_with(b"\"items\""))
    }
}

impl Framer for Items {
    fn next(&mut self, chunk: &mut Bytes) -> Result<Option<Bytes>, FrameError> {
        while let Some(&byte) = chunk.first() {
            match self.place {
                Place::Outside => {
                    let array = self
                        .nesting
                        .scan(chunk, |byte, depth| byte == b'[' && depth == 2);
                    let piece = chunk.split_to(array.unwrap_or(chunk.len()));
                    self.envelope
                        .push(&piece)
                        .map_err(|_| FrameError::Malformed)?;
                    if array.is_some() && self.at_items() {
                        self.place = Place::BetweenItems;
                    }
                }
                Place::BetweenItems => match byte {
                    b'{' => self.place = Place::InItem,
                    b']' => self.place = Place::Outside,
                    b',' | b' ' | b'\n' | b'\r' | b'\t' => chunk.advance(1),
                    _ => return Err(FrameError::Malformed),
                },
                Place::InItem => {
                    let end = self.nesting.scan(chunk, |_, depth| depth == 2);
                    if let Some(item) = self.item.take(chunk, end)? {
                        self.place = Place::BetweenItems;
                        return Ok(Some(item));
                    }
                }
            }
        }
        Ok(None)
    }
}

impl ListFramer for Items {
    fn end(&self) -> Result<ListEnd, FrameError> {
        #[derive(Deserialize)]
        struct List {
            #[serde(default)]
            metadata: kube::core::ListMeta,
            /// Required, so that a mangled key cannot pass for an empty list.
            #[serde(rename = "items", deserialize_with = "Option::deserialize")]
            _items: Option<[IgnoredAny; 0]>,
        }
        let list = serde_json::from_slice::<List>(self.envelope());
        let metadata = list.map_err(|_| FrameError::Malformed)?.metadata;
        ListEnd::new(
            &metadata.resource_version.unwrap_or_default(),
            &metadata.continue_.unwrap_or_default(),
        )
    }
}
