//! Walks over a protobuf body as it arrives, and copies only the bytes that are asked for.

use anyhow::{Context, Result, bail};
use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use kube::client::Body;

// The wire types that lists and watch events use.
const VARINT: u64 = 0;
const LENGTH_DELIMITED: u64 = 2;

pub(super) struct Skim {
    body: Body,
    /// What has arrived and is not yet passed.
    chunk: Bytes,
    position: usize,
}

/// A string or a message, whose content comes next.
pub(super) struct Field {
    pub(super) number: u64,
    pub(super) length: usize,
}

impl Skim {
    pub(super) fn new(body: Body) -> Self {
        Self {
            body,
            chunk: Bytes::new(),
            position: 0,
        }
    }

    /// How many bytes of the body are passed.
    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// The length that comes before each event of a watch.
    pub(super) async fn frame_length(&mut self) -> Result<usize> {
        let mut bytes = [0; 4];
        for byte in &mut bytes {
            *byte = self.byte().await?;
        }
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    /// The next field of a message that ends at position `end`. Numbers are passed over.
    pub(super) async fn field(&mut self, end: usize) -> Result<Option<Field>> {
        while self.position < end {
            let tag = self.varint().await?;
            let value = self.varint().await?;
            match tag & 7 {
                VARINT => {}
                LENGTH_DELIMITED => {
                    return Ok(Some(Field {
                        number: tag >> 3,
                        length: value as usize,
                    }));
                }
                other => bail!("unexpected protobuf wire type {other}"),
            }
        }
        Ok(None)
    }

    /// Skips to the content of field `number` in a message that ends at position `end`, and returns
    /// its length.
    pub(super) async fn find(&mut self, number: u64, end: usize) -> Result<Option<usize>> {
        while let Some(field) = self.field(end).await? {
            if field.number == number {
                return Ok(Some(field.length));
            }
            self.skip_to(self.position + field.length).await?;
        }
        Ok(None)
    }

    pub(super) async fn take(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            bytes.push(self.byte().await?);
        }
        Ok(bytes)
    }

    pub(super) async fn skip_to(&mut self, position: usize) -> Result<()> {
        while self.position < position {
            self.fill().await?;
            let step = self.chunk.len().min(position - self.position);
            self.chunk.advance(step);
            self.position += step;
        }
        Ok(())
    }

    /// Reads to the end, so that the connection can be used again.
    pub(super) async fn finish(mut self) -> Result<()> {
        while self.body.frame().await.transpose()?.is_some() {}
        Ok(())
    }

    async fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte().await?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        bail!("a protobuf varint is too long")
    }

    async fn byte(&mut self) -> Result<u8> {
        self.fill().await?;
        self.position += 1;
        Ok(self.chunk.get_u8())
    }

    async fn fill(&mut self) -> Result<()> {
        while self.chunk.is_empty() {
            let frame = self.body.frame().await.context("the reply ended early")??;
            self.chunk = frame.into_data().unwrap_or_default();
        }
        Ok(())
    }
}
