//! `reset`: connected clients get every later message and no earlier one, and are never told that
//! their offsets have moved.

use graymq_remoting::messages::{
    Decision, EndTransactionRequest, OffsetReply, PullReply, PullRequest, QueryOffsetRequest,
    SendBackRequest,
};
use graymq_remoting::{Request, ResponseCode};
use serde_json::json;

use crate::support::{Server, Wire, assert_contains, bodies, record_position};

const MARKED: [(&str, &str); 1] = [("grayFlag", "true")];

fn held(offset: i64) -> Request<PullRequest<'static>> {
    Request::of(PullRequest {
        sys_flag: PullRequest::SUBSCRIPTION | PullRequest::SUSPEND,
        suspend_timeout_millis: 50_000,
        ..Wire::pull_header("G", "T", offset)
    })
}

#[tokio::test]
async fn a_client_that_is_behind_carries_on_with_the_next_message() {
    let mut server = Server::on_disk(&["--topic", "T:1", "--group", "G"]).await;
    let wire = server.wire("normal").await;
    for body in ["a", "b", "c"] {
        wire.send("T", body, &[]).await;
    }
    wire.commit("G", "T", 1).await;
    server.ctl(&["reset"]);
    assert_eq!(server.ctl(&["peek", "T"]), "No messages.\n");
    assert_eq!(wire.offset("G", "T").await, Some(3));
    let reply = wire.pull("G", "T", 1).await;
    let PullReply { next_begin_offset, min_offset, max_offset, .. } = reply.header().unwrap();
    assert_eq!(reply.status(), ResponseCode::PULL_NOT_FOUND);
    assert_eq!([next_begin_offset, min_offset, max_offset], [3; 3]);
    wire.commit("G", "T", 2).await;
    assert_eq!(wire.offset("G", "T").await, Some(3));

    wire.send("T", "later", &[]).await;
    server.restart().await;
    let wire = server.wire("normal").await;
    assert_eq!(bodies(&wire.pull("G", "T", 1).await), ["later"]);
    assert_eq!(wire.offset("G", "T").await, Some(3));
}

#[tokio::test]
async fn a_new_group_starts_where_the_reset_left_the_queue() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    wire.send("T", "earlier", &[]).await;
    server.ctl(&["reset"]);
    wire.send("T", "plain", &[]).await;
    wire.send("T", "marked", &MARKED).await;

    let ask = QueryOffsetRequest { consumer_group: "New", topic: "T", ..Default::default() };
    assert_eq!(wire.ok(Request::of(ask)).await.header::<OffsetReply>().unwrap().offset, 1);
    let canary = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    canary.expect("T", &["marked"]).await;
    wire.join("old", "G", &[("T", "*")]).await.expect("T", &["plain"]).await;
}

#[tokio::test]
async fn live_lanes_and_their_held_pulls_go_on() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let normal = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    // This one sends no heartbeat, so only its held pull keeps its claim.
    let lite = server.wire("gray").await;
    lite.pull("G", "T", 0).await;
    normal.send("T", "earlier", &MARKED).await;
    // The reset wakes both pulls. If normal's runs again only after "marked" was sent, it skips that
    // message and tells its client to go on from there.
    let normal_pull = async {
        let reply = normal.call(held(1)).await;
        match reply.status() {
            ResponseCode::PULL_RETRY_IMMEDIATELY => normal.call(held(2)).await,
            _ => reply,
        }
    };
    let (for_normal, for_gray, ()) = tokio::join!(normal_pull, lite.call(held(1)), async {
        // A connection's requests are handled in order, so both pulls are held after this.
        tokio::task::yield_now().await;
        tokio::join!(normal.end("T"), lite.end("T"));
        server.ctl(&["reset"]);
        normal.send("T", "marked", &MARKED).await;
        normal.send("T", "plain", &[]).await;
    });
    assert_eq!([bodies(&for_normal), bodies(&for_gray)], [["plain"], ["marked"]]);

    let canary = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    server.ctl(&["reset"]);
    normal.send("T", "marked again", &MARKED).await;
    assert_eq!(normal.consume("T").await, [""; 0]);
    assert_eq!(canary.consume("T").await, ["marked again"]);
}

