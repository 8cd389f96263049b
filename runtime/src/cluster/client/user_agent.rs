//! How this program names itself to the API server.

use std::{
    env::consts::{ARCH, OS},
    path::PathBuf,
};

use http::HeaderValue;

/// In client-go's form, as in `gpu-jobs/unknown (linux/x86_64) trimtab/0.1.0`, where `unknown` is
/// the program's version. What stands before the first slash is the field manager of a write that
/// names none, so it must stay the same from release to release.
pub(super) fn user_agent() -> HeaderValue {
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let program = match path.file_name() {
        Some(name) => name.to_string_lossy(),
        None => "unknown".into(),
    };
    let program = program.replace(|c: char| !c.is_ascii_graphic(), "-");
    let version = env!("CARGO_PKG_VERSION");
    let text = format!("{program}/unknown ({OS}/{ARCH}) trimtab/{version}");
    HeaderValue::try_from(text).expect("it holds only visible ASCII and spaces")
}
