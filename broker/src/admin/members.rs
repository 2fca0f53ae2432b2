//! Who is in a group and what they subscribe to, over all lanes. Apache's tools see one subscription
//! for each topic, however many lanes a group has.

use std::collections::BTreeSet;

use crate::group::{Group, Member, SubscriptionTable};
use crate::groups::Groups;
use crate::model::{GroupName, SessionId};

#[derive(Clone, Debug, Default)]
pub(crate) struct GroupMembers {
    /// Normal's first, and then by the age of their sessions.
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

/// Empty for a group that does not exist.
pub(crate) fn of_group(groups: &Groups, group: &str) -> GroupMembers {
    let Some(handle) = groups.get(group) else { return GroupMembers::default() };
    handle.peek(|group| {
        let mut members: Vec<_> =
            group.members().map(|(id, member)| (id, member.clone())).collect();
        members.sort_by(|(_, a), (_, b)| a.lane.cmp(&b.lane));
        GroupMembers { members, subscriptions: subscriptions(group) }
    })
}

/// The groups that subscribe to `topic` or have an offset on it, in any lane.
pub(crate) fn groups_of_topic(groups: &Groups, topic: &str) -> Vec<GroupName> {
    let reads = |group: &Group| {
        group.members().any(|(_, member)| member.consumer.subscriptions.contains_key(topic))
            || group.topics_with_offsets().any(|name| name.as_str() == topic)
    };
    groups
        .listed()
        .iter()
        .filter(|handle| handle.peek(reads))
        .map(|handle| handle.name.clone())
        .collect()
}
