//! Reading PEM files, whichever editor saved them. An error is a clause about the file.

use std::path::Path;

use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::text;

/// Several times the size of a bundle with every public authority.
const MAX_BYTES: u64 = 1024 * 1024;

pub(crate) fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(file)?.as_bytes()).collect();
    let found = all.ok().filter(|all| !all.is_empty());
    found.ok_or_else(|| "it holds no certificate in PEM, or a damaged one".to_owned())
}

pub(crate) fn key(file: &Path) -> Result<PrivateKeyDer<'static>, String> {
    // The parser's own error may quote the key.
    PrivateKeyDer::from_pem_slice(read(file)?.as_bytes()).map_err(|_| {
        "it holds no unencrypted key in PEM; convert it with `openssl pkey`".to_owned()
    })
}

/// Its text, without the indentation that it gains when it is pasted from YAML.
fn read(file: &Path) -> Result<String, String> {
    let text = text::read(file, MAX_BYTES).map_err(|cause| cause.to_string())?;
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}
