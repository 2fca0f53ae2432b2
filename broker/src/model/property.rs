//! Names of the message properties that the broker reads or writes.

/// The lane that a message was marked with when it was accepted. Only the broker writes it.
pub(crate) const LANE: &str = "GRAY_LANE";
/// What made that mark: a [`MarkSource`](crate::gray::MarkSource).
pub(crate) const MARKED_BY: &str = "GRAY_MARKED_BY";
/// The W3C baggage, which can carry a mark from one service to the next.
pub(crate) const BAGGAGE: &str = "baggage";

/// The message's one tag.
pub(crate) const TAGS: &str = "TAGS";
/// The application's keys, separated by spaces.
pub(crate) const KEYS: &str = "KEYS";
/// Messages with the same value are consumed in order. The gRPC SDKs call it the message group.
pub(crate) const SHARDING_KEY: &str = "__SHARDINGKEY";
/// The same from the Go client for remoting.
pub(crate) const GO_SHARDING_KEY: &str = "SHARDING_KEY";
/// The message id that applications see.
pub(crate) const UNIQUE_KEY: &str = "UNIQ_KEY";
/// Whether the sender waited for the message to be stored.
pub(crate) const WAIT: &str = "WAIT";
pub(crate) const CLUSTER: &str = "CLUSTER";
pub(crate) const REGION: &str = "MSG_REGION";
pub(crate) const TRACE_ON: &str = "TRACE_ON";

pub(crate) const DELAY_LEVEL: &str = "DELAY";
pub(crate) const TIMER_DELAY_SECONDS: &str = "TIMER_DELAY_SEC";
pub(crate) const TIMER_DELAY_MILLIS: &str = "TIMER_DELAY_MS";
pub(crate) const TIMER_DELIVER_AT: &str = "TIMER_DELIVER_MS";
/// When a timer was due. A message that has it is not timed again.
pub(crate) const TIMER_DUE: &str = "TIMER_OUT_MS";
/// The topic and queue that a delayed message or a half message will be delivered to.
pub(crate) const REAL_TOPIC: &str = "REAL_TOPIC";
pub(crate) const REAL_QUEUE: &str = "REAL_QID";

/// The topic that a retried message was first sent to.
pub(crate) const RETRY_TOPIC: &str = "RETRY_TOPIC";
/// The offset id that a retried message first had.
pub(crate) const ORIGIN_MESSAGE_ID: &str = "ORIGIN_MESSAGE_ID";
/// A popped message's receipt.
pub(crate) const POP_RECEIPT: &str = "POP_CK";
/// When a message that came back unacknowledged was first popped.
pub(crate) const FIRST_POP_TIME: &str = "1ST_POP_TIME";

/// The client that waits for a reply message, and when the broker passed the reply on.
pub(crate) const REPLY_TO_CLIENT: &str = "REPLY_TO_CLIENT";
pub(crate) const PUSH_REPLY_TIME: &str = "PUSH_REPLY_TIME";

pub(crate) const TRANSACTIONAL: &str = "TRAN_MSG";
pub(crate) const TRANSACTION_ID: &str = "__transactionId__";
pub(crate) const PRODUCER_GROUP: &str = "PGROUP";
pub(crate) const CHECK_IMMUNITY_SECONDS: &str = "CHECK_IMMUNITY_TIME_IN_SECONDS";
pub(crate) const CHECK_TIMES: &str = "TRANSACTION_CHECK_TIMES";

/// These three ask for features that graymq does not have.
pub(crate) const PRIORITY: &str = "_SYS_MSG_PRIORITY_";
pub(crate) const LITE_TOPIC: &str = "__LITE_TOPIC";
pub(crate) const LIGHT_QUEUES: &str = "INNER_MULTI_DISPATCH";

/// The id of the timed message that this one cancels.
pub(crate) const TIMER_CANCELS: &str = "TIMER_DEL_UNIQKEY";

/// What Apache's broker adds to every message, with the values that it has by default.
pub(crate) const STORED_BY_APACHE: [(&str, &str); 2] =
    [(REGION, "DefaultRegion"), (TRACE_ON, "true")];
