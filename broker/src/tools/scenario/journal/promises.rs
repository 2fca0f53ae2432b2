//! What every scenario checks unasked: that nothing reaches the wrong lane, and nothing is lost.

use std::collections::{BTreeMap, BTreeSet};

use super::{Journal, MessageId, Whereabouts, offset_of};
use crate::core::{Broker, Explanation, Served};
use crate::error::Error;
use crate::filter::Filter;
use crate::group::Member;
use crate::model::{GroupName, Lane, TopicName};

/// Which messages a search for losses takes as gone.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::tools::scenario) enum Foresight {
    /// Those that an offset has passed.
    Passed,
    /// Also those that their lane's filter is going to skip. A skip wakes no held pull, so the
    /// offset follows only many seconds later.
    Doomed,
}

#[derive(Default)]
pub(in crate::tools::scenario) struct Promises {
    /// Each lane that has subscribed to a topic without a break, and the first message since.
    present: BTreeMap<(GroupName, Lane, TopicName), MessageId>,
    /// What each lane last subscribed to, which outlasts its members.
    last_filters: BTreeMap<(GroupName, Lane, TopicName), Filter>,
    /// What has been served during the present step, and to which lane.
    served: Vec<(GroupName, Lane, MessageId)>,
    /// The messages that a group has passed without consuming them, whether lost or not.
    passed: BTreeSet<(GroupName, MessageId)>,
    /// Those that a member of the lane that passed them subscribed to, or that an ended lane was owed.
    pub lost: BTreeMap<MessageId, GroupName>,
}

fn members(broker: &Broker, group: &GroupName) -> Vec<Member> {
    broker.membership(group.as_str()).members.into_iter().map(|(_, member)| member).collect()
}

impl Promises {
    pub fn note_served(
        &mut self,
        journal: &mut Journal,
        Served { group, lane, positions, .. }: &Served,
    ) {
        let messages = positions.iter().filter_map(|&position| journal.catalogue.at(position));
        self.served.extend(messages.map(|(message, _)| (group.clone(), lane.clone(), message)));
    }

    /// The messages of the step that has just ended that were served to the wrong lane. A lane
    /// may get only its own, and normal none of those of a lane that has been there all along.
    pub fn strays<'a>(
        &mut self,
        broker: &Broker,
        journal: &Journal,
        groups: impl Iterator<Item = &'a GroupName>,
    ) -> Vec<(MessageId, GroupName, Lane)> {
        let mut present = BTreeMap::new();
        for group in groups {
            for Member { lane, consumer, .. } in
                members(broker, group).into_iter().filter(|member| !member.lane.is_normal())
            {
                for (topic, subscription) in consumer.subscriptions {
                    let subscriber = (group.clone(), lane.clone(), topic);
                    self.last_filters.insert(subscriber.clone(), subscription.filter);
                    let since = self
                        .present
                        .get(&subscriber)
                        .copied()
                        .unwrap_or(journal.catalogue.next_id());
                    present.insert(subscriber, since);
                }
            }
        }
        self.present = present;
        let is_stray = |(group, lane, id): &(GroupName, Lane, MessageId)| {
            let message = &journal.catalogue[*id];
            let claimed = || {
                self.present
                    .get(&(group.clone(), message.mark.clone(), message.topic.clone()))
                    .is_some_and(|since| since <= id)
            };
            *lane != message.mark && (!lane.is_normal() || claimed())
        };
        std::mem::take(&mut self.served)
            .into_iter()
            .filter(is_stray)
            .map(|(group, lane, message)| (message, group, lane))
            .collect()
    }

    /// Adds to [`Promises::lost`] what `group` has lost since the last call.
    pub fn look_for_losses(
        &mut self,
        broker: &Broker,
        journal: &mut Journal,
        group: &GroupName,
        foresight: Foresight,
    ) -> Result<(), Error> {
        let (status, members) = (broker.status(group)?, members(broker, group));
        journal.catalogue.catch_up()?;
        let consumed: BTreeSet<_> = journal
            .receipts
            .iter()
            .filter(|receipt| receipt.group == *group)
            .map(|receipt| receipt.message)
            .collect();
        let open = |id: &MessageId| {
            !status.broadcasting && !consumed.contains(id) && !journal.is_in_hand(group, *id)
        };
        for id in journal.catalogue.ids().filter(open) {
            let (message, Whereabouts::Queued(place)) =
                (&journal.catalogue[id], journal.catalogue.whereabouts(group, id))
            else {
                continue;
            };
            // Offsets settle most cases, and cost far less than an explanation.
            let in_lane =
                offset_of(&status, &message.mark, &place.queue).filter(|_| !place.is_copy);
            let offset = in_lane.or_else(|| offset_of(&status, &Lane::NORMAL, &place.queue));
            let is_passed = offset.is_some_and(|offset| offset > place.offset);
            let subject = (group.clone(), id);
            if !(is_passed || foresight == Foresight::Doomed) || self.passed.contains(&subject) {
                continue;
            }
            let wants = |lane: &Lane| {
                let subscriptions = members
                    .iter()
                    .filter(|member| member.lane == *lane)
                    .filter_map(|member| member.consumer.subscriptions.get(&message.topic));
                subscriptions
                    .map(|wanted| &wanted.filter)
                    .any(|filter| filter.matches(&message.properties))
            };
            let ended_lane = self.last_filters.get(&(
                group.clone(),
                message.mark.clone(),
                message.topic.clone(),
            ));
            let was_owed = place.is_copy
                && ended_lane.is_some_and(|filter| filter.matches(&message.properties));
            if !(was_owed || wants(&message.mark) || wants(&Lane::NORMAL)) {
                self.passed.extend(is_passed.then_some(subject));
                continue;
            }
            let Some(Explanation { delivery, .. }) =
                broker.explain(group, "", Some(place.position))?.pop()
            else {
                continue;
            };
            let is_unwanted = delivery.passes_filter == Some(false)
                || was_owed && delivery.filter.is_none() && !members.is_empty();
            if delivery.committed || foresight == Foresight::Doomed && is_unwanted {
                self.passed.insert(subject);
                if was_owed || delivery.lane.as_ref().is_some_and(wants) {
                    self.lost.insert(id, group.clone());
                }
            }
        }
        Ok(())
    }
}
