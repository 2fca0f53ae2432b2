//! Assignments, and the mode that says whether they are for pulling or popping.

use std::sync::Arc;

use graymq_remoting::messages::{
    Assignment, Assignments, MessageModel, MessageQueue, QueryAssignment, RequestMode,
    RequestModes, SetRequestMode,
};
use graymq_remoting::{Command, Reply};

use super::Link;
use crate::core::Requester;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::group::{AllocateStrategy, AssignmentRequest, BrokerQueue, ReadMode};
use crate::model::excerpt;

impl Link<'_> {
    pub(super) fn assignment(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let query: QueryAssignment = request.json()?;
        let (topic, gray_flag) = (query.topic.parse()?, self.requester(request)?.gray_flag);
        let (broker, session) = (Arc::clone(self.broker), Arc::clone(&self.session));
        answer.after(broker.readable_queues(&topic), move |queues, answer| {
            let queues = queues?;
            let assigned = if query.message_model == MessageModel::Broadcasting {
                (!queues.is_empty()).then_some((ReadMode::Pull, queues))
            } else {
                let (client, strategy) =
                    (query.client_id.parse()?, strategy(&query.strategy_name)?);
                let application = AssignmentRequest { client, topic, strategy, queues };
                let from = Requester { session: &session, gray_flag };
                broker.assign(&from, &query.consumer_group, &application)?
            };
            let assignments = assigned.map(|(mode, queues)| {
                queues.into_iter().map(|queue| assignment(&query.topic, queue, mode)).collect()
            });
            answer.send(Reply::success().json(Assignments { assignments }))
        })
    }

    pub(super) fn set_mode(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let SetRequestMode { topic, consumer_group, mode, pop_share_queue_num } = request.json()?;
        let mode = match mode {
            RequestMode::Pull => ReadMode::Pull,
            RequestMode::Pop => {
                ReadMode::Pop { sharing: pop_share_queue_num.try_into().unwrap_or(0) }
            }
        };
        self.broker.set_read_mode(&consumer_group, &topic, mode)?;
        answer.done()
    }

    pub(super) fn modes(&self, _: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let mut all = RequestModes::default();
        for (topic, group, mode) in self.broker.read_modes() {
            let (mode, pop_share_queue_num) = on_the_wire(mode);
            let (topic, consumer_group) = (topic.to_string(), group.to_string());
            let groups = all.by_topic.entry(topic.clone()).or_default();
            let set = SetRequestMode { topic, consumer_group, mode, pop_share_queue_num };
            groups.insert(group.to_string(), set);
        }
        answer.send(Reply::success().json(all))
    }
}

fn assignment(topic: &str, queue: BrokerQueue, mode: ReadMode) -> Assignment {
    let message_queue = MessageQueue {
        broker_name: queue.broker,
        queue_id: queue.id.map_or(-1, u32::cast_signed),
        topic: topic.to_owned(),
    };
    Assignment { message_queue, mode: on_the_wire(mode).0 }
}

fn strategy(name: &str) -> Result<AllocateStrategy, Error> {
    match name {
        "AVG" => Ok(AllocateStrategy::Averagely),
        "AVG_BY_CIRCLE" => Ok(AllocateStrategy::ByCircle),
        _ => Err(Error::Invalid(format!(
            "the broker cannot assign queues by the strategy {}; use AVG or AVG_BY_CIRCLE",
            excerpt(name)
        ))),
    }
}

/// The mode, and its `popShareQueueNum`.
fn on_the_wire(mode: ReadMode) -> (RequestMode, i32) {
    match mode {
        ReadMode::Pull => (RequestMode::Pull, 0),
        ReadMode::Pop { sharing } => (RequestMode::Pop, sharing.cast_signed()),
    }
}
