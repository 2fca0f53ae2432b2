//! TLS from a broker to its name servers and from a gateway to its broker, under `useTLS` and
//! Apache's `tls.client` keys.

use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::verify_server_name;
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::sign::SingleCertAndKey;

use super::error::TlsError;
use super::pem_file::PemFile;
use super::verify::{ServerCheck, Trusted};
use crate::config::Settings;

/// Reads the files that the settings name. Returns `None` if the connections are plain TCP.
pub(crate) fn connector(settings: &Settings) -> Result<Option<TlsConnector>, TlsError> {
    if settings.namesrv_addr.is_empty() {
        return Ok(None);
    }
    connector_with(settings, ServerCheck::Issuer)
}

/// The same for a gateway. Its clients' passwords pass here, so it also checks the broker's name.
pub(crate) fn upstream_connector(settings: &Settings) -> Result<Option<TlsConnector>, TlsError> {
    if settings.uses_tls() && !settings.tls_verify_servers {
        tracing::warn!(
            "the broker's certificate is not checked without tls.client.authServer=true"
        );
    }
    connector_with(settings, |trusted| {
        ServerCheck::IssuerAndName(trusted, |certificate, _, host| {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, host)
        })
    })
}

fn connector_with(
    settings: &Settings,
    check: fn(Trusted) -> ServerCheck,
) -> Result<Option<TlsConnector>, TlsError> {
    if !settings.uses_tls() {
        if settings.tls_verify_servers {
            return Err(TlsError::Settings(
                "tls.client.authServer checks nobody without useTLS=true",
            ));
        }
        return Ok(None);
    }
    let check = match (settings.tls_verify_servers, &settings.tls_client_trust_path) {
        (true, Some(file)) => check(PemFile::new("tls.client.trustCertPath", file).trusted()?),
        (true, None) => {
            return Err(TlsError::Settings("tls.client.authServer needs tls.client.trustCertPath"));
        }
        (false, Some(_)) => {
            tracing::warn!(
                "tls.client.trustCertPath checks nobody without tls.client.authServer=true"
            );
            ServerCheck::Nothing
        }
        (false, None) => ServerCheck::Nothing,
    };
    let builder = check.client_builder()?;
    let config = match (&settings.tls_client_cert_path, &settings.tls_client_key_path) {
        (Some(chain), Some(key)) => {
            let identity = PemFile::new("tls.client.certPath", chain)
                .with_key(PemFile::new("tls.client.keyPath", key), builder.crypto_provider())?;
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
        (None, None) => builder.with_no_client_auth(),
        _ => {
            return Err(TlsError::Settings(
                "set both tls.client.certPath and tls.client.keyPath, or neither",
            ));
        }
    };
    Ok(Some(Arc::new(config).into()))
}
