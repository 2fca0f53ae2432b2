//! Starting the halves with Apache's flags, files and scripts.

use std::fs;

use graymq_remoting::{Request, RequestCode};

use crate::support::{assert_contains, graymq, run};

#[test]
fn each_half_reads_listen_port_as_its_own() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("conf"), "listenPort=7000\nnamesrvAddr=file.test:1").unwrap();
    let print = |words: &[&str]| {
        let mut command = graymq();
        command.args(words).arg("-p").env("NAMESRV_ADDR", "environment.test:1");
        run(command.current_dir(folder.path()), 0)
    };
    let name_server = print(&["namesrv", "-c", "conf", "--broker-port", "1"]);
    assert_contains(&name_server, "listenPort=7000\n");
    assert_contains(&name_server, "tls.server.mode=permissive\n");
    assert_contains(&name_server, "aclEnable=false\n");
    assert!(!name_server.contains("brokerName"), "{name_server}");
    assert_contains(&print(&["broker", "-c", "conf"]), "listenPort=7000\n");

    assert_contains(&print(&["broker"]), "namesrvAddr=environment.test:1\n");
    assert_contains(&print(&["broker", "-c", "conf"]), "namesrvAddr=file.test:1\n");
    assert_contains(&print(&["broker", "-c", "conf", "-n", "a:1;b:2;"]), "namesrvAddr=a:1;b:2\n");
    assert_contains(&print(&["serve", "-c", "conf"]), "namesrvAddr is ignored");
}

#[tokio::test]
async fn a_name_server_takes_a_setting_at_the_value_that_it_has() {
    let server = super::name_server(&[]).await;
    let wire = server.name_server("normal").await;
    for (text, is_accepted) in [
        ("aclEnable=false\nclusterTest=false\nenableTopicList=true\norderMessageEnable=true", true),
        ("aclEnable=true", false),
        ("clusterTest=true", false),
        ("enableTopicList=false", false),
    ] {
        let reply = wire.call(Request::new(RequestCode::UPDATE_NAMESRV_CONFIG).body(text)).await;
        assert_eq!(reply.success().is_ok(), is_accepted, "{text}");
    }
}

#[cfg(unix)]
fn script(name: &str, words: &[&str], status: i32) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(format!("{}/../bin/{name}", env!("CARGO_MANIFEST_DIR")), folder.path().join(name))
        .unwrap();
    std::os::unix::fs::symlink(graymq().get_program(), folder.path().join("graymq")).unwrap();
    run(std::process::Command::new("sh").arg(name).args(words).current_dir(&folder), status)
}

#[cfg(unix)]
#[test]
fn the_scripts_take_apaches_flags() {
    assert_contains(&script("mqnamesrv", &["-p"], 0), "listenPort=9876\n");
    let words = ["-n", "a:1; b:2", "--enable-proxy", "-pc", "proxy.json", "-p"];
    let printed = script("mqbroker", &words, 0);
    assert_contains(&printed, "namesrvAddr=a:1;b:2\n");
    assert_contains(&printed, "proxy.json is ignored");
    assert_contains(
        &script("mqproxy", &["-pm", "LOCAL", "-n", "a:1", "-p"], 0),
        "namesrvAddr=a:1\n",
    );
    assert_contains(
        &script("mqproxy", &["-pm", "local", "-bc", "no such.conf"], 1),
        "no such.conf",
    );
    assert_contains(&script("mqproxy", &["-pm", "cluster", "--help"], 0), "Usage: graymq proxy");
    assert_contains(&script("mqproxy", &["-pm", "remote"], 2), "local or cluster");
    let printed = script("mqbroker", &["--set", "brokerName=b", "brokerId=7", "-p"], 0);
    for line in ["brokerName=b\n", "brokerId=0\n", "brokerId is ignored"] {
        assert_contains(&printed, line);
    }
    assert_contains(
        &script("mqadmin", &["clusterList", "-n", "a:1"], 1),
        "only updateBrokerConfig",
    );
}

#[cfg(unix)]
#[tokio::test]
async fn mqadmin_moves_the_broker_in_its_name_servers_routes_at_once() {
    let name_server = super::name_server(&[]).await;
    let broker = super::broker("a", &[&name_server], &["--topic", "T"]).await;
    let address = broker.address("normal", "broker");
    let update = |key, value, status| {
        script("mqadmin", &["updateBrokerConfig", "-b", &address, "-k", key, "-v", value], status)
    };
    assert_contains(&update("brokerIP1", "127.0.0.9", 0), "update broker config success");
    update("listenPort", "4000", 0);
    assert_eq!(super::masters(&name_server, "normal", "T").await, ["127.0.0.9:4000"]);
    update("autoCreateTopicEnable", "false", 0);
    assert_eq!(super::masters(&name_server, "normal", "TBW102").await, [""; 0]);
    assert_contains(&update("listenPort", "many", 1), "listenPort");
}
