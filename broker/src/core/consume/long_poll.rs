//! Holding a pull or a pop that has found nothing, until something comes.
//!
//! A held request is a future, with no task of its own. Dropping it leaves nothing behind.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use tokio::time::Instant;

use super::budget::{LongPollBudget, Reservation};
use super::reader::Reader;
use crate::core::messages::entries;
use crate::core::topics::QueueState;
use crate::core::waiters::WaiterId;
use crate::error::Error;
use crate::faults::{Effect, Requests};
use crate::group::{Caller, Group, Hold, LaneFilter};
use crate::groups::{GroupHandle, Requester, Unconfirmed};
use crate::model::{Lane, QueueOffset, TopicName};

/// The longest hold. Clients ask for 15 to 20 s.
const MAX_HOLD: Duration = Duration::from_secs(100);

/// How long a request may be held, and whose memory it takes meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct LongPoll<'a> {
    pub timeout: Duration,
    pub budget: &'a LongPollBudget,
}

pub(crate) enum Polled<T> {
    Ready(Unconfirmed<T>),
    Held(Box<Held<T>>),
}

impl<T> Polled<T> {
    /// Reserves the memory of a request that is held.
    pub(super) fn reserve(
        mut self,
        reserve: impl FnOnce() -> Result<Reservation, Error>,
    ) -> Result<Self, Error> {
        if let Polled::Held(held) = &mut self {
            held.reservation = Some(reserve()?);
        }
        Ok(self)
    }
}

/// A pull or a pop for as long as it is unanswered.
pub(super) struct OpenRequest {
    pub reader: Arc<Reader>,
    pub handle: Arc<GroupHandle>,
    pub caller: Caller,
    pub deadline: Instant,
    /// Its use of its lane's claim while it is held.
    hold: Option<Hold>,
    /// How many of the faults that have ever been added it has been checked against.
    faults_seen: u64,
}

impl OpenRequest {
    pub fn new(
        reader: &Arc<Reader>,
        handle: Arc<GroupHandle>,
        from: &Requester<'_>,
        timeout: Duration,
    ) -> OpenRequest {
        OpenRequest {
            reader: Arc::clone(reader),
            caller: from.caller(&handle.name),
            handle,
            deadline: Instant::now() + timeout.min(MAX_HOLD),
            hold: None,
            faults_seen: reader.faults.added(),
        }
    }

    /// Applies a fault that was added while the request was held.
    async fn meet_new_fault(&mut self, topic: &TopicName) -> Result<(), Error> {
        let faults = &self.reader.faults;
        let seen = std::mem::replace(&mut self.faults_seen, faults.added());
        if seen != self.faults_seen {
            match faults.match_fault(Requests::Pull, topic.as_str()) {
                Some(Effect::Delay(delay)) => Box::pin(tokio::time::sleep(delay)).await,
                Some(effect) => return Err(Error::Injected(effect)),
                None => {}
            }
        }
        Ok(())
    }

    /// The parts that a decision under the group's lock needs.
    pub fn parts(&mut self) -> (&Reader, &Arc<GroupHandle>, &Caller, Holding<'_>) {
        let OpenRequest { reader, handle, caller, deadline, hold, .. } = self;
        (reader, handle, caller, Holding { deadline, hold })
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        if let Some(hold) = self.hold.take() {
            self.reader.groups.tell(&self.handle, |group, cx| group.end_hold(&hold, cx));
        }
    }
}

/// What a request decides about its hold, under the group's lock.
pub(super) struct Holding<'a> {
    deadline: &'a mut Instant,
    hold: &'a mut Option<Hold>,
}

impl Holding<'_> {
    pub fn has_time_left(&self) -> bool {
        Instant::now() < *self.deadline
    }

    pub fn shorten_to(&mut self, time: Duration) {
        *self.deadline = (Instant::now() + time).min(*self.deadline);
    }

    /// Keeps the lane's claim on `topic` from lapsing while the request is held.
    pub fn use_claim(&mut self, group: &mut Group, lane: &Lane, topic: &TopicName) {
        if self.hold.is_none() && !lane.is_normal() {
            let hold = Hold { lane: lane.clone(), topic: topic.clone() };
            group.begin_hold(hold.clone());
            *self.hold = Some(hold);
        }
    }
}

/// A request's place among one queue's waiters. Dropping it gives the place up.
struct Watch {
    queue: Arc<QueueState>,
    id: WaiterId,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.queue.waiters.remove(self.id);
    }
}

type RunAgain<T> = Box<dyn FnOnce(OpenRequest) -> Result<Polled<T>, Error> + Send>;

pub(crate) struct Held<T> {
    request: OpenRequest,
    topic: TopicName,
    run_again: RunAgain<T>,
    group_changed: OwnedNotified,
    arrival: Arc<Notify>,
    watches: Vec<Watch>,
    reservation: Option<Reservation>,
}

impl<T> Held<T> {
    pub(super) fn new(
        request: OpenRequest,
        topic: TopicName,
        group_changed: OwnedNotified,
        run_again: impl FnOnce(OpenRequest) -> Result<Polled<T>, Error> + Send + 'static,
    ) -> Box<Held<T>> {
        Box::new(Held {
            request,
            topic,
            run_again: Box::new(run_again),
            group_changed,
            arrival: Arc::default(),
            watches: Vec::new(),
            reservation: None,
        })
    }

    /// Ends the wait when `queue` has a message for `filter` at or after `from`.
    pub(super) fn watch(&mut self, queue: &Arc<QueueState>, filter: LaneFilter, from: QueueOffset) {
        let id = queue.waiters.add(filter.clone(), Arc::clone(&self.arrival));
        self.watches.push(Watch { queue: Arc::clone(queue), id });
        // A message that came before the line above has woken nobody.
        if entries(&queue.queue, from..queue.queue.bounds().end)
            .any(|entry| filter.may_want(&entry))
        {
            self.wake();
        }
    }

    pub(super) fn wake(&self) {
        self.arrival.notify_one();
    }

    /// Waits for a message, a change in the group or the end of the hold. It returns the way to run
    /// the request again, which a connection can put off until it has room for the answer. It fails
    /// only by an injected fault.
    pub async fn woken(
        self: Box<Self>,
    ) -> Result<impl FnOnce() -> Result<Polled<T>, Error> + Send + use<T>, Error> {
        let Held { mut request, topic, run_again, group_changed, arrival, watches, reservation } =
            *self;
        tokio::select! {
            () = arrival.notified() => {}
            () = group_changed => {}
            () = tokio::time::sleep_until(request.deadline) => {}
        }
        drop(watches);
        request.meet_new_fault(&topic).await?;
        Ok(move || {
            let mut polled = run_again(request)?;
            if let Polled::Held(held) = &mut polled {
                held.reservation = reservation;
            }
            Ok(polled)
        })
    }
}
