//! Request and reply: a consumer's answer is stored, and handed to the producer that waits for it.

use std::time::Duration;

use graymq_commitlog::properties;
use graymq_remoting::messages::{PushReplyRequest, SendRequest};
use graymq_remoting::{Command, Reply, Request, ResponseCode};

use super::context::RequestContext;
use super::send::{SendReplyFields, store};
use crate::core::Payload;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::Failure;
use crate::model::{excerpt, property};

/// How long the waiting producer has to take the reply, as on Apache.
const PUSH_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn send_reply_message(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let header: SendRequest = request.header()?;
    let stored = store(cx, request, &header, Payload::Reply)?.map(SendReplyFields::into_owned);
    let client = properties::get(header.properties, property::REPLY_TO_CLIENT).unwrap_or_default();
    let name = excerpt(client);
    let undelivered = move |cause: &dyn std::fmt::Display| {
        Failure::new(
            ResponseCode::SYSTEM_ERROR,
            format_args!("the reply did not reach client {name}: {cause}"),
        )
    };
    let Some(peer) = cx
        .broker
        .sessions
        .find_producer(client)
        .and_then(|session| cx.connections.peer(session.info.id))
    else {
        return Err(undelivered(&"no producer with that id is connected"));
    };

    let now = cx.broker.clock.wall().0;
    let mut completed = header.properties.to_owned();
    properties::push(&mut completed, property::PUSH_REPLY_TIME, &now.to_string());
    for (name, value) in property::STORED_BY_APACHE {
        if properties::get(&completed, name).is_none() {
            properties::push(&mut completed, name, value);
        }
    }
    let push = PushReplyRequest {
        producer_group: header.producer_group,
        topic: header.topic,
        default_topic: header.default_topic,
        default_topic_queue_nums: header.default_topic_queue_nums,
        queue_id: header.queue_id,
        sys_flag: header.sys_flag,
        born_timestamp: header.born_timestamp,
        flag: header.flag,
        properties: &completed,
        reconsume_times: header.reconsume_times,
        unit_mode: header.unit_mode,
        born_host: &cx.session().info.address.to_string(),
        store_host: &cx.broker.advertiser.store_host(cx.connection.local_endpoint).to_string(),
        store_timestamp: now,
    };
    let pushed =
        peer.start(Request::of(push).body(&request.body)).map_err(|cause| undelivered(&cause))?;
    answer.after(pushed.within(PUSH_TIMEOUT), move |taken, answer| {
        taken.and_then(Command::success).map_err(|cause| undelivered(&cause))?;
        answer.when_confirmed(stored, |fields, answer| answer.send(Reply::success().fields(fields)))
    })
}
