//! How this program names itself to the API server.

use std::{
    env::consts::{ARCH, OS},
    path::PathBuf,
    sync::LazyLock,
};

use http::HeaderValue;

/// Also the field manager of a write that names none, so it must stay the same from release to
/// release.
pub(super) static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match path.file_name() {
        Some(name) => name
            .to_string_lossy()
            .replace(|c: char| !c.is_ascii_graphic(), "-"),
        None => "unknown".into(),
    }
});

/// In client-go's form, as in `gpu-jobs/unknown (linux/x86_64) trimtab/0.1.0`, where `unknown` is
/// the program's version.
pub(super) fn user_agent() -> HeaderValue {
    let program = &*PROGRAM;
    let version = env!("CARGO_PKG_VERSION");
    let text = format!("{program}/unknown ({OS}/{ARCH}) trimtab/{version}");
    HeaderValue::try_from(text).expect("it holds only visible ASCII and spaces")
}
