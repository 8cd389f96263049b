//! Why a message cannot be read or written.

use std::fmt;

/// None of these holds anything of an object's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The bytes are cut short, or are not what an API server sends.
    Malformed,
    /// Messages are nested more than 50 deep.
    TooDeep,
    /// The object has this field of an earlier Kubernetes release, which only JSON can give.
    Retired(&'static str),
    /// This field of a JSON value does not have the type that its kind gives it.
    WrongType(&'static str),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed => f.write_str("the protobuf is cut short or malformed"),
            Self::TooDeep => f.write_str("the protobuf is nested too deeply"),
            Self::Retired(field) => write!(f, "the field `{field}` can only be read from JSON"),
            Self::WrongType(field) => write!(f, "the field `{field}` has the wrong type"),
        }
    }
}

impl std::error::Error for Error {}
