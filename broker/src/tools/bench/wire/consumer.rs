//! Connections that share the queues and keep one pull in flight on each, as clients do.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use graymq_remoting::messages::{Heartbeat, PullReply, PullRequest, QueryOffsetRequest, records};
use graymq_remoting::{Command, Request, RequestCode, ResponseCode, frame};

use super::connection::{RawConnection, envelope};
use super::context::{RunContext, run_all};
use super::target::{GRAY_FLAG, PullLane};
use super::template::BodyHeader;
use crate::tools::bench::meter::Meter;

/// The long-poll time of Java's push consumer.
const HOLD_MILLIS: i64 = 15_000;

#[derive(Clone, Copy)]
pub(super) enum Reading {
    /// Waits at the end of each queue, and measures from when a message was due to be sent.
    Following,
    /// Reads each queue to its end this many times, and measures each pull's round trip.
    CatchingUp { passes: u64 },
}

pub(super) struct Consumers<'a> {
    context: RunContext<'a>,
    consumers: Vec<(Consumer<'a>, RawConnection)>,
}

impl<'a> Consumers<'a> {
    pub async fn connect(context: RunContext<'a>, reading: Reading) -> Result<Consumers<'a>> {
        let RunContext { target, load, .. } = context;
        let connections = load.connections.min(target.queues().count());
        let mut consumers = Vec::new();
        for &lane in target.lanes {
            for first in 0..connections {
                let share = target.queues().skip(first).step_by(connections);
                let cursors = share.map(|(topic, queue)| Cursor {
                    pull: target.pull(topic, queue),
                    asked_at: Instant::now(),
                    passes: 0,
                });
                let consumer = Consumer { context, lane, reading, cursors: cursors.collect() };
                let mut connection = RawConnection::connect(&target.broker_address).await?;
                if load.release.is_some() {
                    join(&mut connection, target.heartbeat(lane), &consumer.cursors).await?;
                }
                consumers.push((consumer, connection));
            }
        }
        Ok(Consumers { context, consumers })
    }

    /// Ends when they have caught up. With [`Reading::Following`], it ends only with an error.
    pub async fn run(self) -> Result<()> {
        self.context.stats.deliveries.replace(Meter::start());
        run_all(self.consumers.into_iter().map(|(consumer, connection)| consumer.run(connection)))
            .await
    }
}

/// Sends a heartbeat and asks for each queue's offset, as a client does before it pulls.
async fn join(
    connection: &mut RawConnection,
    heartbeat: Heartbeat,
    cursors: &[Cursor<'_>],
) -> Result<()> {
    let request = Request::new(RequestCode::HEART_BEAT).json(heartbeat);
    frame::encode(&mut connection.output, &envelope(0), &request)?;
    for Cursor { pull: PullRequest { consumer_group, topic, queue_id, .. }, .. } in cursors {
        let query = QueryOffsetRequest {
            consumer_group,
            topic,
            queue_id: *queue_id,
            set_zero_if_not_found: None,
        };
        frame::encode(&mut connection.output, &envelope(0), &Request::of(query))?;
    }
    let mut unanswered = 1 + cursors.len();
    while unanswered > 0 {
        let on_reply = |reply: &Command<'_>, _| {
            unanswered -= 1;
            ensure!(reply.status() == ResponseCode::SUCCESS, "cannot join: {}", reply.remark);
            Ok(())
        };
        connection.exchange(on_reply).await?;
    }
    Ok(())
}

struct Consumer<'a> {
    context: RunContext<'a>,
    lane: PullLane,
    reading: Reading,
    /// A pull's opaque is the index of its cursor.
    cursors: Vec<Cursor<'a>>,
}

struct Cursor<'a> {
    pull: PullRequest<'a>,
    asked_at: Instant,
    /// How often it has reached the end of its queue.
    passes: u64,
}

impl Consumer<'_> {
    async fn run(mut self, mut connection: RawConnection) -> Result<()> {
        let mut to_ask: Vec<usize> = (0..self.cursors.len()).collect();
        let mut unfinished = to_ask.len();
        while unfinished > 0 {
            for index in to_ask.drain(..) {
                self.ask(index, &mut connection.output)?;
            }
            connection
                .exchange(|reply, now| {
                    match self.take(reply, now)? {
                        Some(index) => to_ask.push(index),
                        None => unfinished = unfinished.saturating_sub(1),
                    }
                    Ok(())
                })
                .await?;
        }
        Ok(())
    }

    fn ask(&mut self, index: usize, out: &mut Vec<u8>) -> Result<()> {
        let cursor = &mut self.cursors[index];
        let mut pull = cursor.pull;
        if matches!(self.reading, Reading::Following) {
            pull.sys_flag |= PullRequest::SUSPEND;
            pull.suspend_timeout_millis = HOLD_MILLIS;
        }
        cursor.asked_at = Instant::now();
        let request = Request::of(pull).fields((pull, [(GRAY_FLAG, self.lane.flag())]));
        Ok(frame::encode(out, &envelope(index as i32), &request)?)
    }

    /// Counts a reply's messages, and returns the index of its cursor if that has more to read.
    fn take(&mut self, reply: &Command<'_>, now: Instant) -> Result<Option<usize>> {
        use ResponseCode as Code;

        let code = reply.status();
        if ![Code::SUCCESS, Code::PULL_NOT_FOUND, Code::PULL_RETRY_IMMEDIATELY].contains(&code) {
            bail!("a pull was answered with code {}: {}", code.0, reply.remark);
        }
        let index = reply.envelope.opaque as usize;
        let cursor = self.cursors.get_mut(index).context("the broker answered an unknown pull")?;
        let PullReply { next_begin_offset, max_offset, .. } = reply.header()?;
        cursor.pull.queue_offset = next_begin_offset;

        let stats = self.context.stats;
        let mut deliveries = stats.deliveries.borrow_mut();
        let mut messages = 0;
        for record in records(&reply.body) {
            let header = BodyHeader::read(record?.body).context("a message came back cut short")?;
            if self.context.load.release.is_none() && header.marked != (self.lane == PullLane::Gray)
            {
                bail!("a message was delivered in the wrong lane; only graymq knows marks");
            }
            match self.reading {
                Reading::Following => deliveries.record(1, stats.epoch + header.due, now),
                Reading::CatchingUp { .. } => messages += 1,
            }
        }
        if let Reading::CatchingUp { passes } = self.reading {
            if messages > 0 {
                deliveries.record(messages, cursor.asked_at, now);
            }
            if next_begin_offset >= max_offset {
                cursor.pull.queue_offset = 0;
                cursor.passes += 1;
            }
            return Ok((cursor.passes < passes).then_some(index));
        }
        Ok(Some(index))
    }
}
