//! The operating commands, on a whole cluster through its name server.

use std::net::TcpStream;

use graymq_remoting::frame::MAX_FRAME_BYTES;
use graymq_remoting::messages::{SendBackRequest, SendReply};
use graymq_remoting::{Request, ResponseCode};
use serde_json::Value;

use super::{broker, cluster, flagged, masters, name_server};
use crate::support::{Member, Server, Wire, assert_contains, record_position, until};

async fn member(broker: &Server, lane: &str, client: &str) -> Member {
    broker.wire(lane).await.join(client, "G", &[("T", "*")]).await
}

fn texts<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

#[tokio::test]
async fn topics_are_made_on_every_broker_and_a_missing_one_is_named() {
    let (mut name_server, _a, mut b) = cluster().await;
    b.kill();
    // It must remember the broker by itself.
    name_server.restart_in_place().await;
    let states =
        async || texts(&name_server.json(&["cluster", "list"])["brokers"], "state").join(" ");
    until("a to register", async || states().await == "up unreachable").await;
    assert_contains(
        &name_server.refused(&["topic", "create", "New"]),
        "broker b cannot be reached",
    );
    let listing = name_server.refused(&["topic", "list"]);
    assert_contains(&listing, "New");
    assert_contains(&listing, "broker b cannot be reached");

    b.restart().await;
    name_server.ctl(&["topic", "create", "New"]);
    assert_eq!(masters(&name_server, "normal", "New").await.len(), 2);
    assert_contains(&name_server.refused(&["cluster", "forget", "b"]), "stop it first");

    b.kill();
    until("b to go", async || states().await == "up unreachable").await;
    name_server.ctl(&["cluster", "forget", "b"]);
    name_server.ctl(&["topic", "delete", "New"]);
    assert_eq!(masters(&name_server, "normal", "New").await, [""; 0]);
    assert_contains(&name_server.refused(&["topic", "delete", "New"]), "does not exist");
}

#[tokio::test]
async fn a_name_server_without_brokers_says_so() {
    assert_contains(
        &name_server(&[]).await.refused(&["status"]),
        "no graymq broker has registered",
    );
}

#[tokio::test]
async fn reports_count_members_once_and_add_messages_up() {
    let (name_server, a, b) = cluster().await;
    let mut members = Vec::new();
    for broker in [&a, &b] {
        members.push(member(broker, "gray", "canary").await);
        members.push(member(broker, "normal", "old").await);
        members.push(broker.wire("normal").await.join("odd", "G", &[("T", "paid")]).await);
    }
    a.wire("normal").await.send("T", "plain", &[]).await;
    let on_b = b.wire("gray").await.send("T", "marked", &[]).await;
    a.wire("gray").await.send("T", "marked", &[]).await;

    let status = name_server.json(&["status", "G"]);
    assert_eq!(name_server.json(&["status"])["groups"][0], status);
    let gray = &status["lanes"][1];
    assert_eq!((texts(&gray["members"], "client_id"), &gray["owed"]), (vec!["canary"], &2.into()));
    let topic = gray["topics"].as_array().unwrap().iter().find(|topic| topic["topic"] == "T");
    assert_eq!(texts(&topic.unwrap()["queues"], "broker"), ["a", "b"]);
    assert_contains(&name_server.refused(&["doctor"]), "1 finding in G");
    let _only_on_b = b.wire("normal").await.join("other", "Other", &[("T", "*")]).await;
    for server in [&name_server, &b] {
        assert_contains(&server.refused(&["doctor", "G"]), "1 finding in G");
        assert_contains(&server.ctl(&["doctor", "Other"]), "No inconsistent");
        assert_contains(&server.refused(&["doctor", "Othre"]), "Othre");
    }

    let traffic: Value =
        serde_json::from_str(&name_server.http("GET", "/api/v1/traffic", &[], "").1).unwrap();
    let marked =
        traffic["stored"].as_array().unwrap().iter().filter(|total| total["lane"] == "gray");
    assert_eq!(Vec::from_iter(marked.map(|total| total["messages"].as_u64())), [Some(2)]);

    // Both brokers have a message at this position.
    let id = on_b.header::<SendReply>().unwrap().msg_id;
    let explained = name_server.json(&["explain", id, "--group", "G"]);
    assert_eq!(texts(&explained["records"], "broker"), ["b"]);
    assert_eq!(explained["records"][0]["delivery"]["lane"], "gray");
}

