//! The `Reconciler` derive. Use it through the `trimtab` crate.
