//! What has become of each message of a scenario.
//!
//! It has three sources. The log tells which messages there are and where their copies and
//! retries lie; the broker tells what it serves; and built-in consumers tell what they consume.
//! A program has consumed a message once it has been served it and has committed it, without
//! sending it back.

mod catalogue;
mod promises;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use catalogue::{Catalogue, MessageId, Whereabouts};
pub(super) use promises::{Foresight, Promises};

use super::file::Name;
use crate::core::{Broker, Served};
use crate::error::Error;
use crate::group::GroupStatus;
use crate::model::{ClientId, GroupName, Lane, LogPosition, QueueKey, QueueOffset};

/// A client has consumed a message.
pub(super) struct Receipt {
    pub message: MessageId,
    pub client: ClientId,
    pub group: GroupName,
}

/// A message that a program has been served, and has not been seen to commit.
struct InHand {
    client: ClientId,
    lane: Lane,
    position: LogPosition,
}

pub(super) struct Journal {
    pub catalogue: Catalogue,
    /// In the order of consuming.
    pub receipts: Vec<Receipt>,
    pub repeats: usize,
    /// The consumer that each client is an instance of.
    names: BTreeMap<ClientId, Name>,
    built_in: BTreeSet<ClientId>,
    in_hand: BTreeMap<(GroupName, MessageId), InHand>,
    /// Who has had which attempt at a message: a group, or one member of a broadcasting group.
    handled: BTreeSet<(GroupName, Option<ClientId>, MessageId, i32)>,
}

impl Journal {
    pub fn new(catalogue: Catalogue) -> Journal {
        Journal {
            catalogue,
            receipts: Vec::new(),
            repeats: 0,
            names: BTreeMap::new(),
            built_in: BTreeSet::new(),
            in_hand: BTreeMap::new(),
            handled: BTreeSet::new(),
        }
    }

    pub fn enrol(&mut self, client: &ClientId, name: &Name, built_in: bool) {
        self.names.insert(client.clone(), name.clone());
        self.built_in.extend(built_in.then(|| client.clone()));
    }

    /// How many clients a consumer has had.
    pub fn instances_of(&self, name: &Name) -> usize {
        self.names.values().filter(|known| *known == name).count()
    }

    /// What the scenario calls a client; its id, if it is not one of the scenario's.
    pub fn name_of<'a>(&'a self, client: &'a ClientId) -> &'a str {
        self.names.get(client).map_or(client.as_str(), Name::as_str)
    }

    pub fn got_by<'a>(&'a self, consumers: &'a [Name]) -> impl Iterator<Item = MessageId> {
        let theirs = |receipt: &&Receipt| {
            self.names.get(&receipt.client).is_some_and(|name| consumers.contains(name))
        };
        self.receipts.iter().filter(theirs).map(|receipt| receipt.message)
    }

    /// The messages that no consumer has got.
    pub fn missed(&self) -> BTreeSet<MessageId> {
        let consumed: BTreeSet<_> = self.receipts.iter().map(|receipt| receipt.message).collect();
        self.catalogue.ids().filter(|id| !consumed.contains(id)).collect()
    }

    pub fn is_in_hand(&self, group: &GroupName, message: MessageId) -> bool {
        self.in_hand.contains_key(&(group.clone(), message))
    }

    /// Notes that a built-in or a broadcasting consumer has finished an attempt at a message.
    pub fn consumed(&mut self, receipt: Receipt, attempt: i32, broadcasting: bool) {
        self.count_repeat(&receipt, attempt, broadcasting);
        self.receipts.push(receipt);
    }

    fn count_repeat(
        &mut self,
        Receipt { message, client, group }: &Receipt,
        attempt: i32,
        broadcasting: bool,
    ) {
        let first_time = self.handled.insert((
            group.clone(),
            broadcasting.then(|| client.clone()),
            *message,
            attempt,
        ));
        self.repeats += usize::from(!first_time);
    }

    /// Notes what the broker has served to a program.
    pub fn served(&mut self, broker: &Broker, Served { group, lane, client, positions }: &Served) {
        let Some(client) = client.as_ref().filter(|client| !self.built_in.contains(*client)) else {
            return;
        };
        let members = broker.membership(group.as_str()).members;
        let consumer = members
            .iter()
            .map(|(_, member)| member)
            .find(|member| member.client == *client)
            .map(|member| &member.consumer);
        for &position in positions {
            let Some((message, attempt)) = self.catalogue.at(position) else { continue };
            // A client checks tags again, by its own subscription and not by its lane's.
            let stored = &self.catalogue[message];
            let own = consumer
                .and_then(|consumer| consumer.subscriptions.get(&stored.topic))
                .map(|subscription| &subscription.filter);
            if attempt == 0
                && own.is_some_and(|filter| {
                    !filter.needs_properties() && !filter.matches(&stored.properties)
                })
            {
                continue;
            }
            let receipt = Receipt { message, client: client.clone(), group: group.clone() };
            if consumer.is_some_and(|consumer| consumer.broadcasting) {
                self.consumed(receipt, attempt, true);
            } else {
                self.count_repeat(&receipt, attempt, false);
                self.in_hand.insert(
                    (receipt.group, message),
                    InHand { client: receipt.client, lane: lane.clone(), position },
                );
            }
        }
    }

    /// Turns what programs have committed into receipts.
    pub fn confirm(&mut self, broker: &Broker) -> Result<(), Error> {
        let groups: BTreeSet<GroupName> =
            self.in_hand.keys().map(|(group, _)| group.clone()).collect();
        let statuses: BTreeMap<_, _> = groups
            .into_iter()
            .map(|group| Ok((group.clone(), broker.status(&group)?)))
            .collect::<Result<_, Error>>()?;
        // After the offsets, since a send-back or a copy is stored before the commit that passes it.
        self.catalogue.catch_up()?;
        let mut committed = Vec::new();
        self.in_hand.retain(|(group, message), InHand { client, lane, position }| {
            let place = match self.catalogue.whereabouts(group, *message) {
                Whereabouts::Queued(place) if place.position == *position => place,
                _ => return false,
            };
            // A lane that has ended left a copy of whatever it had not committed.
            let open = offset_of(&statuses[group], lane, &place.queue)
                .map_or(lane.is_normal(), |offset| offset <= place.offset);
            if !open {
                committed.push((
                    *position,
                    Receipt { message: *message, client: client.clone(), group: group.clone() },
                ));
            }
            open
        });
        committed.sort_by_key(|(position, _)| *position);
        self.receipts.extend(committed.into_iter().map(|(_, receipt)| receipt));
        Ok(())
    }
}

/// What a lane has committed on a queue.
fn offset_of(status: &GroupStatus, lane: &Lane, queue: &QueueKey) -> Option<QueueOffset> {
    let lane = status.lanes.iter().find(|status| status.lane == *lane)?;
    lane.topics
        .iter()
        .find(|status| status.topic == queue.topic)?
        .queues
        .get(queue.id as usize)?
        .offset
}
