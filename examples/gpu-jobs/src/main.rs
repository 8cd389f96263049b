//! The command line.

use std::{
    io::{IsTerminal, Write},
    num::NonZeroU16,
    process::ExitCode,
};

use anyhow::Result;
use clap::{Args, Parser, Subcommand, ValueEnum};
use gpu_jobs::{NAME, TrainingJob, TrainingJobs};
use tracing_subscriber::EnvFilter;
use trimtab::{Controller, LeaderElection, Manager};

/// Places GPU training jobs on a Kubernetes cluster. Without a command it runs the demo.
#[derive(Parser)]
#[command(name = NAME, version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Shows the controller at work on an embedded fake cluster
    Demo {
        /// Keeps the cluster serving afterwards, for kubectl
        #[arg(long)]
        stay: bool,
    },
    /// Runs against the cluster of KUBECONFIG, or the one that it runs in
    Run(Run),
    /// Prints the CustomResourceDefinition
    Crd,
    /// Prints everything that deploys the controller
    Manifests {
        /// The controller's container image
        #[arg(long)]
        image: String,
    },
}

#[derive(Args)]
struct Run {
    /// Serves only the jobs of this namespace; repeatable. GPUs are counted in all namespaces
    #[arg(long = "namespace", value_name = "NS")]
    namespaces: Vec<String>,
    /// Reconciles at a time
    #[arg(long, value_name = "N", default_value = "4")]
    concurrency: NonZeroU16,
    /// Where /metrics, /healthz and /readyz are served
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    metrics_addr: String,
    /// Also serves /explain?key=NAMESPACE/NAME there
    #[arg(long)]
    explain: bool,
    /// Works only while it holds the Lease gpu-jobs in the client's default namespace
    #[arg(long)]
    leader_elect: bool,
    /// The form of the log, whose level RUST_LOG sets
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Cli::parse()
        .command
        .unwrap_or(Command::Demo { stay: false });
    let (format, level) = match &command {
        Command::Run(options) => (options.log_format, "info"),
        _ => (LogFormat::Text, "off"),
    };
    start_logging(format, level);
    let result = match command {
        Command::Demo { stay } => gpu_jobs::demo::run(stay).await,
        Command::Run(options) => run(options).await,
        Command::Crd => gpu_jobs::crd().and_then(print),
        Command::Manifests { image } => gpu_jobs::manifests(&image).and_then(print),
    };
    match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(error) if format == LogFormat::Json => tracing::error!(%error, "exiting"),
        Err(error) => eprintln!("{NAME}: {error}"),
    }
    ExitCode::FAILURE
}

async fn run(options: Run) -> Result<()> {
    let controller = Controller::new(TrainingJobs::default())
        .cache::<TrainingJob>(|watch| watch.namespaces(options.namespaces))
        .workers(options.concurrency.get().into());
    let mut manager = Manager::infer()
        .await?
        .controller(controller)
        .serve(options.metrics_addr)?;
    if options.explain {
        manager = manager.explain();
    }
    if options.leader_elect {
        manager = manager.leader_election(LeaderElection::new(NAME));
    }
    tracing::info!(
        address = manager.address().map(tracing::field::display),
        "serving metrics and probes"
    );
    Ok(manager.run().await?)
}

/// `print!` would panic on a closed pipe.
fn print(text: String) -> Result<()> {
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

fn start_logging(format: LogFormat, level: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => {
            logger.json().init();
            std::panic::set_hook(Box::new(|panic| tracing::error!(%panic)));
        }
    }
}
