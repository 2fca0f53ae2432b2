//! Connections, and the requests that consumers make on them.

use std::ops::Range;
use std::rc::Rc;

use graymq_commitlog::Entry;

use super::Broker;
use crate::filter::Filter;
use crate::gray::DeclaredLane;
use crate::group::tests::client::Profile;
use crate::group::tests::journal::{Fact, Second};
use crate::group::tests::log::MessageId;
use crate::group::{
    Caller, Committer, Context, Group, GroupError, Hold, LaneFilter, MemberList, Pass, Pull,
    Selected, Selection,
};
use crate::model::{Lane, QueueKey, QueueOffset, SessionId};

const HOLD: Second = 15;
/// How long a pull that found only other lanes' messages is held.
const LINGER: Second = 1;

pub(super) struct Session {
    connection: SessionId,
    has_heartbeat: bool,
    mail: Vec<Mail>,
}

#[derive(Clone, Debug)]
pub struct PullRequest {
    pub pull: Pull,
    /// The lane in which the client got its offset. Only the journal is told.
    pub offset_of: Lane,
    /// Tells the client which of its pulls an answer is for.
    pub ticket: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Found { messages: Vec<(QueueOffset, MessageId)>, next: QueueOffset },
    Empty { next: QueueOffset },
    Moved { next: QueueOffset },
    Refused,
}

#[derive(Debug)]
pub enum Mail {
    Rebalance,
    Answer { ticket: u32, answer: Answer, at: Second },
}

pub(super) struct HeldPull {
    profile: Rc<Profile>,
    caller: Caller,
    request: PullRequest,
    deadline: Second,
    hold: Option<Hold>,
    audience: Option<LaneFilter>,
    woken: bool,
}

impl HeldPull {
    pub fn wake(&mut self) {
        self.woken = true;
    }

    pub fn wake_for(&mut self, queue: &QueueKey, entry: &Entry) {
        self.woken |= self.request.pull.queue == *queue
            && self.audience.as_ref().is_some_and(|audience| audience.may_want(entry));
    }
}

impl Broker {
    pub fn is_connected(&self, profile: &Profile) -> bool {
        self.sessions.contains_key(&profile.id)
    }

    /// Who the group is told is calling. A request opens a connection if there is none.
    pub fn caller(&mut self, profile: &Profile) -> Caller {
        let session = self.sessions.entry(profile.id.clone()).or_insert_with(|| {
            self.connections_made += 1;
            let connection = SessionId(self.connections_made);
            Session { connection, has_heartbeat: false, mail: Vec::new() }
        });
        Caller {
            session: session.connection,
            address: profile.address,
            client: session.has_heartbeat.then(|| profile.id.clone()),
            origin: DeclaredLane { gray_flag: None, request_lane: profile.port.clone() },
            sends_heartbeats: true,
        }
    }

    /// The lane that the policy gives the client, as far as its connection tells who it is.
    pub(super) fn lane_of(&mut self, profile: &Profile) -> Lane {
        let Caller { client, mut origin, .. } = self.caller(profile);
        origin.gray_flag = profile.gray_flag.clone().filter(|_| client.is_some());
        self.policy.lane_of(client.as_ref(), self.group.name().as_str(), &origin)
    }

    pub(super) fn post(&mut self, connection: SessionId, mail: Mail) {
        let session = self.sessions.values_mut().find(|session| session.connection == connection);
        if let Some(session) = session {
            session.mail.push(mail);
        }
    }

    pub fn take_mail(&mut self, profile: &Profile) -> Vec<Mail> {
        self.run_held_pulls();
        let session = self.sessions.get_mut(&profile.id);
        session.map(|session| std::mem::take(&mut session.mail)).unwrap_or_default()
    }

    pub fn heartbeat(&mut self, profile: &Profile) {
        self.caller(profile);
        let session = self.sessions.get_mut(&profile.id).expect("it has just connected");
        if !std::mem::replace(&mut session.has_heartbeat, true) {
            self.journal.note(format_args!("{} greets b{}", profile.id, self.index));
        }
        let (caller, consumer) = (self.caller(profile), profile.consumer());
        match self.decide_unheard(|group, cx| group.heartbeat(&caller, &profile.id, consumer, cx)) {
            Ok(()) | Err(GroupError::CannotSave) => {}
            Err(refusal) => panic!("{} was refused a heartbeat: {refusal}", profile.id),
        }
    }

    pub fn unregister(&mut self, profile: &Profile) {
        let caller = self.caller(profile);
        self.decide(|group, cx| group.unregister(caller.session, &profile.id, cx));
    }

    pub fn disconnect(&mut self, profile: &Profile) {
        if !self.is_connected(profile) {
            return;
        }
        let Caller { session: connection, client, .. } = self.caller(profile);
        self.sessions.remove(&profile.id);
        let held = self.held.extract_if(.., |held| held.caller.session == connection);
        for hold in held.filter_map(|held| held.hold).collect::<Vec<_>>() {
            self.decide(|group, cx| group.end_hold(&hold, cx));
        }
        self.decide(|group, cx| group.disconnect(connection, client.as_ref(), cx));
    }

    pub fn member_list(&mut self, profile: &Profile) -> MemberList {
        let caller = self.caller(profile);
        let list = self.decide(|group, cx| group.member_list(&caller, cx));
        if list == MemberList::Suspended {
            self.journal.record(Fact::Paused(profile.id.clone()));
        }
        list
    }

