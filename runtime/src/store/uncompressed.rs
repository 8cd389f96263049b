//! Stands in for the compressor in a build without zstd.

use std::borrow::Cow;

pub(super) struct Compressor;

impl Compressor {
    pub(super) fn sparing() -> Self {
        Self
    }

    pub(super) fn compress(&self, bytes: &[u8]) -> Box<[u8]> {
        self.leave_uncompressed(bytes)
    }

    pub(super) fn leave_uncompressed(&self, bytes: &[u8]) -> Box<[u8]> {
        bytes.into()
    }

    pub(super) fn decompress<'a>(&self, value: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        Some(value.into())
    }
}
