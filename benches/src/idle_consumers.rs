//! Consumers with nothing to consume: pulls that the broker holds on a topic that nobody sends to.

use anyhow::{Result, ensure};
use graymq_remoting::client::Client;
use graymq_remoting::messages::{CreateTopicRequest, PullRequest, QueueRequest, perm};
use graymq_remoting::{Request, RequestCode, ResponseCode};
use tokio::runtime::Runtime;

use crate::servers::Server;

const TOPIC: &str = "idle";
/// Longer than any run during which they are held.
const HOLD_MILLIS: i64 = 90_000;

/// The pulls are held until this is dropped.
pub struct IdleConsumers {
    _client: Client,
    _runtime: Runtime,
}

impl IdleConsumers {
    /// Holds one pull on each of `queues` in each of `lanes`.
    pub fn start(server: &Server, queues: i32, lanes: &[&str]) -> Result<IdleConsumers> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(hold(server, queues, lanes))?;
        Ok(IdleConsumers { _client: client, _runtime: runtime })
    }
}

async fn hold(server: &Server, queues: i32, lanes: &[&str]) -> Result<Client> {
    let client = Client::connect(server.broker()).await?;
    let client = client.with_timeout(std::time::Duration::from_secs(60));
    let topic = CreateTopicRequest {
        topic: TOPIC,
        read_queue_nums: queues,
        write_queue_nums: queues,
        perm: perm::READ | perm::WRITE,
        ..CreateTopicRequest::default()
    };
    client.call(Request::of(topic)).await?.success()?;
    let pull = PullRequest {
        consumer_group: TOPIC,
        topic: TOPIC,
        max_msg_nums: 32,
        sys_flag: PullRequest::SUBSCRIPTION | PullRequest::SUSPEND,
        subscription: Some("*"),
        ..PullRequest::default()
    };
    let mut held = Vec::new();
    for lane in lanes {
        let client = client.with_field("grayFlag", *lane);
        let reply = client.call(Request::of(pull)).await?;
        ensure!(reply.status() == ResponseCode::PULL_NOT_FOUND, "a pull gave {reply:?}");
        for queue_id in 0..queues {
            let pull = PullRequest { queue_id, suspend_timeout_millis: HOLD_MILLIS, ..pull };
            held.push(client.start(Request::of(pull))?);
        }
    }
    // Requests are handled in order, so once this one is answered the pulls are all held.
    let last = QueueRequest { topic: TOPIC, queue_id: 0 };
    client.call(Request::new(RequestCode::GET_MAX_OFFSET).fields(last)).await?.success()?;
    Ok(client)
}
