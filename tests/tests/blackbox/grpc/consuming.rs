//! Receiving, invisible times, retries, dead letters and FIFO groups.

use std::time::Duration;

use super::sdk::*;
use super::wire::*;
use crate::support::{Server, until};

async fn start(flags: &[&str]) -> (Server, Sdk, Consumer) {
    let server = Server::start(&[&["--topic", "T:1"], flags].concat()).await;
    let (producer, consumer) =
        (Sdk::of(&server, "normal").await, Consumer::join(&server, "normal").await);
    (server, producer, consumer)
}

#[tokio::test]
async fn a_send_of_either_protocol_wakes_a_held_receive() {
    let (server, producer, consumer) = start(&[]).await;
    let held = || consumer.receive_with(consumer.request(Duration::from_secs(20)));
    let (got, ()) = tokio::join!(held(), producer.send("by gRPC"));
    assert_eq!(bodies(&got), ["by gRPC"]);

    let wire = server.wire("normal").await;
    let properties = [("TAGS", "paid"), ("KEYS", "a b"), ("UNIQ_KEY", "id"), ("region", "eu")];
    let (got, _) = tokio::join!(held(), wire.send(TOPIC, "by remoting", &properties));
    let SystemProperties { tag, keys, message_id, .. } = system(&got[0]);
    assert_eq!((tag.as_deref(), keys.join("+"), &**message_id), (Some("paid"), "a+b".into(), "id"));
    assert_eq!(got[0].user_properties, [("region".to_owned(), "eu".to_owned())].into());
}

#[tokio::test]
async fn a_tag_is_compared_as_text() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let consumer = Sdk::of(&server, "normal").await.join("Aa").await;
    // These two have one hash.
    for tag in ["BB", "Aa"] {
        consumer.sdk.send_message(message(tag, |it| it.tag = Some(tag.to_owned()))).await;
    }
    consumer.ack(&consumer.expect(&["Aa"]).await).await;
    server.ctl(&["wait", GROUP, "--drained"]);
}

#[tokio::test]
async fn the_clock_ends_an_invisible_time_but_not_an_automatic_renewal() {
    let (server, producer, consumer) = start(&[]).await;
    producer.send("renewed").await;
    let renewed = consumer.expect(&["renewed"]).await;
    producer.send("timed").await;
    let simple = ReceiveMessageRequest {
        auto_renew: false,
        invisible_duration: seconds(600),
        ..consumer.request(Duration::ZERO)
    };
    let timed = consumer.receive_with(simple).await;

    server.ctl(&["clock", "advance", "1h"]);
    let again = consumer.receive().await;
    assert_eq!((bodies(&again), system(&again[0]).delivery_attempt), (vec!["timed"], Some(2)));
    assert_refused(consumer.try_ack(&timed).await, Code::InvalidReceiptHandle, "is over");
    consumer.ack(&[renewed, again].concat()).await;
    server.ctl(&["wait", GROUP, "--drained"]);
}

#[tokio::test]
async fn what_a_consumer_held_goes_to_another_when_its_connection_closes() {
    let (server, producer, consumer) = start(&[]).await;
    producer.send("held").await;
    consumer.expect(&["held"]).await;
    drop(consumer);
    Consumer::join(&server, "normal").await.expect(&["held"]).await;
}

#[tokio::test]
async fn a_silent_consumer_leaves_though_its_connection_is_open() {
    let (server, _, consumer) = start(&["--set", "channelExpiredTimeout=500"]).await;
    server.ctl(&["wait", GROUP, "--members", "0"]);
    consumer.sdk.send("later").await;
    consumer.expect(&["later"]).await;
}

