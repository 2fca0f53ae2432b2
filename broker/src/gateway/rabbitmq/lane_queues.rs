//! Lanes as RabbitMQ holds them. A lane is a queue, and its claim is a binding of that queue.

use std::sync::Arc;

use amq_protocol::protocol::{AMQPSoftError, basic, exchange, queue};
use amq_protocol::types::{AMQPValue, FieldTable, ShortString};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::declarations::{Declaration, Declarations};
use super::frame::Method;
use super::link::{Link, LinkError, Login, exchanges};
use super::merge::merge;
use super::moved::{self, BACK_EXCHANGE, LANE_EXCHANGE};
use super::mover::Moves;
use crate::gateway::upstream::{About, Backlog, Upstream};
use crate::gateway::{Error, GroupLane, Result};
use crate::model::GroupName;

/// The most connections for requests, and the most for merges.
const MAX_LINKS: usize = 4;
/// The argument with which a consumer says where in a stream it starts.
pub(super) const STREAM_OFFSET: &str = "x-stream-offset";

pub(super) struct LaneQueues {
    login: Arc<Login>,
    moves: Moves,
    declarations: Arc<Mutex<Declarations>>,
    idle_links: Mutex<Vec<Link>>,
    requests: Semaphore,
    merges: Semaphore,
}

impl LaneQueues {
    pub fn new(login: Arc<Login>, moves: Moves, declarations: Arc<Mutex<Declarations>>) -> Self {
        let [requests, merges] = [MAX_LINKS; 2].map(Semaphore::new);
        LaneQueues { login, moves, declarations, idle_links: Mutex::default(), requests, merges }
    }

    /// A link that is dropped halfway through a request is not used again.
    async fn call<T: Method>(
        &self,
        request: impl Method + Clone,
    ) -> std::result::Result<T, LinkError> {
        let _turn = self.requests.acquire().await;
        loop {
            let idle = self.idle_links.lock().pop();
            let is_new = idle.is_none();
            let mut link = match idle {
                Some(link) => link,
                None => Link::open(&self.login, "lanes", 0).await?,
            };
            match link.call(request.clone()).await {
                answer @ (Ok(_) | Err(LinkError::Refused { .. })) => {
                    self.idle_links.lock().push(link);
                    return answer;
                }
                // RabbitMQ may have restarted since the links were last used.
                Err(_) if !is_new => self.idle_links.lock().clear(),
                failure => return failure,
            }
        }
    }

    /// `None` if there is no such queue.
    async fn look_at(&self, queue: ShortString) -> Result<Option<Backlog>> {
        let declare = queue::Declare { queue: queue.clone(), passive: true, ..Default::default() };
        match self.call(declare).await {
            Ok(queue::DeclareOk { message_count, consumer_count, .. }) => {
                Ok(Some(Backlog { ready: message_count.into(), consumers: consumer_count.into() }))
            }
            // A queue whose node is down has the same code, but still has its messages.
            Err(LinkError::Refused { text, .. }) if text.starts_with("NOT_FOUND - no queue") => {
                Ok(None)
            }
            Err(LinkError::Refused { code, .. })
                if code == AMQPSoftError::RESOURCELOCKED.get_id() =>
            {
                Err(Error::Unsupported(format!("queue {queue} is exclusive, so it has no lanes")))
            }
            Err(failure) => Err(failure.into()),
        }
    }

    async fn require(&self, queue: &GroupName) -> Result<()> {
        let found = self.look_at(short(queue.as_str())?).await?;
        found.map(drop).ok_or_else(|| Error::NotFound(format!("there is no queue {queue}")))
    }

    /// The arguments that a lane queue of `queue` copies. Fails if it can have none.
    async fn arguments(&self, queue: &GroupName) -> Result<FieldTable> {
        let declared = self.declarations.lock().get(queue.as_str());
        match declared {
            Some(Declaration::Shared(arguments)) => Ok(arguments),
            Some(Declaration::Private) => {
                Err(Error::Unsupported(format!("queue {queue} is auto-delete, so it has no lanes")))
            }
            None if !self.is_stream(queue).await? => Ok(FieldTable::default()),
            None | Some(Declaration::Stream) => Err(stream_refusal(queue)),
        }
    }

    /// Asks to consume in a way that every queue refuses. A stream misses the prefetch count, and
    /// any other queue refuses the offset.
    async fn is_stream(&self, queue: &GroupName) -> Result<bool> {
        let mut arguments = FieldTable::default();
        arguments.insert(STREAM_OFFSET.into(), AMQPValue::LongString("next".into()));
        let queue = short(queue.as_str())?;
        let mut link = Link::open(&self.login, "lanes", 0).await?;
        let consume = basic::Consume { queue, arguments, ..Default::default() };
        let is_stream = match link.call::<basic::ConsumeOk>(consume).await {
            Ok(_) => false,
            Err(LinkError::Refused { text, .. }) => text.contains("prefetch count is not set"),
            Err(failure) => return Err(failure.into()),
        };
        link.close().await?;
        Ok(is_stream)
    }

