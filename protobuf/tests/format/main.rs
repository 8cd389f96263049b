//! The format against what Go and a real server write, and against input that no server would send.

mod mangled;
mod oracle;
mod real;
mod typed;
