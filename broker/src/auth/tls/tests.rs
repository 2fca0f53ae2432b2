use std::fs;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, PublicKeyData, SigningKey};
use tempfile::NamedTempFile;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{ServerConfig, SupportedProtocolVersion, version};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{PemFile, ServerCheck};

#[allow(deprecated, reason = "it is the provider that graymq uses")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// One DER value.
fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let [high, low] = u16::try_from(content.len()).unwrap().to_be_bytes();
    let head = match content.len() {
        0..128 => vec![tag, low],
        128..256 => vec![tag, 0x81, low],
        _ => vec![tag, 0x82, high, low],
    };
    [head, content].concat()
}

/// A self-signed version 1 certificate, which rcgen cannot make.
fn version_1(key: &KeyPair) -> CertificateDer<'static> {
    let sequence = |parts: &[&[u8]]| der(0x30, parts);
    let ecdsa_with_sha256 = sequence(&[b"\x06\x08\x2a\x86\x48\xce\x3d\x04\x03\x02"]);
    let common_name = sequence(&[b"\x06\x03\x55\x04\x03", &der(0x0c, &[b"localhost"])]);
    let name = sequence(&[&der(0x31, &[&common_name])]);
    let validity = sequence(&[&der(0x17, &[b"200101000000Z"]), &der(0x17, &[b"491231000000Z"])]);
    let serial = der(0x02, &[&[1]]);
    let public_key = key.subject_public_key_info();
    let signed = sequence(&[&serial, &ecdsa_with_sha256, &name, &validity, &name, &public_key]);
    let signature = der(0x03, &[&[0], &key.sign(&signed).unwrap()]);
    sequence(&[&signed, &ecdsa_with_sha256, &signature]).into()
}

/// A self-signed certificate that is marked as a CA, as `openssl req -x509` makes it.
fn self_signed(key: &KeyPair, last_year: i32) -> CertificateDer<'static> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    params.self_signed(key).unwrap().into()
}

fn file_with(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

fn pem_file(certificate: &CertificateDer<'_>) -> NamedTempFile {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let encoded = BASE64_STANDARD.encode(certificate);
    file_with(&format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n"))
}

fn trusting(certificate: &CertificateDer<'_>) -> ServerCheck {
    ServerCheck::Issuer(PemFile::new("trust", pem_file(certificate).path()).trusted().unwrap())
}

/// Connects to a server that presents `certificate` and signs with `key`.
async fn connect(
    check: ServerCheck,
    certificate: &CertificateDer<'static>,
    key: &KeyPair,
    version: &'static SupportedProtocolVersion,
) -> Result<(), String> {
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let key = provider().key_provider.load_private_key(key).unwrap();
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.clone()], key));
    let server = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(identity));
    let client = check.client_builder().unwrap().with_no_client_auth();
    let (near, far) = tokio::io::duplex(1 << 16);
    let (connected, _accepted) = tokio::join!(
        TlsConnector::from(Arc::new(client)).connect("localhost".try_into().unwrap(), near),
        TlsAcceptor::from(Arc::new(server)).accept(far),
    );
    connected.map(drop).map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_version_1_certificate_works_unless_it_is_to_be_verified() {
    let key = KeyPair::generate().unwrap();
    let other_key = KeyPair::generate().unwrap();
    let certificate = version_1(&key);
    for version in [&version::TLS12, &version::TLS13] {
        assert_eq!(connect(ServerCheck::Nothing, &certificate, &key, version).await, Ok(()));
        let error =
            connect(ServerCheck::Nothing, &certificate, &other_key, version).await.unwrap_err();
        assert!(error.contains("BadSignature"), "{error}");
        let error = connect(trusting(&certificate), &certificate, &key, version).await.unwrap_err();
        assert!(error.contains("X.509 version 1"), "{error}");
    }
}

#[test]
fn a_version_1_certificate_is_compared_with_its_key() {
    let key = KeyPair::generate().unwrap();
    let chain = pem_file(&version_1(&key));
    for (key, fits) in [(key, true), (KeyPair::generate().unwrap(), false)] {
        let key = file_with(&key.serialize_pem());
        let pair = PemFile::new("chain", chain.path())
            .with_key(PemFile::new("key", key.path()), &provider());
        assert_eq!(pair.is_ok(), fits);
    }
}

#[tokio::test]
async fn a_self_signed_certificate_must_be_in_the_trust_file_and_not_expired() {
    let key = KeyPair::generate().unwrap();
    let current = self_signed(&key, 4000);
    let expired = self_signed(&key, 2000);
    let unknown = self_signed(&KeyPair::generate().unwrap(), 4000);
    assert_eq!(connect(trusting(&current), &current, &key, &version::TLS13).await, Ok(()));
    for (trusted, presented, cause) in
        [(&expired, &expired, "expired"), (&unknown, &current, "UnknownIssuer")]
    {
        let error = connect(trusting(trusted), presented, &key, &version::TLS13).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
