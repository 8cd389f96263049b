//! A certificate in mounted files, as cert-manager gives.

use std::{convert::Infallible, path::Path, time::Duration};

use tokio_rustls::rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::crypto::crypto;
use super::current::Current;

const PERIOD: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

/// A pair that is broken, or only half replaced, leaves the last good one in use.
pub(crate) async fn keep_loading(folder: &Path, current: &Current) -> Infallible {
    let mut loaded = Vec::new();
    loop {
        match load(folder) {
            Ok(key) if key.cert == loaded => {}
            Ok(key) => {
                loaded.clone_from(&key.cert);
                current.set(key);
                current.note_trusted();
            }
            Err(error) => current.note_error(&error),
        }
        tokio::time::sleep(if loaded.is_empty() { RETRY } else { PERIOD }).await;
    }
}

fn load(folder: &Path) -> Result<CertifiedKey, String> {
    let read = |name| {
        let path = folder.join(name);
        std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    // The parser's errors can quote the key.
    let no_pem = |name: &str| format!("{} is not in PEM form", folder.join(name).display());
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read("tls.crt")?).collect();
    let chain = chain
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| no_pem("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_slice(&read("tls.key")?).map_err(|_| no_pem("tls.key"))?;
    CertifiedKey::from_der(chain, key, &crypto()).map_err(|error| {
        format!(
            "cannot use tls.crt with tls.key in {}: {error}",
            folder.display()
        )
    })
}
