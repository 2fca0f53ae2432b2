//! The simulated clock, and the record of what happened when.

use std::cell::{Cell, Ref, RefCell};
use std::fmt::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use super::client::Profile;
use super::log::{Message, MessageId};
use crate::clock::ManualTime;
use crate::filter::Filter;
use crate::model::{ClientId, Lane, QueueKey, QueueOffset, Timestamp};

/// Whole seconds since the simulation began.
pub type Second = u32;

/// One queue on one broker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub broker: usize,
    pub queue: QueueKey,
}

#[derive(Clone, Debug)]
pub enum Fact {
    /// Something that only a reader of the trace needs.
    Note(String),
    Joined(Rc<Profile>),
    Flagged(ClientId),
    /// `claimed` says that the message's lane had a subscriber on that broker, which was saved.
    Accepted {
        place: Place,
        offset: QueueOffset,
        message: Message,
        claimed: bool,
        /// The same for lane gray, whatever the message's mark.
        canary_claimed: bool,
    },
    /// A pull was answered. The client is in `lane`, and got its offset while in `offset_of`.
    Served {
        client: ClientId,
        place: Place,
        lane: Lane,
        offset_of: Lane,
        from: QueueOffset,
        next: QueueOffset,
        messages: Vec<Message>,
    },
    /// A commit changed the offset of `lane`.
    Committed {
        client: ClientId,
        place: Place,
        lane: Lane,
        offset_of: Lane,
        offset: QueueOffset,
    },
    /// A client was refused a pull or left off its consumer list, as if it were changing lanes.
    Paused(ClientId),
    Consumed {
        client: ClientId,
        id: MessageId,
    },
    /// A merge copied the message at `offset`, when its lane had committed `committed`.
    Copied {
        place: Place,
        id: MessageId,
        offset: QueueOffset,
        committed: QueueOffset,
    },
    /// A claim ended by itself, when its lane had had no member for `unattended` seconds.
    Lapsed {
        broker: usize,
        lane: Lane,
        unattended: Second,
        filter: Option<Filter>,
        normal_filters: Vec<Filter>,
    },
    /// Every broker has a new release. These are the tags of the two builds.
    ReleaseStarted {
        stable: &'static str,
        canary: &'static str,
    },
    /// The first broker is about to be told.
    ReleaseAborted,
    ReleaseFinished,
    ToldOfAbort {
        broker: usize,
    },
    /// After a finish, a broker lets the old build consume, since the new one has gone.
    PausesEnded,
    SentBack(MessageId),
    DeadLetter(MessageId),
    /// Apache has stored this offset for the group.
    UpstreamOffset {
        place: Place,
        offset: QueueOffset,
    },
    /// Every queue is about to be reset to its start, so all that is stored must arrive again.
    Replay,
    Reset {
        place: Place,
        offset: QueueOffset,
    },
    Expired {
        place: Place,
        below: QueueOffset,
    },
    Killed {
        broker: usize,
    },
    LostInPowerCut(Vec<MessageId>),
    /// What a group without lanes got when it read the whole queue.
    OtherGroupRead {
        place: Place,
        messages: Vec<Message>,
    },
}

/// A handle that brokers and clients share.
#[derive(Clone)]
pub struct Journal {
    time: ManualTime,
    now: Rc<Cell<Second>>,
    last_message: Rc<Cell<MessageId>>,
    facts: Rc<RefCell<Vec<(Second, Fact)>>>,
}

impl Journal {
    pub fn new() -> Journal {
        Journal {
            time: ManualTime::starting_at(Timestamp(1_700_000_000_000)),
            now: Rc::default(),
            last_message: Rc::default(),
            facts: Rc::default(),
        }
    }

    /// The source for the brokers' clocks.
    pub fn time(&self) -> ManualTime {
        self.time.clone()
    }

    pub fn now(&self) -> Second {
        self.now.get()
    }

    pub fn advance(&self) {
        self.now.set(self.now() + 1);
        self.time.pass(Duration::from_secs(1));
    }

    pub fn next_message_id(&self) -> MessageId {
        self.last_message.update(|id| id + 1);
        self.last_message.get()
    }

    pub fn record(&self, fact: Fact) {
        self.facts.borrow_mut().push((self.now(), fact));
    }

    pub fn note(&self, text: fmt::Arguments<'_>) {
        self.record(Fact::Note(text.to_string()));
    }

    pub fn facts(&self) -> Ref<'_, Vec<(Second, Fact)>> {
        self.facts.borrow()
    }

    pub fn trace(&self) -> String {
        self.facts().iter().fold(String::new(), |mut trace, (second, fact)| {
            writeln!(trace, "{second:4} s  {fact}").expect("a string takes any text");
            trace
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b{}/{}/{}", self.broker, self.queue.topic, self.queue.id)
    }
}

fn list(messages: &[Message]) -> String {
    let name = |Message { id, mark, is_copy, .. }: &Message| {
        format!("m{id} ({mark}{})", if *is_copy { ", copy" } else { "" })
    };
    messages.iter().map(name).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fact::Note(text) => f.write_str(text),
            Fact::Joined(profile) => write!(f, "{} starts: {profile}", profile.id),
            Fact::Flagged(client) => write!(f, "{client} is flagged"),
            Fact::Accepted { place, offset, message: Message { id, mark, tag, .. }, .. } => {
                write!(f, "m{id} ({mark}, tag {tag}) is stored in {place} at {offset}")
            }
            Fact::Served { client, place, lane, from, next, messages, .. } => {
                write!(f, "{client} ({lane}) pulls {place} {from}..{next}: [{}]", list(messages))
            }
            Fact::Committed { client, place, lane, offset, .. } => {
                write!(f, "{client} moves {lane}'s offset on {place} to {offset}")
            }
            Fact::Paused(client) => write!(f, "{client} is made to wait"),
            Fact::Consumed { client, id } => write!(f, "{client} consumes m{id}"),
            Fact::Copied { place, id, .. } => write!(f, "m{id} is copied in {place}"),
            Fact::Lapsed { broker, lane, .. } => write!(f, "{lane}'s claim lapses on b{broker}"),
            Fact::ReleaseStarted { canary, .. } => write!(f, "a release of {canary} has started"),
            Fact::ReleaseAborted => write!(f, "the release is aborted"),
            Fact::ReleaseFinished => write!(f, "the release is finished"),
            Fact::ToldOfAbort { broker } => write!(f, "b{broker} has the abort"),
            Fact::PausesEnded => write!(f, "the old build may consume again"),
            Fact::SentBack(id) => write!(f, "m{id} is sent back"),
            Fact::UpstreamOffset { place, offset } => {
                write!(f, "Apache has offset {offset} on {place}")
            }
            Fact::DeadLetter(id) => write!(f, "m{id} is a dead letter"),
            Fact::Replay => write!(f, "everything is to be replayed"),
            Fact::Reset { place, offset } => write!(f, "{place} is reset to {offset}"),
            Fact::Expired { place, below } => write!(f, "{place} expires below {below}"),
            Fact::Killed { broker } => write!(f, "b{broker} is killed"),
            Fact::LostInPowerCut(ids) => write!(f, "a power cut takes messages {ids:?}"),
            Fact::OtherGroupRead { place, messages } => {
                write!(f, "another group reads {place}: [{}]", list(messages))
            }
        }
    }
}
