//! A producer's decision about a half message.

use graymq_remoting::Command;
use graymq_remoting::messages::{self as wire, EndTransactionRequest};

use super::context::RequestContext;
use crate::core::{Decision, HalfId};
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::unsigned;
use crate::model::{LogPosition, QueueOffset};

pub(super) fn end_transaction(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let header: EndTransactionRequest = request.header()?;
    let decision = match header.decision {
        wire::Decision::Commit => Decision::Commit,
        wire::Decision::Rollback => Decision::Rollback,
        // It changes nothing, and Apache sends no reply to it either.
        wire::Decision::Unknown => return answer.withhold(),
    };
    let half = HalfId {
        position: LogPosition(unsigned("commitLogOffset", header.log_position)?),
        offset: QueueOffset(unsigned("tranStateTableOffset", header.half_offset)?),
    };
    answer.done_when_confirmed(cx.broker.transactions.end(
        cx.admission,
        header.producer_group,
        half,
        decision,
    )?)
}
