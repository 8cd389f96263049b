//! One request and its reply.

mod call;
mod decode;
mod fence;
pub(crate) mod redact;
mod transport;
mod write_request;

pub(crate) use self::{
    call::{Call, code, is_stale_write},
    fence::Fence,
    transport::Transport,
};
pub(super) use self::{
    decode::decode_json,
    transport::{REPLY_DEADLINE, in_time, read_body, refusal},
    write_request::{WriteRequest, WriteResult},
};
