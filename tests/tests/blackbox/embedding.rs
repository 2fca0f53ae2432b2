//! The broker inside a Rust test.

use std::io::Read;
use std::net::TcpStream;
use std::time::Duration;

use graymq::embed::{Effect, Goal, Message, Requests, TestBroker};
use graymq_remoting::messages::{RouteRequest, TopicRoute};
use graymq_remoting::{Request, ResponseCode};

use crate::support::{PATIENCE, Wire, assert_contains, graymq, run};

/// A connection to the broker that a lane's name server gives for topic T.
async fn connect(broker: &TestBroker, lane: &str) -> Wire {
    let name_server = Wire::connect(&broker.lane_namesrv_addr(lane).unwrap()).await;
    let route =
        name_server.ok(Request::of(RouteRequest { topic: "T", ..Default::default() })).await;
    Wire::connect(&route.json::<TopicRoute>().unwrap().broker_datas[0].broker_addrs[&0]).await
}

#[test]
fn it_works_without_a_runtime_and_stops_on_drop() {
    let broker = TestBroker::start().unwrap();
    broker.send("T", Message::new("later").property("DELAY", "18")).unwrap();
    let id = broker.send("T", Message::new([0, 255]).tag("t").key("k").lane("gray")).unwrap();
    let [stored] = &broker.peek("T").unwrap()[..] else { panic!("not one message") };
    assert_eq!(
        (&stored.id, &stored.body[..], &stored.keys[..]),
        (&id, &[0, 255][..], &["k".to_owned()][..])
    );
    assert_eq!((stored.tag.as_deref(), stored.lane.as_deref()), (Some("t"), Some("gray")));
    broker.advance_clock(Duration::from_hours(2)).unwrap();
    assert_contains(&run(graymq().args(["peek", "T", "--server", &broker.http_url()]), 0), "later");
    broker.reset().unwrap();
    assert_eq!(broker.peek("T").unwrap(), []);

    let mut client = TcpStream::connect(broker.namesrv_addr()).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    drop(broker);
    let closed = client.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(closed, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{closed:?}");
}

#[test]
fn peek_reads_every_page() {
    let broker = TestBroker::start().unwrap();
    let sent: Vec<_> = (0..1001).map(|_| broker.send("T", Message::new("x")).unwrap()).collect();
    assert!(broker.peek("T").unwrap().into_iter().map(|message| message.id).eq(sent));
}

async fn serves_clients() {
    let broker = TestBroker::builder()
        .topic("T", 1)
        .group("G")
        .lane("blue")
        .set("maxMessageSize", "5")
        .start()
        .unwrap();
    let (waited, blue) =
        tokio::join!(broker.wait_async("G", Some("blue"), Goal::Members(1), PATIENCE), async {
            connect(&broker, "blue").await.join("new", "G", &[("T", "*")]).await
        });
    waited.unwrap();
    assert_contains(
        &broker.send("T", Message::new("too long")).unwrap_err().to_string(),
        "maxMessageSize",
    );
    broker.send("T", Message::new("blue").lane("blue")).unwrap();
    let undrained = broker.wait("G", None, Goal::Drained, Duration::ZERO).unwrap_err();
    assert_contains(&undrained.to_string(), "lane blue has a lag of 1");
    blue.expect("T", &["blue"]).await;
    broker.wait("G", None, Goal::Drained, PATIENCE).unwrap();

    broker.add_fault(Requests::Send, Effect::Code(2), Some("T"), None).unwrap();
    assert_eq!(blue.try_send("T", "x", &[]).await.status(), ResponseCode::SYSTEM_BUSY);
    broker.clear_faults();
    blue.send("T", "x", &[]).await;
}

#[tokio::test]
async fn it_works_inside_a_runtime_with_one_thread() {
    serves_clients().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_works_inside_a_runtime_with_several_threads() {
    serves_clients().await;
}

#[test]
fn mistakes_are_named_at_the_start() {
    for (builder, cause) in [
        (TestBroker::builder().topic("a b", 1), "a b"),
        (TestBroker::builder().topic("T", 0), "at least one queue"),
        (TestBroker::builder().lane("a/b"), "lane name"),
        (TestBroker::builder().set("maxMessageSize", "big"), "maxMessageSize"),
    ] {
        assert_contains(&builder.start().unwrap_err().to_string(), cause);
    }
    assert_eq!(TestBroker::start().unwrap().lane_namesrv_addr("blue"), None);
}
