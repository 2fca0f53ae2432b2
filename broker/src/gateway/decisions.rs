//! All that a gateway stores: the policy, and which lanes have a claim. It has no clock and no I/O.
//!
//! A gateway's clients have no lasting id, so a promotion flags the lane's port. The flag is an
//! ordinary one of the policy, for a client that is called like `gray-port`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::gray::{DeclaredLane, Flag, Policy, PolicyError};
use crate::model::{ClientId, GroupName, Lane, TopicName};

/// The most lanes of all groups together that have a claim, or have had one and are not removed yet.
const MAX_LANES: usize = 10_000;
const PORT_SUFFIX: &str = "-port";

/// One lane of one group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct GroupLane {
    pub group: GroupName,
    pub lane: Lane,
}

impl GroupLane {
    pub fn new(group: &GroupName, lane: &Lane) -> GroupLane {
        GroupLane { group: group.clone(), lane: lane.clone() }
    }

    /// In a report, a lane has one topic, which is named like its group.
    pub fn topic(&self) -> TopicName {
        TopicName::foreign(self.group.as_str()).expect("a group's name can be a topic's")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The lane gets the messages with its mark.
    Claimed,
    /// The lane may exist on the broker, but has no claim. It is merged, and then removed.
    Closed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Decisions {
    policy: Policy,
    claimed: BTreeSet<GroupLane>,
    closed: BTreeSet<GroupLane>,
}

impl Decisions {
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The lane of a client that reads `group` through the port of the lane `port`.
    pub fn lane_of(&self, group: &GroupName, port: &Lane) -> Lane {
        if port.is_normal() {
            return Lane::NORMAL;
        }
        let declared = DeclaredLane { gray_flag: None, request_lane: port.clone() };
        self.policy.lane_of(Some(&port_client(port)), group.as_str(), &declared)
    }

    pub fn phase(&self, key: &GroupLane) -> Option<Phase> {
        if self.claimed.contains(key) {
            Some(Phase::Claimed)
        } else {
            self.closed.contains(key).then_some(Phase::Closed)
        }
    }

    /// Every lane that has a phase.
    pub fn lanes(&self) -> impl Iterator<Item = &GroupLane> {
        self.claimed.iter().chain(&self.closed)
    }

    pub fn claims_of<'a>(&'a self, group: &'a GroupName) -> impl Iterator<Item = &'a GroupLane> {
        let from_group = self.claimed.range(GroupLane::new(group, &Lane::NORMAL)..);
        from_group.take_while(move |key| key.group == *group)
    }

    pub fn is_strict(&self, key: &GroupLane) -> bool {
        self.policy.is_strict(&key.group, &key.lane)
    }

    /// Changes the policy. Then no lane has a claim if the switch is off, and else each strict one has.
    pub fn change_policy(
        &mut self,
        change: impl FnOnce(&mut Policy) -> Result<(), PolicyError>,
    ) -> Result<(), PolicyError> {
        change(&mut self.policy)?;
        if !self.policy.is_switched_on() {
            self.closed.append(&mut self.claimed);
            return Ok(());
        }
        for (group, lanes) in self.policy.strict_groups().clone() {
            for lane in &lanes {
                self.open(&GroupLane::new(&group, lane))?;
            }
        }
        Ok(())
    }

    /// Notes that the lane is about to be made on the broker, so that it is removed in any case.
    pub fn prepare(&mut self, key: &GroupLane) -> Result<(), PolicyError> {
        if self.phase(key).is_none() {
            if self.claimed.len() + self.closed.len() >= MAX_LANES {
                return Err(PolicyError::Limit { what: "lanes on one gateway", limit: MAX_LANES });
            }
            self.closed.insert(key.clone());
        }
        Ok(())
    }

    /// Whether a member that has subscribed in the lane must be given a claim. It gets none if a
    /// promotion or the switch has made it normal meanwhile.
    pub fn lacks_claim(&self, key: &GroupLane) -> bool {
        !self.claimed.contains(key) && !self.lane_of(&key.group, &key.lane).is_normal()
    }

    /// The broker has accepted a subscription in the lane.
    pub fn claim(&mut self, key: &GroupLane) -> Result<(), PolicyError> {
        if self.lacks_claim(key) { self.open(key) } else { Ok(()) }
    }

    fn open(&mut self, key: &GroupLane) -> Result<(), PolicyError> {
        self.prepare(key)?;
        self.claimed.extend(self.closed.take(key));
        Ok(())
    }

    /// Ends the lane's claim, unless it is strict.
    pub fn close(&mut self, key: &GroupLane) {
        if !self.is_strict(key) {
            self.closed.extend(self.claimed.take(key));
        }
    }

    /// Makes the lane's port normal for the group, and closes the lane.
    pub fn promote(&mut self, key: &GroupLane) -> Result<(), PolicyError> {
        let client = port_client(&key.lane).into();
        self.policy.set_flag(Flag {
            client,
            group: Some(key.group.clone()),
            lane: Lane::NORMAL,
        })?;
        self.close(key);
        Ok(())
    }

    /// The lanes with a claim or a promotion that ends when their port has no member for too long.
    pub fn expiring(&self) -> impl Iterator<Item = GroupLane> {
        let promoted = self.policy.flags().iter().filter_map(|flag| {
            let lane = flag.client.to_string().strip_suffix(PORT_SUFFIX)?.parse().ok()?;
            Some(GroupLane { group: flag.group.clone()?, lane })
        });
        self.claimed.iter().filter(|key| !self.is_strict(key)).cloned().chain(promoted)
    }

    /// The lane's port has had no member of the group for the grace period.
    pub fn expire(&mut self, key: &GroupLane) {
        self.policy.remove_exact_flag(&port_client(&key.lane).into(), Some(&key.group));
        self.close(key);
    }

    /// A closed lane has been removed from the broker.
    pub fn forget(&mut self, key: &GroupLane) {
        self.closed.remove(key);
    }
}

fn port_client(lane: &Lane) -> ClientId {
    format!("{lane}{PORT_SUFFIX}").parse().expect("a lane's name is short and printable")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Timestamp;

    fn key(group: &str) -> GroupLane {
        GroupLane::new(&GroupName::foreign(group).unwrap(), &Lane::gray())
    }

    fn set_strict(decisions: &mut Decisions, key: &GroupLane, on: bool) {
        decisions.change_policy(|policy| policy.set_strict(&key.group, &key.lane, on)).unwrap();
    }

    fn switch(decisions: &mut Decisions, on: bool) {
        let change = |policy: &mut Policy| {
            policy.switch(on, Timestamp::by_system_clock());
            Ok(())
        };
        decisions.change_policy(change).unwrap();
    }

    #[test]
    fn a_lane_is_prepared_then_claimed_then_closed_then_forgotten() {
        let (mut decisions, key) = (Decisions::default(), key("billing.orders"));
        decisions.prepare(&key).unwrap();
        assert_eq!(decisions.phase(&key), Some(Phase::Closed));
        decisions.claim(&key).unwrap();
        decisions.prepare(&key).unwrap();
        decisions.forget(&key);
        assert_eq!(decisions.phase(&key), Some(Phase::Claimed));
        decisions.expire(&key);
        assert_eq!(decisions.phase(&key), Some(Phase::Closed));
        decisions.forget(&key);
        assert_eq!(decisions, Decisions::default());
    }

    #[test]
    fn a_strict_claim_ends_only_while_the_switch_is_off() {
        let (mut decisions, key) = (Decisions::default(), key("Q"));
        set_strict(&mut decisions, &key, true);
        assert_eq!(decisions.expiring().count(), 0);
        decisions.promote(&key).unwrap();
        decisions.expire(&key);
        assert_eq!(decisions.phase(&key), Some(Phase::Claimed));

        switch(&mut decisions, false);
        decisions.claim(&key).unwrap();
        assert_eq!(decisions.phase(&key), Some(Phase::Closed));
        assert_eq!(decisions.lane_of(&key.group, &key.lane), Lane::NORMAL);

        switch(&mut decisions, true);
        assert_eq!(decisions.phase(&key), Some(Phase::Claimed));
        set_strict(&mut decisions, &key, false);
        assert_eq!(Vec::from_iter(decisions.expiring()), [key]);
    }

    #[test]
    fn a_promotion_makes_one_port_normal_for_one_group_until_it_expires() {
        let (mut decisions, promoted, other) = (Decisions::default(), key("a:1"), key("a:2"));
        let blue = "blue".parse().unwrap();
        decisions.claim(&promoted).unwrap();
        decisions.claim(&other).unwrap();
        decisions.promote(&promoted).unwrap();
        // A subscription that was on its way must not open the lane again.
        decisions.claim(&promoted).unwrap();
        assert_eq!(decisions.claims_of(&promoted.group).count(), 0);
        assert_eq!(decisions.lane_of(&promoted.group, &Lane::gray()), Lane::NORMAL);
        assert_eq!(decisions.lane_of(&promoted.group, &blue), blue);
        assert_eq!(decisions.lane_of(&other.group, &Lane::gray()), Lane::gray());

        assert!(decisions.expiring().any(|key| key == promoted));
        decisions.expire(&promoted);
        assert_eq!(decisions.lane_of(&promoted.group, &Lane::gray()), Lane::gray());
    }

    #[test]
    fn lanes_past_the_limit_are_refused() {
        let mut decisions = Decisions::default();
        (0..MAX_LANES).for_each(|n| decisions.prepare(&key(&n.to_string())).unwrap());
        decisions.claim(&key("0")).unwrap();
        let refusal = decisions.claim(&key("new")).unwrap_err();
        assert_eq!(refusal.to_string(), "too many lanes on one gateway; the limit is 10000");
    }
}
