//! Why TLS cannot be set up as the settings ask.

use std::path::PathBuf;

use tokio_rustls::rustls;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TlsError {
    #[error("{key}: cannot use {}: {cause}", file.display())]
    File { key: &'static str, file: PathBuf, cause: String },
    #[error("{0}")]
    Settings(&'static str),
    #[error("cannot set up TLS: {0}")]
    Library(#[from] rustls::Error),
    #[error("cannot make a certificate: {0}")]
    SelfSigned(#[from] rcgen::Error),
}
