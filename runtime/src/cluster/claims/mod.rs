//! What a field manager has applied to an object, as one digest.
//!
//! An object is cut down to the fields of one `managedFields` entry. If that equals the body of an
//! apply, every value of the body is stored and the manager has no other field, so the apply would
//! change nothing. Both sides are hashed, so a cache keeps a few bytes for it, and the answer does
//! not depend on what a Rust type makes of the object.

mod extract;
mod fingerprint;
mod reader;

pub(super) use self::reader::ClaimReader;
pub(crate) use self::{
    fingerprint::of_body as body_fingerprint,
    reader::{OWNER_LABEL, Operation, claim_in, find_claim},
};
