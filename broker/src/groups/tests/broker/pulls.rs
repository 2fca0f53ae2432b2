//! Pulls, which may be held, and whose answers come by mail once they are confirmed.

use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use graymq_commitlog::Entry;
use tokio::sync::futures::OwnedNotified;

use super::{Answer, Broker, Mail};
use crate::error::Error;
use crate::filter::Filter;
use crate::gray::DeclaredLane;
use crate::group::{
    Caller, Context, Group, GroupError, Hold, LaneFilter, Pass, Pull, Selected, Selection,
};
use crate::groups::Unconfirmed;
use crate::groups::tests::client::Profile;
use crate::groups::tests::journal::{Fact, Second};
use crate::groups::tests::log::Message;
use crate::model::{Lane, QueueKey, QueueOffset, SessionId};

const HOLD: Second = 15;
/// How long a pull that found only other lanes' messages is held.
const LINGER: Second = 1;

#[derive(Clone, Debug)]
pub struct PullRequest {
    pub pull: Pull,
    /// The lane in which the client got its offset. Only the journal is told.
    pub offset_of: Lane,
    /// Tells the client which of its pulls an answer is for.
    pub ticket: u32,
}

/// A pull for as long as it is unanswered.
pub(super) struct OpenPull {
    pub profile: Rc<Profile>,
    pub caller: Caller,
    pub request: PullRequest,
    pub deadline: Second,
    hold: Option<Hold>,
}

impl OpenPull {
    /// Decides whether to hold the pull, under the group's lock.
    fn holds(&mut self, selection: &Selection, pass: Pass, now: Second, group: &mut Group) -> bool {
        let Selection { selected, next, bounds, lane, .. } = selection;
        match selected {
            Selected::Nothing => {}
            Selected::Skipped { by_lane: true } if pass == Pass::First && *next == bounds.end => {
                self.deadline = now + LINGER;
            }
            _ => return false,
        }
        if self.deadline <= now {
            return false;
        }
        self.keep_claim(lane, group);
        true
    }

    pub fn keep_claim(&mut self, lane: &Lane, group: &mut Group) {
        let pull = &self.request.pull;
        if self.hold.is_none() && pull.filter.is_some() && !lane.is_normal() {
            let hold = Hold { lane: lane.clone(), topic: pull.queue.topic.clone() };
            group.begin_hold(hold.clone());
            self.hold = Some(hold);
        }
    }
}

pub(super) struct HeldPull {
    pub pull: OpenPull,
    audience: Option<LaneFilter>,
    has_arrival: bool,
    group_changed: Pin<Box<OwnedNotified>>,
}

impl HeldPull {
    fn must_run(&mut self, now: Second) -> bool {
        self.has_arrival || self.pull.deadline <= now || self.group_changed.as_mut().enable()
    }
}

pub(super) struct UnconfirmedAnswer {
    ticket: u32,
    /// The answer, and what the journal is told when the client gets it.
    confirmed: LocalBoxFuture<'static, Result<(Answer, Fact), Error>>,
}

impl Broker {
    pub fn pull(&mut self, profile: &Rc<Profile>, request: PullRequest) {
        let open = OpenPull {
            caller: self.caller(profile),
            profile: Rc::clone(profile),
            request,
            deadline: self.journal.now() + HOLD,
            hold: None,
        };
        match self.upstream {
            Some(_) => self.relay_pull(open),
            None => self.run(open, Pass::First),
        }
    }

    pub(super) fn wake_pulls_for(&mut self, queue: &QueueKey, entry: &Entry) {
        for held in self.connections.values_mut().flat_map(|connection| &mut connection.held) {
            held.has_arrival |= held.pull.request.pull.queue == *queue
                && held.audience.as_ref().is_some_and(|audience| audience.may_want(entry));
        }
    }

    pub(super) fn run_held_pulls(&mut self) {
        while let Some(held) = self.take_woken_pull() {
            self.run(held.pull, Pass::AfterHold);
        }
        self.run_relayed_pulls();
    }

    fn take_woken_pull(&mut self) -> Option<HeldPull> {
        let now = self.journal.now();
        self.connections.values_mut().find_map(|connection| {
            let index = connection.held.iter_mut().position(|held| held.must_run(now))?;
            Some(connection.held.remove(index))
        })
    }

