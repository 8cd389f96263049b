//! The controller on the fake, and the program as a user runs it.

mod behaviour;
mod command_line;
#[path = "../common/mod.rs"]
mod common;
mod cost;
mod lab;
mod monitoring;
mod process;
mod real;
mod upgrade;
mod waking;
mod workers;
