//! `retry`, `await` and `send --delay`: a test needs neither a sleep nor luck.

use std::process::Stdio;

use graymq_remoting::Request;
use graymq_remoting::messages::{SendBackRequest, records};

use crate::support::{Server, Wire, assert_contains, until};

const RETRIES: &str = "%RETRY%G";

async fn server() -> Server {
    Server::start(&["--topic=T:1", "--group=G", "--set=messageDelayLevel=1h 1h 1h 1h 1h"]).await
}

/// Pulls one message, and returns its position.
async fn pull(wire: &Wire, topic: &str, offset: i64) -> i64 {
    let reply = wire.pull("G", topic, offset).await;
    records(&reply.body).next().unwrap().unwrap().log_position
}

async fn fail(wire: &Wire, log_position: i64) {
    let max_reconsume_times = Some(2);
    let back =
        SendBackRequest { log_position, group: "G", max_reconsume_times, ..Default::default() };
    wire.ok(Request::of(back)).await;
}

#[tokio::test]
async fn retry_waits_for_a_failure_and_delivers_only_that_one() {
    let server = server().await;
    let wire = server.wire("normal").await;
    server.ctl(&["send", "T", "timer", "--delay", "30m"]);
    assert_contains(&server.refused(&["retry", "G", "--timeout", "0s"]), "no failed message");

    let mut retry = server.command(&["retry", "G"]).stdout(Stdio::null()).spawn().unwrap();
    for (offset, body) in (0..).zip(["first", "second"]) {
        wire.send("T", body, &[]).await;
        fail(&wire, pull(&wire, "T", offset).await).await;
    }
    assert!(retry.wait().unwrap().success());
    assert_eq!(wire.dump(RETRIES).await, ["first"]);
    assert_eq!(wire.dump("T").await, ["first", "second"]);

    server.ctl(&["clock", "advance", "30m"]);
    assert_eq!(wire.dump("T").await, ["first", "second", "timer"]);
}

#[tokio::test]
async fn retries_go_on_until_the_dead_letter() {
    let server = server().await;
    let wire = server.wire("normal").await;
    assert_eq!(server.ctl(&["peek", "%DLQ%G"]), "No messages.\n");
    assert_contains(&server.refused(&["peek", "%DLQ%Unknown"]), "does not exist");

    let mut retry = server.command(&["retry", "G", "--until-dead-letters", "1"]);
    let mut retry = retry.stdout(Stdio::null()).spawn().unwrap();
    wire.send("T", "poison", &[]).await;
    fail(&wire, pull(&wire, "T", 0).await).await;
    for offset in 0..2 {
        until("the retry", async || wire.end(RETRIES).await > offset).await;
        assert!(retry.try_wait().unwrap().is_none());
        fail(&wire, pull(&wire, RETRIES, offset).await).await;
    }
    assert!(retry.wait().unwrap().success());
    assert_eq!(wire.dump("%DLQ%G").await, ["poison"]);
}

#[tokio::test]
async fn an_advance_counts_for_a_message_that_was_being_consumed() {
    let server = server().await;
    let wire = server.wire("normal").await;
    wire.send("T", "in the listener", &[]).await;
    let position = pull(&wire, "T", 0).await;
    server.ctl(&["clock", "advance", "1h"]);
    fail(&wire, position).await;
    server.ctl(&["await", RETRIES]);

    // That advance came before this delivery.
    fail(&wire, pull(&wire, RETRIES, 0).await).await;
    server.ctl(&["clock", "advance", "59m"]);
    assert_eq!(wire.end(RETRIES).await, 1);
}

#[tokio::test]
async fn await_finds_a_later_message_by_key_or_condition() {
    let server = server().await;
    let refusal =
        |flags: &[&str]| server.refused(&[&["await", "New", "--timeout=0"], flags].concat());
    assert_contains(&refusal(&[]), "topic New does not exist");
    assert_contains(&refusal(&["--where", "a = "]), "SQL");

    let mut waiting = server.command(&["await", "New", "--where", "n > 149 AND TAGS = 'paid'"]);
    let waiting = waiting.stdout(Stdio::piped()).spawn().unwrap();
    server.ctl(&["send", "New", "first", "--key", "k"]);
    let wire = server.wire("normal").await;
    for n in 0..=150 {
        wire.send("New", &format!("order {n}"), &[("n", &n.to_string()), ("TAGS", "paid")]).await;
    }
    let printed = String::from_utf8(waiting.wait_with_output().unwrap().stdout).unwrap();
    assert_contains(&printed, "| order 150");

    assert_eq!(server.json(&["await", "New", "--key", "k"])["body"], "first");
    assert_contains(&refusal(&["--key", "other"]), "none has the key \"other\"");
    assert_contains(&refusal(&["--where", "n > 150"]), "true for none of 152");
}
