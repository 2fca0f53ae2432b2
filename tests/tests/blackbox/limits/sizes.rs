//! Requests and files that are too large, too deep or one too many.

use std::fs;
use std::process::Command as Program;

use graymq_remoting::messages::{ConsumerData, Heartbeat, SendRequest, batch};
use graymq_remoting::{Command, Request, RequestCode, ResponseCode};
use serde_json::{Value, json};

use super::{CPU_SECONDS, MEMORY_BYTES, capped};
use crate::support::{Wire, assert_contains, graymq, properties, run};

const JSON: [(&str, &str); 1] = [("Content-Type", "application/json")];

#[track_caller]
fn assert_refused(reply: &Command<'_>, code: i32, cause: &str) {
    assert_eq!(reply.status(), ResponseCode(code), "{}", reply.remark);
    assert_contains(&reply.remark, cause);
    assert!(reply.remark.len() < 500, "the remark has {} bytes", reply.remark.len());
}

#[tokio::test]
async fn bodies_properties_and_batches_have_limits() {
    let server = capped(&[]).await;
    let (wire, body) = (server.wire("normal").await, "x".repeat(4 << 20));
    assert_refused(&wire.try_send("T", &(body.clone() + "x"), &[]).await, 13, "is 4194304");
    assert_refused(&wire.try_send("T", "x", &[("KEYS", &"k ".repeat(1 << 20))]).await, 13, "32767");

    let send_batch = async |messages, properties: &str| {
        let header = SendRequest { topic: "T", batch: true, properties, ..SendRequest::default() };
        let items = vec![batch::Item { body: b"x", ..batch::Item::default() }; messages];
        wire.call(Request::of(header).body(batch::join(items).unwrap())).await
    };
    assert_refused(&send_batch(100_001, "").await, 13, "100001 messages; the limit is 100000");
    assert_eq!(wire.end("T").await, 0);

    wire.send("T", &body, &[]).await;
    // If each message got a copy of the batch's own properties, these would take 600 MB.
    send_batch(20_000, &properties(&[("note", &"n".repeat(30_000))])).await.success().unwrap();
    assert_eq!(wire.end("T").await, 20_001);
}

