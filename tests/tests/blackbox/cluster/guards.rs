//! With a token or access control, only those who know the secret register brokers and change flags.

use graymq_remoting::{Request, RequestCode, ResponseCode};

use super::{broker, masters, name_server};
use crate::support::{assert_contains, until};

const TOKEN: [&str; 2] = ["--http-token", "sesame"];

#[tokio::test]
async fn a_token_admits_only_the_brokers_and_operators_that_have_it() {
    let name_server = name_server(&TOKEN).await;
    let ours = broker("a", &[&name_server], &[&TOKEN[..], &["--topic", "T"]].concat()).await;
    let other = broker("b", &[&name_server], &["--http-token", "other", "--topic", "T"]).await;
    assert_contains(&other.log(), "the same --http-token");

    let address = ours.address("normal", "broker");
    let fields = [("clusterName", "DefaultCluster"), ("brokerName", "a"), ("brokerAddr", &address)];
    let wire = name_server.name_server("gray").await;
    let unregistered = wire.call(Request::new(RequestCode::UNREGISTER_BROKER).fields(fields)).await;
    assert_eq!(unregistered.status(), ResponseCode::NO_PERMISSION);
    assert_eq!(masters(&name_server, "normal", "T").await, [address]);

    assert_contains(&name_server.refused(&["gray", "switch", "off"]), "the token is missing");
    name_server.ctl(&["gray", "switch", "off", "--token", "sesame"]);
}

#[tokio::test]
async fn a_guarded_broker_takes_no_orders_from_an_open_name_server() {
    let name_server = name_server(&[]).await;
    let broker = broker("a", &[&name_server], &[&TOKEN[..], &["--topic", "T"]].concat()).await;
    assert_eq!(masters(&name_server, "normal", "T").await.len(), 1);
    for words in [&["gray", "flag", "intruder", "gray"][..], &["peek", "T"], &["reset"]] {
        assert_contains(&name_server.refused(words), "start the name server with --http-token");
    }
    let policy = broker.json(&["gray", "flag", "own", "gray", "--token", "sesame"]);
    assert_eq!(policy["flags"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn access_control_admits_only_brokers_with_an_admins_keys() {
    let user = |password| {
        format!(r#"initAuthenticationUser={{"username":"root","password":"{password}"}}"#)
    };
    let (right, wrong) = (user("sesame"), user("other"));
    let flags = |user| ["--set", "authenticationEnabled=true", "--set", user];
    let name_server = name_server(&[&flags(&right)[..], &TOKEN].concat()).await;
    let ours = broker("a", &[&name_server], &flags(&right)).await;
    let _other = broker("b", &[&name_server], &flags(&wrong)).await;
    assert_eq!(masters(&name_server, "normal", "TBW102").await, [ours.address("normal", "broker")]);
    name_server.ctl(&["topic", "create", "T", "--token", "sesame"]);

    // A broker with both kinds of secret finds the one that its name server wants.
    let by_token = super::name_server(&TOKEN).await;
    let _both = broker("c", &[&by_token], &[&flags(&right)[..], &TOKEN].concat()).await;
    by_token.ctl(&["topic", "create", "T", "--token", "sesame"]);
}

#[tokio::test]
async fn a_broker_signs_with_an_admins_new_secret() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("plain_acl.yml");
    let set_secret = |secret: &str| {
        let accounts =
            format!("accounts:\n  - {{accessKey: ops, secretKey: {secret}, admin: true}}");
        std::fs::write(&file, accounts).unwrap();
    };
    set_secret("old-secret");
    let path = format!("--set=aclPath={}", file.display());
    let flags = ["--set=aclEnable=true", &path, TOKEN[0], TOKEN[1]];
    let name_server = name_server(&flags).await;
    let broker = broker("a", &[&name_server], &flags).await;

    set_secret("new-secret");
    for server in [&name_server, &broker] {
        until("the accounts", async || server.log().matches("loaded the accounts").count() == 2)
            .await;
    }
    broker.ctl(&["topic", "create", "T", "--token", "sesame"]);
    until("the route", async || masters(&name_server, "normal", "T").await.len() == 1).await;
}

#[tokio::test]
async fn one_server_with_its_test_controls_off_keeps_them_from_the_whole_cluster() {
    const OFF: [&str; 2] = ["--set", "testControlsEnable=false"];
    for (of_name_server, of_b) in [(&OFF[..], &[][..]), (&[], &OFF)] {
        let name_server = name_server(of_name_server).await;
        let a = broker("a", &[&name_server], &["--topic", "T:1"]).await;
        let _b = broker("b", &[&name_server], of_b).await;
        let wire = a.wire("normal").await;
        wire.send("T", "kept", &[]).await;
        for control in ["reset", "clock advance 1h", "fault add send --code 14"] {
            let words: Vec<_> = control.split(' ').collect();
            assert_contains(&name_server.refused(&words), "testControlsEnable=false");
        }
        wire.send("T", "later", &[]).await;
        assert_eq!(wire.dump("T").await, ["kept", "later"]);
        assert_contains(&name_server.log(), "audit: POST /api/v1/reset caller=127.0.0.1:");
    }
}
