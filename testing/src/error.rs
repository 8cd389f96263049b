//! The error type of the test kit.

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a helper of the test kit can fail with.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The fake refused a change, as an API server would.
    #[error("{message} ({code})")]
    #[non_exhaustive]
    Refused {
        /// The HTTP status that a client would have got.
        code: u16,
        /// The message of the Status.
        message: String,
    },
    /// An object does not convert between JSON and its Rust type.
    #[error("cannot convert a {kind} to or from JSON: {source}")]
    #[non_exhaustive]
    Convert {
        /// The kind of the object.
        kind: String,
        /// What does not fit.
        source: serde_json::Error,
    },
    /// A YAML document is malformed, or its object was refused.
    #[error("YAML document {document}, line {line}: {message}")]
    #[non_exhaustive]
    Yaml {
        /// Which document, from 1. Empty documents are not counted.
        document: usize,
        /// The line in the whole text, from 1: that of a syntax error, or else the document's
        /// first.
        line: usize,
        /// What is wrong.
        message: String,
    },
    /// The cluster did not come to rest.
    #[error("the cluster did not settle: {0}")]
    Unsettled(String),
    /// A simulation found a fault in a controller, or could not start.
    #[error("{report}")]
    #[non_exhaustive]
    Simulation {
        /// The seed that failed, if one ran.
        seed: Option<u64>,
        /// What went wrong, how to replay it, and the end of the timeline.
        report: String,
    },
    /// A socket or a file could not be used.
    #[error("cannot {action}: {source}")]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: String,
        /// Why it failed.
        source: std::io::Error,
    },
}
