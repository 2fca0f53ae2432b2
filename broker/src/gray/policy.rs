//! What operators have decided: client flags, strict groups, topic rules, releases and the gray
//! switch.
//!
//! A policy changes rarely and is read on every send, so the broker stores a change and then
//! publishes the whole value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Opening, PolicyError, Releases, TopicRule};
use crate::model::{ClientId, GroupName, Lane, NameError, Timestamp, TopicName};

/// The most stored flags. Each promoted client has one until it expires.
const MAX_FLAGS: usize = 10_000;
/// The most flags with a wildcard, all of which are tried for each client.
const MAX_GLOB_FLAGS: usize = 256;
/// The most lanes beside normal in one group, or with a rule on one topic.
pub(crate) const MAX_LANES: usize = 64;
/// The most groups that are strict, and the most topics that have rules.
const MAX_SUBJECTS: usize = 10_000;

/// A client id, or a glob in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ClientPattern(ClientId);

impl ClientPattern {
    fn is_glob(&self) -> bool {
        self.0.as_str().contains(['*', '?'])
    }

    pub fn matches(&self, client: &ClientId) -> bool {
        wildmatch::WildMatch::new(self.0.as_str()).matches(client.as_str())
    }
}

impl From<ClientId> for ClientPattern {
    fn from(client: ClientId) -> Self {
        Self(client)
    }
}

impl FromStr for ClientPattern {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        text.parse().map(Self)
    }
}

impl fmt::Display for ClientPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Puts the matching clients into a lane, whatever they say themselves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Flag {
    pub client: ClientPattern,
    /// The one group that the flag holds for; all of the client's groups if absent.
    pub group: Option<GroupName>,
    pub lane: Lane,
}

/// Tells the flag of a promotion, which expires, from one that an operator has set.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PromotedClient {
    pub group: GroupName,
    pub client: ClientId,
    /// In wall time.
    pub at: Timestamp,
}

/// What a client says about its own lane.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeclaredLane {
    /// The `grayFlag` of its heartbeat, which its other requests do not show.
    pub gray_flag: Option<Lane>,
    /// The lane that each of its requests declares, in its header or by the address it was sent to.
    #[serde(rename = "shown")]
    pub request_lane: Lane,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Policy {
    switched_off: bool,
    /// Oldest first.
    flags: Vec<Flag>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    promoted: BTreeSet<PromotedClient>,
    strict: BTreeMap<GroupName, BTreeSet<Lane>>,
    /// Each topic's rules, in the order in which their lanes first got one.
    rules: BTreeMap<TopicName, Vec<(Lane, TopicRule)>>,
    #[serde(skip_serializing_if = "Releases::is_empty")]
    releases: Releases,
}

impl Policy {
    /// A client's lane in `group`: by the newest stored flag, else by what the client says.
    pub fn lane_of(&self, client: Option<&ClientId>, group: &str, declared: &DeclaredLane) -> Lane {
        if self.switched_off {
            return Lane::NORMAL;
        }
        self.lane_if_switched_on(client, group, declared)
    }

    /// The lane that the client would have with the switch on.
    pub fn lane_if_switched_on(
        &self,
        client: Option<&ClientId>,
        group: &str,
        declared: &DeclaredLane,
    ) -> Lane {
        let stored = client.and_then(|client| self.stored_flag(client, group));
        stored.or(declared.gray_flag.as_ref()).unwrap_or(&declared.request_lane).clone()
    }

    fn stored_flag(&self, client: &ClientId, group: &str) -> Option<&Lane> {
        let applies = |flag: &&Flag| {
            flag.group.as_ref().is_none_or(|only| only.as_str() == group)
                && (flag.client.0 == *client
                    || (flag.client.is_glob() && flag.client.matches(client)))
        };
        self.flags.iter().rev().find(applies).map(|flag| &flag.lane)
    }

    pub fn is_switched_on(&self) -> bool {
        !self.switched_off
    }

    pub fn flags(&self) -> &[Flag] {
        &self.flags
    }