    pub fn lock(&mut self, profile: &Profile, queue: &QueueKey) -> bool {
        let (caller, queues) = (self.caller(profile), vec![queue.clone()]);
        !self.decide(|group, cx| group.lock(&caller, &profile.id, queues, cx)).is_empty()
    }

    pub fn unlock(&mut self, profile: &Profile, queue: &QueueKey) {
        self.decide(|group, _| group.unlock(&profile.id, std::slice::from_ref(queue)));
    }

    /// The client's stored offset, and the lane that it is in as it asks.
    pub fn offset(&mut self, profile: &Profile, queue: &QueueKey) -> (Option<QueueOffset>, Lane) {
        let caller = self.caller(profile);
        let offset = self.decide(|group, cx| group.offset(&caller, queue, cx));
        let is_remembered = self.group.stored().clients.contains_key(&profile.id);
        if !self.can_save && caller.client.is_some() && !is_remembered {
            return (offset, profile.port.clone());
        }
        (offset, self.lane_of(profile))
    }

    pub fn stored_offset(&self, lane: &Lane, queue: &QueueKey) -> Option<QueueOffset> {
        self.group.stored().queues.get(queue)?.cursor(lane)?.committed
    }

    pub fn commit(
        &mut self,
        profile: &Profile,
        queue: &QueueKey,
        offset: QueueOffset,
        offset_of: &Lane,
    ) {
        let (caller, lane) = (self.caller(profile), self.lane_of(profile));
        let before = self.stored_offset(&lane, queue);
        self.decide(|group, cx| group.commit(&caller, Committer::Consumer, queue, offset, cx));
        if self.stored_offset(&lane, queue) != before {
            let (client, place, offset_of) =
                (profile.id.clone(), self.place(queue), offset_of.clone());
            self.journal.record(Fact::Committed { client, place, lane, offset_of, offset });
        }
    }

    /// Takes a pull, whose answer comes by mail.
    pub fn pull(&mut self, profile: &Rc<Profile>, request: PullRequest) {
        let open = HeldPull {
            caller: self.caller(profile),
            profile: Rc::clone(profile),
            request,
            deadline: self.journal.now() + HOLD,
            hold: None,
            audience: None,
            woken: false,
        };
        self.run(open, Pass::First);
    }

    fn run_held_pulls(&mut self) {
        let now = self.journal.now();
        while let Some(due) = self.held.iter().position(|held| held.woken || held.deadline <= now) {
            let held = self.held.remove(due);
            self.run(held, Pass::AfterHold);
        }
    }

    fn run(&mut self, mut open: HeldPull, pass: Pass) {
        let now = self.journal.now();
        let outcome =
            self.decide(|group, cx| group.pull(&open.caller, &open.request.pull, pass, cx));
        if let Ok(Selection { selected, next, bounds, lane, audience }) = &outcome {
            let lingers = matches!(selected, Selected::Skipped { by_lane: true })
                && pass == Pass::First
                && *next == bounds.end;
            if lingers {
                open.deadline = now + LINGER;
            }
            if (lingers || matches!(selected, Selected::Nothing)) && now < open.deadline {
                let pull = &open.request.pull;
                if open.hold.is_none() && pull.filter.is_some() && !lane.is_normal() {
                    let hold = Hold { lane: lane.clone(), topic: pull.queue.topic.clone() };
                    self.group.begin_hold(open.hold.insert(hold).clone());
                }
                return self.held.push(HeldPull {
                    audience: audience.clone(),
                    woken: false,
                    ..open
                });
            }
        }
        if let Some(hold) = &open.hold {
            self.decide(|group, cx| group.end_hold(hold, cx));
        }
        let answer = self.answer(&open, outcome);
        let ticket = open.request.ticket;
        self.post(open.caller.session, Mail::Answer { ticket, answer, at: now });
    }

    fn answer(&mut self, open: &HeldPull, outcome: Result<Selection, GroupError>) -> Answer {
        let (client, PullRequest { pull, offset_of, .. }) =
            (open.profile.id.clone(), &open.request);
        let Selection { selected, next, .. } = match outcome {
            Ok(selection) => selection,
            Err(GroupError::MustAskForOffset) => {
                self.journal.record(Fact::Paused(client));
                return Answer::Refused;
            }
            Err(GroupError::NotSubscribed { .. } | GroupError::CannotSave) => {
                return Answer::Refused;
            }
            Err(refusal) => panic!("{client} was refused a pull: {refusal}"),
        };
        let entries = if let Selected::Messages(entries) = &selected { &entries[..] } else { &[] };
        let lane = self.lane_of(&open.profile);
        self.journal.record(Fact::Served {
            client,
            place: self.place(&pull.queue),
            lane,
            offset_of: offset_of.clone(),
            from: pull.offset,
            next,
            messages: entries.iter().map(|entry| self.log.read(entry).clone()).collect(),
        });
        let messages =
            entries.iter().map(|entry| (entry.offset, self.log.read(entry).id)).collect();
        match selected {
            Selected::Messages(_) => Answer::Found { messages, next },
            Selected::Skipped { .. } | Selected::Nothing => Answer::Empty { next },
            Selected::Moved => Answer::Moved { next },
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