#[tokio::test]
async fn a_message_becomes_a_dead_letter_after_its_last_attempt() {
    let (server, producer, consumer) = start(&[]).await;
    set_retries(&server, 1).await;
    producer.send("bad").await;
    for attempt in [1, 2] {
        let got = consumer.expect(&["bad"]).await;
        assert_eq!(
            (&got[0].topic, system(&got[0]).delivery_attempt),
            (&named(TOPIC), Some(attempt))
        );
        consumer.fail(&got[0], 600).await;
        assert_eq!(consumer.receive().await, []);
        server.ctl(&["clock", "advance", "10m"]);
    }
    assert_eq!(consumer.receive().await, []);
    assert_eq!(dead_letters(&server).await, ["bad"]);
    server.ctl(&["wait", GROUP, "--drained"]);
}

#[tokio::test]
async fn nothing_overtakes_an_unfinished_message_of_a_fifo_group() {
    let (server, producer, one) = start(&["--fifo-group", GROUP]).await;
    let other = Consumer::join(&server, "normal").await;
    producer.send_in_group("g", "first").await;
    let first = one.expect(&["first"]).await;
    producer.send_in_group("g", "second").await;
    assert_eq!(other.receive().await, []);

    let held = other.receive_with(other.request(Duration::from_secs(20)));
    let (second, ()) = tokio::join!(held, one.give_up(&first[0]));
    assert_eq!(bodies(&second), ["second"]);
    // The SDKs repeat the call if its reply is lost.
    one.give_up(&first[0]).await;
    assert_eq!(dead_letters(&server).await, ["first"]);
}

#[tokio::test]
async fn a_killed_broker_delivers_again_what_was_not_acknowledged() {
    let mut server = Server::on_disk(&["--topic", "T:1"]).await;
    let consumer = Consumer::join(&server, "normal").await;
    consumer.sdk.send("held").await;
    consumer.expect(&["held"]).await;
    server.restart().await;

    let consumer = Consumer::join(&server, "normal").await;
    server.ctl(&["clock", "advance", "1m"]);
    until("the message", async || bodies(&consumer.receive().await) == ["held"]).await;
}

#[tokio::test]
async fn a_bad_receive_is_refused_with_its_cause() {
    let (_server, _, consumer) = start(&[]).await;
    let good = || consumer.request(Duration::ZERO);
    let simple = |invisible| ReceiveMessageRequest {
        auto_renew: false,
        invisible_duration: seconds(invisible),
        ..good()
    };
    let sql = FilterExpression { r#type: FilterType::Sql.into(), expression: "a >".into() };
    for (bad, code, cause) in [
        (simple(0), Code::IllegalInvisibleTime, "needs an invisible time"),
        (simple(86_400), Code::IllegalInvisibleTime, "12 hours"),
        (ReceiveMessageRequest { batch_size: -1, ..good() }, Code::BadRequest, "at least one"),
        (
            ReceiveMessageRequest { group: named("a b"), ..good() },
            Code::IllegalConsumerGroup,
            "a b",
        ),
        (ReceiveMessageRequest { message_queue: None, ..good() }, Code::IllegalTopic, "topic"),
        (
            ReceiveMessageRequest { long_polling_timeout: seconds(-1), ..good() },
            Code::IllegalPollingTime,
            "negative",
        ),
        (
            ReceiveMessageRequest { filter_expression: Some(sql), ..good() },
            Code::IllegalFilterExpression,
            "",
        ),
    ] {
        assert_refused(consumer.sdk.status("ReceiveMessage", bad).await, code, cause);
    }
    let junk = message("x", |it| it.receipt_handle = Some("junk".into()));
    assert_refused(consumer.try_ack(&[junk]).await, Code::InvalidReceiptHandle, "junk");
}

#[tokio::test]
async fn retry_brings_back_a_failed_message_and_not_one_that_is_being_consumed() {
    let (server, producer, consumer) = start(&[]).await;
    producer.send("failed").await;
    producer.send("in the listener").await;
    let got = consumer.expect(&["failed", "in the listener"]).await;
    consumer.fail(&got[0], 3600).await;

    server.ctl(&["retry", GROUP]);
    consumer.expect(&["failed"]).await;
    server.refused(&["retry", GROUP, "--timeout", "0"]);
}
