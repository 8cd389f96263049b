//! One request and its reply.

mod apply_body;
mod call;
mod decode;
mod fence;
mod list_slots;
pub(crate) mod redact;
mod throttle;
mod transport;
mod write_request;

pub(super) use self::{
    call::RereadsAfterConflict,
    decode::decode_json,
    list_slots::ListSlot,
    transport::{REPLY_DEADLINE, in_time, read_body, refusal},
    write_request::{Precondition, WriteRequest, WriteResult},
};
pub(crate) use self::{
    call::{Call, code, is_namespace_terminating, is_stale_write},
    fence::Fence,
    transport::{ForElection, Transport},
};
