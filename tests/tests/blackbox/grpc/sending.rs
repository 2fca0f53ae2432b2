//! Sends, their refusals, transactions, accounts and faults.

use super::sdk::*;
use super::wire::*;
use crate::support::{Server, until};

#[tokio::test]
async fn a_bad_message_gets_its_own_code_and_stores_nothing() {
    let server = Server::start(&["--topic", "T:1", "--set", "maxMessageSize=1000"]).await;
    let sdk = Sdk::of(&server, "normal").await;
    let plain = || message("x", |_| {});
    let with_property = |name: &str, value: &str| Message {
        user_properties: [(name.to_owned(), value.to_owned())].into(),
        ..plain()
    };
    let far = prost_types::Timestamp { seconds: i64::MAX, nanos: 0 };
    for (bad, code, cause) in [
        (Message { body: vec![0; 1001].into(), ..plain() }, Code::MessageBodyTooLarge, "1000"),
        (Message { body: vec![0; 300_000].into(), ..plain() }, Code::MessageBodyTooLarge, "1000"),
        (Message { body: "".into(), ..plain() }, Code::MessageBodyEmpty, "no body"),
        (Message { topic: named("a b"), ..plain() }, Code::IllegalTopic, "a b"),
        (Message { topic: named("Other"), ..plain() }, Code::TopicNotFound, "Other"),
        (Message { system_properties: None, ..plain() }, Code::IllegalMessageId, "blank"),
        (message("x", |it| it.tag = Some("a|b".into())), Code::IllegalMessageTag, "a|b"),
        (message("x", |it| it.keys = vec!["a\u{2}".into()]), Code::IllegalMessageKey, "control"),
        (
            message("x", |it| it.message_group = Some("g".repeat(64))),
            Code::IllegalMessageGroup,
            "63",
        ),
        (
            message("x", |it| it.delivery_timestamp = Some(far)),
            Code::IllegalDeliveryTime,
            "timerMax",
        ),
        (message("x", |it| it.set_body_encoding(Encoding::Gzip)), Code::MessageCorrupted, "unpack"),
        (message("x", |it| it.lite_topic = Some("a".into())), Code::NotImplemented, "lite topics"),
        (message("x", |it| it.priority = Some(1)), Code::NotImplemented, "priorities"),
        (with_property("DELAY", "3"), Code::IllegalMessagePropertyKey, "DELAY"),
        (with_property("a", "b\u{2}DELAY\u{1}3"), Code::IllegalMessagePropertyKey, "control"),
        (with_property("a", &"b".repeat(16_384)), Code::MessagePropertiesTooLarge, "16384"),
    ] {
        assert_refused(sdk.try_send(bad).await.status, code, cause);
    }
    let garbage = SendMessageRequest { messages: vec![vec![0xff; 9].into()] };
    assert_refused(sdk.status("SendMessage", garbage).await, Code::MessageCorrupted, "decode");
    sdk.send("good").await;
    assert_eq!(server.wire("normal").await.dump(TOPIC).await, ["good"]);
}

#[tokio::test]
async fn with_apaches_defaults_a_plain_topic_takes_only_plain_messages() {
    let server = Server::start(&["--topic", "T:1", "--apache-defaults"]).await;
    let sdk = Sdk::of(&server, "normal").await;
    let refusal = sdk.try_send(message("x", |it| it.message_group = Some("g".into()))).await;
    assert_refused(refusal.status, Code::MessagePropertyConflictWithType, "FIFO");
    sdk.send("plain").await;
}

