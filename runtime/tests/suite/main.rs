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

mod controller;
mod derive;
mod informer;
mod layout;
mod manager;
mod probe;
mod public_api;
mod queue;
mod world;
