//! Plain lanes, with flags, promotions and rollbacks.

use super::{Stage, TIME_TO_SETTLE, draw};
use crate::group::Log;
use crate::groups::tests::client::Profile;
use crate::groups::tests::journal::Fact;
use crate::groups::tests::promises;
use crate::groups::tests::world::{COMMON_TAG, Operation, World};
use crate::model::Lane;

type Event = fn(&mut Run);

const ROUTINE: [(usize, Event); 5] = [
    (14, Run::send),
    (10, |run| run.stage.pass_a_moment()),
    (5, |run| run.stage.step_client()),
    (6, Run::join),
    (2, |run| run.stage.pass_a_while()),
];

const OCCASIONAL: [(usize, Event); 18] = [
    (3, |run| run.stage.with_client(World::leave)),
    (3, |run| run.stage.with_client(World::crash)),
    (1, |run| run.stage.with_client(World::vanish)),
    (4, |run| run.stage.stall()),
    (3, |run| run.stage.cut_off()),
    (5, Run::flag),
    (3, Run::promote),
    (4, Run::roll_back),
    (2, Run::make_strict),
    (2, Run::switch),
    (1, Run::reset),
    (1, |run| run.stage.add_queue()),
    (1, Run::expire),
    (3, |run| run.stage.restart()),
    (1, |run| run.stage.cut_power()),
    (3, Run::disturb_merge),
    (3, |run| run.stage.fill_or_free_disk()),
    (6, |run| run.stage.delay_saves()),
];

struct Run {
    stage: Stage,
    /// Normal first.
    lanes: Vec<Lane>,
    /// Whether some builds subscribe to a second tag.
    builds_differ: bool,
}

pub fn run(seed: u64) -> World {
    let mut stage = Stage::new(seed);
    let mut lanes = vec![Lane::NORMAL, Lane::gray()];
    lanes.extend((stage.rng.u8(..3) == 0).then(|| "blue".parse().unwrap()));
    let events = draw(&mut stage.rng, &ROUTINE, &OCCASIONAL);
    let mut run = Run { builds_differ: stage.rng.u8(..3) == 0, stage, lanes };
    events.into_iter().for_each(|event| event(&mut run));
    if run.settle() && !run.stage.world.has_gateways() && run.stage.rng.u8(..8) == 0 {
        run.replay();
    }
    run.stage.world
}

impl Run {
    fn any_lane(&mut self) -> Lane {
        self.lanes[self.stage.rng.usize(..self.lanes.len())].clone()
    }

    fn gray_lane(&mut self) -> Lane {
        self.lanes[self.stage.rng.usize(1..self.lanes.len())].clone()
    }

    fn send(&mut self) {
        for _ in 0..self.stage.rng.u8(1..=4) {
            let Some(place) = self.stage.any_place() else { continue };
            let mark = self.any_lane();
            let tag = if self.stage.rng.u8(..6) == 0 { "b" } else { COMMON_TAG };
            self.stage.world.send_to(&place, &mark, tag);
        }
    }

    fn join(&mut self) {
        if !self.stage.has_room_for_client() {
            return;
        }
        let mut profile = self.new_profile();
        let lane = self.any_lane();
        if self.stage.rng.u8(..3) == 0 && !lane.is_normal() {
            profile.gray_flag = Some(lane);
        } else {
            profile.port = lane;
        }
        self.stage.world.join(profile);
    }

    fn new_profile(&mut self) -> Profile {
        let tags = if self.builds_differ && self.stage.rng.bool() { "a || b" } else { COMMON_TAG };
        self.stage.new_profile(tags)
    }

    fn flag(&mut self) {
        let Some(client) = self.stage.any_client() else { return };
        let lane = self.any_lane();
        let removes = self.stage.rng.u8(..4) == 0;
        self.stage.operate(if removes {
            Operation::Unflag(client)
        } else {
            Operation::Flag(client, lane)
        });
    }

    fn promote(&mut self) {
        let lane = self.gray_lane();
        let client = self.stage.any_client().filter(|_| self.stage.rng.bool());
        if self.stage.world.brokers[0].is_up()
            && let Ok(promotion) = self.stage.world.plan_promotion(&lane, client.as_ref(), true)
        {
            self.stage.operate(Operation::Promote(promotion));
        }
    }

    fn roll_back(&mut self) {
        let lane = self.gray_lane();
        self.stage.operate(Operation::Rollback(lane));
    }

    fn make_strict(&mut self) {
        let operation = Operation::Strict(self.gray_lane(), self.stage.rng.bool());
        self.stage.operate(operation);
    }

    fn switch(&mut self) {
        let on = self.stage.rng.u8(..3) > 0;
        self.stage.operate(Operation::Switch(on));
    }

    /// A gateway's merge is one step, so the gateway is removed instead.
    fn disturb_merge(&mut self) {
        match self.stage.world.has_gateways() {
            true => self.stage.world.remove_gateways_for_a_while(self.stage.rng.u64(..5)),
            false => self.stage.disturb_merge(),
        }
    }

    fn reset(&mut self) {
        if let Some((place, offset)) = self.stage.any_offset() {
            self.stage.world.reset(&place, offset);
        }
    }

    /// Skips a queue that is new to the group. The group could then start at its end, and miss
    /// messages without breaking a promise.
    fn expire(&mut self) {
        let Some((place, below)) = self.stage.any_offset() else { return };
        let broker = &mut self.stage.world.brokers[place.broker];
        if broker.has_been_read(&place.queue) {
            broker.expire(&place.queue, below);
        }
    }

    /// Ends the accidents, does the least that an operator must, and tells whether all arrived.
    fn settle(&mut self) -> bool {
        self.stage.end_accidents();
        for lane in self.lanes.clone().into_iter().skip(1) {
            self.stage.operate(Operation::Strict(lane, false));
        }
        let normal = self.new_profile();
        self.stage.world.join(normal);
        for place in self.stage.world.places() {
            for lane in &self.lanes {
                self.stage.world.send_to(&place, lane, COMMON_TAG);
            }
        }
        self.wait_for_everything()
    }

    /// Resets every queue to its start. A client that is still coming or going could undo that with
    /// its old offset, lanes or no lanes, so this first waits for the last dead member to expire.
    fn replay(&mut self) {
        self.stage.world.run(150);
        self.stage.world.journal.record(Fact::Replay);
        for place in self.stage.world.places() {
            let start = self.stage.world.brokers[place.broker].log().bounds(&place.queue).start;
            self.stage.world.reset(&place, start);
        }
        self.wait_for_everything();
    }

    fn wait_for_everything(&mut self) -> bool {
        for _ in 0..TIME_TO_SETTLE / 20 {
            self.stage.world.run(20);
            if promises::lanes::missing(&self.stage.world.journal.facts()).is_empty() {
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
            self.stage.operate(Operation::Rollback(lane));
        }
    }
}