#[tokio::test]
async fn a_promotion_waits_for_every_broker() {
    let (name_server, a, mut b) = cluster().await;
    let (_on_a, _on_b) = (member(&a, "gray", "canary").await, member(&b, "gray", "canary").await);
    b.wire("gray").await.send("T", "owed", &[]).await;
    assert_contains(
        &name_server.refused(&["gray", "promote", "G", "--timeout", "0"]),
        "a lag of 1",
    );

    b.kill();
    assert_contains(&name_server.refused(&["gray", "promote", "G", "--force"]), "broker b cannot");
    assert_eq!(flagged(&a), [""; 0]);

    b.restart().await;
    let on_b = member(&b, "gray", "canary").await;
    on_b.expect("T", &["owed"]).await;
    let report = name_server.json(&["gray", "promote", "G"]);
    assert_eq!((&report["promoted"][0], &report["lane_ended"]), (&"canary".into(), &true.into()));
    assert_eq!([flagged(&a), flagged(&b)], [["canary"], ["canary"]]);
}

#[tokio::test]
async fn a_rollback_begins_only_when_no_broker_has_members() {
    let (name_server, a, b) = cluster().await;
    let mut pairs = Vec::new();
    for broker in [&a, &b] {
        pairs.push((member(broker, "normal", "old").await, member(broker, "gray", "canary").await));
        broker.wire("gray").await.send("T", "left", &[]).await;
    }
    let (old_on_b, canary) = pairs.pop().unwrap();
    canary.crash("canary", &b.wire("gray").await).await;
    assert_contains(&name_server.refused(&["gray", "rollback", "G"]), "still has members (canary)");
    let (old_on_a, canary) = pairs.pop().unwrap();
    canary.crash("canary", &a.wire("gray").await).await;

    assert_eq!(name_server.json(&["gray", "rollback", "G"])["handed_over"], 2);
    old_on_a.expect("T", &["left"]).await;
    old_on_b.expect("T", &["left"]).await;
}

#[tokio::test]
async fn a_topic_is_forgotten_only_when_no_broker_has_a_subscriber() {
    let (name_server, a, b) = cluster().await;
    let (on_a, on_b) = (member(&a, "normal", "old").await, member(&b, "normal", "old").await);
    for member in [&on_a, &on_b] {
        member.commit("G", "T", 0).await;
        member.send("T", "unwanted", &[]).await;
    }
    let forget = ["topic", "forget", "T", "--group", "G"];
    on_a.crash("old", &a.wire("normal").await).await;
    assert_contains(&name_server.refused(&forget), "still subscribes");
    on_b.crash("old", &b.wire("normal").await).await;
    assert_eq!(name_server.json(&forget)["skipped"], 2);
}

#[tokio::test]
async fn sends_take_turns_and_pages_run_through_all_brokers() {
    let (name_server, a, b) = cluster().await;
    let sent = ["1", "2", "3", "4", "5"];
    sent.iter().for_each(|body| _ = name_server.ctl(&["send", "T", body]));
    assert_eq!(a.wire("normal").await.dump("T").await, ["1", "3", "5"]);
    assert_eq!(b.wire("normal").await.dump("T").await, ["2", "4"]);

    for order in [&[][..], &["--newest-first"]] {
        let (mut seen, mut from) = (Vec::new(), Vec::new());
        loop {
            let from_words: Vec<_> = from.iter().map(String::as_str).collect();
            let page =
                name_server.json(&[&["peek", "T", "--limit", "2"], order, &from_words].concat());
            seen.extend(texts(&page["messages"], "body").into_iter().map(String::from));
            let Some(next) = page["next"].as_str() else { break };
            from = vec!["--from".to_owned(), next.to_owned()];
        }
        if !order.is_empty() {
            seen.reverse();
        }
        assert_eq!(seen, sent);
    }
    assert_contains(&name_server.refused(&["peek", "T", "--from", "7"]), "is not where a page");
}

