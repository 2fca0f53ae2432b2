//! A random release: a while of traffic, operations and accidents, and then calm.

use fastrand::Rng;

use super::broker::{Broker, Mishap};
use super::client::{Library, Profile};
use super::journal::{Fact, Place, Second};
use super::promises;
use super::world::{COMMON_TAG, ORDERS, Operation, World};
use crate::group::Log;
use crate::model::{ClientId, Lane, QueueOffset};

const EVENTS: usize = 70;
const MAX_CLIENTS: usize = 4;
const MAX_QUEUES: usize = 4;
/// Long enough for a dead member, its lane's grace period and its lock to expire one after the
/// other, and for a few rebalances.
const TIME_TO_SETTLE: Second = 400;

type Event = fn(&mut Release);

/// What always happens, and how often.
const ROUTINE: [(usize, Event); 5] = [
    (14, Release::send),
    (10, Release::pass_a_moment),
    (5, Release::step_client),
    (6, Release::join),
    (2, Release::pass_a_while),
];

/// Each seed leaves half of these out, since one accident tends to hide the effects of another.
const OCCASIONAL: [(usize, Event); 18] = [
    (3, |release| release.with_client(World::leave)),
    (3, |release| release.with_client(World::crash)),
    (1, |release| release.with_client(World::vanish)),
    (4, Release::stall),
    (3, Release::cut_off),
    (5, Release::flag),
    (3, Release::promote),
    (4, Release::roll_back),
    (2, Release::make_strict),
    (2, Release::switch),
    (1, Release::reset),
    (1, Release::add_queue),
    (1, Release::expire),
    (3, Release::restart),
    (1, Release::cut_power),
    (3, Release::disturb_merge),
    (3, Release::fill_or_free_disk),
    (6, Release::delay_saves),
];

struct Release {
    world: World,
    rng: Rng,
    /// Normal first.
    lanes: Vec<Lane>,
    orderly: bool,
    pops: bool,
    one_host: bool,
    /// Whether some builds subscribe to a second tag.
    builds_differ: bool,
    clients_made: usize,
}

pub fn run(seed: u64) -> World {
    let mut rng = Rng::with_seed(seed);
    let mut world = World::new(rng.usize(1..=2), rng.u32(1..=2));
    world.rng = rng.fork();
    let mut lanes = vec![Lane::NORMAL, Lane::gray()];
    lanes.extend((rng.u8(..3) == 0).then(|| "blue".parse().unwrap()));
    let chosen = OCCASIONAL.into_iter().filter(|_| rng.bool()).chain(ROUTINE);
    let events: Vec<Event> = chosen.flat_map(|(weight, event)| vec![event; weight]).collect();
    let orderly = rng.bool();
    let one_host = rng.u8(..4) == 0;
    let builds_differ = rng.u8(..3) == 0;
    let pops = seed % 4 == 3;
    let mut release =
        Release { world, rng, lanes, orderly, pops, one_host, builds_differ, clients_made: 0 };
    for _ in 0..EVENTS {
        events[release.rng.usize(..events.len())](&mut release);
    }
    if release.settle() && release.rng.u8(..8) == 0 {
        release.replay();
    }
    release.world
}

impl Release {
    fn any_lane(&mut self) -> Lane {
        self.lanes[self.rng.usize(..self.lanes.len())].clone()
    }

