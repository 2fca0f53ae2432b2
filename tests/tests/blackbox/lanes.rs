//! Plain lanes as an operator runs them, and what the commands say on the way.

use graymq_remoting::messages::{SendBackRequest, SendReply, SendRequest, batch};
use graymq_remoting::{Request, RequestCode};
use serde_json::json;

use crate::support::{Member, Server, Wire, assert_contains, record_position, run, until};

const MARKED: [(&str, &str); 1] = [("grayFlag", "true")];

/// A server with the topic `T`, and the members `old` and `new` of the group `G`.
async fn release(
    flags: &[&str],
    old: &[(&str, &str)],
    new: &[(&str, &str)],
) -> (Server, Member, Member) {
    let server = Server::start(&[&["--topic", "T:1", "--topic", "U:1"], flags].concat()).await;
    let old = server.wire("normal").await.join("old", "G", old).await;
    let new = server.wire("gray").await.join("new", "G", new).await;
    (server, old, new)
}

#[tokio::test]
async fn each_lane_has_its_own_members_subscriptions_and_messages() {
    let (_server, old, new) = release(&[], &[("T", "A")], &[("T", "B")]).await;
    for tag in ["A", "B"] {
        old.send("T", &format!("plain {tag}"), &[("TAGS", tag)]).await;
        old.send("T", &format!("by property {tag}"), &[("TAGS", tag), MARKED[0]]).await;
        new.send("T", &format!("by sender {tag}"), &[("TAGS", tag)]).await;
    }
    assert_eq!(
        (old.members("G").await, new.members("G").await),
        (vec!["old".into()], vec!["new".into()])
    );
    old.expect("T", &["plain A"]).await;
    new.expect("T", &["by property B", "by sender B"]).await;
}

#[tokio::test]
async fn a_heartbeat_or_a_header_names_a_lane_as_a_port_does() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let [at_top, in_entry, mut by_header] =
        [server.wire("normal").await, server.wire("normal").await, server.wire("normal").await];
    let heartbeat = |client, top, entry| json!({"clientID": client, "grayFlag": top, "consumerDataSet": [{"groupName": "G", "grayFlag": entry}]});
    at_top
        .ok(Request::new(RequestCode::HEART_BEAT).json(heartbeat("top", json!(true), json!(null))))
        .await;
    in_entry
        .ok(Request::new(RequestCode::HEART_BEAT).json(heartbeat(
            "entry",
            json!(true),
            json!("blue"),
        )))
        .await;
    by_header.client = by_header.client.with_field("grayFlag", "blue");
    by_header.beat(&Wire::heartbeat("header", "G", &[("T", "*")])).await;
    assert_eq!(at_top.members("G").await, ["top"]);
    assert_eq!(in_entry.members("G").await, ["entry", "header"]);
}

#[tokio::test]
async fn with_apache_defaults_marks_and_lane_ports_mean_nothing() {
    let (server, old, new) = release(&["--apache-defaults"], &[("T", "*")], &[("T", "*")]).await;
    new.send("T", "marked", &MARKED).await;
    assert_eq!(old.members("G").await, ["new", "old"]);
    old.expect("T", &["marked"]).await;
    assert_contains(&server.refused(&["gray", "strict", "G"]), "lanes are off");
}

#[tokio::test]
async fn a_dead_canarys_backlog_reaches_its_own_group_once_and_explain_says_how() {
    let (server, old, new) =
        release(&["--set", "grayGraceMillis=0"], &[("T", "*")], &[("T", "*")]).await;
    old.send("T", "consumed", &[MARKED[0], ("UNIQ_KEY", "first")]).await;
    new.expect("T", &["consumed"]).await;
    let left = old.send("T", "left", &MARKED).await;
    let explain = |id: &str| server.ctl(&["explain", id, "--group", "G"]);
    let offset_id = left.header::<SendReply>().unwrap().msg_id;
    assert_contains(&explain(offset_id), "marked gray by its own property.\nIt goes to lane gray");
    assert_eq!(old.consume("T").await, [""; 0]);

    drop(new);
    old.expect("T", &["left"]).await;
    assert_eq!(old.dump("T").await, ["consumed", "left"]);
    assert_contains(&explain(offset_id), "normal has a copy at offset 2");
    assert_contains(&explain("first"), "It goes to lane gray");
    assert_contains(&server.refused(&["explain", "unknown", "--group", "G"]), "no stored message");
}

