//! How graymq checks the certificate of a server that it connects to.

use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{WantsClientCert, verify_server_cert_signed_by_trust_anchor};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

/// What is checked of the server's certificate.
pub(crate) enum ServerCheck {
    Nothing,
    Issuer(RootCertStore),
    IssuerAndName(RootCertStore),
}

impl ServerCheck {
    /// A client configuration with this check. The caller adds the client's own certificate, if
    /// any.
    pub fn client_builder(self) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds much faster"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let issuers = match self {
            ServerCheck::IssuerAndName(issuers) => {
                return Ok(builder.with_root_certificates(issuers));
            }
            ServerCheck::Issuer(issuers) => Some(issuers),
            ServerCheck::Nothing => None,
        };
        Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyName { issuers, algorithms })))
    }
}

/// Accepts a certificate for any host name. If there are `issuers`, one of them must have signed
/// it.
#[derive(Debug)]
struct AnyName {
    issuers: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(issuers) = &self.issuers {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                issuers,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
