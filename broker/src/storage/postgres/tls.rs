//! libpq's `ssl...` parameters.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::verify_server_name;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::sign::SingleCertAndKey;
use tokio_rustls::rustls::{self, ClientConfig};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};

use super::parameters::Parameters;
use crate::auth::tls::{PemFile, ServerCheck, TlsError};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

#[derive(Clone)]
pub(super) struct Tls {
    /// The driver's modes to try on one address, until one of them connects.
    pub attempts: &'static [SslMode],
    pub negotiation: SslNegotiation,
    pub connector: MakeRustlsConnect,
}

impl Tls {
    /// Takes its parameters and reads their files. As in libpq, a file that is not named is looked
    /// for in `.postgresql` under `home`.
    pub fn take(parameters: &mut Parameters, home: Option<&Path>) -> Result<Tls, String> {
        let mode = parameters.take_word("sslmode", &MODES)?.unwrap_or(Mode::Prefer);
        let attempts: &[SslMode] = match mode {
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Require],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => &[SslMode::Require],
        };
        let negotiations =
            [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        let negotiation = parameters
            .take_word("sslnegotiation", &negotiations)?
            .unwrap_or(SslNegotiation::Postgres);
        if negotiation == SslNegotiation::Direct && attempts != [SslMode::Require] {
            return Err(
                "sslnegotiation=direct needs sslmode=require, verify-ca or verify-full".to_owned()
            );
        }
        parameters.allow_only("sslcompression", &["0"])?;
        parameters.allow_only("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"])?;
        parameters.allow_only("ssl_max_protocol_version", &["TLSv1.3"])?;

        let mut file = |name: &str, default: &str| -> Result<Option<PathBuf>, String> {
            let default = home.map(|home| home.join(".postgresql").join(default));
            let path = parameters.take(name)?.or(default.filter(|path| path.exists()));
            Ok(path.filter(|_| mode != Mode::Disable))
        };
        let roots = file("sslrootcert", "root.crt")?;
        let chain = file("sslcert", "postgresql.crt")?;
        let key = file("sslkey", "postgresql.key")?;
        let mut config = server_check(mode, roots.as_deref())
            .and_then(|check| client_config(check, chain.as_deref(), key.as_deref()))
            .map_err(|cause| cause.to_string())?;
        config.enable_sni =
            parameters.take_word("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true);
        if negotiation == SslNegotiation::Direct {
            config.alpn_protocols = vec![b"postgresql".to_vec()];
        }
        Ok(Tls { attempts, negotiation, connector: MakeRustlsConnect::new(config) })
    }
}

fn server_check(mode: Mode, roots: Option<&Path>) -> Result<ServerCheck, TlsError> {
    if roots == Some(Path::new("system")) {
        return Err(TlsError::Settings(
            "graymq does not support sslrootcert=system; name the file, such as /etc/ssl/certs/ca-certificates.crt",
        ));
    }
    Ok(match (mode, roots.map(|path| PemFile::new("sslrootcert", path))) {
        (Mode::Disable | Mode::Allow | Mode::Prefer, _) | (Mode::Require, None) => {
            ServerCheck::Nothing
        }
        // As in libpq, `require` checks the issuer if there are certificates to trust.
        (Mode::Require | Mode::VerifyCa, Some(file)) => ServerCheck::Issuer(file.trusted()?),
        (Mode::VerifyFull, Some(file)) => ServerCheck::IssuerAndName(file.trusted()?, check_name),
        (Mode::VerifyCa | Mode::VerifyFull, None) => {
            return Err(TlsError::Settings(
                "this sslmode needs sslrootcert=FILE, the certificates to trust",
            ));
        }
    })
}

fn client_config(
    check: ServerCheck,
    chain: Option<&Path>,
    key: Option<&Path>,
) -> Result<ClientConfig, TlsError> {
    let builder = check.client_builder()?;
    let Some(chain) = chain else { return Ok(builder.with_no_client_auth()) };
    let key = key.ok_or(TlsError::Settings("sslcert needs sslkey=FILE, the certificate's key"))?;
    let identity = PemFile::new("sslcert", chain)
        .with_key(PemFile::new("sslkey", key), builder.crypto_provider())?;
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

/// Like libpq, this takes the common name for the host name if there is no `subjectAltName`. The
/// certificates in PostgreSQL's manual have none.
fn check_name(
    certificate: &CertificateDer<'_>,
    issuers: &[&CertificateDer<'_>],
    host: &ServerName<'_>,
) -> Result<(), rustls::Error> {
    // The check of the issuer does not apply a CA's name constraints to a common name.
    let is_unconstrained = |issuer: &&CertificateDer<'_>| {
        Certificate::from_der(issuer)
            .is_ok_and(|issuer| matches!(issuer.tbs_certificate.get::<NameConstraints>(), Ok(None)))
    };
    if only_name(certificate).is_some_and(|name| name_matches(&name, &host.to_str()))
        && issuers.iter().all(is_unconstrained)
    {
        return Ok(());
    }
    verify_server_name(&ParsedCertificate::try_from(certificate)?, host)
}

/// The common name of a certificate that has no `subjectAltName`.
fn only_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let fields = Certificate::from_der(certificate).ok()?.tbs_certificate;
    if fields.get::<SubjectAltName>().ok()?.is_some() {
        return None;
    }
    let mut attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let name = attributes.find(|attribute| attribute.oid == COMMON_NAME)?;
    String::from_utf8(name.value.value().to_vec()).ok()
}

/// A leading `*.` matches one label.
fn name_matches(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, host_domain))) => domain.eq_ignore_ascii_case(host_domain),
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, DnType, GeneralSubtree, IsCa, KeyPair};

    use super::*;

    fn certificate(params: &CertificateParams) -> CertificateDer<'static> {
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    #[test]
    fn the_common_name_counts_only_without_other_names_and_constraints() {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "*.db.test");
        let plain = certificate(&params);
        let mut ca = params.clone();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.name_constraints = Some(rcgen::NameConstraints {
            permitted_subtrees: vec![GeneralSubtree::DnsName("other.test".to_owned())],
            excluded_subtrees: Vec::new(),
        });
        let constrained = certificate(&ca);
        params.subject_alt_names = vec![rcgen::SanType::DnsName("other.test".try_into().unwrap())];
        let with_other_name = certificate(&params);

        for (certificate, issuer, host, accepted) in [
            (&plain, &plain, "a.DB.test", true),
            (&plain, &plain, "db.test", false),
            (&plain, &plain, "a.b.db.test", false),
            (&plain, &constrained, "a.db.test", false),
            (&with_other_name, &plain, "a.db.test", false),
            (&with_other_name, &plain, "other.test", true),
        ] {
            let outcome = check_name(certificate, &[issuer], &host.try_into().unwrap());
            assert_eq!(outcome.is_ok(), accepted, "{host}");
        }
    }
}