#[tokio::test]
async fn a_build_that_lost_a_topic_is_noticed_before_its_promotion() {
    let (server, old, new) = release(&[], &[("T", "*"), ("U", "*")], &[("T", "*")]).await;
    assert_contains(&server.ctl(&["status", "G"]), "drops topic U");
    assert_contains(&server.refused(&["gray", "promote", "G"]), "drops topic U");

    old.send("T", "owed", &MARKED).await;
    old.crash("old", &server.wire("normal").await).await;
    assert_contains(&server.refused(&["gray", "promote", "G", "--timeout", "0"]), "a lag of 1");
    new.expect("T", &["owed"]).await;
    let report = server.ctl(&["gray", "promote", "G"]);
    for part in ["Client new is now normal", "drops topic U", "Lane gray has ended", "redeploy it"]
    {
        assert_contains(&report, part);
    }
}

#[tokio::test]
async fn a_rollback_hands_the_backlog_over_and_reports_what_normal_skips() {
    let (server, old, new) =
        release(&["--set", "grayGraceMillis=0"], &[("T", "A")], &[("T", "A || B")]).await;
    for tag in ["A", "B"] {
        new.send("T", tag, &[("TAGS", tag)]).await;
    }
    assert_contains(&server.refused(&["gray", "rollback", "G"]), "still has members (new)");
    new.crash("new", &server.wire("gray").await).await;
    assert_contains(&server.refused(&["doctor"]), "graymq gray rollback G --lane gray");

    let report = server.json(&["gray", "rollback", "G"]);
    assert_eq!(
        report,
        json!({"handed_over": 2, "skipped": [{"topic": "T", "messages": 1, "normal_filter": "A"}]})
    );
    old.expect("T", &["A"]).await;
    server.ctl(&["doctor"]);
}

#[tokio::test]
async fn the_doctor_and_the_log_name_members_that_disagree() {
    let (server, _old, _new) = release(&[], &[("T", "A")], &[("T", "B")]).await;
    server.ctl(&["doctor"]);
    let _stray = server.wire("normal").await.join("stray", "G", &[("T", "B")]).await;
    assert_contains(
        &server.refused(&["doctor"]),
        r#"compared with old, stray filters topic T by "B", not "A""#,
    );
    until("the log line", async || server.log().contains("compared with old, stray")).await;
}

#[tokio::test]
async fn a_retry_stays_in_its_lane_unless_the_canary_dropped_its_topic() {
    let (_server, old, new) =
        release(&["--set", "messageDelayLevel=1s"], &[("T", "*"), ("U", "*")], &[("T", "*")]).await;
    for topic in ["T", "U"] {
        let log_position = record_position(&old.send(topic, topic, &MARKED).await);
        old.ok(Request::of(SendBackRequest {
            log_position,
            group: "G",
            ..SendBackRequest::default()
        }))
        .await;
    }
    old.send(
        "%RETRY%G",
        "by fallback send",
        &[("RETRY_TOPIC", "T"), ("GRAY_LANE", "gray"), ("DELAY", "1")],
    )
    .await;
    new.expect("%RETRY%G", &["T", "by fallback send"]).await;
    old.expect("%RETRY%G", &["U"]).await;
}

