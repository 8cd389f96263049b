//! The routes for metrics, probes and `/explain`, and the server that offers them.

mod endpoints;
mod server;

pub use self::endpoints::Endpoints;
pub(super) use self::server::serve;
