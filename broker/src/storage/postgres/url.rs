//! The URL of `--flag-store`. Its errors and its `Display` never show the password.

use std::error::Error;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::RootCertStore;

use crate::auth::tls::{ServerCheck, pem};

const DEFAULT_PORT: u16 = 5432;

#[derive(Clone)]
pub(crate) struct DatabaseUrl {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(url: &str) -> Result<DatabaseUrl, String> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("expected postgres://USER:PASSWORD@HOST:PORT/DATABASE".to_owned());
        }
        // If a password has an unescaped @, its second part would be read as the host, and logged.
        if url.matches('@').count() > 1 {
            return Err("the URL has more than one @; write that of a password as %40".to_owned());
        }
        let host_at = url.find('@').unwrap_or(0);
        if url[..host_at].split_once('?').is_some_and(|(_, query)| query.contains('=')) {
            return Err("write an @ in a parameter as %40, and a ? in a password as %3F".to_owned());
        }
        let query_at = url[host_at..].find('?').map_or(url.len(), |at| host_at + at);
        let (base, query) = url.split_at(query_at);

        // The driver supports neither the `verify-` modes nor `sslrootcert`, so they are handled
        // here.
        let mut mode = "prefer";
        let mut roots = None;
        let mut others = Vec::new();
        for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = value,
                Some(("sslrootcert", path)) => {
                    roots = Some(PathBuf::from(&*percent_decode_str(path).decode_utf8_lossy()));
                }
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(
            |error: tokio_postgres::Error| {
                error.source().map_or(error.to_string(), ToString::to_string)
            },
        )?;
        if config.get_hosts().is_empty() {
            return Err("the URL names no host".to_owned());
        }
        // As in libpq, `require` checks the issuer if `sslrootcert` is given.
        let (mode, check) = match (mode, roots) {
            ("disable", _) => (SslMode::Disable, ServerCheck::Nothing),
            ("allow" | "prefer", _) => (SslMode::Prefer, ServerCheck::Nothing),
            ("require", None) => (SslMode::Require, ServerCheck::Nothing),
            ("require" | "verify-ca", Some(roots)) => {
                (SslMode::Require, ServerCheck::Issuer(issuers(&roots)?))
            }
            ("verify-full", Some(roots)) => {
                (SslMode::Require, ServerCheck::IssuerAndName(issuers(&roots)?))
            }
            ("verify-ca" | "verify-full", None) => {
                return Err(format!(
                    "sslmode={mode} needs sslrootcert=FILE, the certificates to trust"
                ));
            }
            _ => {
                return Err(
                    "sslmode must be disable, prefer, require, verify-ca or verify-full".to_owned()
                );
            }
        };
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name("graymq");
        }
        let tls = check.client_builder().map_err(|cause| cause.to_string())?.with_no_client_auth();
        Ok(DatabaseUrl { config, tls: MakeRustlsConnect::new(tls) })
    }
}

fn issuers(file: &Path) -> Result<RootCertStore, String> {
    let certificates = pem::certificates(file)
        .map_err(|cause| format!("cannot use sslrootcert {file:?}: {cause}"))?;
    let mut roots = RootCertStore::empty();
    let (added, _ignored) = roots.add_parsable_certificates(certificates);
    if added == 0 {
        return Err(format!("sslrootcert {file:?} holds no usable certificate"));
    }
    Ok(roots)
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.config.get_ports().first().unwrap_or(&DEFAULT_PORT);
        match self.config.get_hosts().first() {
            Some(Host::Tcp(host)) => write!(f, "PostgreSQL at {host}:{port}"),
            _ => write!(f, "PostgreSQL on a local socket"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_read_whole_and_never_shown() {
        let url: DatabaseUrl =
            " postgres://me:s?e%40cret@db/flags?sslmode=require\n".parse().unwrap();
        assert_eq!(url.config.get_password(), Some(&b"s?e@cret"[..]));
        assert_eq!(url.config.get_ssl_mode(), SslMode::Require);
        assert_eq!(url.to_string(), "PostgreSQL at db:5432");

        for (url, cause) in [
            ("mysql://me:secret@db", "expected postgres://"),
            ("postgres://me:a@secret@db", "%40"),
            ("postgres://db/flags?user=me&password=a@secret", "%40"),
            ("postgres://me:secret@db:port", "port"),
            ("postgres://me:secret@/flags", "no host"),
            ("postgres://me:secret@db?colour=red", "colour"),
            ("postgres://me:secret@db?sslmode=secret", "sslmode must be"),
            ("postgres://me:secret@db?sslmode=verify-full", "needs sslrootcert"),
            ("postgres://me:secret@db?sslmode=verify-ca&sslrootcert=/no%20such", "/no such"),
            #[cfg(unix)]
            ("postgres://me:secret@db?sslmode=verify-ca&sslrootcert=/dev/zero", "larger than"),
        ] {
            let refusal = url.parse::<DatabaseUrl>().err().unwrap();
            assert!(refusal.contains(cause) && !refusal.contains("secret"), "{url}: {refusal}");
        }
    }
}
