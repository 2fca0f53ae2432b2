//! `send`, `peek` and `wait`.

use std::fs::{self, File};

use graymq_remoting::Request;
use graymq_remoting::messages::{SendReply, SendRequest, records};
use serde_json::{Value, json};

use crate::support::{Server, assert_contains, run};

const JSON: [(&str, &str); 1] = [("Content-Type", "application/json")];

/// One field of each message on a page.
fn column(page: &Value, field: &str) -> Value {
    page["messages"].as_array().unwrap().iter().map(|message| message[field].clone()).collect()
}

#[tokio::test]
async fn a_sent_message_reaches_a_consumer_as_a_producers_would() {
    let server = Server::start(&[]).await;
    let id = server.ctl(&[
        "send",
        "New",
        "茶",
        "--tag",
        "paid",
        "--key",
        "a",
        "--key",
        "b",
        "--lane",
        "gray",
        "--queue",
        "0",
        "--property",
        "query=x=1",
    ]);
    let reply = server.wire("normal").await.pull("G", "New", 0).await;
    let record = records(&reply.body).next().unwrap().unwrap();
    assert_eq!(record.body, "茶".as_bytes());
    let found =
        ["UNIQ_KEY", "TAGS", "KEYS", "GRAY_LANE", "query"].map(|name| record.property(name));
    assert_eq!(found, [id.trim(), "paid", "a b", "gray", "x=1"].map(Some));
    assert_contains(&server.ctl(&["topic", "create", "New"]), "4 queues");

    let closed = Server::start(&["--set", "autoCreateTopicEnable=false"]).await;
    assert_contains(&closed.refused(&["send", "New", "x"]), "graymq topic create New");
}

#[tokio::test]
async fn a_send_cannot_smuggle_a_property_or_lose_one() {
    let server = Server::start(&["--topic", "T"]).await;
    for (flag, value, cause) in [
        ("--property", "a=1\u{2}DELAY\u{1}3", "byte 1 or 2"),
        ("--property", "DELAY\u{1}3\u{2}a=1", "byte 1 or 2"),
        ("--tag", "t\u{2}", "byte 1 or 2"),
        ("--key", "k\u{1}", "byte 1 or 2"),
        ("--property", "a=", "empty"),
        ("--property", "=1", "empty"),
        ("--property", &format!("a={}", "x".repeat(40_000)), "32767"),
        ("--queue", "4", "queue 4 does not exist"),
    ] {
        assert_contains(&server.refused(&["send", "T", "x", flag, value]), cause);
    }
    assert_contains(&server.refused(&["send", "T", ""]), "no body");
    for body in [r#"{}"#, r#"{"body":"a","body_base64":"YQ=="}"#, r#"{"body_base64":"?"}"#] {
        assert_eq!(server.http("POST", "/api/v1/topics/T/messages", &JSON, body).0, 400, "{body}");
    }
    assert_eq!(server.ctl(&["peek", "T"]), "No messages.\n");
}

#[tokio::test]
async fn a_body_from_standard_input_may_be_as_large_as_the_setting() {
    const LIMIT: usize = 4 << 20;
    let server = Server::start(&["--topic", "T:1"]).await;
    let send = |bytes: usize, status| {
        fs::write(server.path("body"), vec![0xFF; bytes]).unwrap();
        run(
            server.command(&["send", "T", "-"]).stdin(File::open(server.path("body")).unwrap()),
            status,
        )
    };
    send(LIMIT, 0);
    assert_contains(&send(LIMIT + 1, 1), "maxMessageSize is 4194304");
    assert_contains(&send(5 * LIMIT, 1), "maxMessageSize");
    let reply = server.wire("normal").await.pull("G", "T", 0).await;
    assert!(records(&reply.body).next().unwrap().unwrap().body == vec![0xFF; LIMIT]);
}

#[tokio::test]
async fn pages_cover_a_topic_once_in_either_direction() {
    let server = Server::start(&["--topic", "T:3"]).await;
    let wire = server.wire("normal").await;
    let sent: Vec<String> = (0..20).map(|number| format!("m{number}")).collect();
    for (number, body) in (0..).zip(&sent) {
        let properties = if number % 2 == 0 { "KEYS\u{1}even all" } else { "KEYS\u{1}all" };
        let header = SendRequest {
            topic: "T",
            queue_id: number * number % 3,
            properties,
            ..SendRequest::default()
        };
        wire.ok(Request::of(header).body(body.as_str())).await;
    }
    let browse = |flags: &[&str]| {
        let (mut all, mut from) = (Vec::<String>::new(), None::<String>);
        loop {
            let mut words = [&["peek", "T", "--limit", "6"], flags].concat();
            words.extend(from.iter().flat_map(|from| ["--from", from]));
            let page = server.json(&words);
            all.extend(serde_json::from_value::<Vec<String>>(column(&page, "body")).unwrap());
            let Some(next) = page["next"].as_u64() else { return all };
            from = Some(next.to_string());
        }
    };
    let every = |step| sent.iter().step_by(step).cloned().collect::<Vec<_>>();
    let reversed = |bodies: Vec<String>| bodies.into_iter().rev().collect::<Vec<_>>();
    assert_eq!(browse(&[]), sent);
    assert_eq!(browse(&["--newest-first"]), reversed(every(1)));
    assert_eq!(browse(&["--queue", "0"]), every(3));
    assert_eq!(browse(&["--key", "even"]), every(2));
    assert_eq!(browse(&["--key", "even", "--newest-first"]), reversed(every(2)));
    assert_eq!(browse(&["--key", "even", "--queue", "0"]), every(6));
    assert_contains(&server.ctl(&["peek", "T", "--limit", "1"]), "--from");
    assert_contains(&server.refused(&["peek", "T", "--limit", "1001"]), "1 to 1000");
    assert_contains(&server.refused(&["peek", "T", "--queue", "3"]), "queue 3 does not exist");
    assert_contains(&server.refused(&["peek", "Unknown"]), "does not exist");
    assert_eq!(wire.offset("G", "T").await, None);
}

