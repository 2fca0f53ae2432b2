//! TLS on the remoting ports, with certificates from an authority made for the test.

use std::fs;
use std::sync::Arc;

use graymq_remoting::client::Client;
use graymq_remoting::connection::Config;
use graymq_remoting::messages::SendRequest;
use graymq_remoting::{Request, RequestCode};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::support::{PATIENCE, Server, Wire, assert_contains, bodies, graymq, run, until};

/// An authority, and a folder with its `ca.pem` and a server's `cert.pem` and `key.pem`.
struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Authority {
    fn new() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Authority { issuer, folder: tempfile::tempdir().unwrap() };
        let (certificate, key) = authority.issue();
        for (name, pem) in [
            ("ca.pem", authority.issuer.pem()),
            ("cert.pem", certificate.pem()),
            ("key.pem", key.serialize_pem()),
        ] {
            // As Windows saves it.
            let text = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
            fs::write(authority.folder.path().join(name), text).unwrap();
        }
        authority
    }

    fn issue(&self) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["localhost".to_owned()]).unwrap();
        (params.signed_by(&key, &self.issuer).unwrap(), key)
    }

    /// The flag that sets a `tls` key to one of its files.
    fn flag(&self, key: &str, file: &str) -> String {
        format!("--set=tls.{key}={}", self.folder.path().join(file).display())
    }

    async fn server(&self, more: &[&str]) -> Server {
        let (certificate, key) =
            (self.flag("server.certPath", "cert.pem"), self.flag("server.keyPath", "key.pem"));
        Server::start(&[&[&*certificate, &*key], more].concat()).await
    }

    /// A client that trusts this authority, and has a certificate from `issuer` if there is one.
    async fn client(&self, address: &str, issuer: Option<&Authority>) -> std::io::Result<Client> {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        #[allow(deprecated, reason = "it is the provider that the server is built with")]
        let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let config = match issuer.map(Authority::issue) {
            Some((certificate, key)) => {
                builder.with_client_auth_cert(vec![certificate.into()], key.into()).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        let (name, socket) = ("localhost".try_into().unwrap(), TcpStream::connect(address).await?);
        let stream = TlsConnector::from(Arc::new(config)).connect(name, socket).await?;
        Ok(Client::over(stream, Config::client()).0.with_timeout(PATIENCE))
    }
}

async fn is_served(client: &Client) -> bool {
    client.call(Request::new(RequestCode::GET_BROKER_CLUSTER_INFO)).await.is_ok()
}

#[tokio::test]
async fn every_port_serves_tls_beside_plain_connections() {
    let authority = Authority::new();
    let server = authority.server(&[]).await;
    for lane in ["normal", "gray"] {
        for role in ["namesrv", "broker", "vip"] {
            let address = server.address(lane, role);
            assert!(is_served(&authority.client(&address, None).await.unwrap()).await);
            assert!(is_served(&Wire::connect(&address).await.client).await);
        }
    }

    // Many TLS records long, each way.
    let body = "0123456789".repeat(200_000);
    let client = authority.client(&server.address("normal", "broker"), None).await.unwrap();
    let send = SendRequest { producer_group: "P", topic: "Orders", ..SendRequest::default() };
    client.call(Request::of(send).body(&body)).await.unwrap().success().unwrap();
    let pulled = client.call(Request::of(Wire::pull_header("G", "Orders", 0))).await.unwrap();
    assert!(bodies(&pulled) == [body]);
}

#[tokio::test]
async fn a_self_signed_certificate_stands_in_unless_tls_is_disabled() {
    let stranger = Authority::new();
    let server = Server::start(&[]).await;
    let refusal = stranger.client(&server.address("normal", "broker"), None).await.unwrap_err();
    assert_contains(&refusal.to_string(), "UnknownIssuer");

    let server = stranger.server(&["--set=tls.server.mode=disabled"]).await;
    assert!(stranger.client(&server.address("normal", "broker"), None).await.is_err());
    until("the advice", async || server.log().contains("tls.server.mode is disabled")).await;
}

#[tokio::test]
async fn enforced_tls_takes_only_clients_with_a_trusted_certificate() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    for (need, serves_the_nameless) in [("require", false), ("optional", true)] {
        let server = authority
            .server(&[
                "--set=tls.server.mode=enforcing",
                "--set=tls.server.authClient=true",
                &format!("--set=tls.server.need.client.auth={need}"),
                &authority.flag("server.trustCertPath", "ca.pem"),
            ])
            .await;
        for role in ["namesrv", "broker"] {
            let address = server.address("gray", role);
            assert!(!is_served(&Wire::connect(&address).await.client).await);
            for (issuer, expected) in
                [(Some(&authority), true), (Some(&stranger), false), (None, serves_the_nameless)]
            {
                let client = authority.client(&address, issuer).await.unwrap();
                assert_eq!(is_served(&client).await, expected, "{need}");
            }
        }
        assert_contains(&server.log(), "turn on the client's useTLS");
    }
}

