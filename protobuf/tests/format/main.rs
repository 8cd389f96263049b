//! The format against what Go writes, and against input that no server would send.

mod mangled;
mod oracle;
mod typed;
