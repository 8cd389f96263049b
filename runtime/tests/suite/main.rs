//! The runtime through its public API. It is one binary, because each more would add a slow link.

/// Makes a test on the paused clock for each mode of the store. `$run` takes the mode.
macro_rules! test_for_each_mode {
    ($run:expr) => {
        #[tokio::test(start_paused = true)]
        async fn small() {
            $run(crate::world::Mode::Default).await;
        }

        #[tokio::test(start_paused = true)]
        async fn large() {
            $run(crate::world::Mode::Large).await;
        }

        #[tokio::test(start_paused = true)]
        async fn decoded() {
            $run(crate::world::Mode::Decoded).await;
        }

        #[cfg(feature = "packed")]
        #[tokio::test(start_paused = true)]
        async fn packed() {
            $run(crate::world::Mode::Packed).await;
        }
    };
}

/// Runs each named `async fn(World)` in each mode of the store.
macro_rules! in_each_mode {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            async fn run(mode: crate::world::Mode) {
                crate::world::run(mode, super::$name).await;
            }

            test_for_each_mode!(run);
        }
    )*};
}

/// Runs each named `async fn(Server)` on the fake in each mode of the store, and on a real control
/// plane.
macro_rules! on_both_servers {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::server::{Server, in_time};

            async fn on_fake(mode: crate::world::Mode) {
                in_time(super::$name(Server::fake(mode).await)).await;
            }

            mod fake {
                test_for_each_mode!(super::on_fake);
            }

            #[tokio::test]
            #[ignore = "needs a real control plane"]
            async fn real() {
                in_time(super::$name(Server::real().await)).await;
            }
        }
    )*};
}

mod connection;
mod controller;
mod derive;
mod informer;
mod layout;
mod load;
mod manager;
mod probe;
mod public_api;
mod queue;
mod server;
mod sharding;
mod webhooks;
mod world;
mod writes;
