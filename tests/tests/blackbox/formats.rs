//! Opens the data folders in `tests/fixtures`, which earlier releases wrote and nobody makes again.

use std::fs;
use std::time::UNIX_EPOCH;

use graymq_remoting::messages::{Decision, EndTransactionRequest, KvReply, KvRequest, PopRequest};
use graymq_remoting::{Request, RequestCode};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Server, assert_contains, bodies, copy_of_fixture, graymq, run};

const DAY: u64 = 24 * 60 * 60;
/// 2100-01-01, in seconds since the Unix epoch.
const LAST_TIMER: u64 = 4_102_444_800;
/// The filters of the two builds in the releases of format 2.
const OLD_TAGS: &str = "paid";
const NEW_TAGS: &str = "paid || refunded";

/// Serves `data`, and lets nothing in it expire, however old it has become.
async fn serve(data: &TempDir) -> Server {
    Server::on_disk(&[
        "--data",
        data.path().to_str().unwrap(),
        "--set=fileReservedTime=876000",
        "--set=grayGraceMillis=3600000",
    ])
    .await
}

fn pop_jobs() -> PopRequest<'static> {
    PopRequest {
        consumer_group: "Workers",
        topic: "Jobs",
        queue_id: -1,
        max_msg_nums: 32,
        invisible_time_millis: 60_000,
        ..PopRequest::default()
    }
}

fn orders(numbers: impl Iterator<Item = u32>) -> Vec<String> {
    numbers.map(|n| format!("order {n}")).collect()
}

#[tokio::test]
async fn format_1_has_its_topics_messages_and_keys_with_or_without_its_indexes() {
    for keeps_indexes in [true, false] {
        let data = copy_of_fixture("format-1");
        let report = run(graymq().args(["store", "check", "--data"]).arg(data.path()), 0);
        assert_contains(&report, "38 intact records");
        for file in fs::read_dir(data.path().join("log")).unwrap().map(Result::unwrap) {
            if !keeps_indexes && file.path().extension().is_some_and(|kind| kind == "index") {
                fs::remove_file(file.path()).unwrap();
            }
        }

        let server = serve(&data).await;
        let wire = server.wire("normal").await;
        assert_eq!(wire.dump("Orders").await, orders(0..30));
        for n in [0, 29] {
            let found = server.json(&["peek", "Orders", "--key", &format!("key-{n}")]);
            assert_eq!(found["messages"][0]["body"], format!("order {n}"));
        }
        let topics = server.json(&["topic", "list"]);
        let mut topics = topics["topics"].as_array().unwrap().iter();
        assert_eq!(topics.find(|topic| topic["topic"] == "Empty").unwrap()["queues"], 3);

        let setting = KvRequest { namespace: "Shop", key: "region" };
        let request = Request::new(RequestCode::GET_KV_CONFIG).fields(setting);
        let reply = server.name_server("normal").await.ok(request).await;
        assert_eq!(reply.header::<KvReply>().unwrap().value, "north");
    }
}

#[tokio::test]
async fn format_1_has_its_release_where_it_was() {
    let data = copy_of_fixture("format-1");
    let server = serve(&data).await;
    let old = server.wire("normal").await.join("old", "Billing", &[("Orders", "*")]).await;
    // The canary is away, and its claim keeps the even orders for it.
    assert_eq!(old.consume("Orders").await, orders((25..30).step_by(2)));
    let canary = server.wire("normal").await.join("canary-2", "Billing", &[("Orders", "*")]).await;
    assert_eq!(canary.consume("Orders").await, orders((20..30).step_by(2)));

    old.send("Orders", "marked", &[("city", "Oslo")]).await;
    old.send("Orders", "plain", &[("city", "Lima")]).await;
    canary.expect("Orders", &["marked"]).await;
    old.expect("Orders", &["plain"]).await;
}

