//! Certificates and keys from the files that the settings name.

use std::fmt;
use std::path::Path;

use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{InconsistentKeys, RootCertStore};

use super::error::TlsError;
use super::pem;

/// A file, and the key of the settings that names it.
#[derive(Clone, Copy)]
pub(super) struct PemFile<'a>(pub &'static str, pub &'a Path);

impl PemFile<'_> {
    pub fn unusable(self, cause: impl fmt::Display) -> TlsError {
        let PemFile(key, file) = self;
        TlsError::File { key, file: file.to_owned(), cause: cause.to_string() }
    }

    pub fn authorities(self) -> Result<RootCertStore, TlsError> {
        let mut roots = RootCertStore::empty();
        for authority in self.certificates()? {
            roots.add(authority).map_err(|cause| self.unusable(cause))?;
        }
        Ok(roots)
    }

    /// Its chain of certificates, with the key of the first.
    pub fn with_key(
        self,
        key_file: PemFile<'_>,
        provider: &CryptoProvider,
    ) -> Result<CertifiedKey, TlsError> {
        let chain = self.certificates()?;
        let key = pem::key(key_file.1).map_err(|cause| key_file.unusable(cause))?;
        let key = provider.key_provider.load_private_key(key);
        let pair = CertifiedKey::new(chain, key.map_err(|cause| key_file.unusable(cause))?);
        // Other errors say only that the two cannot be compared. That is so for the version 1
        // certificates of a plain `openssl x509 -req`, which clients take.
        if pair.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(key_file.unusable("it is not the key of the first certificate"));
        }
        Ok(pair)
    }

    fn certificates(self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        pem::certificates(self.1).map_err(|cause| self.unusable(cause))
    }
}
