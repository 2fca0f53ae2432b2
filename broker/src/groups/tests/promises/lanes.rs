//! What plain lanes promise.

use std::collections::{BTreeMap, BTreeSet};

use super::{Facts, Stored, Verdict, none_is_missing, stored};
use crate::groups::tests::broker::GRACE;
use crate::groups::tests::journal::{Fact, Place};
use crate::groups::tests::log::{Message, MessageId};
use crate::groups::tests::world::COMMON_TAG;
use crate::model::Lane;

pub fn check(facts: &Facts) -> Verdict {
    lanes_get_only_their_messages(facts)?;
    offsets_stay_in_their_lane(facts)?;
    a_split_repeats_nothing(facts)?;
    a_claim_lapses_only_when_normal_can_take_over(facts)?;
    orderly_consumers_see_each_mark_in_order(facts)?;
    canaries_do_not_pause_normal(facts)?;
    none_is_missing(missing(facts))
}

fn must_arrive(stored: &Stored<'_>) -> bool {
    stored.message.tag == COMMON_TAG && stored.is_readable()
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
    waiting.into_iter().filter(|(_, stored)| must_arrive(stored)).map(|(id, _)| id).collect()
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
                let Some(stored) = unseen.remove(id).filter(must_arrive) else { continue };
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
