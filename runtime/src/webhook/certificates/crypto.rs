use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

/// That of `kube`'s client, so that a program builds only one.
#[allow(
    deprecated,
    reason = "rustls would have a post-quantum provider, which needs a C build"
)]
pub(crate) fn crypto() -> CryptoProvider {
    ring::default_provider()
}