#[tokio::test]
async fn a_message_is_found_by_either_of_its_ids() {
    let server = Server::start(&["--topic", "T:1", "--topic", "Other"]).await;
    let wire = server.wire("normal").await;
    wire.send("T", "keyed by the id", &[("KEYS", "ID1")]).await;
    let sent = wire.send("T", "wanted", &[("UNIQ_KEY", "ID1")]).await;
    let offset_id = sent.header::<SendReply>().unwrap().msg_id;
    for id in ["ID1", offset_id] {
        assert_eq!(column(&server.json(&["peek", "T", "--id", id]), "body"), json!(["wanted"]));
        assert_eq!(column(&server.json(&["peek", "Other", "--id", id]), "body"), json!([]));
    }
}

#[tokio::test]
async fn peek_expands_zlib_and_keeps_control_characters_from_the_terminal() {
    // "hello hello hello", compressed with zlib.
    const DEFLATED: &[u8] = b"\x78\x9c\xcb\x48\xcd\xc9\xc9\x57\xc8\x40\x90\x00\x3a\x2e\x06\x7d";
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    for (sys_flag, body) in
        [(1, DEFLATED), (0x301, DEFLATED), (1, b"junk"), (0x101, b"lz"), (0, b"\x1b[2J")]
    {
        let header = SendRequest { topic: "T", sys_flag, ..SendRequest::default() };
        wire.ok(Request::of(header).body(body)).await;
    }
    wire.send("T", "two\nlines", &[("TAGS", "\u{1b}[31m\u{9b}\n")]).await;

    let page = server.json(&["peek", "T"]);
    let hello = "hello hello hello";
    assert_eq!(column(&page, "body"), json!([hello, hello, null, null, null, "two\nlines"]));
    assert_eq!(column(&page, "compression"), json!([null, null, "zlib", "lz4", null, null]));
    assert_eq!(page["messages"][4]["body_base64"], "G1sySg==");
    assert_eq!(page["messages"][5]["tag"], "\u{1b}[31m\u{9b}\n");

    let text = server.ctl(&["peek", "T"]);
    assert_contains(&text, "4 bytes of binary data: 1b 5b 32 4a");
    assert_contains(&text, "tag \\u{1b}[31m\\u{9b}\\n\n  | two\n  | lines");
}

#[tokio::test]
async fn peek_leaves_out_the_copies_of_a_merge() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let normal = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    let canary = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    server.ctl(&["send", "T", "marked", "--lane", "gray", "--key", "k"]);
    canary.crash("new", &server.wire("gray").await).await;
    server.ctl(&["gray", "rollback", "G"]);
    normal.expect("T", &["marked"]).await;
    assert_eq!(normal.end("T").await, 2);
    for words in [&["peek", "T"][..], &["peek", "T", "--key", "k"]] {
        assert_eq!(
            column(&server.json(words), "mark"),
            json!([{"lane": "gray", "source": "sender"}])
        );
    }
}

#[tokio::test]
async fn wait_blocks_until_a_group_that_is_not_there_yet_has_its_members() {
    let server = Server::start(&["--topic", "T:1"]).await;
    server.ctl(&["wait", "G", "--members", "0"]);
    let mut waiting = server.command(&["wait", "G", "--members", "1", "--lane", "gray"]);
    let waiting = tokio::task::spawn_blocking(move || run(&mut waiting, 0));

    let _normal = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    assert_contains(
        &server.refused(&["wait", "G", "--members", "1", "--lane", "gray", "--timeout", "0"]),
        "lane gray of group G to have 1 member: it has 0",
    );
    assert!(!waiting.is_finished());
    let _canary = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    waiting.await.unwrap();
    server.ctl(&["wait", "G", "--members", "2"]);
    assert_contains(
        &server.refused(&["wait", "G", "--members", "1", "--timeout", "0"]),
        "it has 2",
    );
    run(&mut server.command(&["wait", "G"]), 2);
    run(&mut server.command(&["wait", "G", "--drained", "--members", "1"]), 2);
}

#[tokio::test]
async fn drained_means_that_somebody_has_consumed_everything() {
    let server = Server::start(&["--topic", "T:1", "--group", "G"]).await;
    let undrained = |words: &[&str]| {
        server.refused(&[&["wait", "--drained", "--timeout", "0"], words].concat())
    };
    assert_contains(&undrained(&["Unknown"]), "no client has named that group");
    assert_contains(&undrained(&["G"]), "has subscribed");

    let normal = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    assert_contains(&undrained(&["G", "--lane", "gray"]), "has subscribed");
    let canary = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    server.ctl(&["send", "T", "plain"]);
    server.ctl(&["send", "T", "marked", "--lane", "gray"]);
    normal.expect("T", &["plain"]).await;
    server.ctl(&["wait", "G", "--drained", "--lane", "normal"]);
    assert_contains(&undrained(&["G"]), "lane gray has a lag of 1 on topic T");

    canary.expect("T", &["marked"]).await;
    server.ctl(&["wait", "G", "--drained"]);
    canary.crash("new", &server.wire("gray").await).await;
    server.ctl(&["gray", "rollback", "G"]);
    server.ctl(&["wait", "G", "--drained", "--lane", "gray"]);
}