#[tokio::test]
async fn json_and_filters_have_limits() {
    let server = capped(&[]).await;
    let wire = server.wire("normal").await;
    let deep = format!(r#"{{"a":{}"#, "[".repeat(1 << 20));
    let reply = wire.call(Request::new(RequestCode::HEART_BEAT).body(&deep)).await;
    assert_refused(&reply, 1, "nest more than 64 deep");

    for (kind, expression, cause) in [
        ("SQL92", "(".repeat(200_000), "deeper than the limit of 100"),
        ("SQL92", "NOT ".repeat(50_000), "deeper than the limit of 100"),
        ("SQL92", "a = 1 OR ".repeat(30_000), "the limit is 262144"),
        ("TAG", "a||".repeat(100_000), "the limit is 262144"),
    ] {
        let mut heartbeat = Wire::heartbeat("c", "G", &[("T", &expression)]);
        heartbeat.consumers[0].subscriptions[0].expression_type = kind.into();
        let reply = wire.call(Request::new(RequestCode::HEART_BEAT).json(heartbeat)).await;
        assert_refused(&reply, 23, cause);
    }
}

#[tokio::test]
async fn too_many_topics_or_queues_are_refused_before_any_is_made() {
    let server = capped(&[]).await;
    let (wire, before) = (server.wire("normal").await, server.json(&["topic", "list"]));
    for (topics, queues, cause) in [
        (1, 1025, "too many queues in one topic; the limit is 1024"),
        (1, i32::MAX, "too many queues in one topic; the limit is 1024"),
        (10_000, 1024, "too many queues in all; the limit is 500000"),
        (50_000, 1, "too many topics; the limit is 50000"),
    ] {
        let topic = |n| json!({"topicName": format!("T{n}"), "writeQueueNums": queues});
        let list = json!({"topicConfigList": Value::from_iter((0..topics).map(topic))});
        let request = Request::new(RequestCode::UPDATE_AND_CREATE_TOPIC_LIST).json(list);
        assert_refused(&wire.call(request).await, 29, cause);
    }
    assert_eq!(server.json(&["topic", "list"]), before);
}

#[tokio::test]
async fn too_many_groups_are_refused_before_any_is_made() {
    let server = capped(&[]).await;
    let groups = (0..=50_000).map(|n| json!({"groupName": format!("G{n}")}));
    let request = Request::new(RequestCode::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST)
        .json(json!({"groupConfigList": Value::from_iter(groups)}));
    let reply = server.wire("normal").await.call(request).await;
    assert_refused(&reply, 29, "too many groups; the limit is 50000");
    assert_eq!(server.http("GET", "/api/v1/groups/G0", &[], "").0, 404);
}

#[tokio::test]
async fn a_heartbeat_may_bring_ten_thousand_new_groups_and_no_more() {
    let server = capped(&[]).await;
    let wire = server.wire("normal").await;
    let beat = async |groups: usize| {
        let consumer = |n| ConsumerData { group_name: format!("G{n}"), ..Default::default() };
        let consumers = (0..groups).map(consumer).collect();
        let heartbeat = Heartbeat { client_id: "c".into(), consumers, ..Heartbeat::default() };
        wire.call(Request::new(RequestCode::HEART_BEAT).json(heartbeat)).await
    };
    assert_refused(&beat(10_001).await, 29, "consumers in one heartbeat; the limit is 10000");
    assert!(wire.members("G0").await.is_empty());
    beat(10_000).await.success().unwrap();
    assert_eq!(wire.members("G9999").await, ["c"]);
    assert_eq!(wire.pull("G9999", "%RETRY%G9999", 0).await.status(), ResponseCode::PULL_NOT_FOUND);
}

#[tokio::test]
async fn lanes_and_flags_have_limits() {
    let server = capped(&["--memory"]).await;
    let mut members = Vec::new();
    let mut join = async |lane: usize| {
        let gray_flag = Some(format!("lane-{lane}"));
        let consumer = ConsumerData { group_name: "G".into(), gray_flag, ..Default::default() };
        let heartbeat =
            Heartbeat { client_id: "c".into(), consumers: vec![consumer], ..Heartbeat::default() };
        members.push(server.wire("normal").await);
        members.last().unwrap().call(Request::new(RequestCode::HEART_BEAT).json(heartbeat)).await
    };
    for lane in 0..64 {
        join(lane).await.success().unwrap();
    }
    assert_refused(&join(64).await, 29, "too many lanes in one group; the limit is 64");
    join(63).await.success().unwrap();

    let flag = |client: &str| {
        let flag = json!({"client": client, "group": "Other", "lane": "gray"});
        server.http("PUT", "/api/v1/flags", &JSON, &flag.to_string())
    };
    (0..256).for_each(|n| assert_eq!(flag(&format!("host-{n}@*")).0, 200));
    assert_contains(&flag("more@*").1, "too many flags with a wildcard; the limit is 256");
    assert_eq!(flag("more@1").0, 200);
}

#[tokio::test]
async fn http_bodies_have_limits() {
    let server = capped(&[]).await;
    let (switch, send) = (("PUT", "/api/v1/switch"), ("POST", "/api/v1/topics/T/messages"));
    let rule = ("PUT", "/api/v1/topics/T/rules/gray");
    for ((method, path), body, status, cause) in [
        (switch, " ".repeat((2 << 20) + 1), 413, "over the limit of 2097152 bytes"),
        (send, " ".repeat((32 << 20) + 1), 413, "over the limit of 33554432 bytes"),
        (switch, "[".repeat(1 << 20), 422, "must be an object"),
        (switch, format!(r#"{{"on":{}"#, "[".repeat(1 << 20)), 422, "must be a boolean"),
        (rule, json!({"where": "(".repeat(1000)}).to_string(), 400, "the limit of 100"),
    ] {
        let (found, answer) = server.http(method, path, &JSON, &body);
        assert_eq!(found, status, "{method} {path}: {answer}");
        assert_contains(&answer, cause);
    }
}

#[test]
fn scenario_files_have_limits() {
    const HEAD: &str = "topics = { T = 1 }\n";
    let step =
        |count| format!("[[steps]]\nsend = {{ name = 'm', topic = 'T', count = {count} }}\n");
    let consumer = |n| format!("[consumers.c{n}]\ngroup = 'G'\nsubscribe = {{ T = '*' }}\n");
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("scenario.toml");
    let caps =
        format!("ulimit -d {} && ulimit -t {CPU_SECONDS} && exec \"$@\"", MEMORY_BYTES >> 10);
    for (text, cause) in [
        ("#".repeat(1 << 20), "larger than the limit of 1048576 bytes"),
        (format!("steps = {}", "[".repeat(100_000)), "recursion"),
        (step(u32::MAX), "1 to 100000 messages"),
        ((0..257).map(consumer).collect::<String>() + &step(1), "more than 256 consumers"),
    ] {
        fs::write(&file, format!("{HEAD}{text}")).unwrap();
        let mut shell = Program::new("sh");
        shell.args(["-c", &caps, "sh"]).arg(graymq().get_program()).arg("test").arg(&file);
        // The stack of each worker thread counts as memory.
        assert_contains(&run(shell.env("TOKIO_WORKER_THREADS", "2"), 1), cause);
    }
}
