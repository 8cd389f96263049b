//! Keeps objects as JSON, compressed by zstd with a dictionary that is learned from the first of
//! them.
//!
//! The objects that teach the dictionary are compressed without one. So a cache is packed from its
//! first object, however few follow.

use std::{
    io,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use zstd::bulk::{Compressor, Decompressor};

use super::value::Packer;
use crate::error::contain;

const LEVEL: i32 = 1;
const DICTIONARY_BYTES: usize = 32 * 1024;
/// Learning starts at this many samples, or at this many bytes of them. Only the start of a large
/// object is used.
const SAMPLES: usize = 500;
const SAMPLE_BYTES: usize = 1024 * 1024;
const LONGEST_SAMPLE: usize = 16 * 1024;

/// The first byte of a packed value says how the zstd frame after it was compressed.
const WITHOUT_DICTIONARY: u8 = 0;
const WITH_DICTIONARY: u8 = 1;

/// Idle decompressors.
type Pool = Mutex<Vec<Decompressor<'static>>>;

/// The packer of one store.
///
/// Invariant: `dictionary` is set at most once, under `writer`, and before any value that needs it
/// exists. So every value stays readable for as long as the packer lives.
///
/// Locks: `writer` is held for a whole compression, and once for the training. A pool is held only
/// to take or return a decompressor, so reads run side by side. No two are held together.
#[derive(Default)]
pub(super) struct Zstd {
    writer: Mutex<Writer>,
    dictionary: OnceLock<Vec<u8>>,
    plain_readers: Pool,
    dictionary_readers: Pool,
    warned: OnceLock<()>,
}

#[derive(Default)]
struct Writer {
    compressor: Option<Compressor<'static>>,
    /// The samples end to end, and the length of each.
    samples: Vec<u8>,
    sizes: Vec<usize>,
    /// Whether training has been tried. It is not tried again.
    learned: bool,
}

impl Zstd {
    fn compress(&self, json: &[u8]) -> io::Result<Arc<[u8]>> {
        let mut writer = self.writer.lock();
        if !writer.learned {
            self.learn(&mut writer, json);
        }
        let compressor = match &mut writer.compressor {
            Some(compressor) => compressor,
            none => none.insert(Compressor::with_dictionary(LEVEL, self.dictionary())?),
        };
        let tag = match self.dictionary.get() {
            Some(_) => WITH_DICTIONARY,
            None => WITHOUT_DICTIONARY,
        };
        let mut value = Vec::with_capacity(1 + zstd::zstd_safe::compress_bound(json.len()));
        value.push(tag);
        let mut after_tag = io::Cursor::new(value);
        after_tag.set_position(1);
        compressor.compress_to_buffer(json, &mut after_tag)?;
        Ok(after_tag.into_inner().into())
    }

    /// Adds a sample, and trains the dictionary once there are enough.
    fn learn(&self, writer: &mut Writer, json: &[u8]) {
        let sample = &json[..json.len().min(LONGEST_SAMPLE)];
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

    fn decompress(&self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let needs_dictionary = bytes[0] == WITH_DICTIONARY;
        let frame = &bytes[1..];
        let pool = if needs_dictionary {
            &self.dictionary_readers
        } else {
            &self.plain_readers
        };
        let idle = pool.lock().pop();
        let mut reader = match idle {
            Some(reader) => reader,
            None if needs_dictionary => Decompressor::with_dictionary(self.dictionary())?,
            None => Decompressor::with_dictionary(&[])?,
        };
        let size = match zstd::zstd_safe::get_frame_content_size(frame) {
            Ok(Some(size)) => size as usize,
            // Every frame that `compress` writes states its size.
            Ok(None) | Err(_) => 0,
        };
        let json = reader.decompress(frame, size);
        pool.lock().push(reader);
        json
    }
}

impl<K: Serialize + DeserializeOwned> Packer<K> for Zstd {
    fn pack(&self, object: &K) -> Option<Arc<[u8]>> {
        let checked = || {
            let mut json = Vec::with_capacity(8192);
            serde_json::to_writer(&mut json, object).ok()?;
            // Serde attributes can make a type unable to read what it wrote, and a read has no way
            // to fail. The built-in kinds have generated code that can, and the check would be a
            // quarter of their cost.
            if !std::any::type_name::<K>().starts_with("k8s_openapi") {
                read::<K>(&json)?;
            }
            self.compress(&json).ok()
        };
        let packed = contain(checked).flatten();
        if packed.is_none() {
            self.warned.get_or_init(|| {
                let kind = std::any::type_name::<K>();
                tracing::warn!(
                    kind,
                    "some objects do not decode from their own JSON, so they are cached unpacked"
                );
            });
        }
        packed
    }

    fn unpack(&self, bytes: &[u8]) -> K {
        self.decompress(bytes)
            .ok()
            .and_then(|json| read(&json))
            .expect("it decoded when it was packed")
    }
}

/// Checking UTF-8 once is faster than letting the parser check each string.
fn read<K: DeserializeOwned>(json: &[u8]) -> Option<K> {
    serde_json::from_str(std::str::from_utf8(json).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn objects_from_before_and_after_the_dictionary_come_back_and_it_makes_them_smaller() {
        let packer = Zstd::default();
        let object = |n| {
            let image = "registry.example.com/team/trainer";
            json!({"name": format!("worker-{n}"), "image": image, "n": n})
        };
        let packed: Vec<_> = (0..2 * SAMPLES)
            .map(|n| packer.pack(&object(n)).unwrap())
            .collect();
        for (n, bytes) in packed.iter().enumerate() {
            assert_eq!(Packer::<Value>::unpack(&packer, bytes), object(n));
        }
        assert!(packed[2 * SAMPLES - 1].len() < packed[0].len() * 2 / 3);
    }

    #[test]
    fn an_object_that_cannot_read_its_own_json_is_not_packed() {
        #[derive(Serialize, serde::Deserialize)]
        struct Lossy {
            #[serde(skip_serializing_if = "Vec::is_empty")]
            items: Vec<u8>,
        }
        assert!(Zstd::default().pack(&Lossy { items: vec![1] }).is_some());
        assert!(Zstd::default().pack(&Lossy { items: vec![] }).is_none());
    }
}