#[tokio::test]
async fn claims_flags_rules_and_faults_go_and_a_flagged_member_is_not_paused() {
    let mut server = Server::on_disk(&["--topic", "T:1", "--lane", "blue=0:0"]).await;
    server.ctl(&["gray", "flag", "flagged", "gray"]);
    server.ctl(&["gray", "strict", "G"]);
    server.ctl(&["gray", "route", "T", "--percent", "100"]);
    let flagged = server.wire("normal").await.join("flagged", "G", &[("T", "*")]).await;
    let blue = server.wire("blue").await.join("blue", "G", &[("T", "*")]).await;
    blue.crash("blue", &server.wire("blue").await).await;
    flagged.send("T", "earlier", &[]).await;
    server.ctl(&["fault", "add", "send", "--disconnect"]);

    server.ctl(&["reset"]);
    flagged.send("T", "plain", &[]).await;
    flagged.send("T", "blue", &[("grayFlag", "blue")]).await;
    assert_eq!(flagged.members("G").await, ["flagged"]);
    assert_eq!(bodies(&flagged.pull("G", "T", 0).await), ["plain", "blue"]);

    server.restart().await;
    assert_eq!(server.json(&["status", "G"])["lanes"].as_array().unwrap().len(), 1);
    let policy: serde_json::Value =
        serde_json::from_str(&server.http("GET", "/api/v1/policy", &[], "").1).unwrap();
    assert_eq!(policy, json!({"switched_on": true, "flags": [], "strict": [], "rules": []}));
}

#[tokio::test]
async fn nothing_that_was_pending_or_in_a_clients_hands_comes_back() {
    for restarts in [false, true] {
        let mut server = Server::on_disk(&["--topic", "T:1", "--group", "G"]).await;
        let wire = server.wire("normal").await;
        wire.send("T", "level", &[("DELAY", "18")]).await;
        wire.send("T", "timer", &[("TIMER_DELAY_SEC", "3600")]).await;
        let half = wire.send("T", "half", &[("TRAN_MSG", "true"), ("PGROUP", "Producers")]).await;
        let in_hand = wire.send("T", "in hand", &[]).await;
        server.ctl(&["reset"]);
        wire.send("T", "later timer", &[("TIMER_DELAY_SEC", "3600")]).await;
        if restarts {
            server.restart().await;
        }

        let wire = server.wire("normal").await;
        let commit = EndTransactionRequest {
            producer_group: "Producers",
            log_position: record_position(&half),
            decision: Decision::Commit,
            ..Default::default()
        };
        assert_ne!(wire.call(Request::of(commit)).await.status(), ResponseCode::SUCCESS);
        let log_position = record_position(&in_hand);
        wire.ok(Request::of(SendBackRequest { log_position, group: "G", ..Default::default() }))
            .await;
        server.ctl(&["clock", "advance", "1day"]);
        assert_eq!(wire.dump("T").await, ["later timer"]);
        assert_eq!(wire.end("%RETRY%G").await, 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn resets_amid_traffic_neither_move_an_offset_nor_cross_lanes() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let normal = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    let canary = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    let resets: Vec<_> = (0..10).map(|_| server.command(&["reset"])).collect();
    let resetting = std::thread::spawn(|| {
        resets.into_iter().for_each(|mut reset| drop(crate::support::run(&mut reset, 0)));
    });
    let mut readers = [(&normal, "plain", 0), (&canary, "marked", 0)];
    loop {
        let is_last = resetting.is_finished();
        normal.send("T", "plain", &[]).await;
        normal.send("T", "marked", &MARKED).await;
        for (reader, own, offset) in &mut readers {
            let reply = reader.pull("G", "T", *offset).await;
            assert_ne!(reply.status(), ResponseCode::PULL_OFFSET_MOVED);
            *offset = reply.header::<PullReply>().unwrap().next_begin_offset;
            let got = bodies(&reply);
            assert!(got == [*own] || got.is_empty() && !is_last, "{own}: {got:?}");
        }
        if is_last {
            break resetting.join().unwrap();
        }
    }
}

#[tokio::test]
async fn it_frees_the_memory_limit() {
    let server = Server::start(&["--topic", "T:1", "--set", "memoryLimitBytes=1048576"]).await;
    let (wire, body) = (server.wire("normal").await, "x".repeat(600_000));
    for _ in 0..3 {
        wire.send("T", &body, &[]).await;
        assert_contains(&wire.try_send("T", &body, &[]).await.remark, "memory limit");
        server.ctl(&["reset"]);
    }
}