#[tokio::test]
async fn the_status_counts_the_retries_that_wait_for_each_lane() {
    let (server, old, new) =
        release(&["--set", "messageDelayLevel=1h"], &[("T", "*"), ("U", "*")], &[("T", "*")]).await;
    let fail = async |group, topic, mark: &[(&str, &str)]| {
        let log_position = record_position(&old.send(topic, "failed", mark).await);
        old.ok(Request::of(SendBackRequest { log_position, group, ..Default::default() })).await;
    };
    let waiting = || {
        let status = server.json(&["status", "G"]);
        [0, 1].map(|lane| status["lanes"][lane]["waiting_retries"].as_u64())
    };
    fail("G", "T", &MARKED).await;
    assert_eq!(waiting(), [Some(0), Some(1)]);
    assert_contains(
        &server.ctl(&["status"]),
        "Lane gray has 1 failed message waiting for a retry.",
    );

    fail("G", "T", &MARKED).await;
    fail("G", "T", &[]).await;
    fail("G", "U", &MARKED).await;
    fail("Other", "T", &[]).await;
    old.send("T", "only delayed", &[("DELAY", "1")]).await;
    assert_eq!(waiting(), [Some(2), Some(2)]);

    server.ctl(&["clock", "advance", "2h"]);
    new.expect("%RETRY%G", &["failed", "failed"]).await;
    until("the deliveries", async || waiting() == [Some(0); 2]).await;
}

#[tokio::test]
async fn a_topic_that_a_release_dropped_is_forgotten_as_the_doctor_advises() {
    let (server, old, new) = release(&[], &[("T", "*"), ("U", "*")], &[("T", "*")]).await;
    old.send("U", "read", &[]).await;
    old.expect("U", &["read"]).await;
    let forget = ["topic", "forget", "U", "--group", "G"];
    assert_contains(&server.refused(&forget), "lane normal of group G still subscribes to topic U");
    old.crash("old", &server.wire("normal").await).await;
    server.ctl(&["gray", "promote", "G"]);
    new.send("U", "unwanted", &[]).await;

    assert_contains(&server.refused(&["doctor"]), &format!("`graymq {}`", forget.join(" ")));
    assert_contains(&server.ctl(&forget), "and skipped 1 unconsumed message.");
    new.send("U", "later", &[]).await;
    server.ctl(&["doctor"]);
    server.ctl(&["wait", "G", "--drained"]);
    assert_eq!(server.json(&forget)["skipped"], 0);
    assert_contains(&server.refused(&["topic", "forget", "Typo", "--group", "G"]), "Typo");
}

#[tokio::test]
async fn a_mixed_batch_is_placed_message_by_message_in_gray_queues() {
    let server = Server::start(&[]).await;
    server.ctl(&["topic", "create", "T", "--queues", "4", "--gray-queues", "2"]);
    let wire = server.wire("normal").await;
    let items = [("plain", ""), ("marked", "grayFlag\u{1}true")]
        .map(|(body, properties)| batch::Item { flag: 0, body: body.as_bytes(), properties });
    let header = SendRequest { topic: "T", queue_id: 1, batch: true, ..SendRequest::default() };
    let sent = wire.ok(Request::of(header).body(batch::join(items).unwrap())).await;
    assert_eq!(sent.header::<SendReply>().unwrap().queue_id, 1);
    assert_eq!(wire.dump("T").await, ["marked"]);
}

#[tokio::test]
async fn what_cannot_apply_is_refused_and_changes_nothing() {
    let (server, _old, _new) = release(&[], &[("T", "*")], &[("T", "*")]).await;
    server.ctl(&["gray", "route", "T", "--percent", "70"]);
    let before = server.json(&["gray", "show"]);
    for (words, status, cause) in [
        (&["gray", "route", "T", "--lane", "blue", "--percent", "31"][..], 1, "101%"),
        (&["gray", "route", "T", "--percent", "101"], 2, "--percent"),
        (&["gray", "route", "T", "--where", "a ="], 1, "SQL92"),
        (&["gray", "route", "%RETRY%G", "--percent", "1"], 1, "cannot mark"),
        (&["gray", "strict", "G", "--lane", "normal"], 1, "other than normal"),
        (&["gray", "flag", "a", "two words"], 2, "lane name"),
        (&["gray", "unflag", "nobody"], 1, "no stored flag"),
        (&["gray", "promote", "Unknown"], 1, "does not exist"),
        (&["gray", "promote", "G", "--client", "old"], 1, "not a member"),
        (&["gray", "rollback", "G", "--lane", "blue"], 1, "no lane blue"),
        (&["topic", "create", "T", "--gray-queues", "1"], 1, "leave none"),
    ] {
        assert_contains(&run(&mut server.command(words), status), cause);
    }
    assert_eq!(server.json(&["gray", "show"]), before);
}

