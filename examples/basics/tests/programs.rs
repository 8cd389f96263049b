//! The test at the end of each program, and those of the manual.
#![expect(dead_code, reason = "each program's `main`")]

#[path = "../src/bin/buckets.rs"]
mod buckets;
#[path = "../src/bin/by-hand.rs"]
mod by_hand;
#[path = "../src/bin/reloader.rs"]
mod reloader;
#[path = "../src/bin/secret-sync.rs"]
mod secret_sync;
#[path = "../src/bin/tour.rs"]
mod tour;

mod links;
mod recipes;
