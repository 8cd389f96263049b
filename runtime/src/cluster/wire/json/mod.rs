//! The JSON format.

mod decode;
mod frames;

pub(super) use self::{
    decode::{Decoder, is_change, object_head},
    frames::{Items, Lines},
};
