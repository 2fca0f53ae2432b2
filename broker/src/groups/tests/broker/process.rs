//! The real parts of a running broker. A kill drops them all.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

use crate::clock::{Clock, ManualTime};
use crate::config::Settings;
use crate::groups::tests::journal::Second;
use crate::groups::{Environment, GroupHandle, Groups, Membership, MessageLog, PolicyStore};
use crate::live_settings::LiveSettings;
use crate::model::GroupName;
use crate::storage::Metadata;

pub const GRACE: Second = 45;

pub fn group_name() -> GroupName {
    "Billing".parse().unwrap()
}

pub(super) struct Process {
    pub groups: Arc<Groups>,
    pub membership: Membership,
    pub policy: PolicyStore,
    /// The one group of the simulation.
    pub handle: Arc<GroupHandle>,
}

impl Process {
    pub fn start(log: Arc<dyn MessageLog>, disk: Arc<dyn Metadata>, time: ManualTime) -> Process {
        let settings =
            Settings { gray_grace: Duration::from_secs(GRACE.into()), ..Settings::default() };
        let policy = PolicyStore::load_policy(&*disk, &settings).unwrap();
        let env = Environment {
            settings: Arc::new(LiveSettings::new(settings)),
            clock: Arc::new(Clock::load(time, Arc::clone(&disk)).unwrap()),
            policy: Arc::new(ArcSwap::from_pointee(policy)),
            sessions: Arc::default(),
            log,
        };
        let groups = Arc::new(Groups::open(env, Arc::clone(&disk), Arc::default()).unwrap());
        Process {
            membership: Membership::new(Arc::clone(&groups)),
            policy: PolicyStore::open(Arc::clone(&groups), disk).unwrap(),
            handle: groups.get_or_create(&group_name()).unwrap(),
            groups,
        }
    }
}
