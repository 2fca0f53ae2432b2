//! Clients that send too much, too little or nothing that can be read, or that come in crowds.

use std::time::{SystemTime, UNIX_EPOCH};

use graymq_remoting::frame::{self, Body, Envelope, MAX_FRAME_BYTES, ToFields};
use graymq_remoting::messages::{PopRequest, PullRequest, QueueRequest, SendRequest};
use graymq_remoting::{Command, Request, RequestCode, ResponseCode};
use rustix::process::Resource;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use super::capped;
use crate::support::{PATIENCE, Server, Wire, assert_contains, until};

/// A connection that writes and reads only when it is told to.
struct Raw(TcpStream);

impl Raw {
    async fn connect(server: &Server) -> Raw {
        let socket = TcpSocket::new_v4().unwrap();
        // Otherwise the system would take many replies off the server's hands.
        socket.set_recv_buffer_size(128 << 10).unwrap();
        Raw(socket.connect(server.address("normal", "broker").parse().unwrap()).await.unwrap())
    }

    async fn write(&mut self, bytes: &[u8]) {
        timeout(PATIENCE, self.0.write_all(bytes)).await.unwrap().unwrap();
    }

    /// The next reply, or `None` if the server has closed the connection.
    async fn read(&mut self) -> Option<Command<'static>> {
        let length = timeout(PATIENCE, self.0.read_u32()).await.unwrap().ok()?;
        let mut bytes = vec![0; 4 + length as usize];
        bytes[..4].copy_from_slice(&length.to_be_bytes());
        timeout(PATIENCE, self.0.read_exact(&mut bytes[4..])).await.unwrap().unwrap();
        Some(frame::decode(&bytes).unwrap().unwrap().0.into_owned())
    }

    /// Whether the server answers a question.
    async fn is_served(&mut self) -> bool {
        self.0.write_all(&question()).await.is_ok() && self.read().await.is_some()
    }
}

fn encoded(request: Request<impl ToFields, impl Body>) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::encode(&mut bytes, &Envelope::default(), &request).unwrap();
    bytes
}

fn question() -> Vec<u8> {
    let queue = QueueRequest { topic: "T", queue_id: 0 };
    encoded(Request::new(RequestCode::GET_MAX_OFFSET).fields(queue))
}

fn send(topic: &str) -> Vec<u8> {
    encoded(Request::of(SendRequest { topic, ..SendRequest::default() }).body("x"))
}

fn prefix(frame_bytes: usize, header_bytes: usize) -> Vec<u8> {
    [frame_bytes as u32 - 4, header_bytes as u32].map(u32::to_be_bytes).concat()
}

async fn until_logged(server: &Server, part: &str) {
    until(part, async || server.log().contains(part)).await;
}

