//! The queue locks of orderly consumers. Each lane has its own lock on each queue.
//!
//! A lock belongs to a client id and lasts after its session has closed, as on Apache.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{ClientId, Lane, QueueKey, Timestamp};

/// Clients renew a lock every 20 s, and stop consuming 30 s after the last renewal.
pub(super) const LOCK_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
struct Lock {
    holder: ClientId,
    expires: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Locks(BTreeMap<QueueKey, BTreeMap<Lane, Lock>>);

impl Locks {
    fn live(&self, now: Timestamp) -> impl Iterator<Item = (&Lane, &Lock)> {
        self.0.values().flatten().filter(move |(_, lock)| lock.expires > now)
    }

    pub fn holder(&self, queue: &QueueKey, lane: &Lane, now: Timestamp) -> Option<&ClientId> {
        let lock = self.0.get(queue)?.get(lane)?;
        (lock.expires > now).then_some(&lock.holder)
    }

    pub fn any_in(&self, lane: &Lane, now: Timestamp) -> bool {
        self.live(now).any(|(locked, _)| locked == lane)
    }

    pub fn held_outside(&self, client: &ClientId, lane: &Lane, now: Timestamp) -> bool {
        self.live(now).any(|(locked, lock)| locked != lane && lock.holder == *client)
    }

    /// Takes or renews the lane's lock, unless another client holds it.
    pub fn acquire(
        &mut self,
        queue: &QueueKey,
        lane: &Lane,
        client: &ClientId,
        now: Timestamp,
    ) -> bool {
        let free = self.holder(queue, lane, now).is_none_or(|holder| holder == client);
        if free {
            let lock = Lock { holder: client.clone(), expires: now + LOCK_LIFETIME };
            self.0.entry(queue.clone()).or_default().insert(lane.clone(), lock);
        }
        free
    }

    /// Renews the client's lock in whichever lane it has one. Returns whether it has one.
    pub fn renew(&mut self, queue: &QueueKey, client: &ClientId, now: Timestamp) -> bool {
        let Some(locks) = self.0.get_mut(queue) else { return false };
        let held = locks.values_mut().find(|lock| lock.holder == *client && lock.expires > now);
        let Some(lock) = held else { return false };
        lock.expires = now + LOCK_LIFETIME;
        true
    }

    /// Frees the client's lock in any lane, since it may have changed lanes after taking it.
    /// Returns whether it had one.
    pub fn release(&mut self, queue: &QueueKey, client: &ClientId) -> bool {
        let Some(locks) = self.0.get_mut(queue) else { return false };
        let before = locks.len();
        locks.retain(|_, lock| lock.holder != *client);
        locks.len() < before
    }

    /// When the first lock expires unless it is renewed, in steady time.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.0.values().flatten().map(|(_, lock)| lock.expires).min()
    }

    pub fn forget_expired(&mut self, now: Timestamp) {
        self.0.retain(|_, locks| {
            locks.retain(|_, lock| lock.expires > now);
            !locks.is_empty()
        });
    }
}
