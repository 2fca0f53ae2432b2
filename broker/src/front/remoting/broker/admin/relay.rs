//! Questions that a tool puts to a group's members, by way of the broker.

use std::time::Duration;

use graymq_remoting::connection::{CallError, PendingReply};
use graymq_remoting::frame::{Body, ToFields};
use graymq_remoting::messages::{
    ConsumeDirectlyRequest, ConsumerStatus, ConsumerStatusRequest, MemberOffsets,
    RunningInfoRequest,
};
use graymq_remoting::{Command, Reply, Request, ResponseCode};
use tokio::time::Instant;

use super::queues::position_of;
use crate::admin::members;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::context::RequestContext;
use crate::front::remoting::failure::Failure;
use crate::model::{SessionId, excerpt};

/// How long one member has to answer, and how long a whole group has, as on Apache.
const MEMBER_TIMEOUT: Duration = Duration::from_secs(10);
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn relay_running_info(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let header: RunningInfoRequest = request.header()?;
    relay(cx, header.consumer_group, header.client_id, Request::of(header), answer)
}

pub(super) fn relay_message(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let header: ConsumeDirectlyRequest = request.header()?;
    let record = cx.broker.messages.read_at(position_of(header.msg_id.unwrap_or_default())?)?;
    let settings = cx.broker.settings.get();
    let onward =
        Request::of(ConsumeDirectlyRequest { broker_name: Some(&settings.broker_name), ..header });
    relay(
        cx,
        header.consumer_group,
        header.client_id.unwrap_or_default(),
        onward.body(record.bytes()),
        answer,
    )
}

/// Passes the member's reply on unread, since Go's and C++'s are not always JSON.
fn relay(
    cx: &RequestContext<'_>,
    group: &str,
    client: &str,
    onward: Request<impl ToFields, impl Body>,
    answer: &mut Answer<'_>,
) -> Handled {
    let members = members::of_group(&cx.broker.groups, group).members;
    let who = format!("the consumer {} of group {}", excerpt(client), excerpt(group));
    let Some(&(connection, _)) =
        members.iter().find(|(_, member)| member.client.as_str() == client)
    else {
        return Err(Failure::new(ResponseCode::SYSTEM_ERROR, format_args!("{who} is not online")));
    };
    let unanswered = move |cause| {
        let timed_out = matches!(cause, CallError::Timeout(_));
        let code =
            if timed_out { ResponseCode::CONSUME_MSG_TIMEOUT } else { ResponseCode::SYSTEM_ERROR };
        Failure::new(code, format_args!("{who} did not answer: {cause}"))
    };
    let asked = ask(cx, connection, onward).map_err(&unanswered)?;
    answer.after(asked.within(MEMBER_TIMEOUT), move |reply, answer| {
        let reply = reply.map_err(unanswered)?;
        answer.send(Reply::new(reply.status()).remark(&reply.remark).body(&reply.body))
    })
}

/// Asks the members for the offsets that they hold. One that gives no answer is left out.
pub(super) fn gather_member_offsets(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let header: ConsumerStatusRequest = request.header()?;
    let members = members::of_group(&cx.broker.groups, header.group).members;
    if members.is_empty() {
        let cause = format_args!("the consumer group {} is not online", excerpt(header.group));
        return Err(Failure::new(ResponseCode::SYSTEM_ERROR, cause));
    }
    let only = header.client_addr.filter(|client| !client.trim().is_empty());
    let onward = ConsumerStatusRequest { client_addr: None, ..header };
    let asked: Vec<_> = (members.into_iter())
        .filter(|(_, member)| only.is_none_or(|client| member.client.as_str() == client))
        .filter_map(|(connection, member)| {
            Some((member.client, ask(cx, connection, Request::of(onward)).ok()?))
        })
        .collect();
    let deadline = Instant::now() + GROUP_TIMEOUT;
    let gathered = async move {
        let mut gathered = MemberOffsets::default();
        for (client, reply) in asked {
            let reply = reply.within(deadline - Instant::now()).await.and_then(Command::success);
            if let Some(status) = reply.ok().and_then(|reply| reply.json::<ConsumerStatus>().ok()) {
                gathered.consumer_table.insert(client.to_string(), status.message_queue_table);
            }
        }
        gathered
    };
    answer.after(gathered, |gathered, answer| answer.send(Reply::success().json(gathered)))
}

fn ask(
    cx: &RequestContext<'_>,
    member: SessionId,
    request: Request<impl ToFields, impl Body>,
) -> Result<PendingReply, CallError> {
    cx.connections.peer(member).ok_or(CallError::Closed)?.start(request)
}
