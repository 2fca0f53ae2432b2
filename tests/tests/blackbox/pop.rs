//! POP: assignments, leases and their retries, alone and inside lanes.

use graymq_remoting::frame::{Body, ToFields};
use graymq_remoting::messages::{
    AckRequest, AckSet, Assignments, BatchAck, ChangeInvisibleReply, ChangeInvisibleRequest,
    PopReply, PopRequest, QueryAssignment, Receipt, RequestMode, SendRequest, SetRequestMode,
    records,
};
use graymq_remoting::{Command, Request, RequestCode, ResponseCode};
use serde_json::{Value, json};

use crate::support::{Member, Server, Wire, assert_contains, until};

const MARKED: [(&str, &str); 1] = [("grayFlag", "true")];
const RETRIES: &str = "%RETRY%G_T";
const HOUR: i64 = 3_600_000;

/// A popped message.
#[derive(Clone, Debug)]
struct Got {
    body: String,
    reconsume_times: i32,
    receipt: String,
}

/// A pop by the group `G` of all queues of `T`, which is not held and hides its messages for long.
fn header() -> PopRequest<'static> {
    PopRequest {
        consumer_group: "G",
        topic: "T",
        queue_id: -1,
        max_msg_nums: 32,
        invisible_time_millis: HOUR,
        ..PopRequest::default()
    }
}

fn held() -> PopRequest<'static> {
    PopRequest { poll_time_millis: 50_000, ..header() }
}

fn ordered(attempt: &str) -> PopRequest<'_> {
    PopRequest { order: true, attempt_id: Some(attempt), max_msg_nums: 2, ..header() }
}

/// The messages of a reply, each with the receipt that a client finds in it or makes for it.
fn unpack(reply: &Command<'_>) -> Vec<Got> {
    let header: PopReply = reply.header().unwrap_or_else(|_| panic!("{reply:?}"));
    assert_eq!(reply.body.is_empty(), reply.status() == ResponseCode::POLLING_TIMEOUT);
    let unpacked = records(&reply.body).map(Result::unwrap).map(|record| {
        assert_eq!(record.topic, "T");
        let made = Receipt {
            pop_time: header.pop_time,
            revive_qid: header.revive_qid,
            broker_name: "broker-a",
            queue_id: record.queue_id,
            offset: Some(record.queue_offset),
            ..Receipt::default()
        };
        Got {
            body: String::from_utf8_lossy(record.body).into_owned(),
            reconsume_times: record.reconsume_times,
            receipt: record.property("POP_CK").map_or(made.to_string(), str::to_owned),
        }
    });
    unpacked.collect()
}

async fn pop(wire: &Wire, header: PopRequest<'_>) -> Vec<Got> {
    unpack(&wire.call(Request::of(header)).await)
}

#[track_caller]
fn expect<const N: usize>(got: Vec<Got>, bodies: [&str; N]) -> [Got; N] {
    assert_eq!(got.iter().map(|got| &got.body).collect::<Vec<_>>(), bodies);
    got.try_into().unwrap()
}

fn ack_header(got: &Got) -> AckRequest<'_> {
    let receipt = Receipt::parse(&got.receipt).unwrap();
    AckRequest {
        consumer_group: "G",
        topic: if receipt.retry == 0 { "T" } else { RETRIES },
        queue_id: receipt.queue_id,
        offset: receipt.offset.unwrap(),
        receipt: &got.receipt,
    }
}

async fn ack(wire: &Wire, got: &Got) {
    wire.ok(Request::of(ack_header(got))).await;
}

/// Changes a message's invisibility, and returns it with its next receipt.
async fn hide(wire: &Wire, got: &Got, invisible_time_millis: i64) -> Got {
    let AckRequest { consumer_group, topic, queue_id, offset, receipt } = ack_header(got);
    let header = ChangeInvisibleRequest {
        consumer_group,
        topic,
        queue_id,
        offset,
        receipt,
        invisible_time_millis,
    };
    let reply = wire.ok(Request::of(header)).await;
    let ChangeInvisibleReply { pop_time, .. } = reply.header().unwrap();
    let receipt = Receipt { pop_time, ..Receipt::parse(receipt).unwrap() };
    Got { receipt: receipt.to_string(), ..got.clone() }
}

async fn send_all(wire: &Wire, bodies: &[&str], properties: &[(&str, &str)]) {
    for body in bodies {
        wire.send("T", body, properties).await;
    }
}