#[tokio::test]
async fn a_broker_registers_over_tls_with_a_name_server_that_it_trusts() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let name_server = Server::launch(
        "namesrv",
        &[
            "--set=tls.server.mode=enforcing",
            "--set=tls.server.authClient=true",
            "--set=tls.server.need.client.auth=require",
            &authority.flag("server.certPath", "cert.pem"),
            &authority.flag("server.keyPath", "key.pem"),
            &authority.flag("server.trustCertPath", "ca.pem"),
        ],
    )
    .await;
    let broker = async |name: &str, mode: &str, trusted: &Authority| {
        Server::launch(
            "broker",
            &[
                "-n",
                &name_server.address("normal", "namesrv"),
                &format!("--set=brokerName={name}"),
                mode,
                "--set=tls.client.authServer=true",
                &trusted.flag("client.trustCertPath", "ca.pem"),
                &authority.flag("client.certPath", "cert.pem"),
                &authority.flag("client.keyPath", "key.pem"),
            ],
        )
        .await
    };
    let (_asked, _enforcing, distrustful) = tokio::join!(
        broker("a", "--set=useTLS=true", &authority),
        broker("b", "--set=tls.server.mode=enforcing", &authority),
        broker("c", "--set=useTLS=true", &stranger),
    );
    assert_contains(&distrustful.log(), "the TLS handshake failed: invalid peer certificate");
    let listed = name_server.json(&["cluster", "list"]);
    let brokers = listed["brokers"].as_array().unwrap().iter();
    let states = brokers.map(|entry| [&entry["broker"], &entry["state"]]);
    assert_eq!(Vec::from_iter(states), [["a", "up"], ["b", "up"]]);
}

#[test]
fn a_broker_does_not_start_without_the_checks_that_it_is_asked_for() {
    let key = Authority::new().flag("client.keyPath", "key.pem");
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    for (flags, expected) in [
        (&["--set=tls.client.authServer=true"][..], "without useTLS"),
        (
            &["--set=useTLS=true", "--set=tls.client.authServer=true"],
            "needs tls.client.trustCertPath",
        ),
        (&["--set=useTLS=true", &key], "set both"),
    ] {
        let words = ["broker", "--memory", "--broker-port", "0", "-n", &address];
        assert_contains(&run(graymq().args(words).args(flags), 1), expected);
    }
}

#[tokio::test]
async fn half_a_handshake_stalls_nobody_and_is_closed() {
    let authority = Authority::new();
    let server = authority.server(&[]).await;
    let address = server.address("normal", "broker");
    let _silent = TcpStream::connect(&address).await.unwrap();
    let mut half = TcpStream::connect(&address).await.unwrap();
    half.write_all(&[0x16, 0x03, 0x01, 0x02]).await.unwrap();

    assert!(is_served(&authority.client(&address, None).await.unwrap()).await);
    let closed = tokio::time::timeout(PATIENCE, half.read(&mut [0; 16])).await;
    assert_eq!(closed.unwrap().unwrap(), 0);

    // The silent one would hold up a stop for two minutes.
    #[cfg(unix)]
    {
        let (mut server, began) = (server, std::time::Instant::now());
        assert!(server.stop().success() && began.elapsed() < PATIENCE);
    }
}

