//! A broker that is a gateway in front of Apache. Any answer between them may be late or lost.

use std::collections::BTreeMap;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use fastrand::Rng;
use graymq_commitlog::Entry;
use tokio::sync::futures::OwnedNotified;

use super::pulls::OpenPull;
use super::{Answer, Broker};
use crate::error::Error;
use crate::filter::Filter;
use crate::group::{
    Admitted, Committer, Content, Context, Fetch, Group, Idle, Log, Pass, QueueFacts, Relay,
    StoredGroup, TopicFacts,
};
use crate::groups::tests::apache::{Apache, Page, SeenLog};
use crate::groups::tests::journal::{Fact, Second};
use crate::groups::tests::log::{FakeLog, Message};
use crate::groups::{self, Unconfirmed};
use crate::model::{Lane, QueueKey, QueueOffset};
use crate::storage::Metadata;

pub struct Upstream {
    pub apache: Apache,
    /// Whether answers may be late or lost.
    pub is_unreliable: bool,
    pub(super) seen: Arc<SeenLog>,
    rng: Rng,
    /// What Apache has answered, and the group has yet to be told.
    facts: Option<Vec<TopicFacts>>,
    /// What a lane had consumed of each of its ranges when that was closed.
    closed: BTreeMap<(QueueKey, Lane), Vec<Range<QueueOffset>>>,
}

impl Upstream {
    pub(super) fn new(apache: Apache, log: &Arc<FakeLog>, rng: Rng) -> Upstream {
        let seen = Arc::new(SeenLog::new(Arc::clone(log)));
        Upstream { apache, is_unreliable: true, seen, rng, facts: None, closed: BTreeMap::new() }
    }

    /// Forgets all that a gateway does not store, and asks for the bounds of the stored queues.
    pub(super) fn restart(&mut self, log: &Arc<FakeLog>, disk: &dyn Metadata) -> Arc<SeenLog> {
        (self.seen, self.facts) = (Arc::new(SeenLog::new(Arc::clone(log))), None);
        groups::stored_queues(disk).unwrap().iter().for_each(|queue| _ = self.seen.refresh(queue));
        Arc::clone(&self.seen)
    }

    fn goes_wrong(&mut self, one_in: u8) -> bool {
        self.is_unreliable && self.rng.u8(..one_in) == 0
    }
}

/// A pull that waits for Apache or for a change in the group.
pub(super) struct RelayedPull {
    pub pull: OpenPull,
    fetching: Option<Fetching>,
    group_changed: Pin<Box<OwnedNotified>>,
}

struct Fetching {
    filter: Filter,
    /// Apache's answer and when it arrives, unless Apache still holds the pull.
    answer: Option<(Page, Second)>,
}

enum Step {
    Admitted(Admitted),
    Served(Vec<(QueueOffset, Message)>, QueueOffset),
}

// Pulls.
impl Broker {
    fn upstream(&mut self) -> &mut Upstream {
        self.upstream.as_mut().expect("it is a gateway")
    }

