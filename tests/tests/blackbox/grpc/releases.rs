//! Releases and lanes in which one side or both use gRPC.

use std::collections::BTreeMap;

use graymq_remoting::Request;
use graymq_remoting::messages::{self, SendBackRequest};

use super::sdk::*;
use crate::support::{Member, Server, assert_contains, until};

async fn start(flags: &[&str]) -> (Server, Sdk) {
    let server = Server::start(&[&["--topic", "T:1", "--group", GROUP], flags].concat()).await;
    let producer = Sdk::of(&server, "normal").await;
    (server, producer)
}

async fn puller(server: &Server, lane: &str) -> Member {
    server.wire(lane).await.join(lane, GROUP, &[(TOPIC, "*")]).await
}

/// Pulls the first message of the topic, and sends it back with so many retries allowed.
async fn fail_first(member: &Member, retries: i32) {
    let pulled = member.pull(GROUP, TOPIC, 0).await;
    let record = messages::records(&pulled.body).next().unwrap().unwrap();
    let request = SendBackRequest {
        group: GROUP,
        log_position: record.log_position,
        max_reconsume_times: Some(retries),
        ..Default::default()
    };
    member.ok(Request::of(request)).await;
    member.commit(GROUP, TOPIC, 1).await;
}

#[tokio::test]
async fn a_grpc_stable_gets_what_a_pulling_canary_gives_up_on() {
    let (server, producer) = start(&[]).await;
    set_retries(&server, 0).await;
    let stable = Consumer::join(&server, "normal").await;
    server.ctl(&["release", "start", GROUP, "--weight", "100"]);
    let canary = puller(&server, "gray").await;
    producer.send("bad").await;
    fail_first(&canary, 0).await;
    server.ctl(&["clock", "advance", "10s"]);

    // The retry is there when the advance returns, and needs no heartbeat.
    let got = stable.receive().await;
    assert_eq!(bodies(&got), ["bad"]);
    assert_eq!((&got[0].topic, system(&got[0]).delivery_attempt), (&named(TOPIC), Some(2)));
    assert_eq!(dead_letters(&server).await, [""; 0]);
    stable.fail(&got[0], 0).await;
    until("stable's own failure to count", async || {
        assert_eq!(stable.receive().await, []);
        dead_letters(&server).await == ["bad"]
    })
    .await;
}

#[tokio::test]
async fn a_pulling_stable_gets_the_retries_of_a_grpc_canary_and_other_groups_do_not() {
    let (server, producer) = start(&[]).await;
    let stable = puller(&server, "normal").await;
    server.ctl(&["release", "start", GROUP, "--weight", "100"]);
    let canary = Consumer::join(&server, "gray").await;
    producer.send("bad").await;
    canary.fail(&canary.expect(&["bad"]).await[0], 0).await;

    stable.expect(TOPIC, &["bad"]).await;
    server.ctl(&["wait", GROUP, "--drained"]);
    assert_eq!(canary.receive().await, []);
    assert_eq!(server.wire("normal").await.dump(TOPIC).await, ["bad"]);
}

#[tokio::test]
async fn a_canarys_last_attempt_leaves_one_for_stable() {
    for flags in [&[][..], &["--fifo-group", GROUP]] {
        let (server, producer) = start(flags).await;
        let stable = Consumer::join(&server, "normal").await;
        server.ctl(&["release", "start", GROUP, "--weight", "100"]);
        let canary = Consumer::join(&server, "gray").await;
        producer.send("bad").await;
        let bad = &canary.expect(&["bad"]).await[0];
        if flags.is_empty() {
            set_retries(&server, 0).await;
            canary.fail(bad, 0).await;
        } else {
            canary.give_up(bad).await;
        }

        let again = stable.expect(&["bad"]).await;
        assert_eq!(dead_letters(&server).await, [""; 0]);
        stable.give_up(&again[0]).await;
        assert_eq!(dead_letters(&server).await, ["bad"]);
    }
}

