//! What releases promise.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Facts, Verdict, none_is_missing, stored};
use crate::groups::tests::client::Profile;
use crate::groups::tests::journal::Fact;
use crate::groups::tests::log::{Message, MessageId};
use crate::groups::tests::world::{COMMON_TAG, ORDERS};
use crate::model::ClientId;

pub fn check(facts: &Facts) -> Verdict {
    a_change_of_weight_repeats_nothing(facts)?;
    an_aborted_canary_is_served_nothing(facts)?;
    the_canary_makes_no_dead_letter_of_stables_messages(facts)?;
    orderly_consumers_see_each_key_in_order(facts)?;
    none_is_missing(missing(facts))
}

fn has_tag(tags: &str, message: &Message) -> bool {
    tags.split(" || ").any(|tag| tag == message.tag)
}

fn profiles(facts: &Facts) -> BTreeMap<&ClientId, &Rc<Profile>> {
    let joined = facts.iter().filter_map(|(_, fact)| match fact {
        Fact::Joined(profile) => Some((&profile.id, profile)),
        _ => None,
    });
    joined.collect()
}

/// The messages that must arrive and have not. A client drops what it does not subscribe to.
pub fn missing(facts: &Facts) -> Vec<MessageId> {
    let (all, profiles) = (stored(facts), profiles(facts));
    let mut releases = facts.iter().filter_map(|(_, fact)| match fact {
        Fact::ReleaseStarted { stable, canary } => Some((*stable, *canary)),
        _ => None,
    });
    let (stable, last_canary) = releases.next_back().expect("a release has started");
    let (mut for_stable, mut only_for_canary) = (BTreeSet::new(), BTreeSet::new());
    let (mut canary, mut is_finished, mut old_build_is_back) = (None, false, false);
    for (_, fact) in facts {
        match fact {
            Fact::ReleaseStarted { canary: tags, .. } => canary = Some(*tags),
            Fact::ReleaseAborted => {
                canary = None;
                only_for_canary.clear();
            }
            Fact::ReleaseFinished => is_finished = true,
            Fact::PausesEnded => old_build_is_back = true,
            Fact::Accepted { message, .. } if has_tag(stable, message) => {
                for_stable.insert(message.id);
            }
            Fact::Accepted { message, canary_claimed: true, .. }
                if canary.is_some_and(|tags| has_tag(tags, message)) =>
            {
                only_for_canary.insert(message.id);
            }
            Fact::DeadLetter(id) => _ = only_for_canary.remove(id),
            Fact::Consumed { client, id } => {
                let filter = &profiles[client].subscriptions[ORDERS].filter;
                if filter.matches(&all[id].message.properties()) {
                    for_stable.remove(id);
                    only_for_canary.remove(id);
                }
            }
            _ => {}
        }
    }
    for_stable.retain(|id| !is_finished || has_tag(last_canary, all[id].message));
    only_for_canary.retain(|_| !old_build_is_back);
    (&for_stable | &only_for_canary).into_iter().filter(|id| all[id].is_readable()).collect()
}

/// While a release is open, no unmarked message is served as itself to both sides.
fn a_change_of_weight_repeats_nothing(facts: &Facts) -> Verdict {
    let profiles = profiles(facts);
    let mut sides: Option<BTreeMap<MessageId, bool>> = None;
    for (_, fact) in facts {
        match (fact, &mut sides) {
            (Fact::ReleaseStarted { .. }, _) => sides = Some(BTreeMap::new()),
            (Fact::ReleaseAborted | Fact::ReleaseFinished, _) => sides = None,
            (Fact::Served { client, messages, .. }, Some(sides)) => {
                let is_canary = profiles[client].is_canary;
                let is_plain = |it: &&Message| !it.is_copy && !it.is_retry && it.mark.is_normal();
                for Message { id, .. } in messages.iter().filter(is_plain) {
                    if sides.insert(*id, is_canary) == Some(!is_canary) {
                        return Err(format!("m{id} was served to both sides"));
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// It gets no message that a broker has stored after it was told of the abort.
fn an_aborted_canary_is_served_nothing(facts: &Facts) -> Verdict {
    let profiles = profiles(facts);
    let (mut told, mut later) = (BTreeSet::new(), BTreeSet::new());
    for (_, fact) in facts {
        match fact {
            Fact::ToldOfAbort { broker } => _ = told.insert(*broker),
            Fact::ReleaseStarted { .. } => (told, later) = Default::default(),
            Fact::Accepted { place, message, .. } if told.contains(&place.broker) => {
                later.insert(message.id);
            }
            Fact::Served { client, messages, .. } if profiles[client].is_canary => {
                if let Some(message) = messages.iter().find(|it| later.contains(&it.id)) {
                    return Err(format!("{client} was served m{} after the abort", message.id));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn the_canary_makes_no_dead_letter_of_stables_messages(facts: &Facts) -> Verdict {
    let (all, mut stable_tags) = (stored(facts), "");
    facts.iter().try_for_each(|(_, fact)| {
        match fact {
            Fact::ReleaseStarted { stable, .. } => stable_tags = stable,
            Fact::DeadLetter(id) if has_tag(stable_tags, all[id].message) => {
                return Err(format!("m{id} is a dead letter, though stable subscribes to it"));
            }
            _ => {}
        }
        Ok(())
    })
}

/// This holds for the messages that both builds subscribe to, and that share a queue, a mark and a
/// sharding key.
fn orderly_consumers_see_each_key_in_order(facts: &Facts) -> Verdict {
    let mut unseen = stored(facts);
    let mut newest = BTreeMap::new();
    for (_, fact) in facts {
        match fact {
            Fact::Joined(profile) if !profile.orderly => break,
            Fact::Consumed { id, .. } => {
                let Some(stored) = unseen.remove(id) else { continue };
                let Message { mark, tag, .. } = stored.message;
                if *tag != COMMON_TAG || !stored.is_readable() {
                    continue;
                }
                let earlier =
                    newest.insert((stored.place, mark, stored.message.sharding_key()), id);
                if let Some(later) = earlier.filter(|earlier| *earlier > id) {
                    return Err(format!("m{later} overtook m{id} in {}", stored.place));
                }
            }
            _ => {}
        }
    }
    Ok(())
}
