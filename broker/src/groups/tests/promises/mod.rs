//! The promises, each as a check of the journal. Those here hold for lanes and for releases.

pub mod lanes;
pub mod releases;

use std::collections::BTreeMap;

use super::journal::{Fact, Place, Second};
use super::log::{Message, MessageId};
use super::world::COMMON_TAG;
use crate::model::QueueOffset;

type Facts = [(Second, Fact)];
type Verdict = Result<(), String>;

pub fn check(facts: &Facts) -> Verdict {
    if facts.iter().any(|(_, fact)| matches!(fact, Fact::ReleaseStarted { .. })) {
        releases::check(facts)?;
    } else {
        lanes::check(facts)?;
    }
    a_merge_repeats_only_the_uncommitted(facts)?;
    a_gateway_can_be_removed_at_any_moment(facts)?;
    other_groups_see_each_message_once(facts)
}

fn none_is_missing(ids: Vec<MessageId>) -> Verdict {
    if ids.is_empty() {
        return Ok(());
    }
    Err(format!("messages {ids:?} are lost, or their lane has stalled"))
}

struct Stored<'a> {
    place: &'a Place,
    offset: QueueOffset,
    message: &'a Message,
    /// Retention or a power cut has taken it.
    gone: bool,
    /// A reset has moved the offsets past it.
    passed_over: bool,
}

impl Stored<'_> {
    fn is_readable(&self) -> bool {
        !self.gone && !self.passed_over
    }
}

/// Every message that was accepted, and what has become of it.
fn stored(facts: &Facts) -> BTreeMap<MessageId, Stored<'_>> {
    let mut all = BTreeMap::new();
    for (_, fact) in facts {
        match fact {
            Fact::Accepted { place, offset, message, .. } => {
                let new =
                    Stored { place, offset: *offset, message, gone: false, passed_over: false };
                all.insert(message.id, new);
            }
            Fact::Reset { place, offset } => all.values_mut().for_each(|stored| {
                stored.passed_over |= stored.place == place && stored.offset < *offset;
            }),
            Fact::Expired { place, below } => all.values_mut().for_each(|stored| {
                stored.gone |= stored.place == place && stored.offset < *below;
            }),
            Fact::LostInPowerCut(ids) => {
                all.iter_mut().for_each(|(id, stored)| stored.gone |= ids.contains(id));
            }
            _ => {}
        }
    }
    all
}

fn a_merge_repeats_only_the_uncommitted(facts: &Facts) -> Verdict {
    facts.iter().try_for_each(|(_, fact)| match fact {
        Fact::Copied { id, offset, committed, .. } if offset < committed => {
            Err(format!("m{id} at {offset} was copied, though its lane had committed {committed}"))
        }
        _ => Ok(()),
    })
}

/// Consumers that start on Apache's address begin at its offset. So nothing below it may be owed.
fn a_gateway_can_be_removed_at_any_moment(facts: &Facts) -> Verdict {
    let (mut all, mut owed) = (stored(facts), BTreeMap::new());
    all.retain(|_, stored| stored.message.tag == COMMON_TAG && stored.is_readable());
    for (second, fact) in facts {
        match fact {
            Fact::Accepted { message, .. } => owed.extend(all.remove_entry(&message.id)),
            Fact::Consumed { id, .. } | Fact::SentBack(id) | Fact::DeadLetter(id) => {
                _ = owed.remove(id)
            }
            Fact::UpstreamOffset { place, offset } => {
                if let Some((id, _)) =
                    owed.iter().find(|(_, it)| it.place == place && it.offset < *offset)
                {
                    return Err(format!("at {second} s, Apache's offset on {place} passed m{id}"));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn other_groups_see_each_message_once(facts: &Facts) -> Verdict {
    let Some(read) =
        facts.iter().rposition(|(_, fact)| !matches!(fact, Fact::OtherGroupRead { .. }))
    else {
        return Ok(());
    };
    let all = stored(facts);
    facts[read..].iter().try_for_each(|(_, fact)| {
        let Fact::OtherGroupRead { place, messages } = fact else { return Ok(()) };
        let expected = all.values().filter(|stored| stored.place == place && !stored.gone);
        if expected.map(|stored| stored.message.id).eq(messages.iter().map(|message| message.id)) {
            Ok(())
        } else {
            Err(format!("another group did not get the messages of {place} once and in order"))
        }
    })
}
