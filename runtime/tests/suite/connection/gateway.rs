//! The fake behind TLS and authentication, on loopback.

use std::{io, net::SocketAddr, sync::Arc};

use http::{HeaderMap, Request, Response, header::AUTHORIZATION};
use http_body_util::{Either, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::Config;
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig, crypto::ring, pki_types::PrivateKeyDer,
        server::WebPkiClientVerifier,
    },
};
use tower::ServiceExt;
use trimtab_testing::FakeCluster;

/// A name in its certificate that only a proxy can reach.
pub(super) const REMOTE_NAME: &str = "api.cluster.invalid";

/// It takes one token, and any valid certificate of its authority. It ends with the test's runtime.
#[derive(Clone)]
pub(super) struct Gateway {
    pub(super) cluster: FakeCluster,
    pub(super) address: SocketAddr,
    authority: Arc<CertifiedIssuer<'static, KeyPair>>,
    token: Arc<Mutex<String>>,
    visits: Arc<Mutex<Vec<Visit>>>,
}

/// A request that has arrived.
#[derive(Clone)]
pub(super) struct Visit {
    pub(super) connection: SocketAddr,
    pub(super) path: String,
    pub(super) headers: HeaderMap,
    /// In PEM.
    pub(super) certificate: Option<String>,
}

/// In PEM.
pub(super) struct Identity {
    pub(super) certificate: String,
    pub(super) key: String,
}

fn to_pem(tag: &str, der: &[u8]) -> String {
    pem::encode(&pem::Pem::new(tag, der))
}

impl Gateway {
    /// It takes the token `first`.
    pub(super) async fn start() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let gateway = Self {
            cluster: FakeCluster::new(),
            address: listener.local_addr().unwrap(),
            authority: Arc::new(authority.unwrap()),
            token: Arc::new(Mutex::new("first".to_owned())),
            visits: Arc::default(),
        };
        let tls = gateway.acceptor();
        let serving = gateway.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(tls.clone(), socket));
            }
        });
        gateway
    }

    fn acceptor(&self) -> TlsAcceptor {
        let mut roots = RootCertStore::empty();
        roots.add(self.authority.der().clone()).unwrap();
        #[expect(
            deprecated,
            reason = "it is the provider that `kube` builds by default"
        )]
        let crypto = Arc::new(ring::default_provider());
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto.clone())
            .allow_unauthenticated();
        let key = KeyPair::generate().unwrap();
        let names = CertificateParams::new(["127.0.0.1", REMOTE_NAME].map(String::from)).unwrap();
        let certificate = names.signed_by(&key, &self.authority).unwrap();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(vec![certificate.der().clone()], key);
        Arc::new(config.unwrap()).into()
    }

    async fn serve(self, tls: TlsAcceptor, socket: TcpStream) -> io::Result<()> {
        let connection = socket.peer_addr()?;
        let stream = match tls.accept(socket).into_fallible().await {
            Ok(stream) => stream,
            // Closing with unread bytes would reset the connection, and lose the alert.
            Err((_, mut socket)) => {
                return tokio::io::copy(&mut socket, &mut tokio::io::sink())
                    .await
                    .map(drop);
            }
        };
        let chain = stream.get_ref().1.peer_certificates();
        let certificate = chain.map(|chain| to_pem("CERTIFICATE", &chain[0]));
        let service = service_fn(|request: Request<Incoming>| {
            let is_allowed = self.admit(Visit {
                connection,
                path: request.uri().path().to_owned(),
                headers: request.headers().clone(),
                certificate: certificate.clone(),
            });
            let link = self.cluster.link("gateway");
            async move {
                if is_allowed {
                    return Ok(link.oneshot(request).await?.map(Either::Left));
                }
                let body = Full::<bytes::Bytes>::from(r#"{"code": 401, "reason": "Unauthorized"}"#);
                let refusal = Response::builder().status(401).body(Either::Right(body));
                refusal.map_err(io::Error::other)
            }
        });
        let served = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        served.await.map_err(io::Error::other)
    }

    fn admit(&self, visit: Visit) -> bool {
        let expected = format!("Bearer {}", self.token.lock());
        let has_token = visit
            .headers
            .get(AUTHORIZATION)
            .is_some_and(|it| *it == *expected);
        let is_allowed = has_token || visit.certificate.is_some();
        self.visits.lock().push(visit);
        is_allowed
    }

    /// Revokes the token before it.
    pub(super) fn accept_token(&self, token: &str) {
        token.clone_into(&mut self.token.lock());
    }

    /// A client certificate that is valid until that year begins.
    pub(super) fn issue(&self, until_year: i32) -> Identity {
        let key = KeyPair::generate().unwrap();
        let mut parameters = CertificateParams::default();
        parameters.not_after = date_time_ymd(until_year, 1, 1);
        let certificate = parameters.signed_by(&key, &self.authority).unwrap();
        Identity {
            certificate: to_pem("CERTIFICATE", certificate.der()),
            key: to_pem("PRIVATE KEY", key.serialized_der()),
        }
    }

    pub(super) fn authority(&self) -> String {
        to_pem("CERTIFICATE", self.authority.der())
    }

    /// With the token `first`.
    pub(super) fn config(&self) -> Config {
        let mut config = Config::new(format!("https://{}", self.address).parse().unwrap());
        config.root_cert = Some(vec![self.authority.der().to_vec()]);
        config.auth_info.token = Some("first".into());
        config
    }

    pub(super) fn visits(&self) -> Vec<Visit> {
        self.visits.lock().clone()
    }
}
