//! Reads PEM files. An error says what is wrong with the file, and the caller adds its name.

use std::path::Path;

use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::text;

/// Several times the size of a bundle with every public CA.
const MAX_BYTES: u64 = 1024 * 1024;

pub(crate) fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let text = read(file)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err("it holds no certificate in PEM, or a damaged one".to_owned()),
    }
}

pub(crate) fn key(file: &Path) -> Result<PrivateKeyDer<'static>, String> {
    // The parser's own error may quote the key.
    PrivateKeyDer::from_pem_slice(read(file)?.as_bytes()).map_err(|_| {
        "it holds no unencrypted key in PEM; convert it with `openssl pkey`".to_owned()
    })
}

/// Reads the file and removes indentation, which a certificate has if it was copied from YAML.
fn read(file: &Path) -> Result<String, String> {
    let text = text::read(file, MAX_BYTES).map_err(|cause| cause.to_string())?;
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}
