//! The API server proper: the verbs that change what is stored. It knows nothing of HTTP, and never
//! waits.
//!
//! A create, an update or a patch takes three steps, `prepare`, `admit` and `commit`, which
//! `pipeline` runs in a row.

mod admit;
mod commit;
mod decode;
mod delete;
mod direct;
mod patch;
mod pipeline;
mod prepare;
mod prepared;
mod registry;
mod submission;

pub(crate) use self::{
    delete::DeleteOptions,
    registry::Server,
    submission::{Part, Patch, Submission, Validation, Write},
};
