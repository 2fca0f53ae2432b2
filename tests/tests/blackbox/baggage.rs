//! Marks in the W3C `baggage` property.

use graymq_remoting::Request;
use graymq_remoting::messages::{SendRequest, batch};
use serde_json::{Value, json};

use crate::support::{Server, assert_contains, graymq, properties, run};

const FLAGS: [&str; 4] = ["--topic", "T:1", "--set", "grayBaggageKey=lane"];

/// The lane and the baggage of each stored message.
fn stored(server: &Server) -> Vec<Value> {
    let page = server.json(&["peek", "T"]);
    let pair = |message: &Value| json!([message["mark"]["lane"], message["properties"]["baggage"]]);
    page["messages"].as_array().unwrap().iter().map(pair).collect()
}

#[tokio::test]
async fn baggage_marks_a_message_and_ends_up_naming_its_mark() {
    let server = Server::start(&FLAGS).await;
    server.ctl(&["gray", "route", "T", "--where", "city = 'Oslo'"]);
    for (port, sent, expected) in [
        ("normal", &[][..], json!([null, null])),
        ("normal", &[("baggage", "user=7")], json!([null, "user=7"])),
        ("normal", &[("baggage", "user=7, lane=blue")], json!(["blue", "user=7, lane=blue"])),
        ("normal", &[("baggage", "user=7"), ("city", "Oslo")], json!(["gray", "lane=gray,user=7"])),
        ("gray", &[], json!(["gray", "lane=gray"])),
        ("gray", &[("baggage", "lane=blue")], json!(["blue", "lane=blue"])),
        ("gray", &[("baggage", "lane=normal")], json!([null, "lane=normal"])),
        ("normal", &[("baggage", "lane=blue"), ("grayFlag", "true")], json!(["gray", "lane=gray"])),
        ("normal", &[("baggage", "lane=blue"), ("grayFlag", "false")], json!([null, null])),
    ] {
        server.wire(port).await.send("T", "x", sent).await;
        assert_eq!(stored(&server).last(), Some(&expected), "{sent:?} on port {port}");
    }
}

#[tokio::test]
async fn the_baggage_of_a_batch_marks_the_messages_that_name_no_lane() {
    let server = Server::start(&FLAGS).await;
    let item = |properties| batch::Item { flag: 0, body: b"x", properties };
    let body = batch::join([item(""), item("baggage\x01lane=blue")]).unwrap();
    let header = SendRequest {
        topic: "T",
        batch: true,
        properties: &properties(&[("baggage", "lane=gray")]),
        ..SendRequest::default()
    };
    server.wire("normal").await.ok(Request::of(header).body(body)).await;
    assert_eq!(stored(&server), [json!(["gray", "lane=gray"]), json!(["blue", "lane=blue"])]);
}

#[tokio::test]
async fn without_the_key_baggage_is_neither_read_nor_written() {
    let server = Server::start(&FLAGS[..2]).await;
    server.wire("normal").await.send("T", "x", &[("baggage", "lane=gray")]).await;
    server.wire("gray").await.send("T", "x", &[]).await;
    assert_eq!(stored(&server), [json!([null, "lane=gray"]), json!(["gray", null])]);
}

#[test]
fn a_key_that_would_break_the_baggage_is_refused() {
    for key in ["a=b", "a,b", "a;b", "泳道"] {
        let printed = run(graymq().args(["-p", "--set", &format!("grayBaggageKey={key}")]), 1);
        assert_contains(&printed, "ASCII letters");
    }
}