fn set_mode(topic: &str, mode: RequestMode) -> Request<impl ToFields, impl Body> {
    let (topic, consumer_group) = (topic.into(), "G".into());
    let body = SetRequestMode { topic, consumer_group, mode, pop_share_queue_num: 0 };
    Request::new(RequestCode::SET_MESSAGE_REQUEST_MODE).json(body)
}

async fn assignment(wire: &Wire, client: &str) -> Option<Vec<(RequestMode, i32)>> {
    let query = QueryAssignment {
        topic: "T".into(),
        consumer_group: "G".into(),
        client_id: client.into(),
        strategy_name: "AVG".into(),
        ..QueryAssignment::default()
    };
    let reply = wire.ok(Request::new(RequestCode::QUERY_ASSIGNMENT).json(query)).await;
    let assignments = reply.json::<Assignments>().unwrap().assignments?;
    Some(assignments.iter().map(|one| (one.mode, one.message_queue.queue_id)).collect())
}

async fn member(server: &Server, lane: &str, client: &str) -> Member {
    server.wire(lane).await.join(client, "G", &[("T", "*")]).await
}

/// Each lane's lag, normal first.
fn lag(server: &Server) -> Vec<u64> {
    let status = server.json(&["status", "G"]);
    let lanes = status["lanes"].as_array().unwrap_or_else(|| panic!("{status}"));
    lanes.iter().map(|lane| lane["owed"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn only_what_is_not_acknowledged_comes_back() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    send_all(&wire, &["a", "b", "c"], &[]).await;
    let [a, b, c] = expect(pop(&wire, header()).await, ["a", "b", "c"]);
    ack(&wire, &c).await;
    ack(&wire, &a).await;
    assert_eq!((wire.offset("G", "T").await, lag(&server)), (Some(1), vec![1]));
    expect(pop(&wire, header()).await, []);

    hide(&wire, &b, 0).await;
    let [again] =
        expect(pop(&wire, PopRequest { invisible_time_millis: 1, ..held() }).await, ["b"]);
    let [last] = expect(pop(&wire, held()).await, ["b"]);
    assert_eq!((again.reconsume_times, last.reconsume_times), (1, 2));
    ack(&wire, &again).await;
    assert_eq!(lag(&server), [1], "a receipt that has run out counts for nothing");
    ack(&wire, &hide(&wire, &last, HOUR).await).await;
    assert_eq!((wire.offset("G", "T").await, lag(&server)), (Some(3), vec![0]));
}

#[tokio::test]
async fn a_batch_acknowledges_the_messages_of_its_bits() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    send_all(&wire, &["a", "b", "c"], &[]).await;
    let [_, b, _] = expect(pop(&wire, header()).await, ["a", "b", "c"]);
    let ack_bits = async |got: &Got, bits| {
        let Receipt { pop_time, retry, .. } = Receipt::parse(&got.receipt).unwrap();
        let (consumer_group, topic, bits) = ("G".into(), "T".into(), vec![bits]);
        let acks =
            vec![AckSet { consumer_group, topic, pop_time, retry, bits, ..AckSet::default() }];
        let batch = BatchAck { acks, ..BatchAck::default() };
        wire.ok(Request::new(RequestCode::BATCH_ACK_MESSAGE).json(batch)).await;
    };
    ack_bits(&b, 0b101).await;
    assert_eq!(lag(&server), [1]);
    hide(&wire, &b, 0).await;
    let [again] = expect(pop(&wire, held()).await, ["b"]);
    ack_bits(&again, 1).await;
    assert_eq!(lag(&server), [0]);
}

#[tokio::test]
async fn a_held_pop_is_woken_by_a_match_on_any_queue() {
    for (expression_type, expression) in [("TAG", "paid"), ("SQL92", "TAGS = 'paid'")] {
        let server = Server::start(&["--topic", "T:4"]).await;
        let wire = server.wire("normal").await;
        let (expression_type, expression) = (Some(expression_type), Some(expression));
        // The sends share the held pop's connection.
        let sends = async {
            wire.send("T", "other", &[("TAGS", "new")]).await;
            let properties = "TAGS\u{1}paid";
            let header = SendRequest { topic: "T", queue_id: 3, properties, ..Default::default() };
            wire.ok(Request::of(header).body("wanted")).await;
        };
        let popped = pop(&wire, PopRequest { expression_type, expression, ..held() });
        expect(tokio::join!(biased; popped, sends).0, ["wanted"]);
    }
}

#[tokio::test]
async fn a_pop_looks_past_more_messages_than_one_scan_covers() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    send_all(&wire, &["other"; 900], &[]).await;
    wire.send("T", "wanted", &[("n", "1")]).await;
    let sql = PopRequest { expression_type: Some("SQL92"), expression: Some("n = 1"), ..held() };
    expect(pop(&wire, sql).await, ["wanted"]);
}

