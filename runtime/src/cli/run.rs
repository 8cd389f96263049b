//! The command `run`.

use std::{io::IsTerminal, process::ExitCode};

use clap::{Args, ValueEnum};
use tracing_subscriber::{EnvFilter, util::SubscriberInitExt};

use crate::{error::Failure, manager::Manager};

/// The flags of `run`, to flatten into a command of your own: `--metrics-addr`, `--explain`,
/// `--leader-elect` and `--log-format`.
///
/// ```no_run
/// use trimtab::cli::{self, clap::{self, Parser}};
///
/// #[derive(Parser)]
/// enum Command {
///     Run(cli::Run),
///     Version,
/// }
///
/// # fn operator(manager: trimtab::Manager) -> trimtab::Manager { manager }
/// fn main() -> std::process::ExitCode {
///     match Command::parse() {
///         Command::Run(run) => run.main("websites", |manager| Ok(operator(manager))),
///         Command::Version => {
///             println!("1.0");
///             std::process::ExitCode::SUCCESS
///         }
///     }
/// }
/// ```
#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub struct Run {
    /// Where /metrics, /healthz and /readyz are served
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    metrics_addr: String,
    /// Also serves /explain?key=NAMESPACE/NAME there
    #[arg(long)]
    explain: bool,
    /// Works only while it holds the program's Lease in the client's default namespace
    #[arg(long)]
    leader_elect: bool,
    /// The form of the log, whose level RUST_LOG sets
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Run {
    /// Starts the log and a tokio runtime, runs what `build` makes of a connected manager until a
    /// signal, and reports a failure. `name` is that of the program and of its Lease.
    ///
    /// # Panics
    /// Inside a tokio runtime.
    pub fn main(
        self,
        name: &str,
        build: impl FnOnce(Manager) -> Result<Manager, Failure>,
    ) -> ExitCode {
        let format = self.log_format;
        start_logging(format);
        let result = match tokio::runtime::Runtime::new() {
            Ok(runtime) => {
                let result = runtime.block_on(self.run(name, build));
                // Dropping it would wait for a task that blocks its thread.
                runtime.shutdown_background();
                result
            }
            Err(error) => Err(error.into()),
        };
        match (result, format) {
            (Ok(()), _) => return ExitCode::SUCCESS,
            (Err(error), LogFormat::Json) => {
                tracing::error!(error = format!("{error:#}"), "exiting")
            }
            (Err(error), LogFormat::Text) => eprintln!("{name}: {error:#}"),
        }
        ExitCode::FAILURE
    }

    async fn run(
        self,
        name: &str,
        build: impl FnOnce(Manager) -> Result<Manager, Failure>,
    ) -> Result<(), Failure> {
        let mut manager = build(Manager::infer().await?)?.serve(self.metrics_addr)?;
        if self.explain {
            manager = manager.explain();
        }
        if self.leader_elect {
            manager = manager.with_some_election(name);
        }
        let address = manager.address().map(tracing::field::display);
        tracing::info!(address, "serving metrics and probes");
        Ok(manager.run().await?)
    }
}

/// A subscriber that the program has set up already stays.
fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    let started = match format {
        LogFormat::Text => logger
            .with_ansi(std::io::stderr().is_terminal())
            .finish()
            .try_init(),
        LogFormat::Json => logger.json().finish().try_init(),
    };
    if started.is_ok() && matches!(format, LogFormat::Json) {
        std::panic::set_hook(Box::new(|panic| tracing::error!(%panic)));
    }
}
