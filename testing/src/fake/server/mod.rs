//! The API server proper: the verbs that change what is stored. It knows nothing of HTTP, and never
//! waits.
//!
//! A create, an update or a patch takes three steps, `prepare`, `admit` and `commit`, which
//! `pipeline` runs in a row.

mod addresses;
mod admission;
mod admit;
mod authorization;
mod bootstrap;
mod commit;
mod decode;
mod delete;
mod direct;
mod escalation;
mod patch;
mod pipeline;
mod prepare;
mod prepared;
mod registry;
mod scale;
mod submission;
mod webhook_calls;
mod webhook_rules;
mod webhooks;

pub(crate) use self::{
    admission::NOT_READY,
    authorization::{Access, User},
    commit::Written,
    delete::DeleteOptions,
    registry::Server,
    submission::{Part, Patch, Submission, Validation, Write},
    webhook_calls::{Question, WebhookCalls},
};