#[test]
fn settings_that_cannot_be_honoured_stop_the_start() {
    let (own, other) = (Authority::new(), Authority::new());
    let (certificate, key) =
        (own.flag("server.certPath", "cert.pem"), own.flag("server.keyPath", "key.pem"));
    for (flags, expected) in [
        (&[&*certificate][..], "set both"),
        (&["--set=tls.test.mode.enable=false"], "set both"),
        (&[&certificate, &other.flag("server.keyPath", "key.pem")], "not the key of"),
        (&[&certificate, &own.flag("server.keyPath", "ca.pem")], "no unencrypted key"),
        (&[&own.flag("server.certPath", "key.pem"), &key], "no certificate"),
        (&[&own.flag("server.certPath", "absent.pem"), &key], "absent.pem"),
        (&["--set=tls.server.need.client.auth=require"], "nothing would check"),
        (&["--set=tls.server.keyPassword=123456"], "an encrypted private key"),
    ] {
        let ports = ["--namesrv-port", "0", "--broker-port", "0", "--http-port", "0"];
        let printed = run(graymq().args(["serve", "--memory"]).args(ports).args(flags), 1);
        assert_contains(&printed, expected);
    }
}

#[test]
fn the_tls_options_of_apaches_scripts_are_applied_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file =
        "tls.server.mode=permissive\ntls.server.certPath=file.pem\ntls.client.keyPassword=\n";
    fs::write(folder.path().join("tls.properties"), file).unwrap();
    fs::write(folder.path().join("broker.conf"), "tls.server.mode=disabled").unwrap();
    let print = |role: &str, extra: &str, status: i32| {
        let mut command = graymq();
        command.args([role, "-p", "-c", "broker.conf"]).current_dir(&folder);
        command
            .env("JAVA_OPT", "-Xmx1g -Dtls.server.mode=enforcing -Dtls.server.keyPath=first.pem");
        run(command.env("JAVA_OPT_EXT", extra), status)
    };
    for role in ["serve", "namesrv", "broker"] {
        let extra = "\"-Dtls.config.file=tls.properties -Dtls.server.certPath=option.pem -Dtls.server.keyPath=last.pem\"";
        let printed = print(role, extra, 0);
        for line in ["mode=enforcing\n", "certPath=file.pem\n", "keyPath=last.pem\n"] {
            assert_contains(&printed, line);
        }
    }
    assert_contains(&print("broker", "-Dtls.enable=true", 0), "useTLS=true\n");
    assert_contains(&print("broker", "-Drocketmq.namesrv.addr=a:1", 0), "namesrvAddr=a:1\n");
    for (extra, named) in [
        ("-Dtls.server.keyPassword=hush", "tls.server.keyPassword"),
        ("-Dtls.ciphers=hush", "tls.ciphers"),
        ("-Dtls.server.mode=strict", "tls.server.mode"),
        ("-Dtls.config.file=absent.properties", "absent.properties"),
        ("-Drocketmq.acl.plain.file=other.yml", "rocketmq.acl.plain.file"),
    ] {
        let printed = print("broker", extra, 1);
        assert!(printed.contains(named) && !printed.contains("hush"), "{printed}");
    }
}

#[tokio::test]
async fn a_gateway_has_tls_towards_its_clients_and_towards_the_upstream_broker() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let upstream = authority.server(&["--set=tls.server.mode=enforcing", "--topic", "T:1"]).await;
    let address = upstream.address("normal", "namesrv");
    let trust = |trusted: &Authority| {
        let file = trusted.flag("client.trustCertPath", "ca.pem");
        ["--upstream", &address, "--set=useTLS=true", "--set=tls.client.authServer=true", &file]
            .map(String::from)
    };
    let own = [("server.certPath", "cert.pem"), ("server.keyPath", "key.pem")];
    let flags =
        [&trust(&authority)[..], &own.map(|(key, file)| authority.flag(key, file))].concat();
    let gateway =
        Server::launch("gateway", &Vec::from_iter(flags.iter().map(String::as_str))).await;
    let broker = crate::upstream::broker_address(&gateway, "normal").await;
    let client = authority.client(&broker, None).await.unwrap();
    let send = SendRequest { producer_group: "P", topic: "T", ..SendRequest::default() };
    client.call(Request::of(send).body("secret")).await.unwrap().success().unwrap();
    assert_contains(&upstream.ctl(&["peek", "T"]), "secret");

    run(graymq().arg("doctor").args(trust(&authority)), 0);
    assert_contains(&run(graymq().arg("doctor").args(trust(&stranger)), 1), "TLS handshake failed");
}