    pub(super) fn relay<T>(&self, call: impl FnOnce(&mut Relay<'_>) -> T) -> T {
        self.process().groups.relay(&self.process().handle, call)
    }

    pub(super) fn relay_pull(&mut self, open: OpenPull) {
        self.decide_relayed(open, Pass::First, None);
        self.run_relayed_pulls();
    }

    pub(super) fn run_relayed_pulls(&mut self) {
        for client in Vec::from_iter(self.connections.keys().cloned()) {
            for _ in 0..self.connections[&client].relayed.len() {
                let relayed = self.connections.get_mut(&client).unwrap().relayed.remove(0);
                self.follow(relayed);
            }
        }
    }

    /// Lets Apache answer, and decides the pull again if anything has happened to it.
    fn follow(&mut self, mut relayed: RelayedPull) {
        let (now, open) = (self.journal.now(), &relayed.pull);
        let upstream = self.upstream();
        if let Some(Fetching { filter, answer: answer @ None }) = &mut relayed.fetching {
            let page = upstream.apache.fetch(&open.request.pull, filter);
            if page.next != open.request.pull.offset || open.deadline <= now {
                if upstream.goes_wrong(40) {
                    return self.end_hold(open);
                }
                let delay = if upstream.goes_wrong(4) { upstream.rng.u32(1..=4) } else { 0 };
                *answer = Some((page, now + delay));
            }
        }
        let is_due = match &relayed.fetching {
            Some(fetching) => fetching.answer.as_ref().is_some_and(|(_, due)| *due <= now),
            None => open.deadline <= now,
        };
        if is_due || relayed.group_changed.as_mut().enable() {
            self.decide_relayed(relayed.pull, Pass::AfterHold, relayed.fetching);
        } else {
            self.connection(&relayed.pull.profile.clone()).relayed.push(relayed);
        }
    }

    fn decide_relayed(&mut self, mut open: OpenPull, pass: Pass, mut fetching: Option<Fetching>) {
        let now = self.journal.now();
        let arrived = fetching.take_if(|it| it.answer.as_ref().is_some_and(|(_, due)| *due <= now));
        let page = arrived.and_then(|it| Some((it.filter, it.answer?.0)));
        if let Some((_, page)) = &page {
            self.upstream().seen.note(&open.request.pull.queue, page.bounds.clone());
        }
        let decided = self.update(|group, cx| {
            let admitted = group.relay(cx).admit(&open.caller, &open.request.pull, pass)?;
            if let Admitted::Fetch(Fetch { lane, .. }) | Admitted::Wait { lane } = &admitted {
                open.keep_claim(lane, group);
            }
            Ok(match (admitted, &page) {
                (Admitted::Fetch(fetch), Some((filter, page))) if fetch.filter == *filter => {
                    self.select(group, cx, &open, &fetch, page)
                }
                (admitted, _) => Step::Admitted(admitted),
            })
        });
        match decided.map(Unconfirmed::split) {
            Ok((step, saved)) => self.take_step(open, step, saved, fetching),
            Err(refusal) => self.refuse(&open, &refusal),
        }
        self.save_if_urgent();
    }

    fn select(
        &self,
        group: &mut Group,
        cx: &Context<'_>,
        open: &OpenPull,
        fetch: &Fetch,
        page: &Page,
    ) -> Step {
        let (session, pull, next) = (open.caller.session, &open.request.pull, page.next);
        if page.has_moved {
            let was_going_back =
                pull.offset < next && group.relay(cx).note_expired(session, pull, next);
            return Step::Admitted(if was_going_back {
                Admitted::GoTo(next)
            } else {
                Admitted::Moved(next)
            });
        }
        let texts = Vec::from_iter(page.entries.iter().map(|it| self.log.read(it).properties()));
        let messages = page
            .entries
            .iter()
            .zip(&texts)
            .map(|(entry, properties)| (*entry, Content { properties, body: b"" }));
        let chosen =
            group.relay(cx).select(session, pull, &fetch.lane, messages.clone(), next).chosen;
        let (rows, mut served) = (group.stored(), Vec::new());
        for (index, (entry, _)) in messages.enumerate() {
            if chosen.as_ref().is_none_or(|chosen| chosen[index]) {
                let is_copy = fetch.lane.is_normal() && self.was_left(&rows, &pull.queue, &entry);
                served.push((entry.offset, Message { is_copy, ..self.log.read(&entry) }));
            }
        }
        Step::Served(served, next)
    }

    fn take_step(
        &mut self,
        open: OpenPull,
        step: Step,
        saved: Unconfirmed<()>,
        fetching: Option<Fetching>,
    ) {
        let (pull, now) = (&open.request.pull, self.journal.now());
        let fetching = match step {
            Step::Served(_, _) if self.upstream().goes_wrong(40) => return self.end_hold(&open),
            Step::Served(served, next) => {
                return self.answer(&open, Answer::of(&served, next), served, saved);
            }
            Step::Admitted(Admitted::GoTo(next)) => {
                return self.answer(&open, Answer::Empty { next }, Vec::new(), saved);
            }
            Step::Admitted(Admitted::Moved(next)) => {
                return self.answer(&open, Answer::Moved { next }, Vec::new(), saved);
            }
            Step::Admitted(Admitted::Wait { .. }) if open.deadline <= now => {
                return self.answer(&open, Answer::Empty { next: pull.offset }, Vec::new(), saved);
            }
            Step::Admitted(Admitted::Wait { .. }) => None,
            Step::Admitted(Admitted::Fetch(Fetch { filter, passes_commit, .. })) => {
                if let Some(offset) = pull.commit.filter(|_| passes_commit) {
                    self.upstream().apache.commit(&pull.queue, offset);
                }
                fetching
                    .filter(|it| it.filter == filter)
                    .or(Some(Fetching { filter, answer: None }))
            }
        };
        let group_changed = Box::pin(self.process().handle.next_change());
        self.connection(&open.profile.clone()).relayed.push(RelayedPull {
            pull: open,
            fetching,
            group_changed,
        });
    }
}

// The work in the background.
impl Broker {
    pub(super) fn do_upkeep(&mut self) {
        if !self.process().handle.peek(Group::needs_upkeep) {
            self.upstream().facts = None;
            return;
        }
        self.refresh_facts(true);
        for queue in self.relay(|relay| relay.offsets_to_write()) {
            self.write_offset(&queue);
        }
        let process = self.process();
        let results = process.groups.inspect(&process.handle, Group::look_ahead);
        self.relay(|relay| relay.catch_up(results));
        self.save_if_urgent();
    }

