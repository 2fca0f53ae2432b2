//! The latest release of each group that has had one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::release::{Opening, Release, ReleaseState};
use super::{ClientPattern, Filters, PolicyError, Share, Weight};
use crate::model::{GroupName, Timestamp};

/// The most bytes of all releases as JSON, checked at each start. The whole policy must fit one
/// frame between a name server and a broker.
const MAX_BYTES: usize = 4 << 20;

/// A command that changes an existing release. Each may be repeated, and then changes nothing.
#[derive(Clone, Debug)]
pub(crate) enum ReleaseCommand {
    SetWeight {
        weight: Weight,
        /// The highest weight that any broker has.
        in_force: Share,
    },
    Abort {
        detail: String,
    },
    Finish {
        canary: Filters,
        detail: String,
    },
    Clear,
}

/// Clones share the releases, since the policy is cloned for each change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Releases(BTreeMap<GroupName, Arc<Release>>);

impl Releases {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&GroupName, &Release)> {
        self.0.iter().map(|(group, release)| (group, release.as_ref()))
    }

    /// The group's latest release, even if it has been cleared.
    pub fn latest(&self, group: &GroupName) -> Result<&Release, PolicyError> {
        self.0.get(group).map(Arc::as_ref).ok_or_else(|| PolicyError::NoRelease(group.clone()))
    }

    /// The release whose rules hold for the group. They hold from `start` until `clear`.
    pub fn in_force(&self, group: &GroupName) -> Option<&Release> {
        self.latest_of(group).filter(|release| release.state != ReleaseState::Cleared)
    }

    pub fn open(&self, group: &GroupName) -> Option<&Release> {
        self.latest_of(group).filter(|release| release.is_open())
    }

    pub fn any_is_open(&self) -> bool {
        self.0.values().any(|release| release.is_open())
    }

    fn latest_of(&self, group: &GroupName) -> Option<&Release> {
        self.0.get(group).map(Arc::as_ref)
    }

    pub(super) fn start(
        &mut self,
        group: &GroupName,
        opening: Opening,
        at: Timestamp,
    ) -> Result<(), PolicyError> {
        if let Some(open) = self.open(group) {
            return open.check_repeated_start(group, Some(&opening.lane), Some(opening.weight));
        }
        let mut all = self.clone();
        all.0.insert(group.clone(), Arc::new(Release::open(opening, self.latest_of(group), at)));
        all.make_room()?;
        *self = all;
        Ok(())
    }

    /// Forgets the oldest cleared releases until the others fit the limit.
    fn make_room(&mut self) -> Result<(), PolicyError> {
        fn size(value: &impl Serialize) -> usize {
            serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
        }
        let mut cleared: Vec<(i64, GroupName)> = (self.iter())
            .filter(|(_, release)| release.state == ReleaseState::Cleared)
            .map(|(group, release)| (release.id, group.clone()))
            .collect();
        cleared.sort();
        let mut bytes = size(self);
        let mut oldest_first = cleared.into_iter();
        while bytes > MAX_BYTES {
            let (_, group) = oldest_first.next().ok_or(PolicyError::Limit {
                what: "bytes in the releases of all groups (`graymq release clear` frees those of an ended release)",
                limit: MAX_BYTES,
            })?;
            bytes = bytes.saturating_sub(size(&self.0.remove(&group)));
        }
        Ok(())
    }

    /// Changes the release `id`. If another one has started since the caller looked, it refuses.
    pub fn change(
        &mut self,
        group: &GroupName,
        id: i64,
        command: &ReleaseCommand,
        at: Timestamp,
    ) -> Result<(), PolicyError> {
        let mut release = self.latest(group)?.clone();
        if release.id != id {
            return Err(PolicyError::OtherRelease(group.clone()));
        }
        match command {
            ReleaseCommand::SetWeight { weight, in_force } => {
                release.set_weight(group, *weight, *in_force, at)
            }
            ReleaseCommand::Abort { detail } => release.abort(group, detail, at),
            ReleaseCommand::Finish { canary, detail } => release.finish(group, canary, detail, at),
            ReleaseCommand::Clear => release.clear(group, at),
        }?;
        self.0.insert(group.clone(), Arc::new(release));
        Ok(())
    }

    pub(super) fn abort_all(&mut self, detail: &str, at: Timestamp) {
        for (group, release) in self.0.iter_mut().filter(|(_, release)| release.is_open()) {
            // An open release can always be aborted.
            _ = Arc::make_mut(release).abort(group, detail, at);
        }
    }

    /// Lets a new flag decide the lane of `clients`, in `group` or in all groups.
    pub(super) fn forget_stable_clients(
        &mut self,
        clients: &ClientPattern,
        group: Option<&GroupName>,
    ) {
        for (_, release) in self.0.iter_mut().filter(|(of, _)| group.is_none_or(|it| it == *of)) {
            if release.stable_clients.iter().any(|client| clients.matches(client)) {
                Arc::make_mut(release).stable_clients.retain(|client| !clients.matches(client));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Lane;

    fn opening(weight: &str) -> Opening {
        Opening {
            lane: Lane::gray(),
            weight: weight.parse().unwrap(),
            baseline: Filters::default(),
            stable_clients: ["old".parse().unwrap()].into(),
            orderly: true,
        }
    }

    /// Runs commands such as `weight 5`, and returns the refusal of the last one, if any.
    fn play(releases: &mut Releases, commands: &str) -> Option<String> {
        let group = "G".parse().unwrap();
        let outcomes = commands.split(", ").map(|text| {
            let (name, weight) = text.split_once(' ').unwrap_or((text, "0"));
            let command = match name {
                "start" => return releases.start(&group, opening(weight), Timestamp(1)),
                "weight" => ReleaseCommand::SetWeight {
                    weight: weight.parse().unwrap(),
                    in_force: Share::NONE,
                },
                "abort" => ReleaseCommand::Abort { detail: String::new() },
                "clear" => ReleaseCommand::Clear,
                _ => ReleaseCommand::Finish { canary: Filters::default(), detail: String::new() },
            };
            releases.change(&group, releases.latest(&group)?.id, &command, Timestamp(2))
        });
        outcomes.last()?.err().map(|refusal| refusal.to_string())
    }

    #[test]
    fn a_repeated_command_changes_nothing() {
        for (before, repeated) in [
            ("start 5", "start 5"),
            ("start 5, weight 20", "start 5"),
            ("start, weight auto", "weight auto"),
            ("start, abort", "abort"),
            ("start, finish", "finish"),
            ("start, finish, clear", "clear"),
        ] {
            let mut releases = Releases::default();
            play(&mut releases, before);
            let expected = releases.clone();
            assert_eq!(play(&mut releases, repeated), None, "{before}, {repeated}");
            assert_eq!(releases, expected, "{before}, {repeated}");
        }
    }

    #[test]
    fn a_refused_command_changes_nothing_and_says_what_to_do() {
        for (before, refused, advice) in [
            ("abort", "finish", "graymq release start G"),
            ("start 5", "start 6", "graymq release weight G"),
            ("start 5", "weight 4", "graymq release abort G"),
            ("start", "clear", "abort or finish"),
            ("start, abort", "finish", "graymq release start G"),
            ("start, finish", "abort", "graymq release start G"),
            ("start, finish, clear", "weight 1", "graymq release start G"),
        ] {
            let mut releases = Releases::default();
            play(&mut releases, before);
            let expected = releases.clone();
            let refusal = play(&mut releases, refused).unwrap();
            assert!(refusal.contains(advice), "{before}, {refused}: {refusal}");
            assert_eq!(releases, expected);
        }
    }

    #[test]
    fn the_history_keeps_the_latest_commands_of_all_releases() {
        let mut releases = Releases::default();
        (0..60).for_each(|_| assert_eq!(play(&mut releases, "start, abort"), None));
        let release = releases.latest(&"G".parse().unwrap()).unwrap();
        assert_eq!((release.id, release.history.len()), (60, 100));
        assert_eq!(release.history[99].command, "abort");
    }

    #[test]
    fn at_the_limit_a_cleared_release_makes_room_and_an_ended_one_does_not() {
        let large = |group: &str, releases: &mut Releases| {
            let ids = (0..6000).map(|n| format!("{n:0500}").parse().unwrap());
            let opening = Opening { stable_clients: ids.collect(), ..opening("0") };
            releases.start(&group.parse().unwrap(), opening, Timestamp(1))
        };
        let mut releases = Releases::default();
        large("G", &mut releases).unwrap();
        play(&mut releases, "abort");
        assert!(matches!(large("H", &mut releases), Err(PolicyError::Limit { .. })));
        play(&mut releases, "clear");
        large("H", &mut releases).unwrap();
    }
}
