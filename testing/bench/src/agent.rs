//! The subject's side of a measurement. `peers/controller-runtime` does the same in Go.
//!
//! A subject caches all Pods of the cluster in `KUBECONFIG`, or all Databases if its role is
//! `custom`, and prints `objects`, `seconds`, `cpu_seconds` and `peak_rss_mib`. The seconds run
//! from before its client is built until the cache has synced. Then, unless its role is `sync`, it
//! answers each line of standard input with one line of `name=number` pairs, and exits at the end
//! of that input.
//!
//! | command | effect | answer |
//! | --- | --- | --- |
//! | `count` | | `objects`, `reconciles` |
//! | `await NAMESPACE/NAME` | waits until that pod is cached | |
//! | `read N NAMESPACE/NAME...` | reads these pods by key, in passes | `first_nanos`, `nanos` |
//! | `list N` | lists all pods, in passes | `nanos` |
//! | `hold` | makes reconciles wait | |
//! | `release N` | lets them go on | `seconds` until N have run |
//! | `time` | starts recording the age of each reconciled pod | |
//! | `delays` | hands that record over | `samples`, `p50_ms`, `p99_ms` |
//!
//! `read` and `list` make a first pass, N more as a warm-up, and then repeat for a quarter of a
//! second. `first_nanos` is for one read of the first pass, and `nanos` for one repeated read or
//! list.
//!
//! In the role `operator`, a subject reconciles Apps and prints nothing unasked. Its only command is
//! `count`, which answers with the reconciles that are `running`, the `reconciles` that have ended,
//! and how many Apps it has reconciled with the harness's annotation, as `touched`.
//!
//! The role `shard` is alike, and answers with its `reconciles` and its `buckets`.
//!
//! In the role `webhook`, it reads no cluster, prints nothing and takes no commands. The folder of
//! `KUBECONFIG` has `tls.crt`, `tls.key`, and in `port` where to listen.

use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io, process, thread};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Config;
use kube::config::KubeConfigOptions;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::databases::Database;
use crate::figures::percentile;
use crate::passes::Passes;
use crate::probe::Probe;
use crate::role::Role;
use crate::subjects::{Cache, Program, Subject, TRIMTAB, Tally, download, go, shard, webhook};
use crate::usage::Usage;

pub(crate) async fn run(subject: &Subject, role: Role) -> Result<()> {
    // Falling back to ~/.kube/config could put this load on a cluster that matters.
    let named = env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
    ensure!(
        named,
        "set KUBECONFIG to the cluster to read; `trimtab-bench serve` starts one"
    );
    let began = Instant::now();
    let config = async {
        Config::from_kubeconfig(&KubeConfigOptions::default())
            .await
            .context("cannot use KUBECONFIG")
    };
    let library = match subject.program {
        Program::Rust(library) => library,
        Program::Download => {
            let objects = download::run(config.await?).await?;
            return print_synced(objects, began.elapsed());
        }
        Program::Go { tuned } => {
            let program = go::build()?.context("this peer needs Go, and `go` is not on PATH")?;
            return Err(go::command(&program, tuned, role).exec().into());
        }
    };

    let commands = (role != Role::Sync).then(read_commands);
    let probe = Arc::new(Probe::default());
    let cache = match role {
        Role::Sync | Role::Cache => library.start::<Pod>(config.await?, None).await?,
        Role::Controller => {
            library
                .start::<Pod>(config.await?, Some(probe.clone()))
                .await?
        }
        Role::Custom => library.start::<Database>(config.await?, None).await?,
        Role::Operator => {
            let tally = Arc::new(Tally::default());
            let operator = library.operate(config.await?, tally.clone());
            return answer_counts(commands, || tally.to_string(), operator).await;
        }
        Role::Webhook => {
            ensure!(subject.name == TRIMTAB, "it has no webhook server");
            return webhook::serve().await;
        }
        Role::Shard => {
            ensure!(subject.name == TRIMTAB, "it has no sharding");
            let (count, replica) = shard::start(config.await?)?;
            return answer_counts(commands, count, replica).await;
        }
    };
    print_synced(cache.len(), began.elapsed())?;
    if let Some(mut commands) = commands {
        while let Some(line) = commands.recv().await {
            println!("{}", answer(&line, &*cache, &probe).await?);
        }
    }
    // Freeing a large cache takes seconds, and tells us nothing.
    process::exit(0)
}