#[tokio::test]
async fn a_wait_looks_at_each_broker_that_the_group_reads_from() {
    let (name_server, a, b) = cluster().await;
    let _unrelated = broker("c", &[&name_server], &[]).await;
    let wait = |goal: &[&'static str]| [&["wait", "G", "--timeout", "0"], goal].concat();
    let _on_a = member(&a, "normal", "old").await;
    assert_contains(&name_server.refused(&wait(&["--members", "1"])), "on broker b");
    let on_b = member(&b, "normal", "old").await;
    name_server.ctl(&wait(&["--members", "1"]));

    b.wire("normal").await.send("T", "one", &[]).await;
    assert_contains(&name_server.refused(&wait(&["--drained"])), "on broker b");
    on_b.expect("T", &["one"]).await;
    name_server.ctl(&wait(&["--drained"]));
}

#[tokio::test]
async fn faults_the_clock_and_a_reset_reach_every_process() {
    let (name_server, a, b) = cluster().await;
    let wires = [a.wire("normal").await, b.wire("normal").await];
    for wire in &wires {
        wire.send("T", "late", &[("DELAY", "18")]).await;
    }
    name_server.ctl(&["clock", "advance", "2h"]);
    name_server.ctl(&["gray", "flag", "canary", "gray"]);
    name_server.ctl(&["fault", "add", "send", "--code", "14"]);
    name_server.ctl(&["fault", "add", "route", "--code", "1"]);
    assert_eq!(name_server.json(&["fault", "list"])["faults"].as_array().unwrap().len(), 2);
    assert_eq!(masters(&name_server, "normal", "T").await, [""; 0]);
    for wire in &wires {
        assert_eq!(wire.dump("T").await, ["late"]);
        assert_eq!(wire.try_send("T", "x", &[]).await.status(), ResponseCode(14));
    }

    a.ctl(&["reset"]);
    assert_eq!(flagged(&a), ["canary"]);
    name_server.ctl(&["reset"]);
    assert_eq!(masters(&name_server, "normal", "T").await.len(), 2);
    assert_eq!([flagged(&name_server), flagged(&b)], [[""; 0]; 2]);
    wires[1].send("T", "afresh", &[]).await;
    assert_eq!(wires[1].dump("T").await, ["afresh"]);
}

#[tokio::test]
async fn a_status_that_is_longer_than_a_frame_arrives_whole() {
    let name_server = name_server(&[]).await;
    let broker = broker("a", &[&name_server], &["--memory", "--topic", "T:1024"]).await;
    let wire = broker.wire("normal").await;
    for group in 0..300 {
        wire.beat(&Wire::heartbeat("client", &format!("G{group}"), &[("T", "*")])).await;
    }
    let status = name_server.json(&["status"]);
    assert!(status.to_string().len() > MAX_FRAME_BYTES, "{}", status.to_string().len());
    assert_eq!(status["groups"].as_array().unwrap().len(), 300);
}

#[tokio::test]
async fn retries_waits_and_outages_reach_every_broker() {
    let (name_server, a, b) = cluster().await;
    let wire = b.wire("normal").await;
    let log_position = record_position(&wire.send("T", "failed", &[("KEYS", "k")]).await);
    let back = SendBackRequest { log_position, group: "G", delay_level: 18, ..Default::default() };
    wire.ok(Request::of(back)).await;
    name_server.ctl(&["retry", "G"]);
    assert_eq!(name_server.json(&["await", "%RETRY%G", "--key", "k"])["broker"], "b");
    assert_eq!(name_server.ctl(&["peek", "%DLQ%G"]), "No messages.\n");

    let are_open = || [&a, &b].map(|it| TcpStream::connect(it.address("normal", "broker")).is_ok());
    name_server.ctl(&["outage", "stop"]);
    assert_eq!(are_open(), [false, false]);
    name_server.ctl(&["outage", "resume"]);
    assert_eq!(are_open(), [true, true]);
}
