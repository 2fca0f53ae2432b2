//! Sends that are encoded once. Each use copies the frame and overwrites a few digits of fixed width.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use graymq_commitlog::properties;
use graymq_remoting::messages::SendRequest;
use graymq_remoting::{Request, frame};

use super::connection::envelope;
use super::target::{GRAY_FLAG, GRAY_LANE, Target};
use crate::tools::bench::message::{random_bytes, usual_properties, write_digits};

/// Room for a [`BodyHeader`].
pub(crate) const MIN_BODY_BYTES: usize = 9;
/// JSON allows no leading zeros, so every opaque starts with this 1.
pub(super) const FIRST_OPAQUE: i32 = 1_000_000_000;
const BORN_PLACEHOLDER: i64 = 9_999_999_999_999;
const NUMBER_PLACEHOLDER: &str = "################";

/// What a body tells the consumer, in its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BodyHeader {
    /// When the message was due, counted from the run's epoch.
    pub due: Duration,
    pub marked: bool,
}

impl BodyHeader {
    pub fn read(body: &[u8]) -> Option<BodyHeader> {
        let [nanos @ .., marked] = *body.first_chunk::<MIN_BODY_BYTES>()?;
        Some(BodyHeader {
            due: Duration::from_nanos(u64::from_le_bytes(nanos)),
            marked: marked != 0,
        })
    }
}

/// A frame up to its body.
struct FramePrefix {
    bytes: Vec<u8>,
    opaque: Range<usize>,
    born: Range<usize>,
    number: Range<usize>,
}

pub(super) struct Templates {
    /// For each queue, the plain send and the marked one.
    prefixes: Vec<[FramePrefix; 2]>,
    body: Vec<u8>,
}

impl Templates {
    pub fn new(target: &Target, body_bytes: usize) -> Result<Templates> {
        let body = random_bytes(body_bytes);
        let plain = usual_properties(&format!("{:016X}{NUMBER_PLACEHOLDER}", fastrand::u64(..)));
        let mut marked = plain.clone();
        properties::push(&mut marked, GRAY_FLAG, GRAY_LANE);
        let prefixes = target.queues().map(|(topic, queue_id)| {
            let send = SendRequest {
                producer_group: &target.group,
                topic,
                queue_id,
                born_timestamp: BORN_PLACEHOLDER,
                broker_name: Some(&target.broker_name),
                ..SendRequest::default()
            };
            let prefix =
                |properties| FramePrefix::new(SendRequest { properties, ..send }, body_bytes);
            Ok([prefix(&plain)?, prefix(&marked)?])
        });
        Ok(Templates { prefixes: prefixes.collect::<Result<_>>()?, body })
    }

    /// Whether a message is among the marked ones, which are spread evenly over time and queues.
    pub fn is_marked(&self, number: u64, percent: u64) -> bool {
        let queues = self.prefixes.len() as u64;
        percent > 0 && (number / queues + number % queues) * percent % 100 < percent
    }

    /// Appends the send of a message. Messages take the queues in turn.
    pub fn write(
        &self,
        out: &mut Vec<u8>,
        number: u64,
        slot: usize,
        born_millis: u64,
        header: BodyHeader,
    ) {
        let prefix =
            &self.prefixes[number as usize % self.prefixes.len()][usize::from(header.marked)];
        let start = out.len();
        out.extend_from_slice(&prefix.bytes);
        let frame = &mut out[start..];
        write_digits::<10>(&mut frame[prefix.opaque.clone()], FIRST_OPAQUE as u64 + slot as u64);
        write_digits::<10>(&mut frame[prefix.born.clone()], born_millis);
        write_digits::<16>(&mut frame[prefix.number.clone()], number);
        out.extend_from_slice(&(header.due.as_nanos() as u64).to_le_bytes());
        out.push(header.marked.into());
        out.extend_from_slice(&self.body[MIN_BODY_BYTES..]);
    }
}

impl FramePrefix {
    fn new(send: SendRequest<'_>, body_bytes: usize) -> Result<FramePrefix> {
        let mut bytes = Vec::new();
        frame::encode(&mut bytes, &envelope(FIRST_OPAQUE), &Request::of(send))?;
        // The length that a frame starts with does not count its own four bytes.
        let length = u32::try_from(bytes.len() - 4 + body_bytes)?;
        bytes[..4].copy_from_slice(&length.to_be_bytes());
        let find = |text: &str| {
            let at = bytes.windows(text.len()).position(|window| window == text.as_bytes());
            at.map(|at| at..at + text.len()).context("a send lacks one of its placeholders")
        };
        Ok(FramePrefix {
            opaque: find(&FIRST_OPAQUE.to_string())?,
            born: find(&BORN_PLACEHOLDER.to_string())?,
            number: find(NUMBER_PLACEHOLDER)?,
            bytes,
        })
    }
}
