//! The runtime through its public API. It is one binary, because each more would add a slow link.

/// Runs each named `async fn(World)` on the paused clock, with the default store and with the
/// packed one.
macro_rules! in_both_modes {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test(start_paused = true)]
            async fn decoded() {
                crate::world::run(false, super::$name).await;
            }

            #[cfg(feature = "packed")]
            #[tokio::test(start_paused = true)]
            async fn packed() {
                crate::world::run(true, super::$name).await;
            }
        }
    )*};
}

/// Runs each named `async fn(Server)` on the fake with either store, and on a real control plane.
macro_rules! on_both_servers {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::server::{Server, in_time};

            #[tokio::test(start_paused = true)]
            async fn fake() {
                in_time(super::$name(Server::fake(false).await)).await;
            }

            #[cfg(feature = "packed")]
            #[tokio::test(start_paused = true)]
            async fn fake_packed() {
                in_time(super::$name(Server::fake(true).await)).await;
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
mod world;
mod writes;
