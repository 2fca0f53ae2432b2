//! X.509 version 1 certificates, which `openssl x509 -req` makes when it is given no extensions.
//!
//! rustls cannot check who issued one. It can still use the public key in it, and that is all
//! that a connection without verification needs.

use std::io;
use std::sync::Arc;

use tokio_rustls::rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};
use tokio_rustls::rustls::{CertificateError, Error, OtherError};

/// The public key in a certificate of any version. Nothing else in the certificate is checked.
pub(super) fn public_key(
    certificate: &CertificateDer<'_>,
) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    // The parser for CA certificates is the only one that also reads version 1.
    let parsed =
        webpki::anchor_from_trusted_cert(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(webpki::spki_for_anchor(&parsed))
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the peer's certificate is X.509 version 1, which graymq cannot verify; issue it again with an extension such as subjectAltName (`openssl x509 -req -extfile`), which makes it version 3"
)]
struct Version1;

/// Whether `error` wraps this error of the certificate library.
pub(super) fn is_caused_by(error: &Error, cause: &webpki::Error) -> bool {
    match error {
        Error::InvalidCertificate(CertificateError::Other(OtherError(inner))) => {
            inner.downcast_ref() == Some(cause)
        }
        _ => false,
    }
}

/// Says what to do about a version 1 certificate. Any other error stays as it is.
pub(super) fn explain(error: Error) -> Error {
    if is_caused_by(&error, &webpki::Error::UnsupportedCertVersion) {
        return Error::Other(OtherError(Arc::new(Version1)));
    }
    error
}

/// [`explain`] for the error of a handshake.
pub(super) fn explain_handshake(error: io::Error) -> io::Error {
    let kind = error.kind();
    match error.downcast::<Error>() {
        Ok(error) => io::Error::new(kind, explain(error)),
        Err(error) => error,
    }
}