/// Runs `controller`, whose only command is `count`.
async fn answer_counts(
    commands: Option<mpsc::UnboundedReceiver<String>>,
    count: impl Fn() -> String,
    controller: impl Future<Output = Result<()>>,
) -> Result<()> {
    let mut commands = commands.context("this role takes commands")?;
    let answer_all = async {
        while let Some(line) = commands.recv().await {
            ensure!(line == "count", "unknown command {line:?}");
            println!("{}", count());
        }
        Ok(())
    };
    tokio::select! {
        biased;
        answered = answer_all => answered,
        ended = controller => ended.context("the controller failed"),
    }
}

fn print_synced(objects: usize, took: Duration) -> Result<()> {
    let Usage {
        cpu_seconds,
        peak_rss_mib,
        ..
    } = Usage::of(process::id())?;
    let seconds = took.as_secs_f64();
    println!(
        "objects={objects} seconds={seconds:.3} cpu_seconds={cpu_seconds:.2} peak_rss_mib={peak_rss_mib:.1}"
    );
    Ok(())
}

/// The thread ends the process with the input, so a subject never outlives its harness, even in
/// mid-sync.
fn read_commands() -> mpsc::UnboundedReceiver<String> {
    let (sender, receiver) = mpsc::unbounded_channel();
    thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            let _ = sender.send(line);
        }
        process::exit(0)
    });
    receiver
}

async fn answer(line: &str, cache: &dyn Cache, probe: &Probe) -> Result<String> {
    let (command, argument) = line.split_once(' ').unwrap_or((line, ""));
    let reader = |key: &str| {
        let (namespace, name) = key
            .split_once('/')
            .with_context(|| format!("{key:?} is not NAMESPACE/NAME"))?;
        anyhow::Ok(cache.reader(namespace, name))
    };
    match command {
        "count" => {
            return Ok(format!(
                "objects={} reconciles={}",
                cache.len(),
                probe.count()
            ));
        }
        "await" => {
            let read = reader(argument)?;
            while !read() {
                sleep(Duration::from_millis(5)).await;
            }
        }
        "read" => {
            let (warm_up, keys) = argument.split_once(' ').context("`read` needs keys")?;
            let readers = keys.split(' ').map(reader).collect::<Result<Vec<_>>>()?;
            let took = Passes::time(warm_up.parse()?, || {
                let found = readers.iter().all(|read| read());
                ensure!(found, "a pod is missing from the cache");
                Ok(())
            })?;
            let each = |pass: Duration| pass.as_nanos() as f64 / readers.len() as f64;
            return Ok(format!(
                "first_nanos={} nanos={}",
                each(took.first),
                each(took.repeated)
            ));
        }
        "list" => {
            let pods = cache.len();
            let took = Passes::time(argument.parse()?, || {
                ensure!(cache.list_all() == pods, "a pod is missing from the list");
                Ok(())
            })?;
            return Ok(format!("nanos={}", took.repeated.as_nanos()));
        }
        "hold" => probe.hold(),
        "release" => {
            return Ok(format!(
                "seconds={}",
                probe.release(argument.parse()?).await.as_secs_f64()
            ));
        }
        "time" => probe.start_timing(),
        "delays" => {
            let delays = probe.take_delays_ms();
            let at = |share| percentile(&delays, share).context("no timed pod was reconciled");
            return Ok(format!(
                "samples={} p50_ms={} p99_ms={}",
                delays.len(),
                at(0.5)?,
                at(0.99)?
            ));
        }
        _ => bail!("unknown command {command:?}"),
    }
    Ok(String::new())
}
