//! The JSON format.

mod decode;
mod frames;

pub(crate) use self::decode::object_head;
pub(super) use self::{
    decode::{Decoder, WatchLine, is_change, list_end},
    frames::{Items, Lines},
};
