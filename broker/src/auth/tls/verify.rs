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
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, PeerMisbehaved,
    RootCertStore, SignatureScheme,
};
use webpki::RawPublicKeyEntity;

use super::certificate;

/// The certificates of a trust file: those of CAs, or the self-signed one of a server.
#[derive(Debug)]
pub(crate) struct Trusted {
    pub(super) roots: RootCertStore,
    pub(super) certificates: Vec<CertificateDer<'static>>,
}

/// Checks that a certificate is for a host. It also gets every certificate that may be an issuer.
type NameCheck =
    fn(&CertificateDer<'_>, &[&CertificateDer<'_>], &ServerName<'_>) -> Result<(), Error>;

/// What is checked of the server's certificate.
#[derive(Debug)]
pub(crate) enum ServerCheck {
    Nothing,
    Issuer(Trusted),
    IssuerAndName(Trusted, NameCheck),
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
        Ok(ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { check: self, algorithms })))
    }
}

#[derive(Debug)]
struct Verifier {
    check: ServerCheck,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn check_issuer(
        &self,
        trusted: &Trusted,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(certificate).map_err(certificate::explain)?;
        let outcome = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &trusted.roots,
            intermediates,
            now,
            self.algorithms.all,
        );
        match outcome {
            // `openssl req -x509` marks a self-signed certificate as a CA. OpenSSL and Java accept
            // it from a server if the trust file has this very certificate. The library has
            // already checked the dates when it gives this error.
            Err(error) if certificate::is_caused_by(&error, &webpki::Error::CaUsedAsEndEntity) => {
                if trusted.certificates.contains(certificate) {
                    Ok(())
                } else {
                    Err(CertificateError::UnknownIssuer.into())
                }
            }
            outcome => outcome,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.check {
            ServerCheck::Nothing => {}
            ServerCheck::Issuer(trusted) => {
                self.check_issuer(trusted, certificate, intermediates, now)?
            }
            ServerCheck::IssuerAndName(trusted, check_name) => {
                self.check_issuer(trusted, certificate, intermediates, now)?;
                let issuers: Vec<_> = intermediates.iter().chain(&trusted.certificates).collect();
                check_name(certificate, &issuers, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    /// rustls's own function for this refuses a version 1 certificate.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = certificate::public_key(certificate)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not name the curve, so it can stand for several algorithms.
        let (_, algorithms) = self
            .algorithms
            .mapping
            .iter()
            .find(|(scheme, _)| *scheme == signature.scheme)
            .ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
        for &algorithm in *algorithms {
            if key.verify_signature(algorithm, message, signature.signature()).is_ok() {
                return Ok(HandshakeSignatureValid::assertion());
            }
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = certificate::public_key(certificate)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
