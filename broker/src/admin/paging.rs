//! Pages through a topic's messages on several brokers, as if they were on one.

use std::collections::{BTreeMap, VecDeque};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::message_json::{Cursor, Message, Messages};
use super::{Error, Kind, Result};
use crate::core::OffsetId;
use crate::model::{LogPosition, excerpt};

/// Broker names in a cursor are escaped, so that it can be split, and pasted into a shell.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

fn not_a_cursor(text: &str) -> Error {
    Error::new(
        Kind::Invalid,
        format_args!("{} is not where a page of this server ended", excerpt(text)),
    )
}

pub(super) fn position(from: &str) -> Result<LogPosition> {
    from.parse().map(LogPosition).map_err(|_| not_a_cursor(from))
}

/// The `from` of each broker that has more.
pub(super) fn positions(from: &str) -> Result<BTreeMap<String, String>> {
    let parse_part = |part: &str| {
        let (broker, position) = part.rsplit_once(':')?;
        Some((percent_decode_str(broker).decode_utf8().ok()?.into(), position.into()))
    };
    from.split(',').map(|text| parse_part(text).ok_or_else(|| not_a_cursor(from))).collect()
}

fn cursor_at(message: &Message) -> Option<Cursor> {
    let id: OffsetId = message.offset_id.parse().ok()?;
    Some(Cursor::Broker(LogPosition(id.log_position)))
}

/// Cuts one broker's page so that its JSON has at most `bytes`. The first message is always kept.
pub(super) fn shorten(mut page: Messages, bytes: usize) -> Messages {
    let mut sum = 0;
    let fitting = page.messages.iter().take_while(|message| {
        sum += serde_json::to_vec(message).map_or(0, |json| json.len());
        sum <= bytes
    });
    let kept = fitting.count().max(1);
    page.next = page.messages.get(kept).and_then(cursor_at).or(page.next);
    page.messages.truncate(kept);
    page
}

/// The part of one broker's page that has not been taken yet.
struct Remainder {
    broker: String,
    messages: VecDeque<Message>,
    next_page: Option<Cursor>,
}

impl Remainder {
    /// Whether the broker's next message is on a page that has not been fetched.
    fn needs_next_page(&self) -> bool {
        self.messages.is_empty() && self.next_page.is_some()
    }

    /// This broker's part of a cluster's cursor, if it has more messages.
    fn into_cursor(self) -> Option<String> {
        let from = self.messages.front().and_then(cursor_at).or(self.next_page)?;
        Some(format!("{}:{from}", utf8_percent_encode(&self.broker, ESCAPED)))
    }
}

/// Merges the brokers' pages by store time, into one page of at most `limit` messages.
pub(super) fn interleave(
    pages: Vec<(String, Messages)>,
    limit: usize,
    newest_first: bool,
) -> Messages {
    let mut remainders = Vec::new();
    for (broker, page) in pages {
        remainders.push(Remainder { broker, messages: page.messages.into(), next_page: page.next });
    }
    let sort_key =
        |message: &Message| if newest_first { -message.store_time } else { message.store_time };
    let mut messages = Vec::new();
    // The page ends when a broker's next message is unknown, because that one might come first.
    while messages.len() < limit && !remainders.iter().any(Remainder::needs_next_page) {
        let with_messages = remainders.iter_mut().filter(|rest| !rest.messages.is_empty());
        let Some(first) = with_messages.min_by_key(|rest| sort_key(&rest.messages[0])) else {
            break;
        };
        if let Some(message) = first.messages.pop_front() {
            messages.push(Message { broker: Some(first.broker.clone()), ..message });
        }
    }
    let cursors: Vec<_> = remainders.into_iter().filter_map(Remainder::into_cursor).collect();
    let next = (!cursors.is_empty()).then(|| Cursor::Cluster(cursors.join(",")));
    Messages { messages, next }
}