    /// The lanes whose messages wait for their members in `group`, however long that takes.
    pub fn strict_lanes(&self, group: &GroupName) -> impl Iterator<Item = &Lane> + use<'_> {
        self.strict.get(group).filter(|_| self.is_switched_on()).into_iter().flatten()
    }

    pub fn is_strict(&self, group: &GroupName, lane: &Lane) -> bool {
        self.strict_lanes(group).any(|strict| strict == lane)
    }

    /// Every strict lane of every group, even while the switch is off.
    pub fn strict_groups(&self) -> &BTreeMap<GroupName, BTreeSet<Lane>> {
        &self.strict
    }

    pub fn rules(&self) -> &BTreeMap<TopicName, Vec<(Lane, TopicRule)>> {
        &self.rules
    }

    pub fn releases(&self) -> &Releases {
        &self.releases
    }

    pub fn releases_mut(&mut self) -> &mut Releases {
        &mut self.releases
    }

    /// Refuses a release that the switch or a strict lane rules out.
    pub fn check_may_release(&self, group: &GroupName, lane: &Lane) -> Result<(), PolicyError> {
        side_lane(lane)?;
        if self.switched_off {
            return Err(PolicyError::SwitchedOff);
        }
        if self.is_strict(group, lane) {
            return Err(PolicyError::Strict { group: group.clone(), lane: lane.clone() });
        }
        Ok(())
    }

    pub fn start_release(
        &mut self,
        group: &GroupName,
        opening: Opening,
        at: Timestamp,
    ) -> Result<(), PolicyError> {
        self.check_may_release(group, &opening.lane)?;
        self.releases.start(group, opening, at)
    }

    /// Refuses a command for plain lanes while `lane` is the canary of a release.
    pub fn check_is_plain(&self, group: &GroupName, lane: &Lane) -> Result<(), PolicyError> {
        if self.releases.open(group).is_some_and(|release| release.lane == *lane) {
            return Err(PolicyError::LaneInRelease { group: group.clone(), lane: lane.clone() });
        }
        Ok(())
    }

    /// Switching off aborts the open releases, at the wall time `at`.
    pub fn switch(&mut self, on: bool, at: Timestamp) {
        self.switched_off = !on;
        if !on {
            self.releases.abort_all("by the gray switch", at);
        }
    }

    /// The policy of a broker whose settings turn lanes off.
    pub fn without_lanes(self) -> Policy {
        Policy { switched_off: true, releases: Releases::default(), ..self }
    }

    /// Stores `flag` as the newest, in place of any for the same clients and group.
    pub fn set_flag(&mut self, flag: Flag) -> Result<(), PolicyError> {
        let others =
            || self.flags.iter().filter(|old| old.client != flag.client || old.group != flag.group);
        if others().count() >= MAX_FLAGS {
            return Err(PolicyError::Limit { what: "stored flags", limit: MAX_FLAGS });
        }
        if flag.client.is_glob()
            && others().filter(|old| old.client.is_glob()).count() >= MAX_GLOB_FLAGS
        {
            return Err(PolicyError::Limit {
                what: "flags with a wildcard",
                limit: MAX_GLOB_FLAGS,
            });
        }
        self.flags = others().cloned().collect();
        self.promoted
            .retain(|old| old.client != flag.client.0 || Some(&old.group) != flag.group.as_ref());
        self.releases.forget_stable_clients(&flag.client, flag.group.as_ref());
        self.flags.push(flag);
        Ok(())
    }

    /// Flags `clients` normal in `group`, which is how they are promoted.
    pub fn promote(
        &mut self,
        group: &GroupName,
        clients: &[ClientId],
        at: Timestamp,
    ) -> Result<(), PolicyError> {
        for client in clients {
            let pattern = ClientPattern::from(client.clone());
            self.set_flag(Flag {
                client: pattern,
                group: Some(group.clone()),
                lane: Lane::NORMAL,
            })?;
            self.promoted.insert(PromotedClient {
                group: group.clone(),
                client: client.clone(),
                at,
            });
        }
        Ok(())
    }

    pub fn promoted(&self) -> &BTreeSet<PromotedClient> {
        &self.promoted
    }

    pub fn has_room_for_flags(&self, count: usize) -> bool {
        self.flags.len() + count <= MAX_FLAGS
    }

    /// Removes the flags of these promotions, unless a later flag has replaced them.
    pub fn expire_promotions(&mut self, expired: &BTreeSet<PromotedClient>) {
        let current = expired.iter().filter(|promoted| self.promoted.remove(promoted));
        let keys: BTreeSet<_> =
            current.map(|promoted| (Some(&promoted.group), &promoted.client)).collect();
        self.flags.retain(|flag| !keys.contains(&(flag.group.as_ref(), &flag.client.0)));
    }

    /// Keeps the flags that `keep` accepts, and counts the others.
    fn retain_flags(&mut self, keep: impl Fn(&Flag) -> bool) -> usize {
        let before = self.flags.len();
        self.flags.retain(keep);
        let keys: BTreeSet<_> =
            self.flags.iter().map(|flag| (flag.group.as_ref(), &flag.client.0)).collect();
        self.promoted.retain(|promoted| keys.contains(&(Some(&promoted.group), &promoted.client)));
        before - self.flags.len()
    }

    /// Removes the flags whose client text `clients` matches, in `group` or in any, and counts them.
    pub fn remove_flags(&mut self, clients: &ClientPattern, group: Option<&GroupName>) -> usize {
        self.retain_flags(|flag| {
            !clients.matches(&flag.client.0)
                || group.is_some_and(|group| flag.group.as_ref() != Some(group))
        })
    }

    /// Removes the flag that was stored with this same text and group, and counts it.
    pub fn remove_exact_flag(
        &mut self,
        client: &ClientPattern,
        group: Option<&GroupName>,
    ) -> usize {
        self.retain_flags(|flag| flag.client != *client || flag.group.as_ref() != group)
    }

    pub fn set_strict(
        &mut self,
        group: &GroupName,
        lane: &Lane,
        strict: bool,
    ) -> Result<(), PolicyError> {
        let mut lanes = self.strict.get(group).cloned().unwrap_or_default();
        side_lane(lane)?;
        if strict {
            self.check_is_plain(group, lane)?;
            lanes.insert(lane.clone());
        } else {
            lanes.remove(lane);
        }
        let count = lanes.len();
        replace(&mut self.strict, group, lanes, count, "strict groups")
    }

    /// Sets or removes the rule by which `topic` marks messages for `lane`.
    pub fn set_rule(
        &mut self,
        topic: &TopicName,
        lane: &Lane,
        rule: Option<TopicRule>,
    ) -> Result<(), PolicyError> {
        let lane = side_lane(lane)?;
        let mut rules = self.rules.get(topic).cloned().unwrap_or_default();
        match (rules.iter().position(|(ruled, _)| ruled == lane), rule) {
            (Some(index), Some(rule)) => rules[index].1 = rule,
            (Some(index), None) => {
                rules.remove(index);
            }
            (None, Some(rule)) => rules.push((lane.clone(), rule)),
            (None, None) => {}
        }
        let total = rules.iter().map(|(_, rule)| u32::from(rule.percent())).sum();
        if total > 100 {
            return Err(PolicyError::OverAHundredPercent { topic: topic.clone(), total });
        }
        let count = rules.len();
        replace(&mut self.rules, topic, rules, count, "topics with rules")
    }
}

