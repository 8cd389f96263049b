//! One request and its reply.

mod apply_body;
mod call;
mod credentials;
mod decode;
mod fence;
mod list_slots;
mod pool;
mod reconnect;
pub(crate) mod redact;
mod throttle;
mod transport;
mod user_agent;
mod write_request;

pub(super) use self::{
    call::RereadsAfterConflict,
    decode::{inspect_json, protobuf_status},
    list_slots::ListSlot,
    transport::{REPLY_DEADLINE, in_time, read_body, refusal},
    write_request::{Precondition, WriteRequest, WriteResult},
};
pub(crate) use self::{
    call::{Call, code, is_namespace_terminating, is_stale_write},
    decode::decode_json,
    fence::Fence,
    reconnect::reconnecting_client,
    transport::{ForElection, Transport},
};
