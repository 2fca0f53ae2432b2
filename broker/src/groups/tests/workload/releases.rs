//! Releases of builds that add, drop or mistype a tag, or that fail their messages.

use super::{Stage, TIME_TO_SETTLE, draw};
use crate::gray::{ReleaseCommand, Share, Weight};
use crate::group::{Group, Survey};
use crate::groups::tests::broker::{Broker, group_name};
use crate::groups::tests::client::{Library, Profile};
use crate::groups::tests::journal::Fact;
use crate::groups::tests::promises;
use crate::groups::tests::world::{Operation, World};
use crate::model::Lane;

const STABLE_TAGS: &str = "a || b";
const CANARY_TAGS: [&str; 5] = [STABLE_TAGS, "a || b || c", "a || c", "a", "x"];

type Event = fn(&mut Run);

const ROUTINE: [(usize, Event); 7] = [
    (16, Run::send),
    (10, |run| run.stage.pass_a_moment()),
    (4, |run| run.stage.step_client()),
    (2, Run::join_stable),
    (4, Run::join_canary),
    (4, Run::set_weight),
    (2, |run| run.stage.pass_a_while()),
];

const OCCASIONAL: [(usize, Event); 14] = [
    (3, |run| run.stage.with_client(World::leave)),
    (3, |run| run.stage.with_client(World::crash)),
    (1, |run| run.stage.with_client(World::vanish)),
    (4, |run| run.stage.stall()),
    (3, |run| run.stage.cut_off()),
    (1, Run::abort),
    (2, Run::finish),
    (3, Run::start),
    (1, |run| run.stage.add_queue()),
    (4, |run| run.stage.restart()),
    (1, |run| run.stage.cut_power()),
    (3, |run| run.stage.disturb_merge()),
    (3, |run| run.stage.fill_or_free_disk()),
    (4, |run| run.stage.delay_saves()),
];

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// There has been no release yet, or the last one was aborted.
    Stable,
    Open,
    Finished,
}

struct Run {
    stage: Stage,
    phase: Phase,
    /// What the present canary subscribes to.
    tags: &'static str,
    /// Whether it fails messages.
    fails: bool,
    weight: usize,
}

pub fn run(seed: u64) -> World {
    let mut stage = Stage::new(seed);
    stage.world.add_queue(group_name().retry_topic().as_str());
    let events = draw(&mut stage.rng, &ROUTINE, &OCCASIONAL);
    let mut run = Run { stage, phase: Phase::Stable, tags: STABLE_TAGS, fails: false, weight: 0 };
    run.join_stable();
    run.stage.world.run(2);
    run.send();
    run.start();
    events.into_iter().for_each(|event| event(&mut run));
    run.settle();
    run.stage.world
}

impl Run {
    fn send(&mut self) {
        for _ in 0..self.stage.rng.u8(1..=4) {
            let Some(place) = self.stage.any_place() else { continue };
            let mark = if self.stage.rng.u8(..6) == 0 { Lane::gray() } else { Lane::NORMAL };
            let tag = ["a", "a", "a", "b", "c"][self.stage.rng.usize(..5)];
            self.stage.world.send_to(&place, &mark, tag);
        }
    }

    /// Lite consumers do not read the retry topic, so a group that can have retries has none of them.
    fn new_profile(&mut self, tags: &str) -> Profile {
        let mut profile = self.stage.new_profile(tags);
        if profile.library == Library::Lite && self.has_retries() {
            profile.library = Library::Java5;
        }
        if self.has_retries() {
            profile.reading(group_name().retry_topic().as_str(), "*")
        } else {
            profile
        }
    }

    fn has_retries(&self) -> bool {
        !self.stage.orderly && !self.stage.pops && !self.stage.one_host
    }

    fn canary_profile(&mut self) -> Profile {
        let mut profile =
            Profile { fails: self.fails, is_canary: true, ..self.new_profile(self.tags) };
        match self.stage.rng.u8(..3) {
            0 if self.tags != STABLE_TAGS => {}
            1 => profile.gray_flag = Some(Lane::gray()),
            _ => profile.port = Lane::gray(),
        }
        profile
    }

    fn join_stable(&mut self) {
        if self.stage.has_room_for_client() {
            let profile = self.new_profile(STABLE_TAGS);
            self.stage.world.join(profile);
        }
    }

