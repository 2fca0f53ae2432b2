//! Lanes for gRPC members, and what the operating commands say about them.

use std::time::Duration;

use super::sdk::*;
use crate::support::{Server, assert_contains, until};

async fn start(flags: &[&str]) -> (Server, Consumer, Consumer) {
    let server = Server::start(&[&["--topic", "T:1"], flags].concat()).await;
    let normal = Consumer::join(&server, "normal").await;
    let canary = Consumer::join(&server, "gray").await;
    (server, normal, canary)
}

#[tokio::test]
async fn the_port_decides_the_lane_and_the_commands_show_it() {
    let (server, normal, canary) = start(&[]).await;
    normal.sdk.send("plain").await;
    canary.sdk.send("marked").await;
    normal.ack(&normal.expect(&["plain"]).await).await;
    let marked = canary.expect(&["marked"]).await;
    assert_eq!(marked[0].user_properties["GRAY_LANE"], "gray");

    let gray = &server.json(&["status", GROUP])["lanes"][1];
    assert_eq!(gray["members"][0]["client_id"], *canary.sdk.id);
    assert_eq!(gray["members"][0]["protocol"], "grpc");
    assert_contains(&server.ctl(&["status", GROUP]), "GO (gRPC)");
    let (_, metrics) = server.http("GET", "/metrics", &[], "");
    assert_contains(&metrics, r#"lane="gray",language="go",protocol_type="grpc""#);
    server.ctl(&["doctor"]);

    canary.ack(&marked).await;
    assert_contains(&server.ctl(&["explain", "marked", "--group", GROUP]), "gray");
}

#[tokio::test]
async fn a_flag_moves_a_held_receive_and_its_earlier_receipts_stay_good() {
    let (server, normal, canary) = start(&[]).await;
    canary.sdk.send("marked").await;
    let marked = canary.expect(&["marked"]).await;

    let held = canary.receive_with(canary.request(Duration::from_secs(20)));
    let (got, ()) = tokio::join!(held, async {
        canary.heartbeat().await;
        server.ctl(&["gray", "flag", &canary.sdk.id, "normal"]);
        normal.sdk.send("plain").await;
    });
    assert_eq!(bodies(&got), ["plain"]);
    canary.ack(&marked).await;
    server.ctl(&["gray", "rollback", GROUP]);
    server.ctl(&["clock", "advance", "1s"]);
    assert_eq!(normal.receive().await, []);
}

#[tokio::test]
async fn a_message_group_keeps_its_order_when_its_canary_dies() {
    let (server, normal, canary) = start(&["--fifo-group", GROUP]).await;
    let producer = Sdk::of(&server, "gray").await;
    producer.send_in_group("g", "held").await;
    canary.expect(&["held"]).await;
    producer.send_in_group("g", "unseen").await;
    drop(canary);
    until("the canary to leave", async || {
        server.wire("gray").await.members(GROUP).await == [normal.sdk.id.clone()]
    })
    .await;
    server.ctl(&["clock", "advance", "1m"]);
    producer.send_in_group("g", "late").await;
    normal.expect(&["held", "unseen", "late"]).await;
}

#[tokio::test]
async fn doctor_names_a_lane_in_which_members_pull_and_pop() {
    let (server, normal, _canary) = start(&[]).await;
    let _puller = server.wire("normal").await.join("puller", GROUP, &[(TOPIC, "*")]).await;
    let findings = server.refused(&["doctor"]);
    assert_contains(&findings, &format!("gRPC members ({})", normal.sdk.id));
    assert_contains(&findings, "members that pull (puller)");
}
