//! Reads PEM files. An error says what is wrong with the file, and the caller adds its name.

use std::path::Path;

use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::text;

/// Several times the size of a bundle with every public CA.
const MAX_BYTES: u64 = 1024 * 1024;

pub(super) fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = read(file)?;
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(refusal(&pem, "it holds no certificate in PEM, or a damaged one")),
    }
}

pub(super) fn key(file: &Path) -> Result<PrivateKeyDer<'static>, String> {
    let pem = read(file)?;
    // The parser's own error may quote the key.
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| {
        refusal(&pem, "it holds no unencrypted key in PEM; convert it with `openssl pkey`")
    })
}

/// Adds the advice on encodings if the file has bytes that did not decode.
fn refusal(pem: &str, cause: &str) -> String {
    if text::is_undecodable(pem) {
        format!("{cause}; {}", text::UNDECODABLE)
    } else {
        cause.to_owned()
    }
}

/// Reads the file and removes indentation, which a certificate has if it was copied from YAML.
fn read(file: &Path) -> Result<String, String> {
    let text = text::read(file, MAX_BYTES).map_err(|cause| cause.to_string())?;
    Ok(text.lines().flat_map(|line| [line.trim(), "\n"]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_utf8_are_harmless_in_a_comment_and_named_in_a_key() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read_key = |content: &[u8]| {
            let lines = [
                &b"# \xc5\xe4\n-----BEGIN PRIVATE KEY-----\n"[..],
                content,
                b"\n-----END PRIVATE KEY-----\n",
            ];
            std::fs::write(&file, lines.concat()).unwrap();
            key(file.path())
        };
        assert_eq!(read_key(b"aHVzaGVk").unwrap().secret_der(), b"hushed");
        let error = read_key(b"aHVz\xa1\xa1aGVk").unwrap_err();
        assert!(error.ends_with("save the file as UTF-8") && !error.contains("aHVz"), "{error}");
    }
}
