//! A group's progress, and the bounds of a queue.

use super::{header, wire_enum};

header! {
    /// Asks for a group's stored offset; the reply is an [`OffsetReply`].
    struct QueryOffsetRequest<'a> for QUERY_CONSUMER_OFFSET {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        /// `false` asks for "not found" rather than 0 when nothing is stored.
        set_zero_if_not_found: Option<bool> = "setZeroIfNotFound",
    }

    /// Stores a group's offset.
    struct CommitOffsetRequest<'a> for UPDATE_CONSUMER_OFFSET {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        /// The next message to read.
        commit_offset: i64 = "commitOffset",
    }

    /// Names a queue, for its end (30), its start (31) or the time of its first message (32).
    struct QueueRequest<'a> {
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
    }

    /// Asks for the offset at a store time; the reply is an [`OffsetReply`].
    struct SearchOffsetRequest<'a> for SEARCH_OFFSET_BY_TIMESTAMP {
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        timestamp: i64 = "timestamp",
        boundary_type: BoundaryType = "boundaryType" or BoundaryType::Lower,
    }

    /// The reply to `QUERY_CONSUMER_OFFSET` (14), `SEARCH_OFFSET_BY_TIMESTAMP` (29),
    /// `GET_MAX_OFFSET` (30) and `GET_MIN_OFFSET`
    /// (31).
    struct OffsetReply {
        offset: i64 = "offset",
    }

    /// The reply to `GET_EARLIEST_MSG_STORETIME` (32).
    struct TimestampReply {
        /// -1 for an empty queue.
        timestamp: i64 = "timestamp",
    }
}

wire_enum! {
    /// Which side of a time a search lands on.
    BoundaryType {
        /// The first message at or after it.
        #[default]
        Lower = "LOWER" / 0,
        /// The last message at or before it.
        Upper = "UPPER" / 1,
    }
}
