//! The properties of a sent message that the broker acts on, found in one pass.

use graymq_commitlog::properties;

use crate::error::Error;
use crate::model::{excerpt, property};

/// The properties that are the broker's to write. A sender's own values, which it usually has
/// from forwarding a message that it received, are dropped.
pub(super) const BROKERS_OWN: [&str; 6] = [
    property::CLUSTER,
    property::REGION,
    property::TRACE_ON,
    property::POP_RECEIPT,
    property::LANE,
    property::MARKED_BY,
];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Notes<'a> {
    pub unique_key: Option<&'a str>,
    /// The value of the first marking property that the message has.
    pub gray_flag: Option<&'a str>,
    pub transactional: bool,
    pub has_timer: bool,
    pub has_brokers_own: bool,
    pub delay_level: Option<&'a str>,
}

impl<'a> Notes<'a> {
    pub fn of(text: &'a str, marking_properties: &[String]) -> Notes<'a> {
        let mut notes = Notes::default();
        let mut best_rank = usize::MAX;
        for (name, value) in properties::pairs(text) {
            match name {
                property::UNIQUE_KEY => {
                    notes.unique_key = Some(value).filter(|key| !key.is_empty())
                }
                property::DELAY_LEVEL => notes.delay_level = Some(value),
                property::TRANSACTIONAL => notes.transactional = value.eq_ignore_ascii_case("true"),
                property::TIMER_DELAY_SECONDS
                | property::TIMER_DELAY_MILLIS
                | property::TIMER_DELIVER_AT => notes.has_timer = true,
                _ => notes.has_brokers_own |= BROKERS_OWN.contains(&name),
            }
            if let Some(rank) =
                marking_properties.iter().take(best_rank).position(|marking| marking == name)
            {
                (best_rank, notes.gray_flag) = (rank, Some(value));
            }
        }
        notes
    }

    /// The delay level, from 1, if the message asks for one.
    pub fn delay_level(&self) -> Result<Option<u32>, Error> {
        let Some(text) = self.delay_level.filter(|text| !text.is_empty()) else { return Ok(None) };
        match text.parse::<i32>() {
            Ok(level) => Ok(u32::try_from(level).ok().filter(|&level| level > 0)),
            Err(_) => Err(Error::IllegalMessage(format!(
                "the delay level must be a number, not {}",
                excerpt(text)
            ))),
        }
    }

    /// Whether the message is to be held back in any way.
    pub fn is_parked(&self) -> Result<bool, Error> {
        Ok(self.delay_level()?.is_some() || self.has_timer || self.transactional)
    }
}
