//! Sends, send-backs and recalls.

use graymq_remoting::frame::{FieldWriter, ToFields};
use graymq_remoting::messages::{self as wire, OffsetId, RecallHandle, SendReply, batch};
use graymq_remoting::{Command, Language, Reply};

use super::{Link, offset_id};
use crate::core::{Message, Receipt, SendBack, SendRequest};
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::{Failure, unsigned};
use crate::model::{LogPosition, Timestamp, excerpt};

/// The fields of the reply to a send.
pub(super) struct Acknowledgement<'a> {
    pub receipt: Receipt<'a>,
    recall_handle: Option<String>,
}

impl Acknowledgement<'_> {
    pub fn into_owned(self) -> Acknowledgement<'static> {
        Acknowledgement { receipt: self.receipt.into_owned(), recall_handle: self.recall_handle }
    }
}

impl ToFields for Acknowledgement<'_> {
    fn write_fields(&self, out: &mut FieldWriter<'_>) {
        let Receipt { queue, placed, store_host, unique_key, .. } = &self.receipt;
        let ids = placed.iter().map(|placed| {
            OffsetId { store_host: *store_host, log_position: placed.entry.position.0 }.to_text()
        });
        let mut write = |msg_id: &str| {
            let reply = SendReply {
                msg_id,
                queue_id: queue.cast_signed(),
                queue_offset: placed[0].entry.offset.0.cast_signed(),
                transaction_id: unique_key.as_deref(),
                recall_handle: self.recall_handle.as_deref(),
                ..SendReply::default()
            };
            reply.write_fields(out);
        };
        if placed.len() == 1 {
            ids.for_each(|id| write(&id));
        } else {
            write(&ids.map(|id| id.to_string()).collect::<Vec<_>>().join(","));
        }
    }
}

impl Link<'_> {
    pub(super) fn send(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let stored = self.store(request, &request.header()?)?;
        match self.broker.flushed(stored.receipt.end()) {
            // The usual case, which copies nothing out of the request.
            None => answer.send(Reply::success().fields(stored)),
            Some(flushed) => {
                let reply = Reply::success().fields(stored.into_owned());
                answer.after(flushed, |flushed, answer| {
                    flushed?;
                    answer.send(reply)
                })
            }
        }
    }

    pub(super) fn store<'a>(
        &self,
        request: &'a Command<'_>,
        header: &wire::SendRequest<'a>,
    ) -> Result<Acknowledgement<'a>, Failure> {
        let batch = header.batch.then(|| split_batch(&request.body)).transpose()?;
        let send = SendRequest {
            producer_group: header.producer_group,
            topic: header.topic,
            queue: header.queue_id,
            template: header.default_topic,
            template_queues: header.default_topic_queue_nums,
            sys_flag: header.sys_flag,
            born_time: header.born_timestamp,
            reconsume_times: header.reconsume_times,
            max_reconsume_times: header.max_reconsume_times,
            message: Message {
                flag: header.flag,
                body: &request.body,
                properties: header.properties,
            },
            batch,
        };
        let receipt = self.broker.send(&self.requester(request)?, &send)?;
        let recall_handle =
            receipt.timer_due.zip(receipt.unique_key.as_deref()).map(|(due, unique_key)| {
                let handle = RecallHandle {
                    topic: header.topic.to_owned(),
                    broker_name: self.broker.settings().broker_name.clone(),
                    due_timestamp: due.0,
                    unique_key: unique_key.to_owned(),
                };
                handle.to_string()
            });
        Ok(Acknowledgement { receipt, recall_handle })
    }

    pub(super) fn send_back(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let header: wire::SendBackRequest = request.header()?;
        let send_back = SendBack {
            group: header.group,
            position: LogPosition(unsigned("offset", header.log_position)?),
            delay_level: header.delay_level,
            max_reconsume_times: header.max_reconsume_times,
        };
        match self.broker.send_back(&send_back, |record| offset_id(record).to_string()) {
            Ok(end) => self.once_stored(end, Reply::success(), answer),
            // Go takes any reply for a success and drops the message; after none, it tries again.
            Err(error)
                if request.envelope.language == Language::Go
                    && !error.is_for_a_missing_message() =>
            {
                answer.withhold()
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn recall(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let wire::RecallRequest { topic, recall_handle, .. } = request.header()?;
        let handle: RecallHandle =
            recall_handle.parse().map_err(|cause| Error::Inapplicable(format!("{cause}")))?;
        if handle.topic != topic || handle.broker_name != self.broker.settings().broker_name {
            let (topic, broker) = (excerpt(&handle.topic), excerpt(&handle.broker_name));
            return Err(Error::Inapplicable(format!(
                "the recall handle is for topic {topic} on broker {broker}"
            ))
            .into());
        }
        let end = self.broker.recall(topic, &handle.unique_key, Timestamp(handle.due_timestamp))?;
        self.once_stored(end, Reply::success().fields([("msgId", handle.unique_key)]), answer)
    }
}

fn split_batch(body: &[u8]) -> Result<Vec<Message<'_>>, Error> {
    let messages = batch::split(body).map(|item| {
        let batch::Item { flag, body, properties } = item.map_err(Error::illegal_message)?;
        Ok(Message { flag, body, properties })
    });
    messages.collect()
}
