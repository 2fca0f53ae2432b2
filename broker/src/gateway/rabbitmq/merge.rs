//! Moves the messages of a lane queue back to its queue, in order.

use std::time::Duration;

use amq_protocol::protocol::{AMQPClass, basic};
use amq_protocol::types::ShortString;
use bytes::BytesMut;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::frame::Malformed;
use super::link::{CHANNEL, Incoming, Link, LinkError};
use super::message::Message;
use super::moved;
use super::mover::{Direction, Moves, Outcome};
use super::settlement::Settlement;
use crate::gateway::{Error, GroupLane, Result};

const PREFETCH: u16 = 256;
/// No further message is read while this much is being moved.
const MAX_MOVING_BYTES: usize = 8 * 1024 * 1024;
/// A lane queue that delivers nothing for this long is taken to be empty. The caller checks that.
const IDLE: Duration = Duration::from_millis(500);

/// It consumes, since a quorum queue with a single active consumer refuses `basic.get`.
pub(super) async fn merge(
    mut link: Link,
    moves: &Moves,
    key: &GroupLane,
    lane_queue: ShortString,
    stop: CancellationToken,
) -> Result<()> {
    link.call::<basic::QosOk>(basic::Qos { prefetch_count: PREFETCH, global: false }).await?;
    let consume = basic::Consume { queue: lane_queue, ..Default::default() };
    let basic::ConsumeOk { consumer_tag } = link.call(consume).await?;
    // It is taken when the consumer is cancelled.
    let mut consumer_tag = Some(consumer_tag);
    let (mut moving, mut moving_bytes, mut has_ended) = (FuturesOrdered::new(), 0, false);
    while !(has_ended && moving.is_empty()) {
        let is_idle = moving.is_empty();
        let mut cancel = false;
        tokio::select! {
            incoming = link.receive(), if moving_bytes < MAX_MOVING_BYTES => match incoming? {
                Incoming::Delivery(message) => {
                    let (tag, message) = restored(&message).map_err(LinkError::from)?;
                    let bytes = message.0.len();
                    let outcome = moves.begin(message, key.clone(), Direction::Back);
                    moving_bytes += bytes;
                    moving.push_back(async move { (tag, bytes, outcome.await) });
                }
                Incoming::Method(AMQPClass::Basic(
                    basic::AMQPMethod::CancelOk(_) | basic::AMQPMethod::Cancel(_),
                )) => has_ended = true,
                Incoming::Method(_) | Incoming::Returned(_) => {}
            },
            Some((tag, bytes, outcome)) = moving.next() => {
                if outcome != Ok(Outcome::Moved) {
                    link.close().await?;
                    return Err(Error::Upstream(format!("queue {} did not take a message", key.group)));
                }
                Settlement::ack(tag).write(link.output(), CHANNEL);
                moving_bytes -= bytes;
            }
            () = stop.cancelled(), if consumer_tag.is_some() => cancel = true,
            () = sleep(IDLE), if is_idle => {
                // If the cancel has no answer either, closing the link tells why.
                has_ended = consumer_tag.is_none() && !link.is_receiving();
                cancel = true;
            }
        }
        if cancel && let Some(consumer_tag) = consumer_tag.take() {
            link.send(basic::Cancel { consumer_tag, nowait: false });
        }
    }
    Ok(link.close().await?)
}

/// A delivery's tag, and the message as it was before its move to the lane.
fn restored(message: &Message) -> std::result::Result<(u64, Message), Malformed> {
    let (head, mut frames) = (message.head()?, BytesMut::new());
    if moved::restore(&head, &mut frames, CHANNEL).is_none() {
        return Ok((head.envelope.tag, message.clone()));
    }
    frames.extend_from_slice(message.body_frames());
    Ok((head.envelope.tag, Message(frames.freeze())))
}
