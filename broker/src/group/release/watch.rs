//! What a group has seen of its lanes' work and of its canary's presence. None of it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::StoredRelease;
use crate::gray::{MAX_LANES, ReleaseState, Share};
use crate::group::context::Context;
use crate::group::members::Members;
use crate::group::routing::Routing;
use crate::group::scan_cache::DropScans;
use crate::model::{Lane, QueueKey, QueueOffset, Timestamp};

/// What has become of one lane's messages, other than that they were consumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Outcomes {
    pub failed: u64,
    pub dead_letters: u64,
    /// Copied to normal by a merge, or retried for stable in place of a dead letter.
    pub handed_over: u64,
}

impl Outcomes {
    fn add(&mut self, more: Outcomes) {
        self.failed += more.failed;
        self.dead_letters += more.dead_letters;
        self.handed_over += more.handed_over;
    }
}

/// One side's work. Only first attempts count as delivered or failed, because stable gets the
/// retries of both sides.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Work {
    pub delivered: u64,
    pub outcomes: Outcomes,
}

/// The time since the last `start`, `weight` or start of the broker, which a verdict covers.
#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    pub stable: Work,
    pub canary: Work,
    /// The canary has come back after more than the grace period.
    pub canary_was_absent: bool,
    /// Where stable's queues ended at its beginning.
    pub queue_ends: Arc<BTreeMap<QueueKey, QueueOffset>>,
    pub drop_scans: DropScans,
}

impl Window {
    fn begin(release: &StoredRelease, cx: &Context<'_>) -> Window {
        let queues = release.stable.iter().flat_map(|(topic, _)| cx.queues(topic));
        let ends = queues.map(|queue| (queue.clone(), cx.log.bounds(&queue).end));
        Window { queue_ends: Arc::new(ends.collect()), ..Window::default() }
    }
}

/// The canary's part of the members has been above the weight for a while.
#[derive(Clone, Copy, Debug)]
struct Growth {
    /// In movable time.
    since: Timestamp,
    lowest: Share,
}

#[derive(Clone, Debug, Default)]
pub(in crate::group) struct Watch {
    /// Since the broker started.
    totals: BTreeMap<Lane, Outcomes>,
    pub(super) window: Window,
    /// When this broker first knew of the canary, in steady time.
    pub(super) canary_joined: Option<Timestamp>,
    /// Since when the new build has had no member, in movable time.
    absent_since: Option<Timestamp>,
    growth: Option<Growth>,
}

impl Watch {
    /// The watch of a broker that has just started. No member could connect while it was down.
    pub fn restored(release: Option<&StoredRelease>, cx: &Context<'_>) -> Watch {
        let Some(release) = release else { return Watch::default() };
        Watch {
            window: Window::begin(release, cx),
            canary_joined: (!release.canary.is_empty()).then_some(cx.now.steady),
            absent_since: Some(cx.now.movable),
            ..Watch::default()
        }
    }

    /// Takes a change of the release. An ended release keeps its last window, to be shown.
    pub(super) fn follow(
        &mut self,
        old: Option<&StoredRelease>,
        new: Option<&StoredRelease>,
        cx: &Context<'_>,
    ) {
        self.growth = None;
        let is_same = old.map(|old| old.id) == new.map(|new| new.id);
        match new {
            Some(new) if new.is_open() => self.window = Window::begin(new, cx),
            _ if is_same => {}
            _ => self.window = Window::default(),
        }
        if !is_same || new.is_some_and(|new| !new.is_open()) {
            self.canary_joined = None;
            self.absent_since = None;
        }
    }

    /// Looks at the members after they have changed.
    pub fn note_members(&mut self, members: &Members, routing: &Routing, cx: &Context<'_>) {
        let Some(release) = routing.header.release() else { return };
        let is_finished = release.state == ReleaseState::Finished;
        let new_build = if is_finished { &Lane::NORMAL } else { &release.lane };
        let new_members = members.of_lane(new_build).count();
        if new_members == 0 {
            self.absent_since.get_or_insert(cx.now.movable);
        } else {
            self.window.canary_was_absent |= self.canary_is_absent(cx);
            self.absent_since = None;
            self.canary_joined.get_or_insert(cx.now.steady);
        }

        let is_auto = cx.policy.releases().open(&routing.group).is_some_and(|it| it.auto);
        let share = Share::of(new_members, new_members + members.of_lane(&Lane::NORMAL).count());
        self.growth = (is_auto && release.is_open() && share > release.weight).then(|| {
            let growth = self.growth.unwrap_or(Growth { since: cx.now.movable, lowest: share });
            Growth { lowest: growth.lowest.min(share), ..growth }
        });
    }

    /// When the new build will have had no member for the grace period, in movable time.
    pub(super) fn absence_ends_grace(&self, cx: &Context<'_>) -> Option<Timestamp> {
        self.absent_since.map(|since| since + cx.timing.grace)
    }

    /// Whether a canary that had joined has now been gone for the grace period.
    pub(super) fn canary_is_absent(&self, cx: &Context<'_>) -> bool {
        let grace_is_over = self.absence_ends_grace(cx).is_some_and(|end| end <= cx.now.movable);
        self.canary_joined.is_some() && grace_is_over
    }

    pub(super) fn next_raise(&self, cx: &Context<'_>) -> Option<Timestamp> {
        self.growth.map(|growth| growth.since + cx.timing.grace)
    }

    /// The part of the members that the canary has had for a whole grace period, if it is more than
    /// the weight.
    pub(super) fn take_steady_share(&mut self, cx: &Context<'_>) -> Option<Share> {
        let is_due = self.next_raise(cx)? <= cx.now.movable;
        self.growth.take_if(|_| is_due).map(|growth| growth.lowest)
    }

    fn work_of(&mut self, lane: &Lane, routing: &Routing) -> Option<&mut Work> {
        let release = routing.header.release()?;
        if lane.is_normal() {
            Some(&mut self.window.stable)
        } else {
            (*lane == release.lane).then_some(&mut self.window.canary)
        }
    }

    /// Counts messages of `queue` that `lane` has been served for the first time.
    pub fn note_delivered(&mut self, lane: &Lane, queue: &QueueKey, count: u64, routing: &Routing) {
        if !queue.topic.is_retry()
            && let Some(work) = self.work_of(lane, routing)
        {
            work.delivered += count;
        }
    }

    /// Counts what has become of messages that `lane` had in `queue`.
    pub fn note(&mut self, lane: &Lane, queue: &QueueKey, outcomes: Outcomes, routing: &Routing) {
        if self.totals.len() > MAX_LANES {
            self.totals.retain(|known, _| known.is_normal() || routing.header.is_recent(known));
        }
        self.totals.entry(lane.clone()).or_default().add(outcomes);
        if let Some(work) = self.work_of(lane, routing) {
            let failed = if queue.topic.is_retry() { 0 } else { outcomes.failed };
            work.outcomes.add(Outcomes { failed, ..outcomes });
        }
    }

    pub fn totals(&self) -> impl Iterator<Item = (&Lane, Outcomes)> {
        self.totals.iter().map(|(lane, &outcomes)| (lane, outcomes))
    }
}