    fn run(&mut self, mut open: OpenPull, pass: Pass) {
        let now = self.journal.now();
        let decided = self.update(|group, cx| {
            let selection = group.pull(&open.caller, &open.request.pull, pass, cx)?;
            let is_held = open.holds(&selection, pass, now, group);
            Ok((selection, is_held.then(|| self.process().handle.next_change())))
        });
        match decided.map(Unconfirmed::split) {
            Ok(((selection, Some(group_changed)), _)) => {
                let connection = self.connection(&open.profile);
                connection.held.push(HeldPull {
                    pull: open,
                    audience: selection.audience,
                    has_arrival: false,
                    group_changed: Box::pin(group_changed),
                });
            }
            Ok(((selection, None), saved)) => self.answer_with(&open, &selection, saved),
            Err(refusal) => self.refuse(&open, &refusal),
        }
        self.save_if_urgent();
    }

    pub(super) fn end_hold(&self, open: &OpenPull) {
        if let Some(hold) = &open.hold {
            let process = self.process();
            process.groups.tell(&process.handle, |group, cx| group.end_hold(hold, cx));
        }
    }

    pub(super) fn refuse(&mut self, open: &OpenPull, refusal: &Error) {
        self.end_hold(open);
        let client = &open.profile.id;
        match refusal {
            Error::Group(GroupError::MustAskForOffset) => {
                self.journal.record(Fact::Paused(client.clone()));
            }
            Error::Group(
                GroupError::NotSubscribed { .. }
                | GroupError::CannotSave
                | GroupError::Paused
                | GroupError::FilterIsFixed { .. },
            ) => {}
            _ => panic!("{client} was refused a pull: {refusal}"),
        }
        let (ticket, at) = (open.request.ticket, self.journal.now());
        let mailbox = &self.connection(&open.profile).mailbox;
        mailbox.post(Mail::Answer { ticket, answer: Answer::Refused, at });
    }

    fn answer_with(&mut self, open: &OpenPull, selection: &Selection, saved: Unconfirmed<()>) {
        let served = match &selection.selected {
            Selected::Messages(entries) => {
                entries.iter().map(|it| (it.offset, self.log.read(it))).collect()
            }
            _ => Vec::new(),
        };
        let answer = match selection.selected {
            Selected::Moved => Answer::Moved { next: selection.next },
            _ => Answer::of(&served, selection.next),
        };
        self.answer(open, answer, served, saved);
    }

    pub(super) fn answer(
        &mut self,
        open: &OpenPull,
        answer: Answer,
        served: Vec<(QueueOffset, Message)>,
        saved: Unconfirmed<()>,
    ) {
        self.end_hold(open);
        let PullRequest { pull, offset_of, ticket } = &open.request;
        let fact = Fact::Served {
            client: open.profile.id.clone(),
            place: self.place(&pull.queue),
            lane: self.lane_of(&open.profile, &open.caller),
            offset_of: offset_of.clone(),
            from: pull.offset,
            next: answer.next().expect("it is no refusal"),
            messages: served.into_iter().map(|(_, message)| message).collect(),
        };
        let confirmed = saved.map(|()| (answer, fact)).confirmed().boxed_local();
        let waiting = UnconfirmedAnswer { ticket: *ticket, confirmed };
        self.connection(&open.profile).unconfirmed.push(waiting);
        self.send_confirmed_answers();
    }

    /// Sends each answer whose save has ended. If that has failed, the pull is refused.
    pub(super) fn send_confirmed_answers(&mut self) {
        let at = self.journal.now();
        for connection in self.connections.values_mut() {
            connection.unconfirmed.retain_mut(|waiting| {
                let answer = match waiting.confirmed.as_mut().now_or_never() {
                    None => return true,
                    Some(Ok((answer, fact))) => {
                        self.journal.record(fact);
                        answer
                    }
                    Some(Err(_)) => Answer::Refused,
                };
                connection.mailbox.post(Mail::Answer { ticket: waiting.ticket, answer, at });
                false
            });
        }
    }
}

/// What a plain consumer of `group` is served among `offsets`.
pub(super) fn read_to_end(
    group: &mut Group,
    queue: &QueueKey,
    offsets: Range<QueueOffset>,
    cx: &Context<'_>,
) -> Vec<Entry> {
    let caller = Caller {
        session: SessionId(1),
        address: ([10, 9, 9, 9], 9).into(),
        client: None,
        origin: DeclaredLane::default(),
        sends_heartbeats: true,
    };
    let mut pull = Pull {
        queue: queue.clone(),
        offset: offsets.start,
        filter: Some(Filter::default()),
        required_version: None,
        commit: None,
        max_messages: 32,
        max_bytes: u64::MAX,
    };
    let mut served = Vec::new();
    while pull.offset < offsets.end {
        let selection = group.pull(&caller, &pull, Pass::First, cx).unwrap();
        assert!(selection.next > pull.offset, "a group without lanes is stuck on {queue}");
        pull.offset = selection.next;
        if let Selected::Messages(entries) = selection.selected {
            served.extend(entries);
        }
    }
    served
}
