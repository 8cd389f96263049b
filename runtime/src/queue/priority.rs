//! The two lanes of a queue.

/// Which lane of the queue a key waits in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Priority {
    /// For changes, and for keys whose delay is over.
    High,
    /// For bulk work, such as the first list and resyncs.
    Low,
}
