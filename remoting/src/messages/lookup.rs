//! Finding messages by key or by position. Both replies have [`records`](super::records) as their body.

use super::header;

header! {
    /// Finds messages by one of their `KEYS` or by their `UNIQ_KEY`, within a range of store times.
    struct QueryMessageRequest<'a> for QUERY_MESSAGE {
        topic: &'a str = "topic",
        key: &'a str = "key",
        max_num: i32 = "maxNum" or 0,
        begin_timestamp: i64 = "beginTimestamp",
        end_timestamp: i64 = "endTimestamp",
        /// Whether `key` is a `UNIQ_KEY`.
        unique_key: bool = "_UNIQUE_KEY_QUERY" or false,
        /// From Java 5.5: `K` for keys, `U` for unique keys, `T` for tags.
        index_type: Option<&'a str> = "indexType",
        /// From Java 5.5: where the previous page ended.
        last_key: Option<&'a str> = "lastKey",
    }

    /// The reply to a [`QueryMessageRequest`], which says how far the index has got.
    struct QueryMessageReply {
        index_last_update_timestamp: i64 = "indexLastUpdateTimestamp",
        index_last_update_position: i64 = "indexLastUpdatePhyoffset",
    }

    /// Reads the record that an [`OffsetId`](super::OffsetId) names.
    struct ViewMessageRequest<'a> for VIEW_MESSAGE_BY_ID {
        topic: Option<&'a str> = "topic",
        log_position: i64 = "offset",
    }
}
