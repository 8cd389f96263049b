//! One CA, and the leaves that it signs.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::{pki_types::PrivatePkcs8KeyDer, sign::CertifiedKey};

use super::crypto::crypto;
use crate::error::{Error, Result};

/// For an API server whose clock is behind.
const BACKDATING: Duration = Duration::from_secs(3600);

/// Clusters store this, as JSON.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(super) struct Authority {
    /// In DER.
    pub(super) certificate: ByteString,
    /// Its common name.
    name: String,
    /// In PKCS #8. `None` for a CA that is only trusted a while longer.
    key: Option<ByteString>,
    /// Unix times.
    created: i64,
    pub(super) expires: i64,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::config(format!("cannot make a certificate: {error}"))
}

fn parameters(name: &str, hosts: &[String], now: i64, expires: i64) -> Result<CertificateParams> {
    let time = |second: i64| {
        rcgen::date_time_ymd(1970, 1, 1)
            + Duration::from_secs(second.clamp(0, Timestamp::MAX.as_second()).unsigned_abs())
    };
    let mut parameters = CertificateParams::new(hosts).map_err(failed)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = time(now) - BACKDATING;
    parameters.not_after = time(expires);
    Ok(parameters)
}

/// When two thirds of a lifetime are over.
pub(super) fn renewal(created: i64, expires: i64) -> i64 {
    expires.saturating_sub(expires.saturating_sub(created) / 3)
}

impl Authority {
    pub(super) fn new(name: &str, now: i64, expires: i64) -> Result<Self> {
        let name = format!("{name} webhook CA {now}");
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = Self::parameters(&name, now, expires)?
            .self_signed(&key)
            .map_err(failed)?;
        Ok(Self {
            certificate: ByteString(certificate.der().to_vec()),
            name,
            key: Some(ByteString(key.serialize_der())),
            created: now,
            expires,
        })
    }

    /// One that signs nothing more.
    pub(super) fn foreign(certificate: Vec<u8>, expires: i64) -> Self {
        Self {
            certificate: ByteString(certificate),
            name: String::new(),
            key: None,
            created: expires,
            expires,
        }
    }

    fn parameters(name: &str, now: i64, expires: i64) -> Result<CertificateParams> {
        let mut parameters = parameters(name, &[], now, expires)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(parameters)
    }

    pub(super) fn can_sign(&self) -> bool {
        self.key.is_some()
    }

    pub(super) fn renewal(&self) -> i64 {
        renewal(self.created, self.expires)
    }

    pub(super) fn sign(&self, hosts: &[String], now: i64, expires: i64) -> Result<CertifiedKey> {
        let ours = self.key.as_ref().map_or(&[][..], |key| &key.0);
        let ours = KeyPair::try_from(ours).map_err(failed)?;
        let issuer = Issuer::new(
            Self::parameters(&self.name, self.created, self.expires)?,
            ours,
        );
        let mut leaf = parameters("webhooks", hosts, now, expires)?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = leaf.signed_by(&key, &issuer).map_err(failed)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        CertifiedKey::from_der(vec![certificate.der().clone()], key.into(), &crypto())
            .map_err(failed)
    }
}

/// In PEM.
pub(super) fn bundle(authorities: &[Authority]) -> String {
    let pems = authorities
        .iter()
        .map(|authority| pem::Pem::new("CERTIFICATE", authority.certificate.0.clone()));
    let pems: Vec<_> = pems.collect();
    pem::encode_many_config(
        &pems,
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}

/// The certificates of a `caBundle` as JSON has it, in DER.
pub(super) fn certificates_in(ca_bundle: &str) -> Vec<Vec<u8>> {
    let pems = pem::parse_many(BASE64_STANDARD.decode(ca_bundle).unwrap_or_default());
    pems.into_iter()
        .flatten()
        .map(pem::Pem::into_contents)
        .collect()
}
