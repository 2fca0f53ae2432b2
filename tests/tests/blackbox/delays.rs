//! Delay levels, timers, recalls, retries and dead letters.

use graymq_remoting::client::Client;
use graymq_remoting::connection::Config;
use graymq_remoting::messages::{RecallRequest, SendBackRequest, SendReply, SendRequest, records};
use graymq_remoting::{Language, Request, RequestCode, ResponseCode};

use crate::support::{Server, assert_contains, properties, record_position, until};

/// Level 1 passes at once, and no test outlasts the others.
const LEVELS: &str = "messageDelayLevel=1s 1h 1s 1h";

#[tokio::test]
async fn only_messages_that_are_due_are_delivered() {
    let server = Server::start(&["--topic", "T:1", "--set", LEVELS]).await;
    let wire = server.wire("normal").await;
    wire.send("T", "late level", &[("DELAY", "99")]).await;
    wire.send("T", "late timer", &[("TIMER_DELAY_SEC", "3600")]).await;
    wire.send("T", "past timer", &[("TIMER_DELIVER_MS", "1")]).await;
    wire.send("T", "timer", &[("TIMER_DELAY_MS", "20")]).await;
    wire.send("T", "level", &[("DELAY", "1")]).await;
    until("three messages", async || wire.end("T").await >= 3).await;
    assert_eq!(wire.dump("T").await, ["past timer", "timer", "level"]);
}

#[tokio::test]
async fn the_longest_timer_is_a_setting() {
    let server = Server::start(&["--topic", "T:1", "--set", "timerMaxDelaySec=2592000"]).await;
    let wire = server.wire("normal").await;
    wire.send("T", "29 days", &[("TIMER_DELAY_SEC", "2505600")]).await;
    let refusal = wire.try_send("T", "31 days", &[("TIMER_DELAY_SEC", "2678400")]).await;
    assert_eq!(refusal.status(), ResponseCode::MESSAGE_ILLEGAL);
    assert_contains(&refusal.remark, "2592000");
}

#[tokio::test]
async fn only_a_waiting_timer_can_be_recalled() {
    let server = Server::start(&["--topic", "T:1", "--topic", "Other"]).await;
    let wire = server.wire("normal").await;
    let [waiting, delivered] = [
        wire.send("T", "a", &[("TIMER_DELAY_SEC", "3600")]).await,
        wire.send("T", "b", &[("TIMER_DELAY_MS", "200")]).await,
    ];
    let [waiting, delivered] = [&waiting, &delivered]
        .map(|sent| sent.header::<SendReply>().unwrap().recall_handle.unwrap());
    until("the delivery", async || wire.end("T").await == 1).await;
    for (topic, recall_handle, code) in [
        ("Other", waiting, 604),
        ("T", "junk", 604),
        ("T", delivered, 604),
        ("T", waiting, 0),
        ("T", waiting, 0),
    ] {
        let reply = wire
            .call(Request::of(RecallRequest { producer_group: None, topic, recall_handle }))
            .await;
        assert_eq!(reply.status(), ResponseCode(code), "{reply:?}");
    }
}

#[tokio::test]
async fn a_message_of_the_largest_size_comes_back_with_its_count_and_first_topic() {
    let server =
        Server::start(&["--topic", "T:1", "--set", LEVELS, "--set", "maxMessageSize=1000"]).await;
    let wire = server.wire("normal").await;
    let log_position = record_position(&wire.send("T", &"x".repeat(1000), &[]).await);
    wire.ok(Request::of(SendBackRequest {
        log_position,
        group: "G",
        ..SendBackRequest::default()
    }))
    .await;
    until("the retry", async || wire.end("%RETRY%G").await == 1).await;
    let reply = wire.pull("G", "%RETRY%G", 0).await;
    let retry = records(&reply.body).next().unwrap().unwrap();
    assert_eq!(
        (retry.body.len(), retry.reconsume_times, retry.property("RETRY_TOPIC")),
        (1000, 1, Some("T"))
    );
}

#[tokio::test]
async fn a_message_out_of_retries_is_a_dead_letter_at_once() {
    let server = Server::start(&["--topic", "T:1", "--set", LEVELS]).await;
    let wire = server.wire("normal").await;
    let tried_twice = SendRequest { topic: "T", reconsume_times: 2, ..SendRequest::default() };
    let log_position = record_position(&wire.ok(Request::of(tried_twice).body("sent back")).await);
    let back = SendBackRequest {
        log_position,
        group: "G",
        delay_level: 2,
        max_reconsume_times: Some(2),
        ..SendBackRequest::default()
    };
    wire.ok(Request::of(back)).await;
    let properties = &properties(&[("DELAY", "2"), ("RETRY_TOPIC", "T")]);
    let again = SendRequest {
        topic: "%RETRY%G",
        properties,
        reconsume_times: 3,
        max_reconsume_times: Some(2),
        ..tried_twice
    };
    wire.ok(Request::of(again).body("sent again")).await;
    assert_eq!(wire.dump("%DLQ%G").await, ["sent back", "sent again"]);
}

