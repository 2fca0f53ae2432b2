//! The broker as a typed API that knows no protocol. Every front end calls the same methods.
//!
//! [`Broker`] owns the state, and each submodule adds the methods of one subject. Locks are taken
//! in this order, and none is held across an `await`:
//!
//! policy change, parking, topic change, group, group saving, session, the log, waiters.

mod admin;
mod clock;
mod consume;
mod controls;
#[cfg(test)]
mod durability_tests;
mod groups;
mod housekeeping;
mod lanes;
mod lookup;
mod parking;
mod produce;
mod session;
mod topics;
mod traffic;

use std::sync::{Arc, OnceLock, mpsc};

use arc_swap::{ArcSwap, Guard};
use graymq_commitlog::Store;
use parking_lot::Mutex;

pub(crate) use admin::{Membership, Progress, ResetTo, TopicChoice};
pub(crate) use consume::{
    Batch, ConsumerBeat, Heartbeat, PopBatch, PopRequest, Popped, PoppedQueue, PullRequest,
    PullStatus, Pulled, Served,
};
pub(crate) use controls::{
    Awaited, Fault, Faults, Page, PeekQuery, Peeked, Publication, Published,
};
pub use controls::{Effect, Requests};
pub(crate) use groups::GroupConfig;
pub(crate) use housekeeping::Housekeeper;
pub(crate) use lanes::{Explanation, PromoteOptions, PromotionReport};
pub(crate) use lookup::Boundary;
pub(crate) use parking::{CheckBack, Decision, HalfId, Timers};
pub(crate) use produce::{Message, Receipt, SendBack, SendRequest};
pub(crate) use session::{ClientSink, Identity, Port, Requester, Session};
pub(crate) use topics::{TopicConfig, built_in};
pub(crate) use traffic::{Count, Gauged, Tally, Window};

use self::clock::Clock;
use self::groups::Groups;
use self::housekeeping::Alarm;
use self::parking::Parking;
use self::session::Sessions;
use self::topics::Topics;
use self::traffic::Traffic;
use crate::config::{Applied, Settings};
use crate::error::Error;
use crate::gray::Policy;
use crate::model::Now;
use crate::route::{Advertiser, RouteSink};
use crate::storage::{Metadata, Storage};

pub(crate) struct Broker {
    settings: ArcSwap<Settings>,
    policy: ArcSwap<Policy>,
    /// Held while settings or the policy change, so that changes apply in one order everywhere.
    /// It has the policy's version, if name servers own it.
    changing_policy: Mutex<Option<u64>>,
    clock: Clock,
    log: Arc<Store>,
    metadata: Arc<dyn Metadata>,
    topics: Topics,
    groups: Groups,
    sessions: Sessions,
    parking: Mutex<Parking>,
    traffic: Traffic,
    alarm: Alarm,
    faults: Arc<Faults>,
    witness: OnceLock<mpsc::Sender<Served>>,
    advertiser: Arc<Advertiser>,
    routes: Arc<dyn RouteSink>,
}

impl Broker {
    /// Loads what `storage` holds and publishes its routes. Nothing comes due, lapses or is saved
    /// lazily until a [`Housekeeper`] is started for it.
    pub fn open(
        settings: Settings,
        Storage { log, metadata }: Storage,
        advertiser: Arc<Advertiser>,
        routes: Arc<dyn RouteSink>,
    ) -> Result<Arc<Broker>, Error> {
        let broker = Broker {
            policy: ArcSwap::from_pointee(lanes::policy::load_policy(&*metadata, &settings)?),
            changing_policy: Mutex::new(metadata.load_state(lanes::policy::VERSION_KEY)?),
            clock: Clock::load(&*metadata)?,
            topics: Topics::load(&*metadata, &log, &settings)?,
            groups: Groups::default(),
            sessions: Sessions::default(),
            parking: Mutex::new(Parking::load(&*metadata, &log)?),
            traffic: Traffic::default(),
            alarm: Alarm::default(),
            witness: OnceLock::new(),
            faults: Arc::default(),
            settings: ArcSwap::from_pointee(settings),
            log,
            metadata,
            advertiser,
            routes,
        };
        broker.restore_groups()?;
        broker.publish_routes();
        Ok(Arc::new(broker))
    }

    pub fn settings(&self) -> Guard<Arc<Settings>> {
        self.settings.load()
    }

    /// Changes settings while running: all of them, or none.
    pub fn update_settings<'a>(
        &self,
        changes: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Vec<Applied>, Error> {
        let _changing = self.changing_policy.lock();
        let mut settings = Settings::clone(&self.settings());
        let applied = changes.into_iter().map(|(key, value)| settings.update(key, value));
        let applied = applied.collect::<Result<_, _>>().map_err(Error::invalid)?;
        self.advertiser.apply_settings(&settings);
        self.settings.store(Arc::new(settings));
        self.refresh_built_in_topics()?;
        Ok(applied)
    }

    pub fn now(&self) -> Now {
        self.clock.now()
    }

    pub fn advertiser(&self) -> &Advertiser {
        &self.advertiser
    }
}
