//! Certificates and keys from the files that the settings name.

use std::fmt;
use std::path::Path;

use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{InconsistentKeys, RootCertStore};

use super::error::TlsError;
use super::pem;

/// A PEM file, and the setting that names it.
#[derive(Clone, Copy)]
pub(super) struct PemFile<'a> {
    setting: &'static str,
    path: &'a Path,
}

impl<'a> PemFile<'a> {
    pub fn new(setting: &'static str, path: &'a Path) -> PemFile<'a> {
        PemFile { setting, path }
    }

    pub fn unusable(self, cause: impl fmt::Display) -> TlsError {
        TlsError::File { key: self.setting, file: self.path.to_owned(), cause: cause.to_string() }
    }

    /// Reads the file as trusted CA certificates.
    pub fn trusted_roots(self) -> Result<RootCertStore, TlsError> {
        let mut roots = RootCertStore::empty();
        for certificate in self.certificates()? {
            roots.add(certificate).map_err(|cause| self.unusable(cause))?;
        }
        Ok(roots)
    }

    /// Reads the file as a certificate chain, and `key_file` as the key of its first certificate.
    pub fn with_key(
        self,
        key_file: PemFile<'_>,
        provider: &CryptoProvider,
    ) -> Result<CertifiedKey, TlsError> {
        let chain = self.certificates()?;
        let key = pem::key(key_file.path).map_err(|cause| key_file.unusable(cause))?;
        let key = provider.key_provider.load_private_key(key);
        let pair = CertifiedKey::new(chain, key.map_err(|cause| key_file.unusable(cause))?);
        // Other errors mean only that the two cannot be compared. That happens with the version 1
        // certificates that `openssl x509 -req` makes by default, and clients accept those.
        if pair.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(key_file.unusable("it is not the key of the first certificate"));
        }
        Ok(pair)
    }

    fn certificates(self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        pem::certificates(self.path).map_err(|cause| self.unusable(cause))
    }
}