#[tokio::test]
async fn an_ordered_pop_is_not_overtaken_and_repeats_in_place() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    send_all(&wire, &["a", "b", "c"], &[]).await;
    expect(pop(&wire, ordered("1")).await, ["a", "b"]);
    expect(pop(&wire, ordered("2")).await, []);
    let [a, b] = expect(pop(&wire, ordered("1")).await, ["a", "b"]);
    ack(&wire, &a).await;
    hide(&wire, &b, 200).await;

    let patient = |attempt| PopRequest { poll_time_millis: 50_000, ..ordered(attempt) };
    let reply = wire.call(Request::of(patient("3"))).await;
    assert_eq!(reply.header::<PopReply>().unwrap().order_count_info, Some("0 qo0%1 1"));
    let [b] = expect(unpack(&reply), ["b"]);
    expect(tokio::join!(biased; pop(&wire, patient("4")), ack(&wire, &b)).0, ["c"]);
}

#[tokio::test]
async fn bad_requests_get_apaches_codes() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = member(&server, "normal", "one").await;
    wire.send("T", "a", &[]).await;
    for (header, code) in [
        (PopRequest { max_msg_nums: 33, ..header() }, 29),
        (PopRequest { max_msg_nums: 0, ..header() }, 29),
        (PopRequest { queue_id: 1, ..header() }, 29),
        (PopRequest { invisible_time_millis: -1, ..header() }, 29),
        (PopRequest { consumer_group: &"g".repeat(248), ..header() }, 29),
        (PopRequest { topic: "Unknown", ..header() }, 17),
        (PopRequest { topic: "%RETRY%G", ..header() }, 16),
        (PopRequest { expression_type: Some("SQL92"), expression: Some("n >"), ..header() }, 23),
        (PopRequest { born_time: 1, ..header() }, 210),
    ] {
        let reply = wire.call(Request::of(header)).await;
        assert_eq!(reply.status(), ResponseCode(code), "{reply:?}");
    }
    let forever = PopRequest { invisible_time_millis: i64::MAX, ..header() };
    let [a] = expect(pop(&wire, forever).await, ["a"]);
    for (header, code) in [
        (AckRequest { queue_id: 1, ..ack_header(&a) }, 13),
        (AckRequest { offset: 2, ..ack_header(&a) }, 208),
        (AckRequest { receipt: "0 0", ..ack_header(&a) }, 29),
    ] {
        assert_eq!(wire.call(Request::of(header)).await.status(), ResponseCode(code));
    }
    for (topic, code) in [("%RETRY%G", 16), ("Unknown", 17)] {
        assert_eq!(wire.call(set_mode(topic, RequestMode::Pop)).await.status(), ResponseCode(code));
    }
}

#[tokio::test]
async fn each_lane_divides_all_queues_and_the_mode_survives_a_kill() {
    let pulls = |queues: &[i32]| Some(queues.iter().map(|&id| (RequestMode::Pull, id)).collect());
    let mut server = Server::on_disk(&["--topic", "T:3"]).await;
    assert_eq!(assignment(&server.wire("normal").await, "one").await, None);
    let one = member(&server, "normal", "one").await;
    let two = member(&server, "normal", "two").await;
    let canary = member(&server, "gray", "canary").await;
    assert_eq!(assignment(&one, "one").await, pulls(&[0, 1]));
    assert_eq!(assignment(&two, "two").await, pulls(&[2]));
    assert_eq!(assignment(&canary, "canary").await, pulls(&[0, 1, 2]));

    one.ok(set_mode("T", RequestMode::Pop)).await;
    server.restart().await;
    let one = member(&server, "normal", "one").await;
    assert_eq!(assignment(&one, "one").await, Some(vec![(RequestMode::Pop, -1)]));
    let modes = one.ok(Request::new(RequestCode::GET_ALL_MESSAGE_REQUEST_MODE)).await;
    let mode = json!({"topic": "T", "consumerGroup": "G", "mode": "POP", "popShareQueueNum": 0});
    assert_eq!(
        modes.json::<Value>().unwrap(),
        json!({"messageRequestModeMap": {"T": {"G": mode}}})
    );
}