#[tokio::test]
async fn a_clients_text_cannot_steer_the_terminal() {
    let (server, _old, _new) = release(&[], &[("T", "*")], &[("T", "a\u{1b}[2Jb\nforged")]).await;
    let status = server.ctl(&["status"]);
    assert_contains(&status, r"a\u{1b}[2Jb\nforged");
    assert!(!status.contains('\u{1b}'));
}

#[tokio::test]
async fn a_promotion_that_would_give_normal_one_id_twice_is_refused() {
    let (server, _old, _new) = release(&[], &[("T", "*")], &[("T", "*")]).await;
    let _namesake = server.wire("gray").await.join("old", "G", &[("T", "*")]).await;
    assert_contains(&server.refused(&["gray", "promote", "G"]), "also calls itself old");
}

#[tokio::test]
async fn normal_is_not_drained_while_a_merge_has_yet_to_hand_it_messages() {
    let (server, _old, new) = release(&[], &[("T", "*")], &[("T", "*")]).await;
    let lock =
        json!({"consumerGroup": "G", "clientId": "new", "mqSet": [{"topic": "T", "queueId": 0}]});
    new.ok(Request::new(RequestCode::LOCK_BATCH_MQ).json(lock)).await;
    new.send("T", "left", &[]).await;
    new.crash("new", &server.wire("gray").await).await;
    server.ctl(&["gray", "rollback", "G"]);
    assert_contains(
        &server.refused(&["wait", "G", "--drained", "--lane", "normal", "--timeout", "0.0"]),
        "unlock",
    );
}

#[tokio::test]
async fn a_kill_in_the_middle_of_a_merge_loses_nothing() {
    let mut server = Server::on_disk(&["--topic", "T:1"]).await;
    let new = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    // Many steps of a merge, each of which is flushed.
    let sent: Vec<String> = (0..20_000).map(|n| n.to_string()).collect();
    let items = sent.iter().map(|body| batch::Item { body: body.as_bytes(), ..Default::default() });
    new.ok(Request::of(SendRequest { topic: "T", batch: true, ..SendRequest::default() })
        .body(batch::join(items).unwrap()))
        .await;
    let wire = server.wire("normal").await;
    new.crash("new", &wire).await;
    server.ctl(&["gray", "rollback", "G"]);
    until("the first copy", async || wire.end("T").await > 20_000).await;

    server.restart().await;
    let old = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    old.expect("T", &sent.iter().map(String::as_str).collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn doctor_and_explain_name_a_message_that_a_rule_has_lost() {
    let (server, old, _new) = release(&[], &[("T", "paid")], &[("T", "piad")]).await;
    server.ctl(&["gray", "route", "T", "--percent", "100"]);
    old.send("T", "for neither", &[("TAGS", "other")]).await;
    old.send("T", "a tester's", &[("TAGS", "paid"), MARKED[0]]).await;
    server.ctl(&["doctor", "G"]);

    let sent = old.send("T", "real", &[("TAGS", "paid")]).await;
    assert_contains(&server.refused(&["doctor", "G"]), "a rule gave the lane 1 message of topic T");
    let id = sent.header::<SendReply>().unwrap().msg_id;
    assert_contains(&server.ctl(&["explain", id, "--group", "G"]), "normal's would have taken it");
}

#[tokio::test]
async fn a_promotion_warns_only_of_a_canary_that_fails() {
    for fails in [false, true] {
        let (server, old, new) = release(&[], &[("T", "*")], &[("T", "*")]).await;
        let log_position = record_position(&old.send("T", "marked", &MARKED).await);
        new.expect("T", &["marked"]).await;
        if fails {
            let request = SendBackRequest { log_position, group: "G", ..Default::default() };
            new.ok(Request::of(request)).await;
        }
        let printed = server.ctl(&["gray", "promote", "G"]);
        assert_eq!(printed.contains("warning: lane gray has failed 1 of 1"), fails, "{printed}");
    }
}
