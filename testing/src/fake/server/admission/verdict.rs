//! What an admission plugin says.

/// Fails with the reason for a 403.
pub(super) type Verdict = Result<(), String>;