#[tokio::test]
async fn a_pulling_normal_gets_the_retries_of_a_grpc_lane_that_has_ended() {
    let (server, _) = start(&[]).await;
    let normal = puller(&server, "normal").await;
    let canary = Consumer::join(&server, "gray").await;
    canary.sdk.send("bad").await;
    canary.fail(&canary.expect(&["bad"]).await[0], 60).await;
    server.ctl(&["clock", "advance", "1m"]);
    assert_eq!(normal.consume(TOPIC).await, [""; 0]);

    drop(canary);
    until("the canary to leave", async || {
        server.wire("gray").await.members(GROUP).await == ["normal"]
    })
    .await;
    server.ctl(&["clock", "advance", "1m"]);
    normal.expect(TOPIC, &["bad"]).await;
}

#[tokio::test]
async fn a_group_that_moves_to_grpc_gets_the_retries_of_its_old_build() {
    let (server, producer) = start(&[]).await;
    let old = puller(&server, "normal").await;
    producer.send("bad").await;
    fail_first(&old, 16).await;
    old.crash("normal", &server.wire("normal").await).await;

    let new = Consumer::join(&server, "normal").await;
    server.ctl(&["clock", "advance", "10s"]);
    new.ack(&new.expect(&["bad"]).await).await;
    server.ctl(&["wait", GROUP, "--drained"]);
}

/// Stable is always behind, and the canary still holds a batch when the release ends.
#[tokio::test]
async fn each_message_group_stays_in_order_through_a_release() {
    const GROUPS: usize = 16;
    for end in [&["abort", GROUP][..], &["finish", GROUP, "--force"]] {
        let (server, producer) = start(&["--fifo-group", GROUP]).await;
        let stable = Consumer::join(&server, "normal").await;
        server.ctl(&["release", "start", GROUP]);
        let canary = Consumer::join(&server, "gray").await;
        let send_round = async |round: usize| {
            for group in 0..GROUPS {
                producer.send_in_group(&group.to_string(), &format!("{group} {round}")).await;
            }
        };
        let mut seen: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        let mut consume = async |consumer: &Consumer, batch: Vec<_>| {
            for body in bodies(&batch) {
                let (group, round) = body.split_once(' ').unwrap();
                seen.entry(group.to_owned()).or_default().push(round.parse().unwrap());
            }
            if !batch.is_empty() {
                consumer.ack(&batch).await;
            }
            batch.len()
        };

        let mut consumed = 0;
        for (round, weight) in ["30", "60"].into_iter().enumerate() {
            send_round(2 * round).await;
            server.ctl(&["release", "weight", GROUP, weight]);
            send_round(2 * round + 1).await;
            assert_eq!(canary.receive().await, [], "it would overtake stable");
            until("both sides to catch up", async || {
                consumed += consume(&canary, canary.receive().await).await;
                consumed += consume(&stable, stable.receive().await).await;
                consumed == (2 * round + 2) * GROUPS
            })
            .await;
        }
        assert_contains(&server.refused(&["release", "weight", GROUP, "10"]), "order");

        send_round(4).await;
        let held = canary.receive().await;
        assert!((1..GROUPS).contains(&held.len()));
        server.ctl(&[&["release"], end].concat());
        send_round(5).await;
        consumed += consume(&stable, stable.receive().await).await;
        consumed += consume(&canary, held).await;
        until("the rest", async || {
            consumed += consume(&stable, stable.receive().await).await;
            consumed += consume(&canary, canary.receive().await).await;
            consumed >= 6 * GROUPS
        })
        .await;
        assert!(seen.values().all(|rounds| *rounds == [0, 1, 2, 3, 4, 5]), "{end:?}: {seen:?}");
    }
}

#[tokio::test]
async fn an_aborted_canary_that_hangs_holds_a_fifo_queue_for_only_a_minute() {
    let (server, producer) = start(&["--fifo-group", GROUP]).await;
    let stable = Consumer::join(&server, "normal").await;
    server.ctl(&["release", "start", GROUP, "--weight", "100"]);
    let canary = Consumer::join(&server, "gray").await;
    producer.send_in_group("g", "held").await;
    canary.expect(&["held"]).await;
    server.ctl(&["release", "abort", GROUP]);
    producer.send_in_group("g", "later").await;

    canary.heartbeat().await;
    assert_eq!((stable.receive().await, canary.receive().await), (vec![], vec![]));
    server.ctl(&["clock", "advance", "1m"]);
    stable.expect(&["held", "later"]).await;
}
