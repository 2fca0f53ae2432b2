//! What needs no database. `tests/interop` connects to a real one.

use std::fs;
use std::time::Duration;

use tokio_postgres::config::SslMode;

use super::DatabaseUrl;

fn parse(url: &str, variables: &[(&str, &str)]) -> Result<DatabaseUrl, String> {
    let environment = |name: &str| {
        variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).to_owned())
    };
    DatabaseUrl::parse(url, &environment, None)
}

#[test]
fn a_password_is_read_whole_and_never_shown() {
    let url = parse(" postgres://me:s?e%40cret@db/flags?sslmode=require\n", &[]).unwrap();
    assert_eq!(url.hosts[0].password.as_deref(), Some(&b"s?e@cret"[..]));
    assert_eq!(url.tls.attempts, [SslMode::Require]);
    assert_eq!(url.to_string(), "PostgreSQL at db:5432");

    for (url, cause) in [
        ("mysql://me:secret@db", "expected postgres://"),
        ("postgres://me:a@secret@db", "%40"),
        ("postgres://me:a@b?secret@db", "%40"),
        ("postgres://db?user=me&password=a@secret", "%40"),
        ("postgres://db/flags?password=a&secret", "%26"),
        ("postgres://me:secret@db:port", "port"),
        ("postgres://me:secret@/flags", "no host"),
        ("postgres://me:secret@db?colour=red", "colour"),
        ("postgres://me:secret@db?sslmode=secret", "sslmode must be"),
        ("postgres://me:secret@db?sslmode=verify-full", "needs sslrootcert"),
        ("postgres://me:secret@db?sslmode=verify-ca&sslrootcert=/no%20such", "/no such"),
        #[cfg(unix)]
        ("postgres://me:secret@db?sslmode=verify-ca&sslrootcert=/dev/zero", "larger than"),
        ("postgres://db?sslmode=verify-full&sslrootcert=system", "sslrootcert=system"),
        ("postgres://db?sslcert=client.pem", "needs sslkey"),
        ("postgres://db?sslpassword=secret", "not support the parameter sslpassword"),
        ("postgres://db?gssencmode=require", "gssencmode must be"),
        ("postgres://db?sslnegotiation=direct", "needs sslmode=require"),
    ] {
        let refusal = parse(url, &[]).err().unwrap();
        assert!(refusal.contains(cause) && !refusal.contains("secret"), "{url}: {refusal}");
    }
}

#[test]
fn hosts_can_be_written_in_each_of_libpqs_ways() {
    for (url, hosts) in [
        ("postgres://a:1,b,[::1]:3/flags", "a:1,b:5432,[::1]:3"),
        ("postgresql:///flags?host=a,b&port=7", "a:7,b:7"),
        ("postgres://a/flags?port=7&user=me@example", "a:7"),
        ("postgres://a?host=b", "b:5432"),
        ("postgres://?hostaddr=127.0.0.1", "127.0.0.1:5432"),
        ("postgres://%2Frun%2Fpostgresql/flags", "/run/postgresql:5432"),
    ] {
        assert_eq!(parse(url, &[]).unwrap().to_string(), format!("PostgreSQL at {hosts}"));
    }
}

#[test]
fn the_environment_gives_what_the_url_leaves_out() {
    let variables =
        [("PGPASSWORD", "a%40"), ("PGUSER", "other"), ("PGPORT", "7"), ("PGSSLMODE", "allow")];
    let url =
        parse("postgres://me@db?tcp_user_timeout=1500&keepalives_count=3", &variables).unwrap();
    assert_eq!(url.hosts[0].password.as_deref(), Some(&b"a%40"[..]));
    assert_eq!((url.config.get_user(), url.hosts[0].port), (Some("me"), 7));
    assert_eq!(url.tls.attempts, [SslMode::Disable, SslMode::Require]);
    assert_eq!(url.config.get_tcp_user_timeout(), Some(&Duration::from_millis(1500)));
    assert_eq!(url.config.get_keepalives_retries(), Some(3));
    assert!(parse("postgres://db", &[("PGSSLCRL", "crl.pem")]).err().unwrap().contains("PGSSLCRL"));
}

#[test]
fn the_password_file_has_a_password_for_each_host() {
    let home = tempfile::tempdir().unwrap();
    let lines = "#a:*:*:*:comment\na:1:*:me:other port\na:*:flags:me:x\\:y\n*:*:*:*:last\n";
    fs::write(home.path().join(".pgpass"), lines).unwrap();
    let passwords = |url| {
        let url = DatabaseUrl::parse(url, &|_| None, Some(home.path())).unwrap();
        Vec::from_iter(
            url.hosts.into_iter().map(|host| String::from_utf8(host.password.unwrap()).unwrap()),
        )
    };
    assert_eq!(passwords("postgres://me@a,b/flags"), ["x:y", "last"]);
    assert_eq!(passwords("postgres://me:own@a/flags"), ["own"]);
}

#[tokio::test]
async fn a_silent_host_has_its_timeout_and_then_the_next_is_tried() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let closing = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let [first, second] = [silent.local_addr().unwrap(), closing.local_addr().unwrap()];
    let url = format!("postgres://me@{first},{second}?connect_timeout=1&sslmode=disable");
    let url = parse(&url, &[]).unwrap();
    let (outcome, ()) = tokio::join!(super::connect(&url), async { drop(closing.accept().await) });
    let error = outcome.err().unwrap();
    assert!(error.starts_with(&format!("{first}: no answer within 1 s; {second}: ")), "{error}");
}
