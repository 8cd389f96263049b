//! Waiting for a condition. Waiters wake in a fixed order, which a simulation's replay depends on.

use tokio::sync::Notify;

/// Tells waiters that some shared state has changed.
#[derive(Debug, Default)]
pub(crate) struct Notifier(Notify);

impl Notifier {
    /// Call this after the change.
    pub(crate) fn notify(&self) {
        self.0.notify_waiters();
    }

    /// Ends at the first notification after this call, even one before it is polled.
    pub(crate) fn next(&self) -> impl Future<Output = ()> {
        self.0.notified()
    }

    /// Waits until `check` gives a value.
    pub(crate) async fn wait_for<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        loop {
            // Made before the check, so that a change between the check and the wait is not missed.
            let notified = self.0.notified();
            if let Some(value) = check() {
                return value;
            }
            notified.await;
        }
    }

    pub(crate) async fn wait_until(&self, mut holds: impl FnMut() -> bool) {
        self.wait_for(|| holds().then_some(())).await;
    }
}
