//! `outage`: clients lose the broker, and find it again on the same ports with its data.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::pin::pin;
use std::time::Duration;

use graymq_remoting::Request;
use graymq_remoting::messages::RouteRequest;

use crate::support::{Server, assert_contains};

#[tokio::test]
async fn a_stopped_broker_refuses_connections_and_keeps_its_data() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let member = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    member.send("T", "consumed", &[]).await;
    member.expect("T", &["consumed"]).await;

    server.ctl(&["outage", "stop"]);
    server.ctl(&["outage", "stop"]);
    for (lane, role) in
        [("normal", "broker"), ("normal", "vip"), ("gray", "broker"), ("gray", "grpc")]
    {
        let refusal = TcpStream::connect(server.address(lane, role)).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused, "{lane} {role}");
    }
    server.ctl(&["wait", "G", "--members", "0", "--timeout", "0"]);
    let route = Request::of(RouteRequest { topic: "T", ..RouteRequest::default() });
    server.name_server("normal").await.ok(route).await;
    server.ctl(&["send", "T", "sent meanwhile"]);

    server.ctl(&["outage", "resume"]);
    let member = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    member.expect("T", &["sent meanwhile"]).await;

    server.ctl(&["outage", "restart"]);
    server.ctl(&["wait", "G", "--members", "0", "--timeout", "0"]);
    assert_eq!(server.wire("gray").await.end("T").await, 2);
}

#[tokio::test]
async fn a_paused_broker_answers_only_after_the_pause() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let member = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    server.ctl(&["outage", "pause"]);
    let mut send = pin!(member.send("T", "late", &[]));
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut send).await.is_err());
    assert_eq!(server.ctl(&["peek", "T"]), "No messages.\n");

    server.ctl(&["outage", "resume"]);
    send.await;
    assert_eq!(member.members("G").await, ["old"]);
}

#[tokio::test]
async fn a_reset_ends_an_outage_and_a_setting_forbids_one() {
    let server = Server::start(&["--topic", "T:1"]).await;
    server.ctl(&["outage", "stop"]);
    server.ctl(&["reset"]);
    server.wire("normal").await.send("T", "stored", &[]).await;

    let server = Server::start(&["--set", "testControlsEnable=false"]).await;
    for words in [["outage", "stop"], ["outage", "pause"], ["outage", "restart"], ["retry", "G"]] {
        assert_contains(&server.refused(&words), "testControlsEnable");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_paused_server_still_stops_cleanly() {
    let mut server = Server::start(&[]).await;
    let _member = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    server.ctl(&["outage", "pause"]);
    assert!(server.stop().success());
}
