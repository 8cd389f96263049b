//! The custom resources of the `custom` workload. Like a pod, a database is a function of its
//! number and its `resourceVersion`.
//!
//! It is about 3,000 bytes of JSON, a third of it `managedFields`. No two share a template: each
//! has its own names, ids, settings and times, and its own number of users and members.

mod generator;
mod types;

pub(crate) use self::generator::{key, write};
pub(crate) use self::types::Database;
