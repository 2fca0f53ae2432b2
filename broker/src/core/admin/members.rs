//! Who is in a group, and what they subscribe to, over all lanes.

use std::collections::BTreeSet;

use crate::core::Broker;
use crate::group::{Group, Member, SubscriptionTable};
use crate::model::{GroupName, SessionId};

#[derive(Clone, Debug, Default)]
pub(crate) struct Membership {
    /// Normal's first, and then by the age of their connections.
    pub members: Vec<(SessionId, Member)>,
    pub subscriptions: SubscriptionTable,
}

/// Every topic that some lane subscribes to. Where lanes differ, normal's filter is shown.
pub(super) fn subscriptions(group: &Group) -> SubscriptionTable {
    let lanes: BTreeSet<_> = group.members().map(|(_, member)| &member.lane).collect();
    let mut merged = SubscriptionTable::new();
    for (topic, subscription) in
        lanes.into_iter().filter_map(|lane| group.subscription_table(lane)).flatten()
    {
        merged.entry(topic.clone()).or_insert_with(|| subscription.clone());
    }
    merged
}

impl Broker {
    /// Empty for a group that does not exist.
    pub fn membership(&self, group: &str) -> Membership {
        let Some(cell) = self.groups.get(group) else { return Membership::default() };
        cell.peek(|group| {
            let mut members: Vec<_> =
                group.members().map(|(id, member)| (id, member.clone())).collect();
            members.sort_by(|(_, a), (_, b)| a.lane.cmp(&b.lane));
            Membership { members, subscriptions: subscriptions(group) }
        })
    }

    /// The groups that subscribe to `topic` or have an offset on it, in any lane.
    pub fn groups_of_topic(&self, topic: &str) -> Vec<GroupName> {
        let reads = |group: &Group| {
            group.members().any(|(_, member)| member.consumer.subscriptions.contains_key(topic))
                || group.topics_with_offsets().any(|name| name.as_str() == topic)
        };
        self.groups
            .listed()
            .iter()
            .filter(|cell| cell.peek(reads))
            .map(|cell| cell.name.clone())
            .collect()
    }
}
