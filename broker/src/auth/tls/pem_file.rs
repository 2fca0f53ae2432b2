//! Certificates and keys from the files that the settings name.

use std::fmt;
use std::path::Path;

use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::sign::CertifiedKey;

use super::error::TlsError;
use super::verify::Trusted;
use super::{certificate, pem};

/// A PEM file, and the setting that names it.
#[derive(Clone, Copy)]
pub(crate) struct PemFile<'a> {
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

    /// Reads the file as trusted certificates. A bundle may have some that cannot be used.
    pub fn trusted(self) -> Result<Trusted, TlsError> {
        let certificates = self.certificates()?;
        let mut roots = RootCertStore::empty();
        let (added, _unusable) = roots.add_parsable_certificates(certificates.iter().cloned());
        if added == 0 {
            return Err(self.unusable("it holds no usable certificate"));
        }
        Ok(Trusted { roots, certificates })
    }

    /// Reads the file as a certificate chain, and `key_file` as the key of its first certificate.
    pub fn with_key(
        self,
        key_file: PemFile<'_>,
        provider: &CryptoProvider,
    ) -> Result<CertifiedKey, TlsError> {
        let chain = self.certificates()?;
        let certified = certificate::public_key(&chain[0])
            .map_err(|_| self.unusable("its first certificate is damaged"))?;
        let key = pem::key(key_file.path).map_err(|cause| key_file.unusable(cause))?;
        let key = provider
            .key_provider
            .load_private_key(key)
            .map_err(|cause| key_file.unusable(cause))?;
        if key.public_key().is_some_and(|public_key| public_key != certified) {
            return Err(key_file.unusable("it is not the key of the first certificate"));
        }
        Ok(CertifiedKey::new(chain, key))
    }

    fn certificates(self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        pem::certificates(self.path).map_err(|cause| self.unusable(cause))
    }
}
