//! Cuts a byte stream into messages without parsing them. Memory is bounded by the size limit of one
//! object, and a larger one is refused by its stated length.

use bytes::{Buf, Bytes};
use trimtab_protobuf::{Error::Malformed, Kind, ListMeta, MAGIC, TypeMeta, read_varint};

use crate::cluster::wire::{
    error::FrameError,
    frame::{Framer, ListEnd, ListFramer, Partial, WatchFramer},
};

/// The most bytes of a list's type or metadata.
const LARGEST_METADATA: usize = 1 << 20;
/// A tag and a length.
const LONGEST_HEADER: usize = 11;

// The tags of fields 1 to 3, when they have a length.
const FIRST: u64 = 0x0a;
const SECOND: u64 = 0x12;
const THIRD: u64 = 0x1a;

/// Gathers pieces whose length is known.
struct Pieces(Partial);

impl Pieces {
    fn new() -> Self {
        Self(Partial::new(usize::MAX))
    }

    /// `None` if `chunk` ends before the piece does.
    fn take(&mut self, chunk: &mut Bytes, length: usize) -> Result<Option<Bytes>, FrameError> {
        let missing = length - self.0.bytes.len();
        self.0
            .take(chunk, (missing <= chunk.len()).then_some(missing))
    }
}

/// A watch: each event follows its length, in four bytes.
pub(crate) struct Events {
    pieces: Pieces,
    /// That of the event that is being read.
    length: Option<usize>,
    limit: usize,
}

impl Events {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            pieces: Pieces::new(),
            length: None,
            limit,
        }
    }
}

impl Framer for Events {
    fn next(&mut self, chunk: &mut Bytes) -> Result<Option<Bytes>, FrameError> {
        let length = match self.length {
            Some(length) => length,
            None => match self.pieces.take(chunk, 4)? {
                Some(mut prefix) => prefix.get_u32() as usize,
                None => return Ok(None),
            },
        };
        // Text where a length should be reads as at least 512 MiB, and no server sends that.
        if length >= 1 << 29 {
            return Err(Malformed.into());
        }
        if length > self.limit {
            return Err(FrameError::TooLarge);
        }
        let event = self.pieces.take(chunk, length)?;
        self.length = event.is_none().then_some(length);
        Ok(event)
    }
}

impl WatchFramer for Events {
    fn is_between_frames(&self) -> bool {
        self.length.is_none() && self.pieces.0.bytes.is_empty()
    }
}

/// What comes next in a list's body.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Magic,
    Types,
    /// The header of the field that holds the list.
    List,
    /// The list's metadata or one of its items.
    Member,
    /// The rest of the envelope, which says nothing.
    Trailer,
}

/// The start of a field.
#[derive(Clone, Copy)]
struct Header {
    tag: u64,
    length: usize,
    /// How many bytes it took itself.
    size: usize,
}

/// A list: one message in an envelope, whose items are handed over as they arrive.
pub(crate) struct Items {
    kind: &'static Kind,
    limit: usize,
    part: Part,
    pieces: Pieces,
    header_bytes: Vec<u8>,
    /// That of the field that is being read.
    header: Option<Header>,
    /// How many bytes of the list follow the members that have been read.
    unread: usize,
    /// How many bytes have come after the list.
    trailer: usize,
    metadata: Vec<u8>,
}

impl Items {
    pub(crate) fn new(kind: &'static Kind, limit: usize) -> Self {
        Self {
            kind,
            limit,
            part: Part::Magic,
            pieces: Pieces::new(),
            header_bytes: Vec::new(),
            header: None,
            unread: 0,
            trailer: 0,
            metadata: Vec::new(),
        }
    }

    fn read_header(&mut self, chunk: &mut Bytes) -> Result<Option<Header>, FrameError> {
        while let Ok(byte) = chunk.try_get_u8() {
            self.header_bytes.push(byte);
            let size = self.header_bytes.len();
            let mut input = &self.header_bytes[..];
            if let Some(tag) = read_varint(&mut input)
                && let Some(length) = read_varint(&mut input)
            {
                self.header_bytes.clear();
                let length = usize::try_from(length).map_err(|_| Malformed)?;
                return Ok(Some(Header { tag, length, size }));
            }
            if size == LONGEST_HEADER {
                return Err(Malformed.into());
            }
        }
        Ok(None)
    }

    /// Refuses a field that does not belong here, before any of it is kept.
    fn check(&self, header: Header) -> Result<(), FrameError> {
        let fits = header.length.saturating_add(header.size) <= self.unread;
        match (self.part, header.tag) {
            (Part::Types, FIRST) if header.length <= LARGEST_METADATA => Ok(()),
            (Part::List, SECOND) => Ok(()),
            (Part::Member, FIRST) if fits && header.length <= LARGEST_METADATA => Ok(()),
            (Part::Member, SECOND) if fits && header.length <= self.limit => Ok(()),
            (Part::Member, SECOND) if fits => Err(FrameError::TooLarge),
            _ => Err(Malformed.into()),
        }
    }

    fn expect_members(&mut self, unread: usize) {
        self.unread = unread;
        self.part = match unread {
            0 => Part::Trailer,
            _ => Part::Member,
        };
    }

    /// Reads on in the current field. Returns it once it is whole, if it is an item.
    fn read_field(&mut self, chunk: &mut Bytes) -> Result<Option<Bytes>, FrameError> {
        if self.header.is_none() {
            self.header = self.read_header(chunk)?;
        }
        let Some(header) = self.header else {
            return Ok(None);
        };
        self.check(header)?;
        if self.part == Part::List {
            self.header = None;
            self.expect_members(header.length);
            return Ok(None);
        }
        let Some(field) = self.pieces.take(chunk, header.length)? else {
            return Ok(None);
        };
        self.header = None;
        if self.part == Part::Types {
            if !TypeMeta::read(&field)?.is_list_of(self.kind) {
                return Err(Malformed.into());
            }
            self.part = Part::List;
            return Ok(None);
        }
        self.expect_members(self.unread - header.size - header.length);
        if header.tag == FIRST {
            // A copy, which does not keep the whole chunk alive.
            self.metadata = field.to_vec();
            return Ok(None);
        }
        Ok(Some(field))
    }
}

impl Framer for Items {
    fn next(&mut self, chunk: &mut Bytes) -> Result<Option<Bytes>, FrameError> {
        while !chunk.is_empty() {
            match self.part {
                Part::Magic => match self.pieces.take(chunk, MAGIC.len())? {
                    Some(magic) if magic == MAGIC => self.part = Part::Types,
                    Some(_) => return Err(Malformed.into()),
                    None => {}
                },
                Part::Trailer if self.trailer == 0 && u64::from(chunk[0]) != THIRD => {
                    return Err(Malformed.into());
                }
                Part::Trailer => {
                    // It is counted, so that a body cannot go on for ever.
                    self.trailer += chunk.len();
                    chunk.clear();
                    if self.trailer > LARGEST_METADATA {
                        return Err(Malformed.into());
                    }
                }
                Part::Types | Part::List | Part::Member => {
                    if let Some(item) = self.read_field(chunk)? {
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
        // A body that was cut short says nothing against the format.
        if self.part != Part::Trailer {
            return Err(FrameError::Malformed);
        }
        let metadata = ListMeta::read(&self.metadata)?;
        ListEnd::new(metadata.resource_version, metadata.continue_token)
    }
}
