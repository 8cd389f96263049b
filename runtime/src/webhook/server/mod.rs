//! The TLS server. Each connection has its own task and deadlines, so no client can hold up another.

mod body;
mod connection;
mod listener;

pub(super) use self::{
    connection::Stage,
    listener::{Server, bind},
};
