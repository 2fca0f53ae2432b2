//! What monitoring sees: metrics, running totals and the log.

use graymq_remoting::Request;
use graymq_remoting::messages::SendBackRequest;
use serde_json::{Value, json};

use crate::support::{Server, assert_contains, eventually, graymq, record_position, run};

const MARKED: [(&str, &str); 1] = [("grayFlag", "true")];

/// The values of the series of `metric` that have all of `labels`, each written `name="value"`.
pub fn series(server: &Server, metric: &str, labels: &[&str]) -> Vec<u64> {
    let (status, text) = server.http("GET", "/metrics", &[], "");
    assert_eq!(status, 200, "{text}");
    let lines = text.lines().filter(|line| line.starts_with(&format!("{metric}{{")));
    let lines = lines.filter(|line| labels.iter().all(|label| line.contains(label)));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()).collect()
}

#[tokio::test]
async fn each_lane_has_its_own_traffic_and_lag() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let old = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    let new = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    old.send("T", "plain", &[]).await;
    old.send("T", "first", &MARKED).await;
    old.expect("T", &["plain"]).await;
    let served = new.pull("G", "T", 0).await;
    old.send("T", "second", &MARKED).await;
    old.send("T", "third", &MARKED).await;

    let by_lane = |metric| {
        [r#"lane="normal""#, r#"lane="gray""#]
            .map(|lane| series(&server, metric, &[r#"topic="T""#, lane])[0])
    };
    assert_eq!(by_lane("rocketmq_messages_in_total"), [1, 3]);
    assert_eq!(by_lane("rocketmq_messages_out_total"), [1, 1]);
    assert_eq!(by_lane("rocketmq_throughput_out_total")[1], served.body.len() as u64);
    assert_eq!(by_lane("rocketmq_consumer_lag_messages"), [0, 3]);
    assert_eq!(by_lane("rocketmq_consumer_inflight_messages"), [0, 1]);
    assert_eq!(by_lane("rocketmq_consumer_ready_messages"), [0, 2]);
    let [normal_age, gray_age] = by_lane("rocketmq_consumer_lag_latency_milliseconds");
    assert!(normal_age == 0 && gray_age > 0, "{normal_age} and {gray_age}");
    assert_eq!(
        series(&server, "rocketmq_consumer_connections", &[r#"consumer_group="G""#]),
        [1, 1]
    );

    let traffic: Value =
        serde_json::from_str(&server.http("GET", "/api/v1/traffic", &[], "").1).unwrap();
    assert_eq!(
        traffic["delivered"][1],
        json!({"group": "G", "topic": "T", "lane": "gray", "messages": 1, "bytes": served.body.len()})
    );
    assert_eq!(traffic["stored"][1]["messages"], 3);
}

#[tokio::test]
async fn a_merges_copies_are_served_and_not_counted_as_new() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let old = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    let new = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    old.send("T", "marked", &MARKED).await;
    new.crash("new", &server.wire("gray").await).await;
    server.ctl(&["gray", "rollback", "G"]);
    old.expect("T", &["marked"]).await;
    assert_eq!(series(&server, "rocketmq_messages_in_total", &[r#"topic="T""#]), [1]);
    assert_eq!(series(&server, "rocketmq_messages_out_total", &[r#"lane="normal""#]), [1]);
}

#[tokio::test]
async fn made_up_marks_share_one_series() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    for lane in 0..20 {
        wire.send("T", "body", &[("grayFlag", &format!("lane-{lane}"))]).await;
    }
    assert_eq!(series(&server, "rocketmq_messages_in_total", &[]).len(), 17);
    assert_eq!(series(&server, "rocketmq_messages_in_total", &[r#"lane="(others)""#]), [4]);
}

#[tokio::test]
async fn what_waits_and_what_failed_is_counted_without_a_token() {
    let server = Server::start(&["--topic", "T:1", "--http-token", "secret"]).await;
    let wire = server.wire("normal").await;
    wire.send("T", "delayed", &[("DELAY", "18")]).await;
    wire.send("T", "timed", &[("TIMER_DELAY_SEC", "3600")]).await;
    wire.send("T", "half", &[("TRAN_MSG", "true"), ("PGROUP", "P")]).await;
    let log_position = record_position(&wire.send("T", "failing", &[]).await);
    wire.ok(Request::of(SendBackRequest {
        group: "G",
        log_position,
        delay_level: -1,
        ..Default::default()
    }))
    .await;
    assert_eq!(series(&server, "rocketmq_timing_messages", &[]), [2]);
    assert_eq!(series(&server, "rocketmq_half_messages", &[]), [1]);
    assert_eq!(
        series(&server, "rocketmq_send_to_dlq_messages_total", &[r#"consumer_group="G""#]),
        [1]
    );
    assert_eq!(server.http("GET", "/api/v1/traffic", &[], "").0, 401);
}

#[tokio::test]
async fn the_log_can_be_json() {
    let server = Server::start(&["--log-format", "json", "--set", "noSuchKey=1"]).await;
    let line: Value = eventually("the warning", async || {
        server
            .log()
            .lines()
            .find(|line| line.contains("noSuchKey"))
            .map(|line| serde_json::from_str(line).unwrap())
    })
    .await;
    assert_eq!(line["level"], "WARN");
    assert_contains(line["message"].as_str().unwrap(), "noSuchKey");
}

#[test]
fn completions_name_the_commands_and_flags() {
    let script = run(graymq().args(["completions", "bash"]), 0);
    ["rollback", "--log-format"].iter().for_each(|word| assert_contains(&script, word));
    assert_contains(&run(graymq().args(["completions", "dos"]), 2), "zsh");
}
