//! Sends, batches, what they are refused for, and finding them again.

use graymq_remoting::messages::{
    CreateTopicRequest, ProducerData, PushReplyRequest, QueryMessageRequest, SendReply,
    SendRequest, ViewMessageRequest, batch, records,
};
use graymq_remoting::{Reply, Request, RequestCode, ResponseCode};

use crate::support::{Server, Wire, assert_contains, bodies, properties, record_position};

#[tokio::test]
async fn a_send_creates_its_topic_unless_that_is_off() {
    let server = Server::start(&[]).await;
    let wire = server.wire("normal").await;
    wire.send("Fresh", "first", &[]).await;
    assert_eq!(wire.dump("Fresh").await, ["first"]);
    wire.send("rmq_sys_TRACE_DATA_DefaultRegion", "a trace from C++", &[]).await;

    let server = Server::start(&["--set", "autoCreateTopicEnable=false"]).await;
    assert_eq!(
        server.wire("normal").await.try_send("Fresh", "first", &[]).await.status(),
        ResponseCode::TOPIC_NOT_EXIST
    );
}

#[tokio::test]
async fn a_bad_send_names_its_cause_and_stores_nothing() {
    let server = Server::start(&["--topic", "T:1", "--set", "maxMessageSize=100"]).await;
    let wire = server.wire("normal").await;
    let good = SendRequest { topic: "T", ..SendRequest::default() };
    let (huge, odd_delay) =
        (properties(&[("a", &"b".repeat(33_000))]), properties(&[("DELAY", "soon")]));
    for (header, body, code, cause) in [
        (good, "x".repeat(101), 13, "maxMessageSize is 100"),
        (good, String::new(), 13, "no body"),
        (SendRequest { properties: &huge, ..good }, "x".into(), 13, "32767"),
        (SendRequest { properties: &odd_delay, ..good }, "x".into(), 13, "\"soon\""),
        (SendRequest { batch: true, ..good }, "cut short".into(), 13, "message 0 of the batch"),
        (SendRequest { sys_flag: 0x80, ..good }, "x".into(), 13, "inside one record"),
        (SendRequest { topic: "%RETRY%", ..good }, "x".into(), 29, "group name is empty"),
        (SendRequest { queue_id: 1, ..good }, "x".into(), 29, "queue 1"),
        (SendRequest { topic: "a/b", ..good }, "x".into(), 29, "'/'"),
        (SendRequest { topic: "SCHEDULE_TOPIC_XXXX", ..good }, "x".into(), 16, "only the broker"),
    ] {
        let reply = wire.call(Request::of(header).body(body)).await;
        assert_eq!(reply.status(), ResponseCode(code), "{reply:?}");
        assert_contains(&reply.remark, cause);
    }
    assert_eq!(wire.end("T").await, 0);
}

#[tokio::test]
async fn a_batch_is_stored_whole_or_not_at_all() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    let send = async |last_properties: &str| {
        let items = [("a", ""), ("b", last_properties)].map(|(body, properties)| batch::Item {
            flag: 0,
            body: body.as_bytes(),
            properties,
        });
        wire.call(
            Request::of(SendRequest { topic: "T", batch: true, ..SendRequest::default() })
                .body(batch::join(items).unwrap()),
        )
        .await
    };
    assert_eq!(send("DELAY\u{1}3").await.status(), ResponseCode::MESSAGE_ILLEGAL);
    assert_eq!(send("").await.header::<SendReply>().unwrap().msg_id.split(',').count(), 2);
    assert_eq!(wire.dump("T").await, ["a", "b"]);
}

#[tokio::test]
async fn a_message_is_found_by_exact_key_and_by_offset_id_with_its_bytes_untouched() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    // `Aa` and `BB` have the same Java hash, and the flag claims a compression that the body lacks.
    let header = SendRequest {
        topic: "T",
        sys_flag: 0x201,
        properties: "KEYS\u{1}Aa other",
        ..SendRequest::default()
    };
    let sent = wire.ok(Request::of(header).body("wanted")).await;
    wire.send("T", "collides", &[("KEYS", "BB")]).await;

    let query = |key| {
        Request::of(QueryMessageRequest {
            topic: "T",
            key,
            max_num: 8,
            end_timestamp: i64::MAX,
            ..Default::default()
        })
    };
    let by_id =
        Request::of(ViewMessageRequest { topic: None, log_position: record_position(&sent) });
    for reply in [wire.ok(query("Aa")).await, wire.ok(query("other")).await, wire.ok(by_id).await] {
        assert_eq!(bodies(&reply), ["wanted"]);
        assert_eq!(records(&reply.body).next().unwrap().unwrap().sys_flag, 0x201);
    }
    assert_eq!(wire.call(query("absent")).await.status(), ResponseCode::QUERY_NOT_FOUND);
    let inside = ViewMessageRequest { topic: None, log_position: record_position(&sent) + 1 };
    assert_eq!(wire.call(Request::of(inside)).await.status(), ResponseCode::SYSTEM_ERROR);
}

