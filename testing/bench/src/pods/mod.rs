//! The pods that the workloads use. A pod is a function of its number and its `resourceVersion`,
//! so none needs storing.
//!
//! A reference pod is a running pod of a Deployment as a busy cluster holds it: about 7,000 bytes
//! of JSON, nearly half of it `managedFields`. Ten in a row share a template, as replicas do, and
//! each has its own ids, addresses and times. How well a cache compresses depends on that mix, so
//! keep it when changing them.

mod generator;
mod load;
mod placement;
mod put;
mod random;
mod reference;
mod template;
mod text;

pub(crate) use self::generator::{Pods, SENT_ANNOTATION, Shape, wall_clock_nanos};
pub(crate) use self::load::loaded_control_plane;
pub(crate) use self::placement::namespace;
pub(crate) use self::put::put;
pub(crate) use self::random::Random;
pub(crate) use self::text::{EPOCH, time, write_array};
