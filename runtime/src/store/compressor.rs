//! Compresses the objects of one store with zstd, and a dictionary that is learned from the first
//! of them.

use std::{borrow::Cow, io, sync::OnceLock};

use parking_lot::Mutex;
use zstd::bulk::{self, Decompressor};

const LEVEL: i32 = 2;
const DICTIONARY_BYTES: usize = 32 * 1024;
/// Learning starts at this many samples, or at this many bytes of them. Only the start of a large
/// object is used.
const SAMPLES: usize = 500;
const SAMPLE_BYTES: usize = 512 * 1024;
const LONGEST_SAMPLE: usize = 16 * 1024;
/// Up to this length, an object's key and entry take about as much memory as its bytes do.
const SHORT: usize = 512;

/// The first byte of a value says what the rest is.
const UNCOMPRESSED: u8 = 0;
const WITHOUT_DICTIONARY: u8 = 1;
const WITH_DICTIONARY: u8 = 2;

/// Idle decompressors.
type Pool = Mutex<Vec<Decompressor<'static>>>;

/// By default it compresses from the first object, however few follow.
///
/// Invariant: `dictionary` is set at most once, under `writer`, and before any value that needs it
/// exists. So every value stays readable for as long as the compressor lives.
///
/// Locks: `writer` is held for a whole compression, and once for the training. A pool is held only
/// to take or return a decompressor, so reads run side by side. No two are held together.
#[derive(Default)]
pub(super) struct Compressor {
    is_sparing: bool,
    writer: Mutex<Writer>,
    dictionary: OnceLock<Vec<u8>>,
    plain_readers: Pool,
    dictionary_readers: Pool,
}

#[derive(Default)]
struct Writer {
    compressor: Option<bulk::Compressor<'static>>,
    /// The samples end to end, and the length of each.
    samples: Vec<u8>,
    sizes: Vec<usize>,
    /// Whether training has been tried. It is not tried again.
    learned: bool,
}

impl Compressor {
    /// Leaves alone what would gain little: short objects, and the samples.
    pub(super) fn sparing() -> Self {
        Self {
            is_sparing: true,
            ..Self::default()
        }
    }

    pub(super) fn compress(&self, bytes: &[u8]) -> Box<[u8]> {
        let compressed = self.try_compress(bytes);
        compressed.unwrap_or_else(|| self.leave_uncompressed(bytes))
    }

    pub(super) fn leave_uncompressed(&self, bytes: &[u8]) -> Box<[u8]> {
        [&[UNCOMPRESSED], bytes].concat().into()
    }

    fn try_compress(&self, bytes: &[u8]) -> Option<Box<[u8]>> {
        if self.is_sparing && bytes.len() <= SHORT {
            return None;
        }
        let mut writer = self.writer.lock();
        if !writer.learned {
            self.learn(&mut writer, bytes);
        }
        if self.is_sparing && !writer.learned && bytes.len() <= LONGEST_SAMPLE {
            return None;
        }
        let compressor = match &mut writer.compressor {
            Some(compressor) => compressor,
            none => none.insert(bulk::Compressor::with_dictionary(LEVEL, self.dictionary()).ok()?),
        };
        let tag = match self.dictionary.get() {
            Some(_) => WITH_DICTIONARY,
            None => WITHOUT_DICTIONARY,
        };
        let mut value = Vec::with_capacity(1 + zstd::zstd_safe::compress_bound(bytes.len()));
        value.push(tag);
        let mut after_tag = io::Cursor::new(value);
        after_tag.set_position(1);
        compressor.compress_to_buffer(bytes, &mut after_tag).ok()?;
        // A copy, because shrinking the buffer would leave a hole after every object.
        Some(after_tag.get_ref()[..].into())
    }

    /// Adds a sample, and trains the dictionary once there are enough.
    fn learn(&self, writer: &mut Writer, bytes: &[u8]) {
        let sample = &bytes[..bytes.len().min(LONGEST_SAMPLE)];
        writer.samples.extend_from_slice(sample);
        writer.sizes.push(sample.len());
        if writer.sizes.len() < SAMPLES && writer.samples.len() < SAMPLE_BYTES {
            return;
        }
        // Training fails on samples that have nothing in common, and then a dictionary would not
        // help.
        let trained = zstd::dict::from_continuous(&writer.samples, &writer.sizes, DICTIONARY_BYTES);
        if let Ok(dictionary) = trained {
            self.dictionary.get_or_init(|| dictionary);
        }
        // This frees the samples, and the compressor that has no dictionary.
        *writer = Writer {
            learned: true,
            ..Writer::default()
        };
    }

    /// Empty while there is none, which is how zstd is told to use none.
    fn dictionary(&self) -> &[u8] {
        self.dictionary.get().map_or(&[], Vec::as_slice)
    }

    /// `value` must come from this compressor.
    pub(super) fn decompress<'a>(&self, value: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let (pool, dictionary, frame) = match value.split_first()? {
            (&UNCOMPRESSED, bytes) => return Some(bytes.into()),
            (&WITH_DICTIONARY, frame) => (&self.dictionary_readers, self.dictionary(), frame),
            (_, frame) => (&self.plain_readers, &[][..], frame),
        };
        let idle = pool.lock().pop();
        let mut reader = match idle {
            Some(reader) => reader,
            None => Decompressor::with_dictionary(dictionary).ok()?,
        };
        // Every frame that `compress` writes states its size.
        let size = zstd::zstd_safe::get_frame_content_size(frame).ok()??;
        let bytes = reader.decompress(frame, size as usize);
        pool.lock().push(reader);
        bytes.ok().map(Cow::Owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_from_before_and_after_the_dictionary_come_back_and_it_makes_them_smaller() {
        let padding: String = (0..200).map(|n| (n * 7919 % 1000).to_string()).collect();
        let object = |n| format!(r#"{{"name": "worker-{n}", "padding": "{padding}"}}"#);
        for compressor in [Compressor::default(), Compressor::sparing()] {
            let values: Vec<_> = (0..2 * SAMPLES)
                .map(|n| compressor.compress(object(n).as_bytes()))
                .collect();
            for (n, value) in values.iter().enumerate() {
                assert_eq!(compressor.decompress(value).unwrap(), object(n).as_bytes());
            }
            assert_eq!(values[0][0] == UNCOMPRESSED, compressor.is_sparing);
            assert!(values[2 * SAMPLES - 1].len() < values[0].len() / 2);
        }
    }
}
