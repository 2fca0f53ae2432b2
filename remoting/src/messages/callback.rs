//! Requests that a broker sends to a client, on the client's own connection. The check-back is with the transactions.

use super::{AUTO_CREATE_TEMPLATE, header};

header! {
    /// Tells a consumer, one-way, that its group has changed and it should rebalance now.
    struct MembersChangedRequest<'a> for NOTIFY_CONSUMER_IDS_CHANGED {
        consumer_group: &'a str = "consumerGroup",
    }

    /// Hands a producer the answer to a request message. The body is the bare message body.
    struct PushReplyRequest<'a> for PUSH_REPLY_MESSAGE_TO_CLIENT {
        producer_group: &'a str = "producerGroup" or "",
        topic: &'a str = "topic",
        default_topic: &'a str = "defaultTopic" or AUTO_CREATE_TEMPLATE,
        default_topic_queue_nums: i32 = "defaultTopicQueueNums" or 4,
        queue_id: i32 = "queueId",
        sys_flag: i32 = "sysFlag",
        born_timestamp: i64 = "bornTimestamp",
        flag: i32 = "flag",
        properties: &'a str = "properties" or "",
        reconsume_times: i32 = "reconsumeTimes" or 0,
        unit_mode: bool = "unitMode" or false,
        /// `ip:port`.
        born_host: &'a str = "bornHost",
        /// `ip:port`.
        store_host: &'a str = "storeHost",
        store_timestamp: i64 = "storeTimestamp" or 0,
    }
}
