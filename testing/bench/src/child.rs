//! The harness's side of a measurement: one subject in a process of its own, which ends with its
//! handle.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Error, Result, anyhow, ensure};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use crate::figures::Figures;
use crate::role::Role;
use crate::subjects::{Program, Subject, go};
use crate::usage::Usage;

/// Long enough for a million pods on a slow machine.
pub(crate) const DEADLINE: Duration = Duration::from_secs(900);

pub(crate) struct Child {
    process: process::Child,
    lines: mpsc::UnboundedReceiver<String>,
}

impl Child {
    /// Starts the subject, waits until it has cached exactly `count` objects, and returns what it
    /// says that took.
    pub(crate) async fn start(
        subject: &Subject,
        role: Role,
        kubeconfig: &Path,
        count: u64,
    ) -> Result<(Self, Figures)> {
        let mut child = Self::spawn(subject, role, kubeconfig)?;
        let synced = child.next_line().await.context("while it synced")?;
        let objects = synced.get("objects")?;
        ensure!(
            objects == count as f64,
            "it cached {objects} of {count} objects"
        );
        Ok((child, synced))
    }

    /// Starts the subject, and waits for nothing.
    pub(crate) fn spawn(subject: &Subject, role: Role, kubeconfig: &Path) -> Result<Self> {
        let mut command = match subject.program {
            Program::Go { tuned } => go::command(&go::program()?, tuned, role),
            Program::Rust(_) | Program::Download => {
                let mut command = Command::new(env::current_exe()?);
                command.args(["agent", subject.name, role.name()]);
                command
            }
        };
        // The server is on loopback, and `kube` would send even that through a proxy.
        command
            .env("KUBECONFIG", kubeconfig)
            .env_remove("HTTPS_PROXY")
            .env_remove("https_proxy");
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start it")?;

        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        let (sender, lines) = mpsc::unbounded_channel();
        thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Ok(Self { process, lines })
    }

    /// Sends one of the commands that [`crate::agent`] lists.
    pub(crate) async fn ask(&mut self, command: &str) -> Result<Figures> {
        let doing = || format!("during `{}`", command.split(' ').next().unwrap_or_default());
        let input = self.process.stdin.as_mut().expect("it is piped");
        input
            .write_all(format!("{command}\n").as_bytes())
            .with_context(doing)?;
        self.next_line().await.with_context(doing)
    }

    /// Waits until the pod with this key is cached, and so is every change before it.
    pub(crate) async fn await_pod(&mut self, key: &str) -> Result<()> {
        self.ask(&format!("await {key}")).await.map(drop)
    }

    pub(crate) async fn await_reconciles(&mut self, count: u64) -> Result<()> {
        let deadline = Instant::now() + DEADLINE;
        while self.ask("count").await?.get("reconciles")? < count as f64 {
            ensure!(
                Instant::now() < deadline,
                "it did not reach {count} reconciles within {DEADLINE:?}"
            );
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// Waits until the process uses no CPU, which is the one sign of having finished that all
    /// subjects share.
    pub(crate) async fn settle(&self) -> Result<Usage> {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let before = self.usage()?;
            sleep(Duration::from_millis(150)).await;
            let after = self.usage()?;
            if after.cpu_seconds == before.cpu_seconds {
                return Ok(after);
            }
            ensure!(
                Instant::now() < deadline,
                "it did not go idle within {DEADLINE:?}"
            );
        }
    }

    /// Waits until a subject that was asked nothing ends or speaks, either of which is an error.
    pub(crate) async fn failure(&mut self) -> Error {
        match self.next_line().await {
            Ok(_) => anyhow!("it answered without being asked"),
            Err(error) => error,
        }
    }

    pub(crate) fn usage(&self) -> Result<Usage> {
        Usage::of(self.process.id())
    }

    pub(crate) fn reset_peak(&self) -> Result<()> {
        Usage::reset_peak(self.process.id())
    }

    async fn next_line(&mut self) -> Result<Figures> {
        let line = timeout(DEADLINE, self.lines.recv())
            .await
            .with_context(|| format!("no answer in {DEADLINE:?}"))?;
        match line {
            Some(line) => line.parse(),
            None => anyhow::bail!("its process ended ({})", self.process.wait()?),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
