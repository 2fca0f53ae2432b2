//! Brokers, clients and the clock, and everything that people and accidents can do to them.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use fastrand::Rng;

use super::broker::{Broker, group_name};
use super::client::{Client, Profile};
use super::journal::{Fact, Journal, Place, Second};
use super::log::MessageId;
use super::promises;
use crate::gray::{Flag, Opening, ReleaseCommand};
use crate::group::{GroupError, Idle, Log, Promotion};
use crate::model::{ClientId, Lane, QueueKey, QueueOffset, Timestamp, TopicName};

/// The topic that every world starts with.
pub const ORDERS: &str = "Orders";
/// The tag that every consumer's filter passes, so that its messages must all arrive.
pub const COMMON_TAG: &str = "a";

pub fn topic(name: &str) -> TopicName {
    name.parse().unwrap()
}

/// Every queue of `topic` on every broker.
pub fn places(brokers: &[Broker], topic: &TopicName) -> Vec<Place> {
    let on = |(broker, host): (usize, &Broker)| {
        let ids = 0..host.log().queue_count(topic);
        ids.map(move |id| Place { broker, queue: QueueKey::new(topic, id) })
    };
    brokers.iter().enumerate().flat_map(on).collect()
}

/// What an operator does to all brokers, though not at the same moment.
#[derive(Clone, Debug)]
pub enum Operation {
    Flag(ClientId, Lane),
    Unflag(ClientId),
    Promote(Promotion),
    Rollback(Lane),
    Strict(Lane, bool),
    Switch(bool),
    StartRelease(Opening),
    ChangeRelease(ReleaseCommand),
}

pub struct World {
    pub journal: Journal,
    pub rng: Rng,
    pub brokers: Vec<Broker>,
    /// The running clients, by id.
    pub clients: BTreeMap<String, Client>,
    /// The clients that cannot reach any broker, each until some time.
    cut_off: BTreeMap<String, Second>,
    /// How long an operation takes to reach the brokers after the first.
    pub delay: Second,
    delayed: VecDeque<(Second, Operation)>,
}

impl World {
    /// `brokers` brokers, each with `queues` queues of orders.
    pub fn new(brokers: usize, queues: u32) -> World {
        let journal = Journal::new();
        let mut world = World {
            brokers: (0..brokers).map(|index| Broker::new(index, journal.clone())).collect(),
            journal,
            rng: Rng::with_seed(0),
            clients: BTreeMap::new(),
            cut_off: BTreeMap::new(),
            delay: 0,
            delayed: VecDeque::new(),
        };
        (0..queues).for_each(|_| world.add_queue(ORDERS));
        world
    }

    pub fn add_queue(&mut self, name: &str) {
        self.journal.note(format_args!("{name} gets a queue"));
        self.brokers.iter().for_each(|broker| broker.log().add_queue(&topic(name)));
    }

    pub fn places(&self) -> Vec<Place> {
        places(&self.brokers, &topic(ORDERS))
    }

    pub fn send_to(&mut self, place: &Place, mark: &Lane, tag: &'static str) -> MessageId {
        self.brokers[place.broker].accept(&place.queue, mark, tag)
    }

    /// Starts a client, which gets as far as its first pull.
    pub fn join(&mut self, profile: Profile) {
        let id = profile.id.to_string();
        let profile = Rc::new(profile);
        self.journal.record(Fact::Joined(Rc::clone(&profile)));
        let mut client = Client::new(profile, self.journal.clone(), self.rng.fork());
        client.act(&mut self.brokers);
        self.clients.insert(id, client);
    }

    fn remove(&mut self, id: &str, how: &str) -> Client {
        self.journal.note(format_args!("{id} {how}"));
        self.cut_off.remove(id);
        self.clients.remove(id).expect("the client runs")
    }

    pub fn leave(&mut self, id: &str) {
        self.remove(id, "shuts down").shut_down(&mut self.brokers);
    }

    pub fn crash(&mut self, id: &str) {
        self.remove(id, "crashes").disconnect(&mut self.brokers);
    }

    /// The client's host dies, so that its connections stay open.
    pub fn vanish(&mut self, id: &str) {
        self.remove(id, "vanishes");
    }

    /// Closes the client's connections, and lets it make new ones after `seconds`.
    pub fn cut_off(&mut self, id: &str, seconds: Second) {
        self.journal.note(format_args!("{id} is cut off for {seconds} s"));
        self.clients[id].disconnect(&mut self.brokers);
        self.cut_off.insert(id.to_owned(), self.journal.now() + seconds);
    }

    pub fn stall(&mut self, id: &str, stalled: bool) {
        self.journal.note(format_args!("{id} {}", if stalled { "stalls" } else { "goes on" }));
        self.clients.get_mut(id).expect("the client runs").stalled = stalled;
    }

    /// Kills a broker and loses all but `kept` records of its log's unflushed tail.
    ///
    /// The clients go down too. One that lived on with offsets past the cut would skip whatever is
    /// given those offsets next, with or without lanes.
    pub fn cut_power(&mut self, broker: usize, kept: usize) {
        self.brokers[broker].kill();
        self.journal.record(Fact::LostInPowerCut(self.brokers[broker].log().cut_tail(kept)));
        self.brokers[broker].upstream.iter().for_each(|upstream| upstream.apache.clamp_offsets());
        self.crash_all_clients();
    }

