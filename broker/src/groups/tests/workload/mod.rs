//! Random runs: a while of traffic, operations and accidents, and then calm.
//!
//! `lanes` plays plain lanes, and `releases` plays releases. The accidents here happen in both.

pub mod lanes;
pub mod releases;

use fastrand::Rng;

use super::broker::{Broker, Mishap};
use super::client::{Library, Profile};
use super::journal::{Place, Second};
use super::world::{ORDERS, Operation, World};
use crate::group::Log;
use crate::model::{ClientId, QueueOffset};

const EVENTS: usize = 70;
const MAX_CLIENTS: usize = 4;
const MAX_QUEUES: usize = 4;
/// Long enough for a dead member, its lane's grace period and its lock to expire one after the
/// other, and for a few rebalances.
const TIME_TO_SETTLE: Second = 400;

/// A world, and what is drawn once for all of its clients.
struct Stage {
    world: World,
    rng: Rng,
    orderly: bool,
    pops: bool,
    one_host: bool,
    clients_made: usize,
}

/// Picks `EVENTS` events by their weights. Each seed leaves half of the `occasional` ones out, since
/// one accident tends to hide the effects of another.
fn draw<E: Copy>(rng: &mut Rng, routine: &[(usize, E)], occasional: &[(usize, E)]) -> Vec<E> {
    let chosen = occasional.iter().filter(|_| rng.bool()).chain(routine);
    let events: Vec<E> = chosen.flat_map(|&(weight, event)| vec![event; weight]).collect();
    (0..EVENTS).map(|_| events[rng.usize(..events.len())]).collect()
}

impl Stage {
    fn new(seed: u64) -> Stage {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::new(rng.usize(1..=2), rng.u32(1..=2));
        world.rng = rng.fork();
        if seed % 4 == 1 {
            world.brokers.iter_mut().for_each(|broker| broker.put_in_front_of_apache(rng.fork()));
        }
        let (orderly, one_host) = (rng.bool(), rng.u8(..4) == 0);
        Stage { world, rng, orderly, pops: seed % 4 == 3, one_host, clients_made: 0 }
    }

    fn has_room_for_client(&self) -> bool {
        self.world.clients.len() < MAX_CLIENTS
    }

    fn new_profile(&mut self, tags: &str) -> Profile {
        self.clients_made += 1;
        let libraries = [Library::Java5, Library::Java4, Library::Go, Library::Lite];
        let library = libraries[self.rng.usize(..if self.orderly { 3 } else { 4 })];
        let mut profile = Profile::new(&format!("c{}", self.clients_made)).reading(ORDERS, tags);
        profile.pops = self.pops;
        if self.one_host {
            profile.address.set_ip([127, 0, 0, 1].into());
        }
        Profile { library, orderly: self.orderly, batch: self.rng.usize(1..=4), ..profile }
    }

    fn any_client(&mut self) -> Option<ClientId> {
        self.rng.choice(self.world.clients.values()).map(|client| client.profile.id.clone())
    }

    fn with_client(&mut self, act: impl FnOnce(&mut World, &str)) {
        if let Some(client) = self.any_client() {
            act(&mut self.world, client.as_str());
        }
    }

    /// A queue on a broker that is up.
    fn any_place(&mut self) -> Option<Place> {
        let place = self.rng.choice(self.world.places());
        place.filter(|place| self.world.brokers[place.broker].is_up())
    }

    fn any_offset(&mut self) -> Option<(Place, QueueOffset)> {
        let place = self.any_place()?;
        let bounds = self.world.brokers[place.broker].log().bounds(&place.queue);
        Some((place, QueueOffset(self.rng.u64(bounds.start.0..=bounds.end.0))))
    }

    fn pass_a_moment(&mut self) {
        self.world.run(self.rng.u32(1..=3));
        self.world.brokers.iter_mut().for_each(Broker::start);
    }

    fn pass_a_while(&mut self) {
        self.world.run(self.rng.u32(5..=60));
    }

    fn step_client(&mut self) {
        self.with_client(World::step);
    }

    fn stall(&mut self) {
        self.with_client(|world, id| world.stall(id, !world.clients[id].stalled));
    }

    fn cut_off(&mut self) {
        let seconds = [0, 0, 5, 60][self.rng.usize(..4)];
        self.with_client(|world, id| world.cut_off(id, seconds));
    }

    fn operate(&mut self, operation: Operation) {
        self.world.delay = [0, 1, 5][self.rng.usize(..3)];
        self.world.operate(operation);
    }

    fn add_queue(&mut self) {
        if self.world.places().len() < MAX_QUEUES {
            self.world.add_queue(ORDERS);
            for broker in self.world.brokers.iter_mut().filter(|broker| broker.is_up()) {
                broker.run_round();
            }
        }
    }

    /// Kills a broker, which starts again at once or after the next moment.
    fn restart(&mut self) {
        let Some(Place { broker, .. }) = self.any_place() else { return };
        self.world.brokers[broker].kill();
        if self.rng.bool() {
            self.world.brokers[broker].start();
        }
    }

    fn cut_power(&mut self) {
        let broker = self.rng.usize(..self.world.brokers.len());
        self.world.cut_power(broker, self.rng.usize(..3));
        self.world.brokers[broker].start();
    }

    fn disturb_merge(&mut self) {
        let broker = self.rng.usize(..self.world.brokers.len());
        let after = self.rng.usize(..3);
        self.world.brokers[broker].mishap = Some(match self.rng.u8(..3) {
            0 => Mishap::Kill { after },
            1 => Mishap::FullDisk { after },
            _ => Mishap::Arrival,
        });
    }

    fn fill_or_free_disk(&mut self) {
        let Some(Place { broker, .. }) = self.any_place() else { return };
        let broker = &mut self.world.brokers[broker];
        if broker.can_save() {
            broker.fill_disk();
        } else {
            broker.free_disk();
        }
    }

    fn delay_saves(&mut self) {
        let Some(Place { broker, .. }) = self.any_place() else { return };
        self.world.brokers[broker].delay_saves(self.rng.u32(1..=20));
    }

    fn end_accidents(&mut self) {
        self.world.journal.note(format_args!("things settle"));
        for broker in &mut self.world.brokers {
            broker.mishap = None;
            broker.upstream.iter_mut().for_each(|upstream| upstream.is_unreliable = false);
            broker.start();
            broker.delay_saves(0);
            broker.free_disk();
        }
        self.world.clients.values_mut().for_each(|client| client.stalled = false);
    }
}