#[tokio::test]
async fn a_setting_makes_pop_the_default_mode() {
    let server = Server::start(&["--topic", "T:1", "--set", "defaultMessageRequestMode=POP"]).await;
    let one = member(&server, "normal", "one").await;
    assert_eq!(assignment(&one, "one").await, Some(vec![(RequestMode::Pop, -1)]));
    one.ok(set_mode("T", RequestMode::Pull)).await;
    assert_eq!(assignment(&one, "one").await, Some(vec![(RequestMode::Pull, 0)]));
}

#[tokio::test]
async fn a_split_repeats_nothing_and_a_missed_acknowledgement_stays_gray() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let old = member(&server, "normal", "old").await;
    old.send("T", "before", &MARKED).await;
    let [before] = expect(pop(&old, header()).await, ["before"]);

    let new = member(&server, "gray", "new").await;
    old.send("T", "marked", &MARKED).await;
    old.send("T", "plain", &[]).await;
    let [plain] = expect(pop(&old, header()).await, ["plain"]);
    expect(pop(&new, PopRequest { invisible_time_millis: 1, ..header() }).await, ["marked"]);
    ack(&old, &before).await;
    ack(&old, &plain).await;
    until("the retry", async || new.offset("G", "T").await == Some(3)).await;
    assert_eq!(lag(&server), [0, 1]);
    expect(pop(&old, header()).await, []);
    assert_contains(&server.refused(&["gray", "promote", "G", "--timeout", "0"]), "a lag of 1");

    let [again] = expect(pop(&new, header()).await, ["marked"]);
    ack(&new, &again).await;
    assert_eq!((again.reconsume_times, lag(&server)), (1, vec![0, 0]));
    server.ctl(&["doctor"]);
}

#[tokio::test]
async fn a_dead_canarys_leases_retries_and_backlog_reach_normal_and_nothing_else_does() {
    let server = Server::start(&["--topic", "T:1", "--set", "grayGraceMillis=0"]).await;
    let (old, new) = (member(&server, "normal", "old").await, member(&server, "gray", "new").await);
    expect(pop(&old, header()).await, []);
    send_all(&new, &["stuck", "done", "failed"], &[]).await;
    let [_, done, failed] = expect(pop(&new, header()).await, ["stuck", "done", "failed"]);
    ack(&new, &done).await;
    hide(&new, &failed, 0).await;
    until("the retry", async || !new.dump(RETRIES).await.is_empty()).await;
    new.send("T", "unread", &[]).await;
    assert_eq!(lag(&server), [0, 3]);

    drop(new);
    until("the lane to end", async || lag(&server).len() == 1).await;
    let mut got = pop(&old, header()).await;
    got.sort_by(|a, b| a.body.cmp(&b.body));
    expect(got, ["failed", "stuck", "unread"]);
}

#[tokio::test]
async fn a_promoted_member_lets_go_and_then_pops_as_normal() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let new = member(&server, "gray", "new").await;
    new.ok(set_mode("T", RequestMode::Pop)).await;
    server.wire("normal").await.send("T", "plain", &[]).await;
    expect(pop(&new, header()).await, []);

    server.ctl(&["gray", "promote", "G"]);
    assert_eq!(assignment(&new, "new").await, Some(vec![]));
    let refused = new.call(Request::of(header())).await;
    assert_eq!(refused.status(), ResponseCode::SUBSCRIPTION_NOT_LATEST);
    until("its queues", async || assignment(&new, "new").await != Some(vec![])).await;
    expect(pop(&new, header()).await, ["plain"]);
}

#[tokio::test]
async fn an_ordered_canary_waits_for_the_marks_that_normal_has_in_hand() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let old = member(&server, "normal", "old").await;
    old.send("T", "first", &MARKED).await;
    let [first] = expect(pop(&old, ordered("1")).await, ["first"]);
    let new = member(&server, "gray", "new").await;
    old.send("T", "second", &MARKED).await;
    expect(pop(&new, ordered("2")).await, []);
    ack(&old, &first).await;
    expect(pop(&new, ordered("3")).await, ["second"]);
}

