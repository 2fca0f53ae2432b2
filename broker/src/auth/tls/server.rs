//! TLS on the remoting and gRPC ports, under Apache's `tls.server` keys.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::server::TlsStream;

use super::certificate::explain_handshake;
use super::error::TlsError;
use super::pem_file::PemFile;
use crate::config::{ClientAuth, Settings, TlsMode};

/// The first byte of a TLS handshake. No remoting frame begins with it, because such a frame would
/// be over the size limit.
pub(crate) const HANDSHAKE: u8 = 0x16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Tls {
    /// Whether plain connections are refused.
    pub is_enforced: bool,
    provider: Arc<CryptoProvider>,
    client_verifier: Arc<dyn ClientCertVerifier>,
    /// A self-signed certificate is made only when the first TLS client connects.
    acceptor: OnceLock<TlsAcceptor>,
}

impl Tls {
    /// Reads the files that the settings name. Returns `None` if TLS is disabled.
    pub fn new(settings: &Settings) -> Result<Option<Tls>, TlsError> {
        if settings.tls_mode == TlsMode::Disabled {
            return Ok(None);
        }
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds much faster"
        )]
        let provider = Arc::new(ring::default_provider());
        let mut tls = Tls {
            is_enforced: settings.tls_mode == TlsMode::Enforcing,
            client_verifier: client_verifier(settings, &provider)?,
            provider,
            acceptor: OnceLock::new(),
        };
        match (&settings.tls_cert_path, &settings.tls_key_path) {
            (Some(chain), Some(key)) => {
                let identity = PemFile::new("tls.server.certPath", chain)
                    .with_key(PemFile::new("tls.server.keyPath", key), &tls.provider)?;
                tls.acceptor = tls.acceptor_for(identity)?.into();
            }
            (None, None) if settings.tls_test_mode => {}
            _ => {
                return Err(TlsError::Settings(
                    "set both tls.server.certPath and tls.server.keyPath; or neither, with tls.test.mode.enable on, for a self-signed certificate",
                ));
            }
        }
        Ok(Some(tls))
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let acceptor = match self.acceptor.get() {
            Some(acceptor) => acceptor,
            None => {
                let made = self.self_signed().map_err(io::Error::other)?;
                self.acceptor.get_or_init(|| made)
            }
        };
        match tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await {
            Ok(outcome) => outcome.map_err(explain_handshake),
            Err(_) => Err(io::Error::new(
                io::ErrorKind::TimedOut,
                format!("it took over {HANDSHAKE_TIMEOUT:?}"),
            )),
        }
    }

    fn self_signed(&self) -> Result<TlsAcceptor, TlsError> {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let key = self.provider.key_provider.load_private_key(made.signing_key.into())?;
        self.acceptor_for(CertifiedKey::new(vec![made.cert.into()], key))
    }

    fn acceptor_for(&self, identity: CertifiedKey) -> Result<TlsAcceptor, TlsError> {
        let mut config = ServerConfig::builder_with_provider(Arc::clone(&self.provider))
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::clone(&self.client_verifier))
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        // gRPC clients ask for this protocol. Remoting clients ask for none.
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn client_verifier(
    settings: &Settings,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    if settings.tls_client_auth == ClientAuth::None {
        if settings.tls_verify_clients {
            tracing::warn!(
                "tls.server.authClient checks nobody while tls.server.need.client.auth is none"
            );
        }
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let (true, Some(file)) = (settings.tls_verify_clients, &settings.tls_trust_path) else {
        return Err(TlsError::Settings(
            "tls.server.need.client.auth asks for certificates that nothing would check; set tls.server.authClient=true and tls.server.trustCertPath",
        ));
    };
    let file = PemFile::new("tls.server.trustCertPath", file);
    let mut verifier = WebPkiClientVerifier::builder_with_provider(
        file.trusted()?.roots.into(),
        Arc::clone(provider),
    );
    if settings.tls_client_auth == ClientAuth::Optional {
        verifier = verifier.allow_unauthenticated();
    } else if settings.tls_mode == TlsMode::Permissive {
        tracing::warn!("clients without TLS need no certificate; set tls.server.mode=enforcing");
    }
    verifier.build().map_err(|cause| file.unusable(cause))
}