#[tokio::test]
async fn an_undecided_transaction_is_checked_back_on_the_telemetry_stream() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let (first, heir) = (Sdk::of(&server, "normal").await, Sdk::of(&server, "normal").await);
    let publishing = Publishing { topics: Vec::from_iter(named(TOPIC)), ..Default::default() };
    let mut stream =
        heir.declare(Settings { publishing: Some(publishing), ..Default::default() }).await;
    first.send_message(message("half", |it| it.set_message_type(MessageType::Transaction))).await;
    server.ctl(&["clock", "advance", "2m"]);

    let asked: TelemetryCommand = stream.next().await.unwrap();
    let RecoverOrphanedTransactionCommand { message, transaction_id } =
        asked.recover_orphaned_transaction_command.unwrap();
    assert_eq!(message.unwrap().body, "half");
    let end = |message_id: &str, resolution: TransactionResolution| EndTransactionRequest {
        topic: named(TOPIC),
        message_id: message_id.to_owned(),
        transaction_id: transaction_id.clone(),
        resolution: resolution.into(),
    };
    let wrong = heir.status("EndTransaction", end("other", TransactionResolution::Commit)).await;
    assert_refused(wrong, Code::InvalidTransactionId, "other");
    let wire = server.wire("normal").await;
    for (resolution, stored) in
        [(TransactionResolution::Unspecified, &[][..]), (TransactionResolution::Commit, &["half"])]
    {
        assert_ok(heir.status("EndTransaction", end("half", resolution)).await);
        assert_eq!(wire.dump(TOPIC).await, stored);
    }
}

#[tokio::test]
async fn with_accounts_on_a_call_needs_its_accounts_signature_and_permission() {
    let folder = tempfile::tempdir().unwrap();
    let accounts = "accounts:
- {accessKey: checkout, secretKey: '12345678', defaultTopicPerm: PUB, defaultGroupPerm: DENY}";
    let file = folder.path().join("plain_acl.yml");
    std::fs::write(&file, accounts).unwrap();
    let path = format!("aclPath={}", file.display());
    let server =
        Server::start(&["--topic", "T:1", "--set", "aclEnable=true", "--set", &path]).await;
    let mut sdk = Sdk::of(&server, "gray").await;
    let plain = || message("x", |_| {});
    assert_refused(sdk.try_send(plain()).await.status, Code::Unauthorized, "not signed");

    let sign = |sdk: &mut Sdk, date: &str| {
        // The HMAC-SHA1 of `today` under the account's secret key.
        let signature = "4AF2DDB7DEECAA3AFE8581ECA5DA3828512FF4BB";
        let authorization = format!("MQv2-HMAC-SHA1 Credential=checkout, Signature={signature}");
        sdk.headers = vec![("x-mq-date-time", date.to_owned()), ("authorization", authorization)];
    };
    sign(&mut sdk, "yesterday");
    assert_refused(sdk.try_send(plain()).await.status, Code::Unauthorized, "secret key");
    sign(&mut sdk, "today");
    sdk.send("signed").await;
    let consumer = sdk.join("*").await;
    let request = consumer.request(Default::default());
    assert_refused(consumer.sdk.status("ReceiveMessage", request).await, Code::Forbidden, GROUP);
}

#[tokio::test]
async fn faults_apply_as_on_remoting() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let sdk = Sdk::of(&server, "normal").await;
    server.ctl(&["fault", "add", "send", "--code", "2", "--times", "1"]);
    assert_refused(sdk.try_send(message("x", |_| {})).await.status, Code::TooManyRequests, "");
    sdk.send("kept").await;
    server.ctl(&["fault", "add", "send", "--disconnect"]);
    let messages = vec![prost::Message::encode_to_vec(&message("x", |_| {})).into()];
    assert!(sdk.open("SendMessage", SendMessageRequest { messages }).await.is_err());
    assert_eq!(server.wire("normal").await.dump(TOPIC).await, ["kept"]);
}

#[tokio::test]
async fn a_remoting_client_at_the_grpc_port_is_named_in_the_log() {
    let server = Server::start(&[]).await;
    let wire = crate::support::Wire::connect(&server.address("normal", "grpc")).await;
    let route = graymq_remoting::messages::RouteRequest { topic: TOPIC, ..Default::default() };
    assert!(wire.client.call(graymq_remoting::Request::of(route)).await.is_err());
    until("the advice", async || server.log().contains("does not speak gRPC")).await;
}

#[tokio::test]
async fn a_missing_topic_is_named_in_the_log() {
    let server = Server::start(&[]).await;
    let addresses = vec![Address { host: "127.0.0.1".to_owned(), port: 1 }];
    let endpoints = Some(Endpoints { addresses, ..Default::default() });
    let request = QueryRouteRequest { topic: named("Odrers"), endpoints };
    let status = Sdk::of(&server, "normal").await.status("QueryRoute", request).await;
    assert_eq!(status.unwrap().code(), Code::TopicNotFound);
    until("the advice", async || server.log().contains("graymq topic create Odrers")).await;
}