    fn join_canary(&mut self) {
        if self.stage.has_room_for_client() {
            let profile = self.canary_profile();
            self.stage.world.join(profile);
        }
    }

    /// What the commands find out. They are refused unless every broker answers.
    fn survey(&self) -> Option<Survey> {
        let mut brokers = self.stage.world.brokers.iter();
        brokers.try_fold(Survey::default(), |sum, broker| {
            broker.is_up().then(|| sum.and(broker.inspect(Group::survey)))
        })
    }

    /// As the manual asks, the aborted build is stopped first.
    fn start(&mut self) {
        if self.phase != Phase::Stable {
            return;
        }
        let world = &mut self.stage.world;
        world.finish_operations();
        let canaries = world.clients.iter().filter(|(_, client)| client.profile.is_canary);
        for id in canaries.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            world.crash(&id);
        }
        self.weight = self.stage.rng.usize(..=50);
        let weight = Weight::Fixed(Share::of(self.weight, 100));
        let opening = self.survey().map(|it| it.opening(&group_name(), Lane::gray(), weight));
        let Some(Ok(opening)) = opening else { return };
        // An orderly group that has taken no lock lately cannot be told from a concurrent one.
        // A canary that has vanished is still a member, and counts as not stopped.
        let has_paused = |broker: &Broker| !broker.inspect(Group::status).paused.is_empty();
        if opening.orderly != self.stage.orderly || self.stage.world.brokers.iter().any(has_paused)
        {
            return;
        }
        self.tags = CANARY_TAGS[self.stage.rng.usize(..CANARY_TAGS.len())];
        self.fails = self.has_retries() && self.stage.rng.bool();
        self.phase = Phase::Open;
        self.stage.world.delay = 0;
        self.stage.world.operate(Operation::StartRelease(opening));
        self.stage
            .world
            .journal
            .record(Fact::ReleaseStarted { stable: STABLE_TAGS, canary: self.tags });
    }

    fn set_weight(&mut self) {
        let Some(survey) = self.survey().filter(|_| self.phase == Phase::Open) else { return };
        let lowest =
            if self.stage.orderly { self.weight.max(survey.weight.percent() as usize) } else { 0 };
        self.weight = self.stage.rng.usize(lowest..=120).min(100);
        let is_auto = self.stage.rng.u8(..5) == 0;
        let weight =
            if is_auto { Weight::Auto } else { Weight::Fixed(Share::of(self.weight, 100)) };
        let command = ReleaseCommand::SetWeight { weight, in_force: survey.weight };
        self.stage.operate(Operation::ChangeRelease(command));
    }

    fn abort(&mut self) {
        if self.phase == Phase::Open {
            self.phase = Phase::Stable;
            self.stage.world.journal.record(Fact::ReleaseAborted);
            self.stage
                .operate(Operation::ChangeRelease(ReleaseCommand::Abort { detail: String::new() }));
        }
    }

    /// It is forced, but nobody releases a build that fails or whose tag is mistyped.
    fn finish(&mut self) {
        let Some(survey) = self.survey().filter(|_| self.may_finish()) else { return };
        if let Ok(canary) = survey.canary_filters(&group_name()).cloned() {
            self.phase = Phase::Finished;
            self.stage.world.journal.record(Fact::ReleaseFinished);
            self.stage.operate(Operation::ChangeRelease(ReleaseCommand::Finish {
                canary,
                detail: String::new(),
            }));
        }
    }

    fn may_finish(&self) -> bool {
        self.phase == Phase::Open && !self.fails && self.tags != "x"
    }

    /// Ends the accidents and the release, and starts a member of the build that is left.
    fn settle(&mut self) {
        self.stage.end_accidents();
        if self.may_finish() && self.stage.rng.bool() {
            let canary = self.canary_profile();
            self.stage.world.join(canary);
            self.stage.world.run(3);
            self.finish();
        }
        self.abort();
        let survivor = match self.phase {
            Phase::Finished => self.canary_profile(),
            Phase::Stable | Phase::Open => self.new_profile(STABLE_TAGS),
        };
        self.stage.world.join(survivor);
        self.send();
        for _ in 0..TIME_TO_SETTLE / 20 {
            self.stage.world.run(20);
            if promises::releases::missing(&self.stage.world.journal.facts()).is_empty() {
                break;
            }
        }
    }
}
