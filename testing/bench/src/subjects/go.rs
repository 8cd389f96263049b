//! Builds and starts the Go peer, whose source is in `peers/controller-runtime`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use anyhow::{Context, Result, ensure};

use crate::role::Role;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/controller-runtime");

/// Where the peer is built to: beside this program, and so inside Cargo's target folder.
pub(crate) fn program() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("trimtab-bench-controller-runtime"))
}

/// Brings the peer up to date. Returns `None` on a machine without Go.
pub(crate) fn build() -> Result<Option<PathBuf>> {
    let program = program()?;
    let mut go = Command::new("go");
    // Stamping the commit into the program would link it anew after every commit.
    let status = match go
        .args(["build", "-C", SOURCE, "-buildvcs=false", "-o"])
        .arg(&program)
        .status()
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        status => status.context("cannot run go")?,
    };
    ensure!(
        status.success(),
        "cannot build {SOURCE} ({status}); --subjects can leave this peer out"
    );
    Ok(Some(program))
}

pub(crate) fn command(program: &Path, tuned: bool, role: Role) -> Command {
    let mut command = Command::new(program);
    command.arg(format!("-tuned={tuned}")).arg(role.name());
    command
}
