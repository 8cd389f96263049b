//! The command line.

use std::{
    io::{IsTerminal, Write},
    num::NonZeroU16,
    process::ExitCode,
};

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use gpu_jobs::{NAME, TrainingJob, TrainingJobs};
use tracing_subscriber::EnvFilter;
use trimtab::{Controller, cli};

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
#[command(mut_arg("leader_elect", |arg| {
    arg.help("Works only while it holds the Lease gpu-jobs in the client's default namespace")
}))]
struct Run {
    /// Serves only the jobs of this namespace; repeatable. GPUs are counted in all namespaces
    #[arg(long = "namespace", value_name = "NS")]
    namespaces: Vec<String>,
    /// Reconciles at a time
    #[arg(long, value_name = "N", default_value = "4")]
    concurrency: NonZeroU16,
    #[command(flatten)]
    common: cli::Run,
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let result = match command.unwrap_or(Command::Demo { stay: false }) {
        Command::Demo { stay } => demo(stay),
        Command::Run(options) => return run(options),
        Command::Crd => gpu_jobs::crd().and_then(print),
        Command::Manifests { image } => gpu_jobs::manifests(&image).and_then(print),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{NAME}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Run) -> ExitCode {
    let controller = Controller::new(TrainingJobs::default())
        .cache::<TrainingJob>(|watch| watch.namespaces(options.namespaces))
        .workers(options.concurrency.get().into());
    options
        .common
        .main(NAME, |manager| Ok(manager.controller(controller)))
}

#[tokio::main]
async fn demo(stay: bool) -> Result<()> {
    tracing_subscriber::fmt()
        .with_env_filter(
            EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("off")),
        )
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    gpu_jobs::demo::run(stay).await
}

/// `print!` would panic on a closed pipe.
fn print(text: String) -> Result<()> {
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