#[tokio::test]
async fn a_recreated_topic_has_no_messages_and_no_offsets() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let member = server.wire("normal").await.join("a", "G", &[("T", "*")]).await;
    member.send("T", "old", &[]).await;
    member.expect("T", &["old"]).await;

    server.ctl(&["topic", "delete", "T"]);
    member
        .ok(Request::of(CreateTopicRequest {
            topic: "T",
            read_queue_nums: 1,
            write_queue_nums: 1,
            perm: 6,
            ..Default::default()
        }))
        .await;
    assert_eq!((member.end("T").await, member.offset("G", "T").await), (0, None));
    member.send("T", "new", &[]).await;
    member.expect("T", &["new"]).await;
}

#[tokio::test]
async fn a_reply_message_goes_to_the_producer_that_waits() {
    let server = Server::start(&[]).await;
    let (mut asking, answering) = (server.wire("normal").await, server.wire("normal").await);
    let reply_to = async |client| {
        let header = SendRequest {
            topic: "DefaultCluster_REPLY_TOPIC",
            properties: &properties(&[("REPLY_TO_CLIENT", client)]),
            ..SendRequest::default()
        };
        answering
            .call(Request::new(RequestCode::SEND_REPLY_MESSAGE_V2).fields(header).body("pong"))
            .await
    };
    let mut heartbeat = Wire::heartbeat("asking", "G", &[]);
    heartbeat.producers.push(ProducerData { group_name: "P".into() });
    asking.beat(&heartbeat).await;

    let (sent, ()) = tokio::join!(reply_to("asking"), async {
        let pushed = asking.asked(RequestCode::PUSH_REPLY_MESSAGE_TO_CLIENT).await;
        assert_eq!(&*pushed.request.body, b"pong");
        assert_contains(
            pushed.request.header::<PushReplyRequest>().unwrap().properties,
            "PUSH_REPLY_TIME",
        );
        pushed.reply(Reply::success());
    });
    assert_eq!(sent.status(), ResponseCode::SUCCESS);
    assert_contains(&reply_to("gone").await.remark, "\"gone\"");
}

#[tokio::test]
async fn a_batch_may_forward_a_message_that_was_once_a_half_message() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    let stale = properties(&[("TRAN_MSG", "true"), ("PGROUP", "origin")]);
    let item = batch::Item { flag: 0, body: b"forwarded", properties: &stale };
    let header = SendRequest { topic: "T", batch: true, ..SendRequest::default() };
    wire.ok(Request::of(header).body(batch::join([item]).unwrap())).await;
    assert_eq!(wire.dump("T").await, ["forwarded"]);
}

#[tokio::test]
async fn a_key_query_lists_the_oldest_match_first() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    for body in ["created", "paid", "shipped"] {
        wire.send("T", body, &[("KEYS", "order")]).await;
    }
    let query = QueryMessageRequest {
        topic: "T",
        key: "order",
        max_num: 8,
        end_timestamp: i64::MAX,
        ..Default::default()
    };
    assert_eq!(bodies(&wire.ok(Request::of(query)).await), ["created", "paid", "shipped"]);
}

#[tokio::test]
async fn a_property_or_an_attribute_that_asks_for_a_missing_feature_is_refused_by_name() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let wire = server.wire("normal").await;
    for name in ["_SYS_MSG_PRIORITY_", "__LITE_TOPIC", "INNER_MULTI_DISPATCH"] {
        let reply = wire.try_send("T", "body", &[(name, "1")]).await;
        assert_eq!(reply.status(), ResponseCode::MESSAGE_ILLEGAL);
        assert_contains(&reply.remark, name);
    }
    assert_eq!(wire.end("T").await, 0);

    let create = |attribute| {
        Request::of(CreateTopicRequest {
            topic: "U",
            read_queue_nums: 1,
            write_queue_nums: 1,
            perm: 6,
            attributes: Some(attribute),
            ..CreateTopicRequest::default()
        })
    };
    for attribute in [
        "+message.type=PRIORITY",
        "+message.type=LITE",
        "+cleanup.policy=COMPACTION",
        "+reserve.time=5",
    ] {
        let reply = wire.call(create(attribute)).await;
        assert_eq!(reply.status(), ResponseCode::INVALID_PARAMETER);
        assert_contains(&reply.remark, attribute);
    }
    wire.ok(create("+message.type=FIFO,+cleanup.policy=DELETE,+reserve.time=-1")).await;

    let pull = Request::of(Wire::pull_header("G", "T", 0));
    let reply =
        wire.call(pull.fields((Wire::pull_header("G", "T", 0), [("liteTopic", "a")]))).await;
    assert_contains(&reply.remark, "liteTopic");
}
