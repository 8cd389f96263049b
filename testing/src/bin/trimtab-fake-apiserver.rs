//! Serves a fake Kubernetes API server on loopback until the process is stopped.

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use trimtab_testing::FakeCluster;

/// Serves an in-memory Kubernetes API server on 127.0.0.1, without TLS or authentication.
#[derive(Parser)]
#[command(name = "trimtab-fake-apiserver", version)]
struct Options {
    /// Where to write a kubeconfig once the server is ready. An existing file is overwritten
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// The port to listen on; 0 takes a free one
    #[arg(long, value_name = "N", default_value_t = 0)]
    port: u16,
    /// Run a scheduler, kubelets and the controllers of Deployments, ReplicaSets, StatefulSets,
    /// DaemonSets and Jobs. No container is started
    #[arg(long)]
    workloads: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = serve(Options::parse()).await;
    eprintln!("trimtab-fake-apiserver: {error}");
    ExitCode::FAILURE
}

async fn serve(options: Options) -> trimtab_testing::Result<std::convert::Infallible> {
    #[expect(
        clippy::disallowed_methods,
        reason = "other programs compare the server's times with the real one"
    )]
    let now = jiff::Timestamp::now();
    // Seeded by the time, so that a client that outlives the server never sees a uid twice.
    let cluster = FakeCluster::builder()
        .start_time(now)
        .seed(now.as_microsecond().unsigned_abs())
        .build();
    let _nodes = options.workloads.then(|| cluster.run_workloads());
    let served = cluster.serve(options.port).await?;
    served.write_kubeconfig(&options.kubeconfig)?;
    eprintln!(
        "serving on {}; kubeconfig in {}",
        served.url(),
        options.kubeconfig.display()
    );
    std::future::pending().await
}
