//! What a subject's process is asked to do.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Role {
    /// Fill a cache and exit.
    Sync,
    /// Fill a cache and take commands.
    Cache,
    /// Also run a controller over it.
    Controller,
    /// As `Cache`, with custom resources in place of pods.
    Custom,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sync => "sync",
            Self::Cache => "cache",
            Self::Controller => "controller",
            Self::Custom => "custom",
        }
    }
}
