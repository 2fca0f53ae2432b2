//! Who reads each group through this gateway, and what each lane has been delivered.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::GroupLane;
use crate::group::{ConsumeType, Protocol};
use crate::model::{ClientId, GroupName, Lane, SessionId};

/// How long the totals of a lane that nobody uses are kept, unless the grace period is longer.
const RETENTION: Duration = Duration::from_mins(10);

/// One subscription of a client.
#[derive(Clone, Debug)]
pub(super) struct Subscriber {
    pub client: ClientId,
    pub address: SocketAddr,
    pub language: String,
    pub protocol: Protocol,
    pub consume_type: ConsumeType,
    /// The lane of the port that it has connected to.
    pub port: Lane,
}

/// The running totals of one lane of a group.
#[derive(Debug, Default)]
struct Usage {
    unacknowledged: AtomicU64,
    finished: AtomicU64,
    delivered: AtomicU64,
    delivered_bytes: AtomicU64,
    moved: AtomicU64,
}

/// One reading of a lane's totals.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    /// The messages that the broker has sent out, and that are not acknowledged or given back yet.
    pub unacknowledged: u64,
    /// The messages that have been acknowledged, or rejected for good.
    pub finished: u64,
    pub delivered: u64,
    pub delivered_bytes: u64,
    /// The messages that have been moved from this lane to another.
    pub moved: u64,
}

impl Usage {
    fn read(&self) -> Totals {
        Totals {
            unacknowledged: self.unacknowledged.load(Relaxed),
            finished: self.finished.load(Relaxed),
            delivered: self.delivered.load(Relaxed),
            delivered_bytes: self.delivered_bytes.load(Relaxed),
            moved: self.moved.load(Relaxed),
        }
    }
}

/// Counts the messages of one lane of a group.
#[derive(Clone)]
pub(super) struct Meter(Arc<Usage>);

impl Meter {
    /// The broker has sent out a message of the lane.
    pub fn receive(&self) -> InFlight {
        self.0.unacknowledged.fetch_add(1, Relaxed);
        InFlight(Arc::clone(&self.0))
    }
}

/// Counts one message as unacknowledged, until it is dropped.
#[derive(Debug)]
pub(super) struct InFlight(Arc<Usage>);

impl InFlight {
    pub fn count_delivery(&self, bytes: u64) {
        self.0.delivered.fetch_add(1, Relaxed);
        self.0.delivered_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn count_move(&self) {
        self.0.moved.fetch_add(1, Relaxed);
    }

    /// The message will not be delivered again.
    pub fn finish(self) {
        self.0.finished.fetch_add(1, Relaxed);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.unacknowledged.fetch_sub(1, Relaxed);
    }
}

/// A subscription as the reports show it.
#[derive(Debug)]
pub(super) struct Listing {
    pub subscriber: Subscriber,
    /// The lane that it reads. A lane change is a new subscription.
    pub lane: Lane,
    accepted: AtomicBool,
}

#[derive(Default)]
struct Group {
    listings: BTreeMap<SessionId, Arc<Listing>>,
    usage: BTreeMap<Lane, Arc<Usage>>,
    /// When each port last lost a member.
    left: BTreeMap<Lane, Instant>,
}

impl Group {
    fn accepted(&self) -> impl Iterator<Item = &Arc<Listing>> {
        self.listings.values().filter(|listing| listing.accepted.load(Relaxed))
    }
}

pub(super) struct Members {
    /// Grace periods start again with the gateway.
    started: Instant,
    groups: Mutex<BTreeMap<GroupName, Group>>,
}

impl Members {
    pub fn new() -> Members {
        Members { started: Instant::now(), groups: Mutex::default() }
    }

    /// Notes a subscription that the broker has yet to accept.
    pub fn join(self: &Arc<Self>, key: GroupLane, subscriber: Subscriber) -> Member {
        let id = SessionId::next();
        let listing =
            Arc::new(Listing { subscriber, lane: key.lane.clone(), accepted: false.into() });
        let mut groups = self.groups.lock();
        let group = groups.entry(key.group.clone()).or_default();
        group.listings.insert(id, Arc::clone(&listing));
        let meter = Meter(Arc::clone(group.usage.entry(key.lane.clone()).or_default()));
        Member { key, id, listing, meter, members: Arc::clone(self) }
    }

