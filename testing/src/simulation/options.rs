//! What a simulation adds to its default faults and checks.

#[derive(Clone, Default)]
pub(super) struct Options {
    /// `None` for one manager without an election.
    pub(super) replicas: Option<usize>,
    pub(super) rbac: bool,
    pub(super) lagging_collector: bool,
    pub(super) late_writes: bool,
}

impl Options {
    pub(super) fn managers(&self) -> usize {
        self.replicas.unwrap_or(1)
    }
}
