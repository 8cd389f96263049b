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
    /// Give each app its children and its status.
    Operator,
    /// Give each pod under review a sidecar.
    Webhook,
    /// Be one replica of a sharded controller of apps.
    Shard,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sync => "sync",
            Self::Cache => "cache",
            Self::Controller => "controller",
            Self::Custom => "custom",
            Self::Operator => "operator",
            Self::Webhook => "webhook",
            Self::Shard => "shard",
        }
    }
}
