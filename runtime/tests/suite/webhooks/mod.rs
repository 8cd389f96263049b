//! Admission and conversion webhooks.

mod both_servers;
mod certificates;
mod in_process;
mod notes;
mod sockets;
