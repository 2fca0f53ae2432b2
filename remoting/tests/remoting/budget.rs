//! Many connections with one memory budget. Time is paused, so a sleep ends only when every task is waiting.

use std::time::Duration;

use futures_util::future::join_all;
use graymq_remoting::client::Client;
use graymq_remoting::connection::{
    Config, Connection, ConnectionError, Ended, MemoryBudget, Peer, Responder,
};
use graymq_remoting::frame::Envelope;
use graymq_remoting::{Command, Reply, Request, RequestCode};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::encoded;

const MIB: usize = 1 << 20;
const LIMIT: usize = 32 * MIB;
/// The code of a request is the size of its reply's body.
const EMPTY_REPLY: RequestCode = RequestCode(0);

struct Served {
    peer: Peer,
    task: JoinHandle<Result<Ended, ConnectionError>>,
}

fn connect(budget: &MemoryBudget) -> (DuplexStream, Served) {
    let (near, far) = tokio::io::duplex(64 << 10);
    let connection = Connection::with_budget(Config::default(), budget.clone());
    let peer = connection.peer();
    let handler = |request: &Command<'_>, responder: Responder<'_>| {
        responder.send(Reply::success().body(vec![0; request.code().0 as usize]));
    };
    let task = tokio::spawn(connection.serve(far, CancellationToken::new(), handler));
    (near, Served { peer, task })
}

/// Writes `bytes`, and then neither reads nor closes.
fn write_and_stall(budget: &MemoryBudget, bytes: Vec<u8>) -> Served {
    let (mut stream, served) = connect(budget);
    tokio::spawn(async move {
        _ = stream.write_all(&bytes).await;
        std::future::pending::<()>().await;
    });
    served
}

fn partial_frame(bytes: usize) -> Vec<u8> {
    let mut frame = encoded(Envelope::default(), Request::new(EMPTY_REPLY).body(vec![0; bytes]));
    frame.pop();
    frame
}

/// Makes one call on a new connection, and says how long it took.
async fn call(budget: &MemoryBudget, request_bytes: usize, reply_bytes: usize) -> Duration {
    let (client, _) = Client::over(connect(budget).0, Config::client());
    let started = Instant::now();
    let request = Request::new(RequestCode(reply_bytes as i32)).body(vec![0; request_bytes]);
    let reply = client.with_timeout(Duration::from_secs(60)).call(request).await.unwrap();
    assert_eq!(reply.body.len(), reply_bytes);
    started.elapsed()
}

/// How many have ended. Each of them must have been closed for its memory.
async fn closed(connections: Vec<Served>) -> usize {
    let mut count = 0;
    for served in connections.into_iter().filter(|served| served.task.is_finished()) {
        assert!(matches!(served.task.await.unwrap(), Err(ConnectionError::MemoryShort)));
        count += 1;
    }
    count
}

#[tokio::test(start_paused = true)]
async fn partial_frames_delay_large_requests_only_until_they_are_closed() {
    let budget = MemoryBudget::new(LIMIT);
    let stalled: Vec<_> =
        (0..12).map(|_| write_and_stall(&budget, partial_frame(5 * MIB))).collect();
    sleep(Duration::from_millis(1)).await;
    assert!((20 * MIB..LIMIT).contains(&budget.used_bytes()));

    assert_eq!(call(&budget, 30_000, 200_000).await, Duration::ZERO);
    call(&budget, 15 * MIB, 0).await;
    assert!(closed(stalled).await >= 3);
}

#[tokio::test(start_paused = true)]
async fn large_requests_that_do_not_fit_together_are_all_served() {
    let budget = MemoryBudget::new(LIMIT);
    join_all((0..12).map(|_| call(&budget, 7 * MIB, 0))).await;
    sleep(Duration::from_secs(10)).await;
    assert_eq!(budget.used_bytes(), 0);
}

#[tokio::test(start_paused = true)]
async fn clients_that_never_read_stay_within_the_budget_and_are_closed() {
    for reply_bytes in [100_000, 3_000_000] {
        let budget = MemoryBudget::new(LIMIT);
        let request = encoded(Envelope::default(), Request::new(RequestCode(reply_bytes)));
        let stalled: Vec<_> =
            (0..30).map(|_| write_and_stall(&budget, request.repeat(100))).collect();
        for _ in 0..50 {
            sleep(Duration::from_millis(100)).await;
            assert!(budget.used_bytes() <= LIMIT);
            assert_eq!(call(&budget, 1000, 1000).await, Duration::ZERO);
        }
        assert!(closed(stalled).await > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn requests_to_a_client_that_never_reads_count_too() {
    let budget = MemoryBudget::new(LIMIT);
    let served = write_and_stall(&budget, Vec::new());
    let body = vec![0; MIB];
    while served.peer.oneway(Request::new(EMPTY_REPLY).body(&body)).is_ok() {
        sleep(Duration::from_millis(1)).await;
        assert!(budget.used_bytes() <= LIMIT);
    }
    assert_eq!(closed(vec![served]).await, 1);
    assert_eq!(budget.used_bytes(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_connection_stays_open_while_there_is_room() {
    let budget = MemoryBudget::new(LIMIT);
    let served = write_and_stall(&budget, partial_frame(5 * MIB));
    sleep(Duration::from_secs(60)).await;
    assert!(budget.used_bytes() > 5 * MIB);
    assert_eq!(closed(vec![served]).await, 0);
}
