//! Running programs, with no ambient cluster in reach.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

pub(crate) fn command(program: impl AsRef<OsStr>, kubeconfig: &Path, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .args(arguments.split_whitespace())
        .stdin(Stdio::null());
    // kubectl keeps its cache there.
    command.env("HOME", kubeconfig.parent().unwrap());
    command
}

pub(crate) fn gpu_jobs(kubeconfig: &Path, arguments: &str) -> Command {
    command(env!("CARGO_BIN_EXE_gpu-jobs"), kubeconfig, arguments)
}

/// The output of a command that must succeed.
#[track_caller]
pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        output.status.success(),
        "{command:?}: {text}{}",
        String::from_utf8_lossy(&output.stderr)
    );
    text
}

/// Dropping it is a `kill -9`.
pub(crate) struct Process {
    pub(crate) child: Child,
    log: Arc<Mutex<String>>,
}

impl Process {
    pub(crate) fn start(mut command: Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let sink = log.clone();
        std::thread::spawn(move || {
            BufReader::new(reader)
                .lines()
                .map_while(Result::ok)
                .for_each(|line| *sink.lock().unwrap() += &(line + "\n"))
        });
        Self { child, log }
    }

    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for `marker` in the output, and returns the rest of its line.
    pub(crate) async fn prints(&self, marker: &str) -> String {
        until(marker, async || self.log().contains(marker)).await;
        self.log()
            .split_once(marker)
            .unwrap()
            .1
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned()
    }

    pub(crate) fn terminate(&self) {
        output(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]));
    }

    pub(crate) async fn succeeds(&mut self) -> bool {
        until("the process exits", async || {
            self.child.try_wait().unwrap().is_some()
        })
        .await;
        self.child.wait().unwrap().success()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

/// The body of a reply, or nothing if there is none.
pub(crate) fn get(address: &str, path: &str) -> String {
    let mut reply = String::new();
    let _ = TcpStream::connect(address).and_then(|mut stream| {
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut reply)
    });
    reply
        .split_once("\r\n\r\n")
        .map_or("", |(_, body)| body)
        .to_owned()
}

pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(240), polling)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for: {what}"));
}