#[tokio::test]
async fn a_frame_past_a_limit_closes_its_own_connection_and_the_log_says_why() {
    let server = capped(&[]).await;
    let bystander = server.wire("normal").await;
    let with_header = |json: String| [prefix(8 + json.len(), json.len()), json.into()].concat();
    let fields = format!(r#"{{"extFields":{{{}"last":"x"}}}}"#, r#""a":"b","#.repeat(1024));
    for (bytes, cause) in [
        (prefix(MAX_FRAME_BYTES + 1, 0), "16777217 bytes is over the limit of 16777216"),
        (prefix(u32::MAX as usize, 0), "4294967295 bytes is over the limit of 16777216"),
        (prefix(100, 1000), "a header of 1000 bytes does not fit its frame of 100"),
        (with_header(fields), "more than 1024 fields"),
        (with_header(format!(r#"{{"a":{}"#, "[".repeat(100_000))), "nest more than 64 deep"),
    ] {
        let mut raw = Raw::connect(&server).await;
        raw.write(&bytes).await;
        assert!(raw.read().await.is_none(), "{cause}");
        until_logged(&server, cause).await;
        bystander.send("T", "served", &[]).await;
    }
}

#[tokio::test]
async fn half_a_frame_takes_no_room_for_its_declared_length_and_stalls_nobody() {
    let server = capped(&[]).await;
    let header = br#"{"code":9999}"#;
    let begun = [prefix(MAX_FRAME_BYTES, header.len()), header.into()].concat();
    // Together they declare 1.6 GiB. An answer shows that the write that asked for it was read.
    let mut stalled = Vec::new();
    for _ in 0..100 {
        let mut raw = Raw::connect(&server).await;
        raw.write(&[question(), begun.clone()].concat()).await;
        raw.read().await.unwrap();
        stalled.push(raw);
    }
    server.wire("normal").await.send("T", "served", &[]).await;

    stalled[0].write(&vec![0; MAX_FRAME_BYTES - begun.len()]).await;
    assert_eq!(stalled[0].read().await.unwrap().status(), ResponseCode::REQUEST_CODE_NOT_SUPPORTED);
}

#[tokio::test]
async fn partial_frames_share_one_budget_and_are_closed_when_others_need_it() {
    let server = capped(&["--set", "maxConnectionMemoryBytes=67108864"]).await;
    let begun = [prefix(MAX_FRAME_BYTES, 0), vec![0; 15 << 20]].concat();
    let bystander = server.wire("normal").await;
    // Two fit. The server reads the third only after it has closed one of them.
    let mut stalled = Vec::new();
    for _ in 0..3 {
        let mut raw = Raw::connect(&server).await;
        raw.write(&begun).await;
        stalled.push(raw);
        bystander.send("T", "served", &[]).await;
    }
    until_logged(&server, "maxConnectionMemoryBytes").await;
}

#[tokio::test]
async fn a_client_that_stops_reading_is_not_read_stalls_nobody_and_loses_nothing() {
    const PULLS: i64 = 130;
    let server = capped(&["--topic", "Progress:1"]).await;
    let bystander = server.wire("normal").await;
    bystander.send("T", &"x".repeat(1 << 20), &[]).await;
    // Each pull costs 1 MiB, and the send after it shows how far the server has read.
    let step = [encoded(Request::of(Wire::pull_header("G", "T", 0))), send("Progress")].concat();
    let mut raw = Raw::connect(&server).await;
    raw.write(&step.repeat(PULLS as usize)).await;
    until("64 MiB of replies", async || bystander.end("Progress").await >= 63).await;

    for taken in 0..PULLS {
        let unsent = bystander.end("Progress").await - taken;
        assert!(unsent <= 64 + 32, "{unsent} MiB is more than the limit and a socket's buffers");
        assert!(raw.read().await.unwrap().body.len() > 1 << 20);
        assert_eq!(raw.read().await.unwrap().status(), ResponseCode::SUCCESS);
    }
}

#[tokio::test]
async fn at_the_limit_of_held_pulls_a_connection_is_not_read_until_one_is_answered() {
    let server = capped(&["--topic", "Last:1", "--topic", "Progress:1"]).await;
    let held = |topic| {
        encoded(Request::of(PullRequest {
            sys_flag: PullRequest::SUBSCRIPTION | PullRequest::SUSPEND,
            suspend_timeout_millis: 100_000,
            ..Wire::pull_header("G", topic, 0)
        }))
    };
    let mut raw = Raw::connect(&server).await;
    raw.write(&held("T").repeat(65_535)).await;
    raw.write(&[question(), held("Last"), send("Progress")].concat()).await;
    assert_eq!(raw.read().await.unwrap().status(), ResponseCode::SUCCESS);

    let bystander = server.wire("normal").await;
    assert_eq!(bystander.end("Progress").await, 0);
    bystander.send("Last", "wakes one", &[]).await;
    assert!(!raw.read().await.unwrap().body.is_empty());
    raw.read().await.unwrap();
    assert_eq!(bystander.end("Progress").await, 1);
}

#[tokio::test]
async fn held_requests_with_long_filters_or_many_queues_meet_a_limit_on_their_memory() {
    let server = capped(&["--topic", "Wide:1024"]).await;
    let (bystander, tag) = (server.wire("normal").await, "t".repeat((128 << 10) - 40));
    let pull = encoded(Request::of(PullRequest {
        sys_flag: PullRequest::SUBSCRIPTION | PullRequest::SUSPEND,
        suspend_timeout_millis: 100_000,
        subscription: Some(&format!("{tag}||wanted")),
        ..Wire::pull_header("G", "T", 0)
    }));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let pop = encoded(Request::of(PopRequest {
        consumer_group: "G",
        topic: "Wide",
        queue_id: -1,
        max_msg_nums: 1,
        invisible_time_millis: 100_000,
        poll_time_millis: 100_000,
        born_time: now.as_millis() as i64,
        ..PopRequest::default()
    }));
    for (request, topic, most) in [(pull, "T", 31), (pop, "Wide", 255)] {
        let mut raw = Raw::connect(&server).await;
        raw.write(&[request.repeat(most), question(), request].concat()).await;
        assert_eq!(raw.read().await.unwrap().status(), ResponseCode::SUCCESS);
        let refusal = raw.read().await.unwrap();
        assert_contains(&refusal.remark, "held pulls and pops; the limit is 67108864");

        bystander.send(topic, "wakes those that were held", &[("TAGS", "wanted")]).await;
        assert!(!raw.read().await.unwrap().body.is_empty());
    }
}

#[tokio::test]
async fn a_crowd_of_connections_leaves_the_store_its_files() {
    let server = capped(&["--set", "mappedFileSizeCommitLog=4096"]).await;
    server.limit(Resource::Nofile, 300);
    let (producer, mut crowd) = (server.wire("normal").await, Vec::new());
    for _ in 0..400 {
        let mut raw = Raw::connect(&server).await;
        if raw.is_served().await {
            crowd.push(raw);
        }
    }
    assert_eq!(1 + crowd.len(), 300 - 128);
    until_logged(&server, "the limit of 172 are open; raise `ulimit -n`").await;
    for _ in 0..10 {
        producer.send("T", &"a segment of its own ".repeat(150), &[]).await;
    }

    crowd.pop();
    until("a place", async || Raw::connect(&server).await.is_served().await).await;
}

#[tokio::test]
async fn running_out_of_files_stops_only_what_needs_one_and_only_for_as_long() {
    let mut server = capped(&["--set", "mappedFileSizeCommitLog=4096"]).await;
    let (wire, body) = (server.wire("normal").await, "a segment of its own ".repeat(150));
    wire.send("T", &body, &[]).await;

    server.limit(Resource::Nofile, 0);
    let mut waiting = Raw::connect(&server).await;
    until_logged(&server, "cannot accept connections, and will keep trying").await;
    let mut stored = vec![&*body];
    let mut reply = wire.try_send("T", &body, &[]).await;
    // The next segment may have been made in advance.
    if reply.status() == ResponseCode::SUCCESS {
        stored.push(&body);
        reply = wire.try_send("T", &body, &[]).await;
    }
    assert_contains(&reply.remark, "Too many open files");
    wire.send("T", "fits", &[]).await;
    stored.push("fits");
    assert_eq!(wire.dump("T").await, stored);

    server.limit(Resource::Nofile, 300);
    assert!(waiting.is_served().await);
    wire.send("T", &body, &[]).await;
    stored.push(&body);
    server.restart().await;
    assert_eq!(server.wire("normal").await.dump("T").await, stored);
}