    /// The subscriptions to `group` that the broker has accepted, oldest first.
    pub fn of_group(&self, group: &GroupName) -> Vec<Arc<Listing>> {
        let groups = self.groups.lock();
        groups.get(group).into_iter().flat_map(Group::accepted).cloned().collect()
    }

    /// Every lane that has a member.
    pub fn occupied(&self) -> BTreeSet<GroupLane> {
        let groups = self.groups.lock();
        let lanes = groups.iter().flat_map(|(name, group)| {
            group.accepted().map(move |listing| GroupLane::new(name, &listing.lane))
        });
        lanes.collect()
    }

    /// Whether anybody reads the lane, is about to, or holds one of its messages.
    pub fn is_in_use(&self, key: &GroupLane) -> bool {
        let is_read = |group: &Group| group.listings.values().any(|each| each.lane == key.lane);
        let is_read = self.groups.lock().get(&key.group).is_some_and(is_read);
        is_read || self.totals(key).is_some_and(|totals| totals.unacknowledged > 0)
    }

    /// For how long the lane's port has had no member of the group. `None` while it has one.
    pub fn absence(&self, key: &GroupLane) -> Option<Duration> {
        let groups = self.groups.lock();
        let Some(group) = groups.get(&key.group) else { return Some(self.started.elapsed()) };
        let is_absent = group.accepted().all(|listing| listing.subscriber.port != key.lane);
        is_absent.then(|| group.left.get(&key.lane).unwrap_or(&self.started).elapsed())
    }

    /// The port of `key`'s lane has a member of the group that is between two subscriptions.
    pub fn note_presence(&self, key: &GroupLane) {
        let mut groups = self.groups.lock();
        groups.entry(key.group.clone()).or_default().left.insert(key.lane.clone(), Instant::now());
    }

    /// Counts deliveries that are not acknowledged one by one.
    pub fn count_deliveries(&self, key: &GroupLane, messages: u64, bytes: u64) {
        if let Some(usage) =
            self.groups.lock().get(&key.group).and_then(|group| group.usage.get(&key.lane))
        {
            usage.delivered.fetch_add(messages, Relaxed);
            usage.delivered_bytes.fetch_add(bytes, Relaxed);
        }
    }

    /// `None` if nobody has subscribed in the lane lately.
    pub fn totals(&self, key: &GroupLane) -> Option<Totals> {
        Some(self.groups.lock().get(&key.group)?.usage.get(&key.lane)?.read())
    }

    pub fn all_totals(&self) -> Vec<(GroupLane, Totals)> {
        let groups = self.groups.lock();
        let totals = groups.iter().flat_map(|(name, group)| {
            group.usage.iter().map(move |(lane, usage)| (GroupLane::new(name, lane), usage.read()))
        });
        totals.collect()
    }

    /// Forgets the groups that nobody has used for a long time.
    pub fn prune(&self, grace: Duration) {
        self.groups.lock().retain(|_, group| {
            !group.listings.is_empty()
                || group.left.values().any(|left| left.elapsed() < RETENTION.max(grace))
                || group.usage.values().any(|usage| usage.read().unacknowledged > 0)
        });
    }
}

/// One subscription, which ends when this is dropped.
pub(super) struct Member {
    pub key: GroupLane,
    id: SessionId,
    listing: Arc<Listing>,
    pub meter: Meter,
    members: Arc<Members>,
}

impl Member {
    /// The broker has accepted the subscription. Only from now on does it count as a member.
    pub fn accept(&self) {
        self.listing.accepted.store(true, Relaxed);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(group) = self.members.groups.lock().get_mut(&self.key.group) {
            group.listings.remove(&self.id);
            if self.listing.accepted.load(Relaxed) {
                group.left.insert(self.listing.subscriber.port.clone(), Instant::now());
            }
        }
    }
}