    /// Asks Apache about the group. If that `may_be_late`, the group may be told at the next call.
    pub(super) fn refresh_facts(&mut self, may_be_late: bool) {
        let (topics, log) = (self.relay(|relay| relay.topics()), Arc::clone(&self.log));
        let upstream = self.upstream();
        let facts = upstream.facts.take().unwrap_or_else(|| {
            let of_queue = |queue| QueueFacts {
                end: upstream.seen.refresh(&queue),
                offset: upstream.apache.offset(&queue),
            };
            let of_topic = |topic| {
                let queues = (0..(&*log).queue_count(&topic)).map(|id| QueueKey::new(&topic, id));
                TopicFacts { queues: queues.map(of_queue).collect(), topic }
            };
            topics.into_iter().map(of_topic).collect()
        });
        if may_be_late && upstream.goes_wrong(4) {
            upstream.facts = Some(facts);
        } else {
            self.relay(|relay| relay.learn(&facts, Default::default()));
        }
    }

    fn write_offset(&mut self, queue: &QueueKey) {
        let theirs = self.upstream().apache.offset(queue);
        let Some(lowest) = self.relay(|relay| relay.compare_offset(queue, theirs)) else { return };
        let upstream = self.upstream();
        if !upstream.goes_wrong(8) {
            upstream.apache.commit(queue, lowest);
            if !upstream.goes_wrong(8) {
                self.relay(|relay| relay.note_written(queue, lowest));
            }
        }
    }

    pub(super) fn record_closed_ranges(&mut self, before: &StoredGroup) {
        let rows = self.rows();
        let Some(upstream) = &mut self.upstream else { return };
        for (queue, lane, consumed) in before.open_ranges() {
            if rows.committed(lane, queue).is_none() {
                let place = (queue.clone(), lane.clone());
                self.journal
                    .note(format_args!("{lane}'s range on {queue} closes at {}", consumed.end));
                upstream.closed.entry(place).or_default().push(consumed);
            }
        }
    }

    /// Whether an ended lane has left this message to normal. The checks take it for a copy.
    fn was_left(&self, rows: &StoredGroup, queue: &QueueKey, entry: &Entry) -> bool {
        let mark = self.log.read(entry).mark;
        // A release also has messages without a mark.
        let lane = if mark.is_normal() { Lane::gray() } else { mark };
        let is_open = rows
            .open_ranges()
            .any(|it| (it.0, it.1) == (queue, &lane) && it.2.start <= entry.offset);
        let closed = self.upstream.as_ref().and_then(|it| it.closed.get(&(queue.clone(), lane)));
        let latest = closed.into_iter().flatten().rfind(|consumed| consumed.start <= entry.offset);
        !is_open && latest.is_some_and(|consumed| consumed.end <= entry.offset)
    }

    /// Asks the members that may have consumed an unread range whether they `hold_nothing` of its queue.
    pub fn ask_idle_members(&mut self, hold_nothing: impl Fn(&Idle) -> bool) {
        if self.upstream.is_some() && self.is_up() {
            for idle in
                self.relay(|relay| relay.idle_members()).iter().filter(|it| hold_nothing(it))
            {
                self.journal.note(format_args!(
                    "{} holds nothing of {}",
                    idle.client,
                    self.place(&idle.queue)
                ));
                self.relay(|relay| relay.note_holds_nothing(idle));
            }
        }
    }

    /// While the gateway is down, a consumer reads `count` messages straight from Apache.
    pub fn consume_directly(&mut self, queue: &QueueKey, count: u64) {
        let bounds = self.log().bounds(queue);
        let from = self.upstream().apache.offset(queue).unwrap_or_default().max(bounds.start);
        let until = bounds.end.min(QueueOffset(from.0 + count));
        for entry in self.log().entries(queue, from..until) {
            let (client, id) = ("direct".parse().unwrap(), self.log.read(&entry).id);
            self.journal.record(Fact::Consumed { client, id });
        }
        self.upstream().apache.commit(queue, until);
    }

    /// A reset that Apache does by itself is not modelled.
    pub(super) fn reset_in_gateway(
        &mut self,
        queue: &QueueKey,
        offset: QueueOffset,
    ) -> Result<(), Error> {
        self.upstream().seen.refresh(queue);
        self.command(|group, cx| {
            let mut relay = group.relay(cx);
            if !relay.has_ranges(&queue.topic) {
                return Err(Error::invalid("the reset is Apache's"));
            }
            relay.reset(queue, offset, Committer::Consumer);
            Ok(())
        })
    }
}
