//! Pulling messages from one queue.

use super::header;

header! {
    /// A pull: code 11, or 361 from Java 5's lite pull consumer.
    struct PullRequest<'a> for PULL_MESSAGE {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        queue_offset: i64 = "queueOffset",
        max_msg_nums: i32 = "maxMsgNums",
        /// The bits named by this type's constants.
        sys_flag: i32 = "sysFlag",
        commit_offset: i64 = "commitOffset" or 0,
        suspend_timeout_millis: i64 = "suspendTimeoutMillis" or 0,
        subscription: Option<&'a str> = "subscription",
        /// Go's push consumer always says 0.
        sub_version: i64 = "subVersion" or 0,
        /// `TAG` or `SQL92`. Go's push consumer says `TAG` for both; its heartbeat has the truth.
        expression_type: Option<&'a str> = "expressionType",
        max_msg_bytes: Option<i32> = "maxMsgBytes",
    }

    /// The reply to a pull, which codes 0, 19, 20 and 21 all need. The body is [`records`](super::records).
    struct PullReply {
        next_begin_offset: i64 = "nextBeginOffset",
        min_offset: i64 = "minOffset",
        /// One past the last message.
        max_offset: i64 = "maxOffset",
        suggest_which_broker_id: i64 = "suggestWhichBrokerId" or 0,
    }
}

impl PullRequest<'_> {
    /// Store `commit_offset` as the group's progress.
    pub const COMMIT: i32 = 1;
    /// The pull may be held until a message comes.
    pub const SUSPEND: i32 = 2;
    /// Filter by `subscription` rather than by what the heartbeat said.
    pub const SUBSCRIPTION: i32 = 4;
    /// Filter by a Java class.
    pub const CLASS_FILTER: i32 = 8;

    /// Whether `sys_flag` has one of the bits above.
    pub fn has(&self, bit: i32) -> bool {
        self.sys_flag & bit != 0
    }
}
