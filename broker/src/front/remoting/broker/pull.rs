//! Pulls. The body of a reply is the stored records, copied from the log as they are.

use std::time::Duration;

use graymq_commitlog::Record;
use graymq_remoting::frame::Slices;
use graymq_remoting::messages::{PullReply, PullRequest as Header};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::Link;
use crate::core::{Batch, PullRequest, PullStatus, Pulled};
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::model::QueueOffset;

impl Link<'_> {
    pub(super) fn pull(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let header: Header = request.header()?;
        if header.has(Header::CLASS_FILTER) {
            return Err(Error::invalid(
                "filtering by a Java class is not supported; use tags or SQL92",
            )
            .into());
        }
        let own_filter = || {
            self.broker.filter(
                header.expression_type.unwrap_or_default(),
                header.subscription.unwrap_or_default(),
            )
        };
        let hold_millis = u64::try_from(header.suspend_timeout_millis)
            .ok()
            .filter(|_| header.has(Header::SUSPEND));
        let pull = PullRequest {
            group: header.consumer_group,
            topic: header.topic,
            queue: header.queue_id,
            offset: header.queue_offset,
            max_messages: usize::try_from(header.max_msg_nums).unwrap_or(0),
            filter: header.has(Header::SUBSCRIPTION).then(own_filter).transpose()?,
            subscription_version: header.sub_version,
            // A client that has no offset yet says -1.
            commit: u64::try_from(header.commit_offset)
                .ok()
                .filter(|_| header.has(Header::COMMIT))
                .map(QueueOffset),
            hold: Duration::from_millis(hold_millis.unwrap_or(0)),
        };
        conclude(self.broker.pull(&self.requester(request)?, pull)?, answer)
    }
}

fn conclude(pulled: Pulled, answer: &mut Answer<'_>) -> Handled {
    let Batch { status, records, next, bounds } = match pulled {
        Pulled::Ready(batch) => batch,
        Pulled::Held(held) => {
            return answer.after(held.woken(), |run_again, answer| conclude(run_again()?, answer));
        }
    };
    let code = match status {
        PullStatus::Found => ResponseCode::SUCCESS,
        PullStatus::Nothing => ResponseCode::PULL_NOT_FOUND,
        PullStatus::Skipped => ResponseCode::PULL_RETRY_IMMEDIATELY,
        PullStatus::Moved => ResponseCode::PULL_OFFSET_MOVED,
    };
    let header = PullReply {
        next_begin_offset: next.0.cast_signed(),
        min_offset: bounds.start.0.cast_signed(),
        max_offset: bounds.end.0.cast_signed(),
        ..PullReply::default()
    };
    answer.send(Reply::new(code).fields(header).body(Slices(records.iter().map(Record::bytes))))
}
