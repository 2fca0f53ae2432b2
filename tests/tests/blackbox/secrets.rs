//! No error or warning repeats a password or a token that was given in the wrong form or place.

use std::fs;
use std::net::TcpListener;

use crate::support::{assert_contains, graymq, run};

const SECRET: &str = "Zq9hunter2";

#[test]
fn a_refused_argument_is_not_repeated_with_its_secret() {
    // This port closes each connection without an answer.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));

    for (line, status, cause) in [
        (
            r#"serve -p --set initAuthenticationUser:{"username":"a","password":"SECRET"}"#,
            2,
            "KEY=VALUE",
        ),
        (r#"serve -p --set initAuthenticationUser:{"password":"SECRET=="}"#, 0, "is ignored"),
        (r#"serve -p --set initAuthenticationUser= {"pass":"SECRET"}"#, 2, "unexpected"),
        ("serve -p --set=tls.server.keyPassword= SECRET", 2, "unexpected"),
        ("serve -p --set secretKey:SECRET", 2, "KEY=VALUE"),
        ("serve -p --set namesrvAddr=ops:SECRET@ADDRESS", 1, "HOST:PORT"),
        ("serve -p --http-token --SECRET", 2, "unexpected"),
        ("serve -p --http-token two SECRET", 2, "unexpected"),
        ("namesrv -p --flag-store mysql://ops:SECRET@ADDRESS/db", 1, "expected postgres://"),
        ("namesrv -p postgres://ops:SECRET@ADDRESS/db", 2, "unexpected"),
        ("namesrv -p --http-port postgres://ADDRESS/db?password=SECRET", 2, "--http-port"),
        ("namesrv -p --data postgres://ops:SECRET@ADDRESS/db", 2, "expected a path"),
        ("namesrv -p --data ops:SECRET@ADDRESS/db", 2, "expected a path"),
        ("namesrv -p -c jdbc:postgresql://ADDRESS/db?password=SECRET", 2, "expected a path"),
        ("namesrv -p --ports-file postgres://ops:SECRET@ADDRESS/db", 2, "expected a path"),
        ("namesrv -p --set storePathRootDir=postgres://ops:SECRET@ADDRESS", 1, "expected a path"),
        ("namesrv -p --set aclPath=postgres://ops:SECRET@ADDRESS", 1, "expected a path"),
        ("store check --data postgres://ops:SECRET@ADDRESS/db", 2, "expected a path"),
        ("bench store --folder postgres://ops:SECRET@ADDRESS/db", 2, "expected a path"),
        ("test postgres://ops:SECRET@ADDRESS/db", 2, "expected a path"),
        ("postgres://ops:SECRET@ADDRESS/db", 2, "unrecognized"),
        ("--memory postgres://ops:SECRET@ADDRESS/db", 2, "cannot be used"),
        ("-p --set tls.server.keyPassword SECRET", 2, "cannot be used"),
        ("status --server https://ops:SECRET@ADDRESS", 2, "expected http://"),
        ("status --server http://ops:SECRET@ADDRESS", 1, "no answer"),
        ("status http://ops:SECRET@ADDRESS", 2, "group name"),
        ("consume T --group G -n ops:SECRET@ADDRESS", 2, "HOST:PORT"),
        ("mqadmin updateBrokerConfig -b ADDRESS -k a -v two SECRET", 2, "unexpected"),
    ] {
        let line = line.replace("SECRET", SECRET).replace("ADDRESS", &address);
        let output = graymq().args(line.split(' ')).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{line}: {printed}");
        assert_contains(&printed, cause);
        assert!(!printed.contains(SECRET), "{line}: {printed}");
    }
}

#[test]
fn a_refused_argument_without_a_secret_is_named() {
    assert_contains(&run(graymq().args(["serve", "--set", "a=b", "--bogus"]), 2), "'--bogus'");
    assert_contains(&run(graymq().args(["serve", "--http-port", "eighty"]), 2), "'eighty'");
}

#[test]
fn help_does_not_show_a_secret_from_the_environment() {
    let url = format!("http://ops:{SECRET}@127.0.0.1:1");
    let help = run(graymq().args(["status", "--help"]).env("GRAYMQ_SERVER", url), 0);
    assert!(help.contains("GRAYMQ_SERVER") && !help.contains(SECRET), "{help}");
}

#[test]
fn a_scenario_error_does_not_quote_a_line_with_a_secret() {
    let folder = tempfile::tempdir().unwrap();
    let text = format!("[settings]\ninitAuthenticationUser = '{SECRET}\n");
    fs::write(folder.path().join("it.toml"), text).unwrap();
    let printed = run(graymq().args(["test", "it.toml"]).current_dir(&folder), 1);
    assert!(printed.contains("it.toml:2:") && !printed.contains(SECRET), "{printed}");
}
