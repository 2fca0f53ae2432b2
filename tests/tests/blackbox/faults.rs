//! `fault`: requests fail as a test asks, and no others do.

use std::time::{Duration, Instant};

use graymq_remoting::messages::{
    LongSendRequest, PopRequest, PullRequest, RouteRequest, SendRequest,
};
use graymq_remoting::{Request, ResponseCode};
use serde_json::json;

use crate::support::{Server, Wire, assert_contains, bodies, run, until};

async fn server() -> Server {
    Server::start(&["--topic", "T:1", "--topic", "Other:1"]).await
}

fn add(server: &Server, fault: &str) {
    server.ctl(&[&["fault", "add"], &fault.split(' ').collect::<Vec<_>>()[..]].concat());
}

fn route(topic: &str) -> Request<RouteRequest<'_>> {
    Request::of(RouteRequest { topic, ..RouteRequest::default() })
}

#[tokio::test]
async fn a_refused_send_stores_nothing_and_uses_up_one_strike() {
    let server = server().await;
    let wire = server.wire("gray").await;
    add(&server, "send --code 14 --topic T --times 2");
    add(&server, "send --code 2 --topic T --times 1");
    wire.send("Other", "another topic", &[]).await;
    assert_eq!(wire.pull("G", "T", 0).await.status(), ResponseCode::PULL_NOT_FOUND);
    assert_eq!(wire.try_send("T", "short form", &[]).await.status(), ResponseCode(14));
    assert_eq!(
        server.json(&["fault", "list"])["faults"][0],
        json!({"requests": "send", "effect": {"code": 14}, "topic": "T", "times": 1})
    );
    let long = LongSendRequest(SendRequest { topic: "T", ..SendRequest::default() });
    assert_eq!(wire.call(Request::of(long).body("long form")).await.status(), ResponseCode(14));
    assert_eq!(wire.try_send("T", "next fault", &[]).await.status(), ResponseCode(2));
    wire.send("T", "stored", &[]).await;
    assert_eq!(wire.dump("T").await, ["stored"]);
    assert_eq!(server.ctl(&["fault", "list"]), "No fault is in force.\n");
}

#[tokio::test]
async fn a_fault_without_a_count_lasts_until_it_is_cleared() {
    let server = server().await;
    let (wire, name_server) = (server.wire("normal").await, server.name_server("gray").await);
    add(&server, "pull --code 215");
    add(&server, "route --code 17 --topic T");
    server.ctl(&["send", "T", "kept"]);
    for _ in 0..3 {
        assert_eq!(wire.pull("G", "T", 0).await.status(), ResponseCode::FLOW_CONTROL);
        let pop = PopRequest { consumer_group: "G", topic: "T", ..PopRequest::default() };
        assert_eq!(wire.call(Request::of(pop)).await.status(), ResponseCode::FLOW_CONTROL);
        assert_eq!(name_server.call(route("T")).await.status(), ResponseCode::TOPIC_NOT_EXIST);
        name_server.ok(route("Other")).await;
    }
    server.ctl(&["fault", "clear"]);
    assert_eq!(bodies(&wire.pull("G", "T", 0).await), ["kept"]);
    name_server.ok(route("T")).await;
}

#[tokio::test]
async fn a_delayed_request_is_carried_out_late_and_holds_up_no_other() {
    let server = server().await;
    let member = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    add(&server, "send --delay 300ms --times 1");
    add(&server, "route --delay 1ms");
    let began = Instant::now();
    member.send("T", "late", &[]).await;
    assert!(began.elapsed() >= Duration::from_millis(300));
    assert_eq!(member.consume("T").await, ["late"]);
    server.name_server("normal").await.ok(route("T")).await;

    add(&server, "send --delay 10m --times 1");
    tokio::select! {
        biased;
        reply = member.try_send("T", "much later", &[]) => panic!("{reply:?}"),
        _ = member.send("T", "overtakes", &[]) => {}
    }
    assert_eq!(member.consume("T").await, ["overtakes"]);
}

#[tokio::test]
async fn a_disconnect_stores_nothing_and_takes_the_client_out_of_its_group() {
    let server = server().await;
    let member = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    add(&server, "send --disconnect --times 1");
    add(&server, "route --disconnect --times 1");
    let send = Request::of(SendRequest { topic: "T", ..SendRequest::default() }).body("lost");
    assert!(member.client.call(send).await.is_err());
    assert!(server.name_server("normal").await.client.call(route("T")).await.is_err());

    let wire: Wire = server.wire("normal").await;
    until("the member to leave", async || wire.members("G").await.is_empty()).await;
    wire.send("T", "stored", &[]).await;
    assert_eq!(wire.dump("T").await, ["stored"]);
}

#[tokio::test]
async fn faults_have_limits() {
    let server = server().await;
    for misuse in
        ["send", "send --code 1 --disconnect", "commit --code 1", "send --code 1 --times 0"]
    {
        run(server.command(&["fault", "add"]).args(misuse.split(' ')), 2);
    }
    for (flag, cause) in
        [("--code=0", "1 to 32767"), ("--code=32768", "1 to 32767"), ("--delay=11m", "10 minutes")]
    {
        assert_contains(&server.refused(&["fault", "add", "send", flag]), cause);
    }
    let fault = r#"{"requests":"pull","effect":{"delay_millis":5}}"#;
    let post =
        || server.http("POST", "/api/v1/faults", &[("Content-Type", "application/json")], fault);
    (0..256).for_each(|_| assert_eq!(post().0, 200));
    assert_contains(&post().1, "the limit is 256");
}

#[tokio::test]
async fn a_fault_strikes_a_pull_that_is_held_already() {
    let server = server().await;
    let wire = server.wire("normal").await;
    let held = |topic| {
        let sys_flag = PullRequest::SUBSCRIPTION | PullRequest::SUSPEND;
        let header = Wire::pull_header("G", topic, 0);
        wire.client.call(Request::of(PullRequest {
            sys_flag,
            suspend_timeout_millis: 90_000,
            ..header
        }))
    };
    // The requests of a connection are handled in order, so the earlier ones are held by then.
    let add_when_held = async |fault| {
        wire.end("T").await;
        add(&server, fault);
    };
    let strike_one = async {
        let (struck, ()) =
            tokio::join!(biased; held("T"), add_when_held("pull --code 14 --topic T --times 1"));
        assert_eq!(struck.unwrap().status(), ResponseCode(14));
        server.ctl(&["send", "Other", "spared"]);
    };
    let (spared, ()) = tokio::join!(biased; held("Other"), strike_one);
    assert_eq!(bodies(&spared.unwrap()), ["spared"]);

    let (cut, ()) = tokio::join!(biased; held("T"), add_when_held("pull --disconnect --times 1"));
    assert!(cut.is_err());
    assert_eq!(server.ctl(&["fault", "list"]), "No fault is in force.\n");
}
