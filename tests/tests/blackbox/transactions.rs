//! Half messages, decisions and check-backs.

use graymq_remoting::client::Client;
use graymq_remoting::connection::Config;
use graymq_remoting::messages::{
    CheckTransactionRequest, Decision, EndTransactionRequest, Heartbeat, ProducerData, SendReply,
    SendRequest,
};
use graymq_remoting::{Command, Language, Request, RequestCode, ResponseCode};

use crate::support::{Server, Wire, bodies, properties, record_position, until};

const HALF: [(&str, &str); 2] = [("TRAN_MSG", "true"), ("PGROUP", "Producers")];
const EAGER: [&str; 6] =
    ["--topic", "T:1", "--set", "transactionTimeOut=0", "--set", "transactionCheckInterval=20"];

async fn decide(wire: &Wire, sent: &Command<'_>, decision: Decision) -> ResponseCode {
    let half_offset = sent.header::<SendReply>().unwrap().queue_offset;
    let header = EndTransactionRequest {
        producer_group: "Producers",
        log_position: record_position(sent),
        half_offset,
        decision,
        ..Default::default()
    };
    wire.call(Request::of(header)).await.status()
}

async fn producer(server: &Server, lane: &str) -> Wire {
    let wire = server.wire(lane).await;
    wire.beat(&Heartbeat {
        client_id: lane.into(),
        producers: vec![ProducerData { group_name: "Producers".into() }],
        ..Heartbeat::default()
    })
    .await;
    wire
}

#[tokio::test]
async fn the_first_decision_stands_even_across_a_kill() {
    let mut server = Server::on_disk(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    let (kept, dropped, open) = (
        wire.send("T", "kept", &HALF).await,
        wire.send("T", "dropped", &HALF).await,
        wire.send("T", "open", &HALF).await,
    );
    assert_eq!(wire.end("T").await, 0);
    assert_eq!(decide(&wire, &kept, Decision::Commit).await, ResponseCode::SUCCESS);
    assert_eq!(decide(&wire, &dropped, Decision::Rollback).await, ResponseCode::SUCCESS);

    server.restart().await;
    let wire = server.wire("normal").await;
    for (sent, code) in [(&kept, 604), (&dropped, 604), (&open, 0)] {
        assert_eq!(decide(&wire, sent, Decision::Commit).await, ResponseCode(code));
    }
    assert_eq!(wire.dump("T").await, ["kept", "open"]);
}

#[tokio::test]
async fn a_check_back_goes_to_the_lane_that_began_the_transaction() {
    let server =
        Server::start(&[&EAGER[..], &["--set", "transactionCheckMax=100000"]].concat()).await;
    let (_normal, mut gray) = (producer(&server, "normal").await, producer(&server, "gray").await);
    // Neither of these may be asked about: one is immune, and the other is normal's.
    gray.send("T", "immune", &[&HALF[..], &[("CHECK_IMMUNITY_TIME_IN_SECONDS", "3600")]].concat())
        .await;
    gray.send("T", "normal's", &[&HALF[..], &[("grayFlag", "false")]].concat()).await;
    let sent = gray.send("T", "undecided", &HALF).await;
    for _ in 0..3 {
        let check = gray.asked(RequestCode::CHECK_TRANSACTION_STATE).await.request;
        assert_eq!(bodies(&check), ["undecided"]);
        assert_eq!(
            check.header::<CheckTransactionRequest>().unwrap().log_position,
            record_position(&sent)
        );
    }
}

#[tokio::test]
async fn a_transaction_that_nobody_decides_is_set_aside() {
    let server = Server::start(&[&EAGER[..], &["--set", "transactionCheckMax=2"]].concat()).await;
    let wire = server.wire("normal").await;
    wire.send("T", "undecided", &HALF).await;
    until("it to be given up", async || wire.end("TRANS_CHECK_MAX_TIME_TOPIC").await == 1).await;
    assert_eq!(wire.end("T").await, 0);
}

#[tokio::test]
async fn a_silent_producer_expires() {
    let server = Server::start(&["--set", "channelExpiredTimeout=1"]).await;
    let wire = producer(&server, "normal").await;
    let list = || {
        Request::new(RequestCode::GET_PRODUCER_CONNECTION_LIST)
            .fields([("producerGroup", "Producers")])
    };
    until("it to expire", async || wire.call(list()).await.status() != ResponseCode::SUCCESS).await;
}

#[tokio::test]
async fn a_committed_message_has_the_properties_that_apache_gives_it() {
    let server = Server::start(&[
        "--topic",
        "T:1",
        "--set",
        "transactionTimeOut=3600000",
        "--set",
        "transactionCheckInterval=3600000",
    ])
    .await;
    let wire = server.wire("normal").await;
    let sent = wire.send("T", "x", &[&HALF[..], &[("UNIQ_KEY", "id")]].concat()).await;
    server.ctl(&["clock", "advance", "1h"]);
    assert_eq!(decide(&wire, &sent, Decision::Commit).await, ResponseCode::SUCCESS);
    let reply = wire.pull("G", "T", 0).await;
    let record = graymq_remoting::messages::records(&reply.body).next().unwrap().unwrap();
    let found = ["__transactionId__", "TRANSACTION_CHECK_TIMES", "REAL_TOPIC"]
        .map(|name| record.property(name));
    assert_eq!(found, [Some("id"), Some("1"), None]);
}

#[tokio::test]
async fn a_go_producer_with_dots_in_its_group_commits_on_a_broker_with_an_ipv6_address() {
    let server = Server::start(&["--topic", "T:1", "--set", "brokerIP1=::1"]).await;
    let address =
        format!("127.0.0.1:{}", server.address("normal", "broker").rsplit(':').next().unwrap());
    let config = Config { language: Language::Go, ..Config::client() };
    let (go, _) = Client::connect_with(address.clone(), config).await.unwrap();
    let producer_group = "com.shop.Producers";
    let properties = &properties(&[("TRAN_MSG", "true"), ("PGROUP", producer_group)]);
    let header = SendRequest { producer_group, topic: "T", properties, ..SendRequest::default() };
    let sent = go.start(Request::of(header).body("half")).unwrap().await.unwrap();
    let SendReply { msg_id, queue_offset: half_offset, .. } = sent.header().unwrap();

    // Go reads the position from where an IPv4 id has it.
    let log_position = i64::from_str_radix(&msg_id[16..32], 16).unwrap();
    assert_eq!(msg_id.len(), 32);
    let decision = Decision::Commit;
    let commit = EndTransactionRequest {
        producer_group,
        log_position,
        half_offset,
        decision,
        ..Default::default()
    };
    let wire = Wire::connect(&address).await;
    wire.ok(Request::of(commit)).await;
    assert_eq!(wire.dump("T").await, ["half"]);
}