#[tokio::test]
async fn a_kill_loses_no_lease_and_one_stuck_message_repeats_no_other() {
    let mut server = Server::on_disk(&["--topic", "T:1"]).await;
    let new = member(&server, "gray", "new").await;
    send_all(&new, &["stuck", "done", "failed"], &[]).await;
    let [stuck, done, failed] = expect(pop(&new, header()).await, ["stuck", "done", "failed"]);
    ack(&new, &done).await;
    hide(&new, &failed, 0).await;
    // A retry stores the group before it can be popped.
    let [failed] = expect(pop(&new, held()).await, ["failed"]);
    server.restart().await;

    let (old, new) = (member(&server, "normal", "old").await, member(&server, "gray", "new").await);
    assert_eq!(lag(&server), [0, 2]);
    expect(pop(&old, header()).await, []);
    // Its second lease may or may not have been stored.
    hide(&new, &failed, 0).await;
    expect(pop(&new, held()).await, ["failed"]);
    hide(&new, &stuck, 0).await;
    expect(pop(&new, held()).await, ["stuck"]);
}

#[tokio::test]
async fn moving_the_clock_ends_invisibility() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    wire.send("T", "hidden", &[]).await;
    expect(pop(&wire, header()).await, ["hidden"]);
    server.ctl(&["clock", "advance", "30m"]);
    expect(pop(&wire, header()).await, []);
    server.ctl(&["clock", "advance", "30m"]);
    let [again] = expect(pop(&wire, header()).await, ["hidden"]);
    assert_eq!(again.reconsume_times, 1);
}

#[tokio::test]
async fn a_reset_drops_leases_and_unblocks_an_ordered_queue() {
    for (earlier, later) in [(header(), header()), (ordered("first"), ordered("second"))] {
        let server = Server::start(&["--topic", "T:1"]).await;
        let wire = server.wire("normal").await;
        wire.send("T", "earlier", &[]).await;
        let [stale] = expect(pop(&wire, earlier).await, ["earlier"]);
        server.ctl(&["reset"]);
        wire.send("T", "a", &[]).await;
        wire.send("T", "b", &[]).await;
        let refusal = wire.call(Request::of(ack_header(&stale))).await;
        assert_eq!(refusal.status(), ResponseCode::NO_MESSAGE);
        for got in expect(pop(&wire, later).await, ["a", "b"]) {
            ack(&wire, &got).await;
        }
        server.ctl(&["clock", "advance", "1day"]);
        expect(pop(&wire, later).await, []);
        expect(pop(&wire, PopRequest { consumer_group: "New", ..header() }).await, ["a", "b"]);
    }
}

#[tokio::test]
async fn a_recreated_topic_has_none_of_the_old_ones_retries() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    wire.send("T", "old", &[]).await;
    expect(pop(&wire, header()).await, ["old"]);
    server.ctl(&["clock", "advance", "2h"]);
    assert_eq!(wire.end(RETRIES).await, 1);

    server.ctl(&["topic", "delete", "T"]);
    wire.send("T", "new", &[]).await;
    expect(pop(&wire, header()).await, ["new"]);
}

#[tokio::test]
async fn a_suspended_message_comes_back_without_a_counted_attempt() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    send_all(&wire, &["a"], &[]).await;
    let [mut got] = expect(pop(&wire, header()).await, ["a"]);
    for (suspend, reconsume_times) in [(true, 0), (false, 1), (true, 1)] {
        let fields = (ack_header(&got), ([("invisibleTime", 0)], [("suspend", suspend)]));
        wire.ok(Request::new(RequestCode::CHANGE_MESSAGE_INVISIBLETIME).fields(fields)).await;
        [got] = expect(pop(&wire, held()).await, ["a"]);
        assert_eq!(got.reconsume_times, reconsume_times);
    }
}

#[tokio::test]
async fn explain_does_not_call_a_failed_attempt_committed() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    send_all(&wire, &["a"], &[("UNIQ_KEY", "id")]).await;
    let [first] = expect(pop(&wire, header()).await, ["a"]);
    hide(&wire, &first, 0).await;
    let [second] = expect(pop(&wire, held()).await, ["a"]);
    ack(&wire, &second).await;
    let text = server.ctl(&["explain", "id", "--group", "G"]);
    let outcomes: Vec<_> = text.lines().filter(|line| line.starts_with("That lane")).collect();
    assert_eq!(
        outcomes,
        ["That lane failed to consume it, and it was retried.", "That lane has committed it."]
    );
}
