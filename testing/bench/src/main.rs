//! Measures Trimtab beside kube-runtime and controller-runtime.
//!
//! The harness serves [`pods`], [`databases`] or [`apps`], from a real control plane or from a
//! generated [`source`], and runs each of the [`subjects`] in a process of its own, which it steers
//! through the line protocol of [`agent`]. So each of the [`workloads`] is written once, for Rust
//! and Go alike. Memory and CPU come from `/proc`, so it needs Linux.

mod agent;
mod apps;
mod child;
mod databases;
mod figures;
mod meter;
mod options;
mod passes;
mod plan;
mod pods;
mod probe;
mod report;
mod role;
mod source;
mod subjects;
mod targets;
mod usage;
mod workloads;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io::Write, os::unix::fs::OpenOptionsExt};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::options::Options;
use crate::pods::Shape;
use crate::role::Role;
use crate::source::Source;
use crate::subjects::Subject;
use crate::targets::WithTargets;

/// Measures Trimtab beside kube-runtime and controller-runtime. Build it with --release.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run the workloads side by side and print medians and ratios (the default)
    All(Options),
    /// Cache all Pods of the cluster in KUBECONFIG, print what that took, and exit
    Sync {
        #[arg(value_parser = Subject::parser())]
        subject: &'static Subject,
    },
    /// Keep a server full of pods running for `sync`, until interrupted
    Serve {
        /// How many pods it holds
        #[arg(long, default_value_t = 20_000)]
        pods: u64,
        /// A new file for its kubeconfig, which appears once the pods are loaded and is removed at
        /// the end
        #[arg(long, value_name = "FILE")]
        kubeconfig: PathBuf,
        /// Serve from the generated source, which needs no loading, instead of a real control plane
        #[arg(long)]
        generated: bool,
    },
    /// Be one subject, steered by the harness through standard input
    #[command(hide = true)]
    Agent {
        #[arg(value_parser = Subject::parser())]
        subject: &'static Subject,
        role: Role,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command.unwrap_or(Command::All(cli.options)) {
        Command::All(options) => measure(options).await,
        Command::Sync { subject } => agent::run(subject, Role::Sync).await,
        Command::Serve {
            pods,
            kubeconfig,
            generated,
        } => serve(pods, &kubeconfig, generated).await,
        Command::Agent { subject, role } => agent::run(subject, role).await,
    };
    if let Err(error) = &outcome {
        eprintln!("trimtab-bench: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn measure(options: Options) -> Result<()> {
    let report = workloads::run_all(options.plan()).await?;
    print!("{}", WithTargets(&report));
    anyhow::ensure!(!report.has_failures(), "some runs failed");
    Ok(())
}

async fn serve(pods: u64, kubeconfig: &Path, generated: bool) -> Result<()> {
    anyhow::ensure!(
        !kubeconfig.exists(),
        "{} exists already; name a new file",
        kubeconfig.display()
    );
    if generated {
        publish(
            Source::start(Shape::Reference, pods).await?.kubeconfig(),
            kubeconfig,
        )
        .await
    } else {
        publish(
            pods::loaded_control_plane(pods).await?.kubeconfig(),
            kubeconfig,
        )
        .await
    }
}

/// Keeps a copy of `kubeconfig` at `copy` until a signal arrives.
async fn publish(kubeconfig: &Path, copy: &Path) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let file = fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(copy);
    file.with_context(|| format!("cannot create {}", copy.display()))?
        .write_all(&fs::read(kubeconfig)?)?;
    eprintln!(
        "ready: KUBECONFIG={} trimtab-bench sync SUBJECT",
        copy.display()
    );
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(fs::remove_file(copy)?)
}