#[tokio::test]
async fn a_recall_spares_the_same_message_sent_again_for_another_time() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    let first = wire.send("T", "first", &[("UNIQ_KEY", "same"), ("TIMER_DELAY_SEC", "3600")]).await;
    wire.send("T", "again", &[("UNIQ_KEY", "same"), ("TIMER_DELAY_SEC", "7200")]).await;
    let recall_handle = first.header::<SendReply>().unwrap().recall_handle.unwrap();
    wire.ok(Request::of(RecallRequest { producer_group: None, topic: "T", recall_handle })).await;
    server.ctl(&["clock", "advance", "2h"]);
    assert_eq!(wire.dump("T").await, ["again"]);
}

#[tokio::test]
async fn a_timer_also_holds_back_a_send_to_a_retry_topic() {
    let server = Server::start(&[]).await;
    let wire = server.wire("normal").await;
    wire.send("%RETRY%G", "timed", &[("TIMER_DELAY_SEC", "3600")]).await;
    assert_eq!(wire.end("%RETRY%G").await, 0);
    server.ctl(&["clock", "advance", "1h"]);
    assert_eq!(wire.dump("%RETRY%G").await, ["timed"]);
}

#[tokio::test]
async fn a_delayed_message_that_does_not_fit_its_topic_holds_no_other_back() {
    let long = "T".repeat(127);
    let server = Server::start(&["--set", "mappedFileSizeCommitLog=8192", "--set", LEVELS]).await;
    let wire = server.wire("normal").await;
    // The largest that can be parked, under a name that is shorter than its topic's.
    for size in (0..8192).rev().step_by(16) {
        if wire.try_send(&long, &"x".repeat(size), &[("DELAY", "2")]).await.status()
            == ResponseCode::SUCCESS
        {
            break;
        }
    }
    wire.send("T", "later", &[("DELAY", "2")]).await;
    server.ctl(&["clock", "advance", "1h"]);
    assert_eq!((wire.end(&long).await, wire.end("T").await), (0, 1));
    assert_contains(&server.log(), "is put off");
}

#[tokio::test]
async fn gos_send_back_is_not_answered_if_the_retry_cannot_be_stored() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    let log_position = record_position(&wire.send("T", "x", &[("a", &"b".repeat(32_600))]).await);
    let back =
        || Request::of(SendBackRequest { log_position, group: "G", ..SendBackRequest::default() });
    assert_eq!(wire.call(back()).await.status(), ResponseCode::MESSAGE_ILLEGAL);

    let config = Config { language: Language::Go, ..Config::client() };
    let (go, _) = Client::connect_with(server.address("normal", "broker"), config).await.unwrap();
    let (unanswered, next) =
        (go.start(back()).unwrap(), go.start(Request::new(RequestCode(31_999))).unwrap());
    tokio::select! {
        biased;
        reply = unanswered => panic!("{reply:?}"),
        _ = next => {}
    }
}

#[tokio::test]
async fn explain_tells_of_a_waiting_retry_and_of_a_dead_letter() {
    let server = Server::start(&["--topic", "T:1", "--set", LEVELS]).await;
    let wire = server.wire("normal").await;
    for (id, delay_level, fate) in
        [("retried", 2, "its retry waits"), ("buried", -1, "a dead letter")]
    {
        let log_position = record_position(&wire.send("T", "x", &[("UNIQ_KEY", id)]).await);
        wire.ok(Request::of(SendBackRequest {
            log_position,
            group: "G",
            delay_level,
            ..SendBackRequest::default()
        }))
        .await;
        assert_contains(&server.ctl(&["explain", id, "--group", "G"]), fate);
    }
}

#[tokio::test]
async fn a_long_timer_does_not_keep_a_full_store_full() {
    let sizes =
        ["maxStoreBytes=1048576", "mappedFileSizeCommitLog=262144", "memoryLimitBytes=2097152"];
    let flags: Vec<_> = sizes.iter().flat_map(|size| ["--set", size]).collect();
    let server =
        Server::start(&[&flags[..], &["--topic", "T:1", "--topic", "Timed:1"]].concat()).await;
    let wire = server.wire("normal").await;
    wire.send("Timed", "timer", &[("TIMER_DELAY_SEC", "3600")]).await;
    for body in ["x".repeat(50_000), "x".to_owned()] {
        while wire.try_send("T", &body, &[]).await.status() == ResponseCode::SUCCESS {}
    }
    wire.ok(Request::new(RequestCode::DELETE_EXPIRED_COMMITLOG)).await;
    wire.send("T", "there is room again", &[]).await;
    server.ctl(&["clock", "advance", "2h"]);
    assert_eq!(wire.dump("Timed").await, ["timer"]);
}
