//! The wire format: a message is a row of numbered fields.

use crate::error::Error::{self, Malformed};

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;
const LONGEST_VARINT: usize = 10;

#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Varint(u64),
    Delimited(&'a [u8]),
    /// No built-in kind has one, but an unknown field may.
    Fixed,
}

impl<'a> Payload<'a> {
    #[inline]
    pub(crate) fn varint(self) -> Result<u64, Error> {
        match self {
            Self::Varint(value) => Ok(value),
            _ => Err(Malformed),
        }
    }

    #[inline]
    pub(crate) fn bytes(self) -> Result<&'a [u8], Error> {
        match self {
            Self::Delimited(bytes) => Ok(bytes),
            _ => Err(Malformed),
        }
    }
}

/// Reads the fields of one message, whose numbers must not go down.
pub(crate) struct Fields<'a> {
    /// That of the current field, or `END`.
    pub(crate) number: u32,
    payload: Payload<'a>,
    /// The message from the current field on.
    pub(crate) unread: &'a [u8],
    after: &'a [u8],
}

impl<'a> Fields<'a> {
    /// Above the number of any field.
    pub(crate) const END: u32 = u32::MAX;

    #[inline]
    pub(crate) fn new(message: &'a [u8]) -> Result<Self, Error> {
        let mut fields = Self {
            number: 1,
            payload: Payload::Fixed,
            unread: message,
            after: message,
        };
        fields.advance()?;
        Ok(fields)
    }

    /// Gives the current field, and moves on to the next.
    #[inline(always)]
    pub(crate) fn advance(&mut self) -> Result<Payload<'a>, Error> {
        let current = self.payload;
        self.unread = self.after;
        if self.after.is_empty() {
            self.number = Self::END;
            return Ok(current);
        }
        let input = &mut self.after;
        let tag = read_varint(input).ok_or(Malformed)?;
        let number = u32::try_from(tag).map_err(|_| Malformed)? >> 3;
        if number < self.number {
            return Err(Malformed);
        }
        self.number = number;
        self.payload = match tag & 7 {
            VARINT => Payload::Varint(read_varint(input).ok_or(Malformed)?),
            DELIMITED => {
                let length = read_varint(input).ok_or(Malformed)?;
                Payload::Delimited(take(input, length)?)
            }
            FIXED_64 => take(input, 8).map(|_| Payload::Fixed)?,
            FIXED_32 => take(input, 4).map(|_| Payload::Fixed)?,
            _ => return Err(Malformed),
        };
        Ok(current)
    }

    /// Moves up to the first field whose number is `number` or more. Returns whether it passed any.
    #[inline]
    pub(crate) fn skip_to(&mut self, number: u32) -> Result<bool, Error> {
        let has_skipped = self.number < number;
        while self.number < number {
            self.advance()?;
        }
        Ok(has_skipped)
    }

    /// The next field with this number.
    #[inline]
    pub(crate) fn next(&mut self, number: u32) -> Result<Option<Payload<'a>>, Error> {
        self.skip_to(number)?;
        if self.number != number {
            return Ok(None);
        }
        self.advance().map(Some)
    }

    /// Empty if the field is absent.
    #[inline]
    pub(crate) fn bytes(&mut self, number: u32) -> Result<&'a [u8], Error> {
        self.next(number)?.map_or(Ok(&[]), Payload::bytes)
    }

    /// Empty if the field is absent.
    pub(crate) fn text(&mut self, number: u32) -> Result<&'a str, Error> {
        str::from_utf8(self.bytes(number)?).map_err(|_| Malformed)
    }

    /// Zero if the field is absent.
    #[inline]
    pub(crate) fn varint(&mut self, number: u32) -> Result<u64, Error> {
        self.next(number)?.map_or(Ok(0), Payload::varint)
    }
}

#[inline]
fn take<'a>(input: &mut &'a [u8], length: u64) -> Result<&'a [u8], Error> {
    let length = usize::try_from(length).map_err(|_| Malformed)?;
    input.split_off(..length).ok_or(Malformed)
}

/// Takes a varint off the front of `input`. `None` if its first ten bytes hold no whole one.
#[inline(always)]
pub fn read_varint(input: &mut &[u8]) -> Option<u64> {
    // Nearly every tag and length is one byte.
    if let [byte @ ..0x80, rest @ ..] = *input {
        *input = rest;
        return Some((*byte).into());
    }
    read_long_varint(input)
}

fn read_long_varint(input: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for (place, &byte) in input.iter().take(LONGEST_VARINT).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * place);
        if byte < 0x80 {
            *input = &input[place + 1..];
            return Some(value);
        }
    }
    None
}

fn write_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn put_varint(out: &mut Vec<u8>, number: u32, value: i64) {
    write_varint(out, u64::from(number) << 3 | VARINT);
    write_varint(out, value as u64);
}

/// The start of a field whose `length` bytes are written next.
pub(crate) fn put_header(out: &mut Vec<u8>, number: u32, length: usize) {
    write_varint(out, u64::from(number) << 3 | DELIMITED);
    write_varint(out, length as u64);
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, number: u32, bytes: &[u8]) {
    put_header(out, number, bytes.len());
    out.extend_from_slice(bytes);
}

/// A field whose content is what `write` appends.
pub(crate) fn put_message(
    out: &mut Vec<u8>,
    number: u32,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), Error>,
) -> Result<(), Error> {
    let start = out.len();
    write(out)?;
    let end = out.len();
    put_header(out, number, end - start);
    let header = out.len() - end;
    out[start..].rotate_right(header);
    Ok(())
}
