//! The protobuf format. `trimtab-protobuf` knows its messages.

mod decode;
mod frames;
#[cfg(test)]
mod tests;

pub(super) use self::{
    decode::{event, is_change, item, object_head},
    frames::{Events, Items},
};
