//! How a list or a watch fails.

use kube::core::Status;

/// Why a request gave no objects, or no more.
#[derive(Debug)]
pub(crate) enum ReadError {
    Refused(Box<Status>),
    Transport(String),
    Silent,
    Frame(FrameError),
}

/// Why the bytes of a body give no object.
#[derive(Debug, PartialEq)]
pub(crate) enum FrameError {
    TooLarge,
    /// They are not what an API server sends.
    Malformed,
    /// A list has none, as on some aggregated servers.
    NoResourceVersion,
    /// They arrived whole, and are protobuf that cannot be read.
    Protobuf(trimtab_protobuf::Error),
    /// They are protobuf with fields that the table lacks. The cache's type might have read those.
    UnknownFields,
}

impl From<trimtab_protobuf::Error> for FrameError {
    fn from(error: trimtab_protobuf::Error) -> Self {
        Self::Protobuf(error)
    }
}

impl From<FrameError> for ReadError {
    fn from(error: FrameError) -> Self {
        Self::Frame(error)
    }
}

/// Whether the same request would be refused again.
pub(crate) fn is_lasting(status: &Status) -> bool {
    (400..500).contains(&status.code) && !matches!(status.code, 408 | 429)
}