    fn gray_lane(&mut self) -> Lane {
        self.lanes[self.rng.usize(1..self.lanes.len())].clone()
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

    fn send(&mut self) {
        for _ in 0..self.rng.u8(1..=4) {
            let Some(place) = self.any_place() else { continue };
            let mark = self.any_lane();
            let tag = if self.rng.u8(..6) == 0 { "b" } else { COMMON_TAG };
            self.world.send_to(&place, &mark, tag);
        }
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

    fn join(&mut self) {
        if self.world.clients.len() == MAX_CLIENTS {
            return;
        }
        let mut profile = self.new_profile();
        let lane = self.any_lane();
        if self.rng.u8(..3) == 0 && !lane.is_normal() {
            profile.gray_flag = Some(lane);
        } else {
            profile.port = lane;
        }
        self.world.join(profile);
    }

    fn new_profile(&mut self) -> Profile {
        self.clients_made += 1;
        let libraries = [Library::Java5, Library::Java4, Library::Go, Library::Lite];
        let library = libraries[self.rng.usize(..if self.orderly { 3 } else { 4 })];
        let tags = if self.builds_differ && self.rng.bool() { "a || b" } else { COMMON_TAG };
        let mut profile = Profile::new(&format!("c{}", self.clients_made)).reading(ORDERS, tags);
        profile.pops = self.pops;
        if self.one_host {
            profile.address.set_ip([127, 0, 0, 1].into());
        }
        Profile { library, orderly: self.orderly, batch: self.rng.usize(1..=4), ..profile }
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

    fn flag(&mut self) {
        let Some(client) = self.any_client() else { return };
        let lane = self.any_lane();
        let removes = self.rng.u8(..4) == 0;
        self.operate(if removes {
            Operation::Unflag(client)
        } else {
            Operation::Flag(client, lane)
        });
    }

    fn promote(&mut self) {
        let lane = self.gray_lane();
        let client = self.any_client().filter(|_| self.rng.bool());
        if self.world.brokers[0].is_up()
            && let Ok(promotion) = self.world.plan_promotion(&lane, client.as_ref(), true)
        {
            self.operate(Operation::Promote(promotion));
        }
    }

    fn roll_back(&mut self) {
        let lane = self.gray_lane();
        self.operate(Operation::Rollback(lane));
    }

    fn make_strict(&mut self) {
        let operation = Operation::Strict(self.gray_lane(), self.rng.bool());
        self.operate(operation);
    }

    fn switch(&mut self) {
        let on = self.rng.u8(..3) > 0;
        self.operate(Operation::Switch(on));
    }

    fn reset(&mut self) {
        if let Some((place, offset)) = self.any_offset() {
            self.world.reset(&place, offset);
        }
    }

    fn add_queue(&mut self) {
        if self.world.places().len() < MAX_QUEUES {
            self.world.add_queue(ORDERS);
            for broker in self.world.brokers.iter_mut().filter(|broker| broker.is_up()) {
                broker.run_round();
            }
        }
    }

    /// Skips a queue that is new to the group. The group could then start at its end, and miss
    /// messages without breaking a promise.
    fn expire(&mut self) {
        let Some((place, below)) = self.any_offset() else { return };
        let broker = &mut self.world.brokers[place.broker];
        if broker.has_been_read(&place.queue) {
            broker.expire(&place.queue, below);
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

    /// Ends the accidents, does the least that an operator must, and tells whether all arrived.
    fn settle(&mut self) -> bool {
        self.world.journal.note(format_args!("things settle"));
        for broker in &mut self.world.brokers {
            broker.mishap = None;
            broker.start();
            broker.delay_saves(0);
            broker.free_disk();
        }
        self.world.clients.values_mut().for_each(|client| client.stalled = false);
        for lane in self.lanes.clone().into_iter().skip(1) {
            self.operate(Operation::Strict(lane, false));
        }
        let normal = self.new_profile();
        self.world.join(normal);
        for place in self.world.places() {
            for lane in &self.lanes {
                self.world.send_to(&place, lane, COMMON_TAG);
            }
        }
        self.wait_for_everything()
    }

    /// Resets every queue to its start. A client that is still coming or going could undo that with
    /// its old offset, lanes or no lanes, so this first waits for the last dead member to expire.
    fn replay(&mut self) {
        self.world.run(150);
        self.world.journal.record(Fact::Replay);
        for place in self.world.places() {
            let start = self.world.brokers[place.broker].log().bounds(&place.queue).start;
            self.world.reset(&place, start);
        }
        self.wait_for_everything();
    }

    fn wait_for_everything(&mut self) -> bool {
        for _ in 0..TIME_TO_SETTLE / 20 {
            self.world.run(20);
            if promises::missing(&self.world.journal.facts()).is_empty() {
                return true;
            }
            // A claim whose filter normal does not share never lapses by itself.
            if self.builds_differ {
                self.roll_back_all();
            }
        }
        false
    }

    fn roll_back_all(&mut self) {
        for lane in self.lanes.clone().into_iter().skip(1) {
            self.operate(Operation::Rollback(lane));
        }
    }
}
