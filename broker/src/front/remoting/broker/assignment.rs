//! Assignments: the broker tells a consumer which queues to pull or pop.

use std::sync::Arc;

use graymq_remoting::messages::{
    Assignment, Assignments, MessageModel, MessageQueue, QueryAssignment, RequestMode,
};
use graymq_remoting::{Command, Reply};

use super::context::RequestContext;
use crate::admission::Admission;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::group::{AllocateStrategy, AssignmentRequest, BrokerQueue, ReadMode};
use crate::groups::{Requester, Unconfirmed};
use crate::model::excerpt;

pub(super) fn assignment(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let query: QueryAssignment = request.json()?;
    let topic = query.topic.parse()?;
    let queues =
        cx.broker.consumers.readable_queues(cx.admission, &query.consumer_group, &topic)?;
    let gray_flag = cx.requester(request)?.gray_flag;
    let broker = Arc::clone(cx.broker);
    let session = Arc::clone(cx.session());
    let principal = cx.admission.principal.clone();
    answer.after(queues, move |queues, answer| {
        let queues = queues?;
        let assigned = if query.message_model == MessageModel::Broadcasting {
            Unconfirmed::ready((!queues.is_empty()).then_some((ReadMode::Pull, queues)))
        } else {
            let client = query.client_id.parse()?;
            let strategy = strategy(&query.strategy_name)?;
            let admission = Admission { principal: &principal, faults: None };
            let from = Requester { session: &session, gray_flag, admission };
            broker.consumers.assign(
                &from,
                &query.consumer_group,
                &AssignmentRequest { client, topic, strategy, queues },
            )?
        };
        answer.when_confirmed(assigned, move |assigned, answer| {
            let assignments = assigned.map(|(mode, queues)| {
                queues.into_iter().map(|queue| encode(&query.topic, queue, mode)).collect()
            });
            answer.send(Reply::success().json(Assignments { assignments }))
        })
    })
}

pub(in crate::front::remoting) fn encode(
    topic: &str,
    queue: BrokerQueue,
    mode: ReadMode,
) -> Assignment {
    let message_queue = MessageQueue {
        broker_name: queue.broker,
        queue_id: queue.id.map_or(-1, u32::cast_signed),
        topic: topic.to_owned(),
    };
    Assignment { message_queue, mode: on_the_wire(mode).0 }
}

pub(in crate::front::remoting) fn strategy(name: &str) -> Result<AllocateStrategy, Error> {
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
pub(super) fn on_the_wire(mode: ReadMode) -> (RequestMode, i32) {
    match mode {
        ReadMode::Pull => (RequestMode::Pull, 0),
        ReadMode::Pop { sharing } => (RequestMode::Pop, sharing.cast_signed()),
    }
}
