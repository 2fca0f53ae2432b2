//! Which ports serve gRPC, and where routes send a client: alone, in a cluster and behind the proxy.

use std::net::TcpListener;
use std::time::{Duration, SystemTime};

use graymq::embed::TestBroker;

use super::sdk::*;
use super::wire::*;
use crate::cluster::{broker, cluster, name_server};
use crate::support::{Server, assert_contains, graymq, run, until};

async fn proxy_of(name_server: &Server) -> Server {
    let address = name_server.address("normal", "namesrv");
    Server::launch("proxy", &["-n", &address, "--lane-grpc", "gray=0"]).await
}

#[tokio::test]
async fn a_taken_port_stops_the_start_only_if_an_option_asks_for_it() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let refusal = run(graymq().args(["run", "--grpc-port", &port, "--", "true"]), 1);
    assert_contains(&refusal, "--grpc-port");

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("rmq-proxy.json");
    let json = format!("\u{feff}{{\"rocketMQClusterName\": \"a\",\r\n\"grpcServerPort\": {port}}}");
    std::fs::write(&file, json).unwrap();
    let server = Server::start(&["--topic", TOPIC, "--proxy-config", file.to_str().unwrap()]).await;
    assert_contains(&server.log(), &format!("as {port} cannot be used"));
    Sdk::of(&server, "normal").await.send("served").await;
}

#[cfg(unix)]
#[test]
fn run_gives_its_command_the_endpoints_of_each_lane() {
    let folder = tempfile::tempdir().unwrap();
    let script = "echo $ROCKETMQ_ENDPOINTS $GRAY_ROCKETMQ_ENDPOINTS $BLUE_ROCKETMQ_ENDPOINTS";
    let flags = ["run", "--lane-grpc", "blue=0", "--ports-file", "ports.json", "--", "sh", "-c"];
    let printed = run(graymq().args(flags).arg(script).current_dir(&folder), 0);
    let ports: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("ports.json")).unwrap()).unwrap();
    let lanes = [&ports, &ports["lanes"]["gray"], &ports["lanes"]["blue"]];
    assert_contains(&printed, &lanes.map(|lane| lane["grpc"].as_str().unwrap()).join(" "));
}

#[tokio::test]
async fn an_embedded_broker_serves_each_lane() {
    let broker = TestBroker::builder().topic(TOPIC, 1).lane("blue").start().unwrap();
    Sdk::connect(&broker.grpc_endpoints()).await.send("plain").await;
    Sdk::connect(&broker.lane_grpc_endpoints("blue").unwrap()).await.send("marked").await;
    let marks = broker.peek(TOPIC).unwrap().into_iter().map(|message| message.lane);
    assert_eq!(Vec::from_iter(marks), [None, Some("blue".to_owned())]);
    assert_eq!(broker.lane_grpc_endpoints("green"), None);
}

#[tokio::test]
async fn a_route_has_every_broker_at_the_port_of_the_clients_lane() {
    let (_name_server, a, mut b) = cluster().await;
    for lane in ["normal", "gray"] {
        let expected =
            [("a", &a), ("b", &b)].map(|(name, at)| (name.to_owned(), at.address(lane, "grpc")));
        assert_eq!(Sdk::of(&b, lane).await.route().await, expected);
    }
    b.kill();
    let sdk = Sdk::of(&a, "normal").await;
    until("b to leave", async || sdk.route().await == [("a".into(), sdk.address.clone())]).await;
}

#[tokio::test]
async fn any_broker_takes_a_recall_and_no_broker_takes_anothers_receipt() {
    let (name_server, a, b) = cluster().await;
    let (at_a, at_b) = (Consumer::join(&a, "normal").await, Consumer::join(&b, "normal").await);
    let due = Some((SystemTime::now() + Duration::from_secs(600)).into());
    let timed = |body| at_b.sdk.send_message(message(body, |it| it.delivery_timestamp = due));
    let recall_handle = timed("recalled").await.recall_handle;
    timed("kept").await;
    let request = RecallMessageRequest { topic: named(TOPIC), recall_handle };
    let reply: RecallMessageResponse = at_a.sdk.call("RecallMessage", request).await;
    assert_ok(reply.status);
    assert_eq!(reply.message_id, "recalled");

    name_server.ctl(&["clock", "advance", "11m"]);
    let kept = at_b.expect(&["kept"]).await;
    assert_refused(at_a.try_ack(&kept).await, Code::InvalidReceiptHandle, "another broker");
}

#[tokio::test]
async fn the_proxy_keeps_a_client_on_its_own_address_and_in_its_lane() {
    let name_server = name_server(&[]).await;
    let proxy = proxy_of(&name_server).await;
    let early = Sdk::of(&proxy, "normal").await;
    assert!(early.open("QueryRoute", QueryRouteRequest::default()).await.is_err());
    until("the cause", async || proxy.log().contains("knows no graymq broker")).await;
    assert_contains(&proxy.log(), "rocketmq-proxy startup successfully");

    let _broker = broker("a", &[&name_server], &["--topic", "T:1"]).await;
    let (normal, canary) =
        (Consumer::join(&proxy, "normal").await, Consumer::join(&proxy, "gray").await);
    assert_eq!(canary.sdk.route().await, [("a".to_owned(), proxy.address("gray", "grpc"))]);
    canary.sdk.send("marked").await;
    normal.sdk.send("plain").await;
    canary.expect(&["marked"]).await;
    normal.expect(&["plain"]).await;
}