    /// Removes the gateways, lets a consumer read `count` messages of each queue straight from
    /// Apache, and puts the gateways back.
    pub fn remove_gateways_for_a_while(&mut self, count: u64) {
        self.brokers.iter_mut().for_each(Broker::kill);
        self.crash_all_clients();
        for place in self.places() {
            self.brokers[place.broker].consume_directly(&place.queue, count);
        }
        self.brokers.iter_mut().for_each(Broker::start);
    }

    pub fn has_gateways(&self) -> bool {
        self.brokers[0].upstream.is_some()
    }

    fn crash_all_clients(&mut self) {
        while let Some(id) = self.clients.keys().next().cloned() {
            self.crash(&id);
        }
    }

    pub fn reset(&mut self, place: &Place, offset: QueueOffset) {
        if self.brokers[place.broker].reset(&place.queue, offset).is_ok() {
            self.journal.record(Fact::Reset { place: place.clone(), offset });
        }
    }

    pub fn plan_promotion(
        &self,
        lane: &Lane,
        client: Option<&ClientId>,
        force: bool,
    ) -> Result<Promotion, GroupError> {
        self.brokers[0].inspect(|group, cx| group.plan_promotion(lane, client, force, cx))
    }

    pub fn operate(&mut self, operation: Operation) {
        if let Operation::Flag(client, _) = &operation {
            self.journal.record(Fact::Flagged(client.clone()));
        }
        self.apply(0, &operation);
        self.delayed.push_back((self.journal.now() + self.delay, operation));
        self.catch_up();
    }

    /// Lets time pass until every broker has been told of every operation.
    pub fn finish_operations(&mut self) {
        while !self.delayed.is_empty() {
            self.run(1);
        }
    }

    fn catch_up(&mut self) {
        let now = self.journal.now();
        while let Some((_, operation)) = self.delayed.pop_front_if(|(due, _)| *due <= now) {
            (1..self.brokers.len()).for_each(|broker| self.apply(broker, &operation));
        }
    }

    fn apply(&mut self, index: usize, operation: &Operation) {
        self.journal.note(format_args!("b{index} is told: {operation:?}"));
        let broker = &mut self.brokers[index];
        match operation.clone() {
            Operation::Flag(client, lane) => broker.change_policy(|policy| {
                policy.set_flag(Flag { client: client.into(), group: None, lane }).unwrap();
            }),
            Operation::Unflag(client) => broker.change_policy(|policy| {
                policy.remove_flags(&client.into(), None);
            }),
            Operation::Strict(lane, strict) => broker.change_policy(|policy| {
                policy.set_strict(&group_name(), &lane, strict).unwrap();
            }),
            Operation::Switch(on) => broker.change_policy(|policy| policy.switch(on, Timestamp(0))),
            Operation::Promote(promotion) => {
                broker.change_policy(|policy| {
                    policy.promote(&group_name(), &promotion.clients, Timestamp(0)).unwrap()
                });
                if broker.is_up() {
                    _ = broker.command(|group, cx| Ok(group.finish_promotion(&promotion, cx)));
                }
            }
            Operation::Rollback(lane) if broker.is_up() => {
                if let Err(refusal) = broker.roll_back(&lane) {
                    self.journal.note(format_args!("b{index} refuses: {refusal}"));
                }
            }
            Operation::Rollback(_) => {}
            Operation::StartRelease(opening) => broker.change_policy(|policy| {
                policy.start_release(&group_name(), opening, Timestamp(0)).unwrap();
            }),
            Operation::ChangeRelease(command) => {
                broker.change_policy(|policy| {
                    let id = policy.releases().latest(&group_name()).unwrap().id;
                    policy
                        .releases_mut()
                        .change(&group_name(), id, &command, Timestamp(0))
                        .unwrap();
                });
                if let ReleaseCommand::Abort { .. } = command {
                    self.journal.record(Fact::ToldOfAbort { broker: index });
                }
            }
        }
    }

    /// Lets one client act, without time passing.
    pub fn step(&mut self, id: &str) {
        if !self.cut_off.contains_key(id) {
            self.clients.get_mut(id).expect("the client runs").act(&mut self.brokers);
        }
    }

    pub fn run(&mut self, seconds: Second) {
        for _ in 0..seconds {
            self.journal.advance();
            self.catch_up();
            self.cut_off.retain(|_, until| *until > self.journal.now());
            self.brokers.iter_mut().for_each(Broker::pass_second);
            for (id, client) in &mut self.clients {
                if !self.cut_off.contains_key(id) {
                    client.act(&mut self.brokers);
                }
            }
            for (broker, host) in self.brokers.iter_mut().enumerate() {
                host.ask_idle_members(|Idle { client, queue, .. }| {
                    let place = Place { broker, queue: queue.clone() };
                    let can_answer = !self.cut_off.contains_key(client.as_str());
                    can_answer
                        && self
                            .clients
                            .get(client.as_str())
                            .is_some_and(|it| it.holds_nothing(&place))
                });
            }
        }
    }

    /// Which promise has been broken, if any. Whatever has not been consumed by now counts as lost.
    pub fn verdict(&self) -> Result<(), String> {
        for place in self.places() {
            self.brokers[place.broker].let_other_group_read(&place.queue);
        }
        promises::check(&self.journal.facts())
    }

    #[track_caller]
    pub fn check(&self) {
        if let Err(broken) = self.verdict() {
            panic!("{}\nbroken promise: {broken}", self.journal.trace());
        }
    }
}
