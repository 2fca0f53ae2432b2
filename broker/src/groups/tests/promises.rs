//! What lanes promise, each as a check of the journal.

use std::collections::{BTreeMap, BTreeSet};

use super::broker::GRACE;
use super::journal::{Fact, Place, Second};
use super::log::{Message, MessageId};
use super::world::COMMON_TAG;
use crate::model::{Lane, QueueOffset};

type Facts = [(Second, Fact)];
type Verdict = Result<(), String>;

pub fn check(facts: &Facts) -> Verdict {
    lanes_get_only_their_messages(facts)?;
    offsets_stay_in_their_lane(facts)?;
    a_split_repeats_nothing(facts)?;
    a_merge_repeats_only_the_uncommitted(facts)?;
    a_claim_lapses_only_when_normal_can_take_over(facts)?;
    orderly_consumers_see_each_mark_in_order(facts)?;
    canaries_do_not_pause_normal(facts)?;
    other_groups_see_each_message_once(facts)?;
    match missing(facts)[..] {
        [] => Ok(()),
        ref ids => Err(format!("messages {ids:?} are lost, or their lane has stalled")),
    }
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
    fn must_arrive(&self) -> bool {
        self.message.tag == COMMON_TAG && !self.gone && !self.passed_over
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

/// The messages that must arrive and have not.
pub fn missing(facts: &Facts) -> Vec<MessageId> {
    let mut waiting = stored(facts);
    let mut before_replay = false;
    for (_, fact) in facts.iter().rev() {
        match fact {
            Fact::Replay => before_replay = true,
            Fact::Consumed { id, .. } => {
                // A replay does not reset the retry topic.
                let is_replayed = |stored: &Stored<'_>| !stored.place.queue.topic.is_retry();
                if !(before_replay && waiting.get(id).is_some_and(is_replayed)) {
                    waiting.remove(id);
                }
            }
            _ => {}
        }
    }
    waiting.into_iter().filter(|(_, stored)| stored.must_arrive()).map(|(id, _)| id).collect()
}

/// A lane gets only its marks. What arrives while it has a member reaches normal only as a copy, as
/// a retry, or in the replay after a reset.
fn lanes_get_only_their_messages(facts: &Facts) -> Verdict {
    let mut claimed = BTreeMap::new();
    for (_, fact) in facts {
        match fact {
            Fact::Accepted { place, message, claimed: true, .. } if !message.mark.is_normal() => {
                claimed.insert(message.id, place);
            }
            Fact::Reset { place, .. } => claimed.retain(|_, stored_in| *stored_in != place),
            Fact::Served { client, lane, messages, .. } => {
                let is_foreign = |message: &&Message| match lane.is_normal() {
                    true => {
                        !message.is_copy && !message.is_retry && claimed.contains_key(&message.id)
                    }
                    false => message.is_copy || message.mark != *lane,
                };
                if let Some(message) = messages.iter().find(is_foreign) {
                    return Err(format!("{client} in lane {lane} was served {message:?}"));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// A lane change is like a crash: the client keeps no offset. An offset that it kept could make its
/// new lane skip or repeat messages.
fn offsets_stay_in_their_lane(facts: &Facts) -> Verdict {
    facts.iter().try_for_each(|(second, fact)| match fact {
        Fact::Served { client, place, lane, offset_of, .. }
        | Fact::Committed { client, place, lane, offset_of, .. }
            if lane != offset_of =>
        {
            Err(format!("at {second} s, {client} used {offset_of}'s offset on {place} in {lane}"))
        }
        _ => Ok(()),
    })
}

/// No message is served both to its lane and, as itself, to normal. A reset may do that, and so may
/// a broker's restart, which forgets how far normal had been sent.
fn a_split_repeats_nothing(facts: &Facts) -> Verdict {
    let mut served: BTreeMap<MessageId, (&Place, &Lane)> = BTreeMap::new();
    let mut replaying = BTreeSet::new();
    for (_, fact) in facts {
        match fact {
            Fact::Reset { place, .. } => drop(replaying.insert(place)),
            Fact::Killed { broker } => {
                served.retain(|_, (place, lane)| place.broker != *broker || !lane.is_normal());
            }
            Fact::Served { place, lane, messages, .. } if !replaying.contains(place) => {
                let is_itself = |message: &&Message| !message.is_copy && !message.is_retry;
                for Message { id, .. } in messages.iter().filter(is_itself) {
                    match served.insert(*id, (place, lane)) {
                        Some((_, first)) if first != lane => {
                            return Err(format!("m{id} was served to {first} and then to {lane}"));
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn a_merge_repeats_only_the_uncommitted(facts: &Facts) -> Verdict {
    facts.iter().try_for_each(|(_, fact)| match fact {
        Fact::Copied { id, offset, committed, .. } if offset < committed => {
            Err(format!("m{id} at {offset} was copied, though its lane had committed {committed}"))
        }
        _ => Ok(()),
    })
}

/// Otherwise a restarting canary's messages would go to old code, or be dropped by its filter.
fn a_claim_lapses_only_when_normal_can_take_over(facts: &Facts) -> Verdict {
    facts.iter().try_for_each(|(second, fact)| {
        let Fact::Lapsed { lane, unattended, filter, normal_filters, .. } = fact else {
            return Ok(());
        };
        let differs = |filter| normal_filters.iter().any(|normal| normal != filter);
        if *unattended < GRACE || normal_filters.is_empty() || filter.as_ref().is_some_and(differs)
        {
            return Err(format!("at {second} s, {lane}'s claim ended too soon: {fact:?}"));
        }
        Ok(())
    })
}

/// This holds for a group whose members are all orderly, on a queue that has not been reset.
fn orderly_consumers_see_each_mark_in_order(facts: &Facts) -> Verdict {
    let mut unseen = stored(facts);
    let mut newest = BTreeMap::new();
    for (_, fact) in facts {
        match fact {
            Fact::Joined(profile) if !profile.orderly => break,
            Fact::Reset { place, .. } => unseen.retain(|_, stored| stored.place != place),
            Fact::Consumed { id, .. } => {
                let Some(stored) = unseen.remove(id).filter(Stored::must_arrive) else { continue };
                let earlier = newest.insert((stored.place, &stored.message.mark), id);
                if let Some(later) = earlier.filter(|earlier| *earlier > id) {
                    return Err(format!("m{later} overtook m{id} in {}", stored.place));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Only a host that has had a canary or a flagged client on it is ever made to wait.
fn canaries_do_not_pause_normal(facts: &Facts) -> Verdict {
    let mut hosts = BTreeMap::new();
    let mut involved = BTreeSet::new();
    for (_, fact) in facts {
        match fact {
            Fact::Joined(profile) => {
                hosts.insert(&profile.id, profile.address.ip());
                if !profile.port.is_normal() || profile.gray_flag.is_some() {
                    involved.insert(profile.address.ip());
                }
            }
            Fact::Flagged(client) => involved.extend(hosts.get(client).copied()),
            Fact::Paused(client) if hosts.get(client).is_some_and(|ip| !involved.contains(ip)) => {
                return Err(format!("{client} was made to wait, though it has always been normal"));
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