/// Refuses `normal` where only another lane makes sense.
pub(crate) fn side_lane(lane: &Lane) -> Result<&Lane, PolicyError> {
    if lane.is_normal() { Err(PolicyError::NormalLane) } else { Ok(lane) }
}

/// Replaces the per-lane settings of one group or topic, within the limits.
fn replace<K: Ord + Clone, V>(
    table: &mut BTreeMap<K, V>,
    subject: &K,
    settings: V,
    lanes: usize,
    what: &'static str,
) -> Result<(), PolicyError> {
    if lanes == 0 {
        table.remove(subject);
    } else if lanes > MAX_LANES {
        return Err(PolicyError::Limit { what: "lanes in one group or topic", limit: MAX_LANES });
    } else if table.len() >= MAX_SUBJECTS && !table.contains_key(subject) {
        return Err(PolicyError::Limit { what, limit: MAX_SUBJECTS });
    } else {
        table.insert(subject.clone(), settings);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flag(client: &str, group: Option<&str>, lane: &str) -> Flag {
        let group = group.map(|group| group.parse().unwrap());
        Flag { client: client.parse().unwrap(), group, lane: lane.parse().unwrap() }
    }

    fn lane(policy: &Policy, client: &str, group: &str, declared: &DeclaredLane) -> String {
        policy.lane_of(Some(&client.parse().unwrap()), group, declared).to_string()
    }

    #[test]
    fn the_newest_flag_beats_the_heartbeat_which_beats_the_port() {
        let by_port = DeclaredLane { gray_flag: None, request_lane: "blue".parse().unwrap() };
        let by_heartbeat = DeclaredLane { gray_flag: Some(Lane::gray()), ..by_port.clone() };
        let mut policy = Policy::default();
        assert_eq!(lane(&policy, "host@a", "G", &by_port), "blue");
        assert_eq!(lane(&policy, "host@a", "G", &by_heartbeat), "gray");

        policy.set_flag(flag("host@a", Some("G"), "normal")).unwrap();
        policy.set_flag(flag("*@?", None, "green")).unwrap();
        assert_eq!(lane(&policy, "host@a", "G", &by_heartbeat), "green");
        assert_eq!(lane(&policy, "host@ab", "G", &by_heartbeat), "gray");

        policy.set_flag(flag("host@a", Some("G"), "normal")).unwrap();
        assert_eq!(policy.flags().len(), 2);
        assert_eq!(lane(&policy, "host@a", "G", &by_heartbeat), "normal");
        assert_eq!(lane(&policy, "host@a", "Other", &by_heartbeat), "green");

        policy.switch(false, Timestamp(0));
        assert_eq!(lane(&policy, "host@a", "Other", &by_heartbeat), "normal");
    }

    #[test]
    fn flags_are_removed_by_glob_and_group() {
        let mut policy = Policy::default();
        for flag in [
            flag("a@1", Some("G"), "normal"),
            flag("a@2", None, "gray"),
            flag("b@1", Some("G"), "gray"),
        ] {
            policy.set_flag(flag).unwrap();
        }
        assert_eq!(policy.remove_flags(&"a@*".parse().unwrap(), Some(&"G".parse().unwrap())), 1);
        assert_eq!(policy.remove_flags(&"*".parse().unwrap(), None), 2);
    }

    #[test]
    fn at_the_limit_a_flag_can_be_replaced_but_not_added() {
        let flags = (0..MAX_FLAGS).map(|n| flag(&n.to_string(), None, "gray")).collect();
        let mut policy = Policy { flags, ..Policy::default() };
        let refusal = policy.set_flag(flag("new", None, "gray")).unwrap_err();
        assert_eq!(refusal.to_string(), "too many stored flags; the limit is 10000");
        policy.set_flag(flag("0", None, "blue")).unwrap();
        assert_eq!(policy.flags().len(), MAX_FLAGS);
    }

    #[test]
    fn only_the_flag_that_a_promotion_made_expires() {
        let clients = ["gone", "again", "by hand", "removed"].map(|id| id.parse().unwrap());
        let group = "G".parse().unwrap();
        let mut policy = Policy::default();
        policy.promote(&group, &clients, Timestamp(1)).unwrap();
        let expired = policy.promoted().clone();
        policy.promote(&group, &clients[1..2], Timestamp(2)).unwrap();
        policy.set_flag(flag("by hand", Some("G"), "normal")).unwrap();
        policy.remove_flags(&"removed".parse().unwrap(), None);
        assert_eq!(policy.promoted().len(), 2);

        policy.expire_promotions(&expired);
        let left = [flag("again", Some("G"), "normal"), flag("by hand", Some("G"), "normal")];
        assert_eq!(policy.flags(), left);
    }

    #[test]
    fn a_refused_rule_changes_nothing() {
        let topic = "T".parse().unwrap();
        let blue = "blue".parse().unwrap();
        let mut policy = Policy::default();
        policy.set_rule(&topic, &Lane::gray(), Some(TopicRule::Percent(70))).unwrap();
        let before = policy.clone();
        assert!(policy.set_rule(&topic, &blue, Some(TopicRule::Percent(31))).is_err());
        assert!(policy.set_rule(&topic, &Lane::NORMAL, Some(TopicRule::Percent(1))).is_err());
        assert_eq!(policy, before);
        policy.set_rule(&topic, &Lane::gray(), None).unwrap();
        assert_eq!(policy, Policy::default());
    }
}
