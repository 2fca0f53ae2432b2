//! Browsing one topic on several brokers as if it were on one.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use graymq_remoting::messages::OffsetId;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::messages::{Message, Messages};
use super::{Error, Kind, Result};
use crate::model::{LogPosition, excerpt};

/// What is escaped in the names in a cursor, so that it can be split, and pasted into a shell.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// Where a page starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cursor {
    Broker(LogPosition),
    /// `NAME:POSITION` for each broker that has more, with commas between.
    Cluster(String),
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cursor::Broker(position) => position.0.fmt(f),
            Cursor::Cluster(positions) => positions.fmt(f),
        }
    }
}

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
    let part = |part: &str| {
        let (broker, position) = part.rsplit_once(':')?;
        Some((percent_decode_str(broker).decode_utf8().ok()?.into(), position.into()))
    };
    from.split(',').map(|text| part(text).ok_or_else(|| not_a_cursor(from))).collect()
}

fn cursor_at(message: &Message) -> Option<Cursor> {
    let id: OffsetId = message.offset_id.parse().ok()?;
    Some(Cursor::Broker(LogPosition(id.log_position)))
}

/// Ends one broker's page before its JSON passes `bytes`, but not before its first message.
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

/// The first `limit` messages of the brokers' pages, by the time at which they were stored.
pub(super) fn interleave(
    pages: Vec<(String, Messages)>,
    limit: usize,
    newest_first: bool,
) -> Messages {
    let mut pages: Vec<_> = (pages.into_iter())
        .map(|(broker, page)| (broker, VecDeque::from(page.messages), page.next))
        .collect();
    let mut messages = Vec::new();
    // Past the end of a page that has a sequel, the order is unknown.
    while messages.len() < limit
        && pages.iter().all(|(_, left, next)| !left.is_empty() || next.is_none())
    {
        let precedence =
            |message: &Message| if newest_first { -message.store_time } else { message.store_time };
        let first = pages
            .iter_mut()
            .filter(|(_, left, _)| !left.is_empty())
            .min_by_key(|(_, left, _)| precedence(&left[0]));
        let Some((broker, left, _)) = first else { break };
        messages.extend(
            left.pop_front().map(|message| Message { broker: Some(broker.clone()), ..message }),
        );
    }
    let rest = pages.into_iter().filter_map(|(broker, left, next)| {
        let from = left.front().and_then(cursor_at).or(next)?;
        Some(format!("{}:{from}", utf8_percent_encode(&broker, ESCAPED)))
    });
    let next = rest.collect::<Vec<_>>().join(",");
    Messages { messages, next: (!next.is_empty()).then_some(Cursor::Cluster(next)) }
}
