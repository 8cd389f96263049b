//! Child processes and their private folder, none of which outlive their owner.
//!
//! Dropping kills the children and removes the folder. A killed process runs no destructors, so a
//! shell waits at the end of a pipe that only we hold, and does the same when that closes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout};

/// Far above the usual few seconds, because a whole test suite may be starting servers on a busy
/// machine.
const DEADLINE: Duration = Duration::from_secs(300);
const PROBE_DEADLINE: Duration = Duration::from_secs(20);
const PROBE_INTERVAL: Duration = Duration::from_millis(50);
const LOG_LINES_SHOWN: usize = 15;

/// Each line replaces the list of ids, so a reaped process, whose id may be reused, is never
/// signalled. The pause lets the killed ones stop writing to the folder.
const WATCHDOG: &str = r#"
trap '' HUP INT TERM
while read -r line; do ids=$line; done
if [ -n "$ids" ]; then kill -s KILL $ids; sleep 1; fi
rm -rf -- "$1"
"#;

/// The programs of one control plane, each known by a name that also names its log.
///
/// Invariants: the watchdog is told the ids of `children` after each change to them. `running` is
/// declared before `folder`, so the programs have ended before their folder is removed.
///
/// Locks: only `running`, and never across an `await`.
pub(super) struct Processes {
    running: Mutex<Running>,
    folder: TempDir,
}

struct Running {
    children: BTreeMap<&'static str, Child>,
    watchdog: Child,
}

impl Processes {
    pub(super) fn new() -> io::Result<Self> {
        let mut folder = tempfile::Builder::new();
        let mut watchdog = Command::new("/bin/sh");
        #[cfg(unix)]
        {
            use std::os::unix::{fs::PermissionsExt, process::CommandExt};
            // The folder holds the administrator's token.
            folder.permissions(fs::Permissions::from_mode(0o700));
            // Test runners kill a whole process group, and the watchdog has to survive that.
            watchdog.process_group(0);
        }
        let folder = folder.prefix("trimtab-control-plane-").tempdir()?;
        watchdog
            .args(["-c", WATCHDOG, "trimtab-watchdog"])
            .arg(folder.path())
            .env("ids", "")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let watchdog = watchdog.spawn().map_err(|error| {
            let message = format!("a control plane needs /bin/sh: {error}");
            io::Error::new(error.kind(), message)
        })?;
        Ok(Self {
            running: Mutex::new(Running {
                children: BTreeMap::new(),
                watchdog,
            }),
            folder,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs `command` in the folder, with its output in a fresh log.
    pub(super) fn spawn(&self, name: &'static str, command: &mut Command) -> io::Result<()> {
        let mut running = self.running.lock();
        if running.children.contains_key(name) {
            return Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                format!("{name} is already running"),
            ));
        }
        let log = File::create(self.log_path(name))?;
        command
            .current_dir(self.folder())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let child = command.spawn().map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot run {}: {error}", command.get_program().display()),
            )
        })?;
        running.children.insert(name, child);
        running.tell_watchdog();
        Ok(())
    }

    pub(super) fn kill(&self, name: &str) {
        self.running.lock().kill(name);
    }

    /// Repeats `probe` until it succeeds. Fails early if `name` exits, with `AddrInUse` if its port
    /// was taken.
    pub(super) async fn wait_until<T, F>(
        &self,
        name: &str,
        goal: &str,
        probe: impl Fn() -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = io::Result<T>>,
    {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let cause = match timeout(PROBE_DEADLINE, probe()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => error,
                Err(elapsed) => elapsed.into(),
            };
            if let Some(status) = self.exit_status(name)? {
                let taken = self.log(name).contains("address already in use");
                let kind = if taken {
                    io::ErrorKind::AddrInUse
                } else {
                    io::ErrorKind::Other
                };
                return Err(self.failure(
                    kind,
                    name,
                    &format!("ended ({status}) before it could {goal}"),
                ));
            }
            if Instant::now() >= deadline {
                let what = format!("did not {goal} within {DEADLINE:?}: {cause}");
                return Err(self.failure(io::ErrorKind::TimedOut, name, &what));
            }
            sleep(PROBE_INTERVAL).await;
        }
    }

    pub(super) async fn wait_for_log(&self, name: &str, text: &str) -> io::Result<()> {
        let logged = || async {
            if self.log(name).contains(text) {
                Ok(())
            } else {
                Err(io::Error::other(format!("no {text:?} in its log")))
            }
        };
        self.wait_until(name, "start", logged).await
    }

    #[cfg(test)]
    pub(super) fn ids(&self) -> Vec<u32> {
        self.running
            .lock()
            .children
            .values()
            .map(Child::id)
            .collect()
    }

    /// Closes the watchdog's pipe, as the death of this process would.
    #[cfg(test)]
    pub(super) fn abandon(&self) {
        self.running.lock().watchdog.stdin = None;
    }

    pub(super) fn exit_status(&self, name: &str) -> io::Result<Option<ExitStatus>> {
        let mut running = self.running.lock();
        let child = running
            .children
            .get_mut(name)
            .ok_or_else(|| io::Error::other(format!("{name} is not running")))?;
        let status = child.try_wait()?;
        if status.is_some() {
            // It has been reaped, so the watchdog must forget its id.
            running.kill(name);
        }
        Ok(status)
    }

    /// The folder is about to go, so the error carries the end of the log.
    fn failure(&self, kind: io::ErrorKind, name: &str, what: &str) -> io::Error {
        let log = self.log(name);
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        io::Error::new(kind, format!("{name} {what}. Its log ends:\n{tail}"))
    }

    fn log(&self, name: &str) -> String {
        let bytes = fs::read(self.log_path(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn log_path(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{name}.log"))
    }
}

impl Running {
    fn kill(&mut self, name: &str) {
        let Some(mut child) = self.children.remove(name) else {
            return;
        };
        // Both calls fail only for a child that has gone already.
        let _ = child.kill();
        self.tell_watchdog();
        let _ = child.wait();
    }

    fn tell_watchdog(&mut self) {
        let ids: Vec<_> = self
            .children
            .values()
            .map(|child| child.id().to_string())
            .collect();
        if let Some(pipe) = &mut self.watchdog.stdin {
            // Should someone have killed the watchdog, dropping still cleans up.
            let _ = pipe.write_all(format!("{}\n", ids.join(" ")).as_bytes());
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        while let Some(&name) = self.children.keys().next_back() {
            self.kill(name);
        }
        // This closes the pipe first.
        let _ = self.watchdog.wait();
    }
}