#[tokio::test]
async fn format_1_has_its_timers_its_open_transaction_and_its_unacknowledged_pop() {
    let data = copy_of_fixture("format-1");
    let server = serve(&data).await;
    let wire = server.wire("normal").await;
    let advance = |seconds: u64| server.json(&["clock", "advance", &format!("{seconds}s")]);
    assert_eq!(advance(1)["ahead_millis"], 3_601_000);

    assert_eq!(wire.end("Payments").await, 0);
    wire.ok(Request::of(EndTransactionRequest {
        producer_group: "Producers",
        log_position: 1792,
        half_offset: 0,
        decision: Decision::Commit,
        ..Default::default()
    }))
    .await;
    assert_eq!(wire.dump("Payments").await, ["undecided"]);

    advance(LAST_TIMER - DAY - UNIX_EPOCH.elapsed().unwrap().as_secs());
    assert_eq!(wire.dump("Timers").await, ["delivered", "in two hours"]);
    advance(2 * DAY);
    assert_eq!(wire.dump("Timers").await, ["delivered", "in two hours", "in 2100"]);

    assert_eq!(bodies(&wire.ok(Request::of(pop_jobs())).await), ["popped"]);
}

/// The bodies that format 2 has of these users, from the time of this weight.
fn at_weight(weight: u32, users: impl IntoIterator<Item = u32>) -> Vec<String> {
    users.into_iter().map(|user| format!("user{user} at {weight}")).collect()
}

#[tokio::test]
async fn format_2_divides_its_open_release_by_the_weight_of_each_message() {
    let data = copy_of_fixture("format-2");
    let server = serve(&data).await;
    assert_eq!(server.json(&["release", "show", "Open"])["weight"], 25);
    let old = server.wire("normal").await.join("old-2", "Open", &[("Orders", OLD_TAGS)]).await;
    let new = server.wire("normal").await.join("new-2", "Open", &[("Orders", NEW_TAGS)]).await;
    let stables = [at_weight(0, 0..6), at_weight(50, [0, 1, 3, 5])];
    assert_eq!(old.consume("Orders").await, stables.concat());
    let canarys = [at_weight(50, [2, 4]), at_weight(100, 0..6), vec!["refund".to_owned()]];
    assert_eq!(new.consume("Orders").await, canarys.concat());
}

#[tokio::test]
async fn format_2_pauses_the_build_that_each_ended_release_has_left() {
    let data = copy_of_fixture("format-2");
    let server = serve(&data).await;
    let paid = [0, 50, 100].map(|weight| at_weight(weight, 0..6)).concat();
    let all = [&paid[..], &["refund".to_owned()]].concat();
    for (group, end, kept, left, backlog) in [
        ("Aborted", "abort", OLD_TAGS, NEW_TAGS, paid),
        ("Finished", "finish", NEW_TAGS, OLD_TAGS, all),
    ] {
        let kept = server.wire("normal").await.join("kept", group, &[("Orders", kept)]).await;
        let _left = server.wire("normal").await.join("left", group, &[("Orders", left)]).await;
        assert_eq!(kept.consume("Orders").await, backlog);
        let release = server.json(&["release", "show", group]);
        let fields = |list: &str, field: &str| {
            Value::from_iter(release[list].as_array().unwrap().iter().map(|it| it[field].clone()))
        };
        assert_eq!(fields("paused", "client_id"), json!(["left"]));
        assert_eq!(fields("history", "command"), json!(["start", end]));
    }
}

#[tokio::test]
async fn format_2_has_the_unacknowledged_receive_of_its_fifo_group() {
    let data = copy_of_fixture("format-2");
    let server = serve(&data).await;
    let seconds = LAST_TIMER - UNIX_EPOCH.elapsed().unwrap().as_secs();
    server.ctl(&["clock", "advance", &format!("{seconds}s")]);
    // The held message comes back alone. The one before it is acknowledged, and the next one waits.
    let pop = PopRequest { order: true, ..pop_jobs() };
    assert_eq!(bodies(&server.wire("normal").await.ok(Request::of(pop)).await), ["held"]);
}