    async fn make(&self, key: &GroupLane) -> Result<()> {
        let lane_queue = name_of(key)?;
        self.require(&key.group).await?;
        for declare in exchanges() {
            self.call::<exchange::DeclareOk>(declare).await?;
        }
        if self.look_at(lane_queue.clone()).await?.is_none() {
            let mut arguments = self.arguments(&key.group).await?;
            let back = AMQPValue::LongString(BACK_EXCHANGE.into());
            arguments.insert("x-dead-letter-exchange".into(), back);
            let declare = queue::Declare {
                queue: lane_queue,
                durable: true,
                arguments,
                ..Default::default()
            };
            self.call::<queue::DeclareOk>(declare).await?;
        }
        self.bind(short(key.group.as_str())?, BACK_EXCHANGE, key).await
    }

    async fn bind(&self, queue: ShortString, exchange: &str, key: &GroupLane) -> Result<()> {
        let (exchange, arguments) = (exchange.into(), binding(key));
        let bind = queue::Bind { queue, exchange, arguments, ..Default::default() };
        Ok(self.call::<queue::BindOk>(bind).await.map(drop)?)
    }

    async fn unbind(&self, queue: ShortString, exchange: &str, key: &GroupLane) -> Result<()> {
        let (exchange, arguments) = (exchange.into(), binding(key));
        let unbind = queue::Unbind { queue, exchange, arguments, ..Default::default() };
        Ok(self.call::<queue::UnbindOk>(unbind).await.map(drop)?)
    }
}

impl Upstream for LaneQueues {
    fn about(&self) -> About {
        About {
            broker: "RabbitMQ".to_owned(),
            upstream: self.login.transport.upstream(),
            scope: format!("virtual host {}", self.login.vhost),
            group_word: "queue".to_owned(),
            topic_word: "exchange".to_owned(),
        }
    }

    fn ping(&self) -> BoxFuture<'_, Result<()>> {
        // This changes nothing, and needs no permission.
        async { Ok(self.call::<basic::QosOk>(basic::Qos::default()).await.map(drop)?) }.boxed()
    }

    fn check<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>> {
        async {
            name_of(key)?;
            self.require(&key.group).await?;
            self.arguments(&key.group).await.map(drop)
        }
        .boxed()
    }

    fn prepare<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>> {
        self.make(key).boxed()
    }

    fn open<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>> {
        async {
            self.make(key).await?;
            self.bind(name_of(key)?, LANE_EXCHANGE, key).await
        }
        .boxed()
    }

    fn close<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>> {
        async { self.unbind(name_of(key)?, LANE_EXCHANGE, key).await }.boxed()
    }

    fn merge<'a>(
        &'a self,
        key: &'a GroupLane,
        stop: CancellationToken,
    ) -> BoxFuture<'a, Result<()>> {
        async {
            let _turn = self.merges.acquire().await;
            // The queue may have been deleted and declared again, and have lost its binding.
            self.make(key).await?;
            let link = Link::open(&self.login, "merge", 0).await?;
            merge(link, &self.moves, key, name_of(key)?, stop).await
        }
        .boxed()
    }

    fn remove<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>> {
        async {
            let delete = queue::Delete { queue: name_of(key)?, ..Default::default() };
            self.call::<queue::DeleteOk>(delete).await?;
            self.unbind(short(key.group.as_str())?, BACK_EXCHANGE, key).await
        }
        .boxed()
    }

    fn backlog<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<Option<Backlog>>> {
        async { self.look_at(name_of(key)?).await }.boxed()
    }
}

/// The queue that the lane's members read.
pub(super) fn name_of(GroupLane { group, lane }: &GroupLane) -> Result<ShortString> {
    if lane.is_normal() {
        short(group.as_str())
    } else {
        short(&moved::lane_queue(group.as_str(), lane.as_str()))
    }
}

fn short(queue: &str) -> Result<ShortString> {
    ShortString::try_new(queue).map_err(|_| {
        let length = queue.len();
        Error::Unsupported(format!(
            "the lane's queue needs a name of {length} bytes; the limit is 255"
        ))
    })
}

pub(super) fn stream_refusal(queue: &GroupName) -> Error {
    Error::Unsupported(format!("{queue} is a stream, and a stream has no lanes"))
}

fn binding(GroupLane { group, lane }: &GroupLane) -> FieldTable {
    let mut arguments = FieldTable::default();
    for (name, text) in
        [("x-match", "all"), (moved::QUEUE, group.as_str()), (moved::LANE, lane.as_str())]
    {
        arguments.insert(name.into(), AMQPValue::LongString(text.into()));
    }
    arguments
}
