//! The counters of one run. Every message is counted as a success or under the cause of its
//! failure.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Instant;

use graymq_remoting::Command;

use super::load::{Load, Mode};
use super::schedule::due_within;
use crate::tools::bench::Report;
use crate::tools::bench::meter::Meter;
use crate::tools::bench::report::Failure;

pub(super) struct RunStats {
    /// What the times in message bodies are counted from.
    pub epoch: Instant,
    pub sends: RefCell<Meter>,
    pub deliveries: RefCell<Meter>,
    sending_since: Cell<Option<Instant>>,
    issued: Cell<u64>,
    refused: Cell<u64>,
    /// How often each stored message is to be delivered.
    expected_each: Cell<u64>,
    /// By response code, as remarks often differ in a number.
    refusals: RefCell<BTreeMap<i32, Failure>>,
    failures: RefCell<BTreeMap<String, u64>>,
}

impl RunStats {
    pub fn new() -> RunStats {
        RunStats {
            epoch: Instant::now(),
            sends: Meter::start().into(),
            deliveries: Meter::start().into(),
            sending_since: None.into(),
            issued: 0.into(),
            refused: 0.into(),
            expected_each: 0.into(),
            refusals: RefCell::default(),
            failures: RefCell::default(),
        }
    }

    pub fn stored(&self) -> u64 {
        self.sends.borrow().messages()
    }

    pub fn answered(&self) -> u64 {
        self.stored() + self.refused.get()
    }

    pub fn delivered(&self) -> u64 {
        self.deliveries.borrow().messages()
    }

    pub fn begin_sending(&self) -> Instant {
        self.sends.replace(Meter::start());
        let now = Instant::now();
        self.sending_since.set(Some(now));
        now
    }

    pub fn issue(&self) {
        self.issued.update(|issued| issued + 1);
    }

    pub fn refuse(&self, reply: &Command<'_>) {
        self.refused.update(|refused| refused + 1);
        let code = reply.status().0;
        let first = || Failure {
            cause: format!("the send was answered with code {code}: {}", reply.remark),
            messages: 0,
        };
        self.refusals.borrow_mut().entry(code).or_insert_with(first).messages += 1;
    }

    pub fn fail(&self, cause: String, messages: u64) {
        *self.failures.borrow_mut().entry(cause).or_default() += messages;
    }

    pub fn expect_each(&self, times: u64) {
        self.expected_each.set(times);
    }

    fn expected(&self) -> u64 {
        self.stored() * self.expected_each.get()
    }

    pub fn check_deliveries(&self) {
        let expected = self.expected();
        let delivered = self.delivered();
        if delivered != expected {
            let cause = format!("{expected} deliveries were due, and {delivered} came");
            self.fail(cause, expected.abs_diff(delivered));
        }
    }

    /// How many messages were due at the fixed rate but have not been sent.
    fn overdue(&self, load: &Load) -> u64 {
        let Some((rate, since)) = load.rate.zip(self.sending_since.get()) else { return 0 };
        let due = due_within(since.elapsed(), rate).min(load.amount.at_rate(rate));
        due.saturating_sub(self.issued.get())
    }

    pub fn check_rate(&self, load: &Load) {
        if let (Some(rate), unsent @ 1..) = (load.rate, self.overdue(load)) {
            self.fail(format!("the run fell too far behind {rate} a second to send all"), unsent);
        }
    }

    /// Counts every unanswered send and every missing delivery as failed for `cause`.
    pub fn end_early(&self, cause: String, load: &Load) {
        let unanswered = self.issued.get() + self.overdue(load) - self.answered();
        self.fail(cause, unanswered + self.expected().saturating_sub(self.delivered()));
    }

    pub fn into_report(self, load: &Load) -> Report {
        let sends = self.sends.into_inner();
        let deliveries = self.deliveries.into_inner();
        let mut measurements = vec![sends.measurement("send", load.rate)];
        match load.mode {
            Mode::Send => {}
            Mode::SendAndConsume => {
                measurements.push(deliveries.measurement("end to end", load.rate))
            }
            Mode::CatchUp { .. } => measurements.push(deliveries.measurement("pull", None)),
        }
        let others = self.failures.into_inner().into_iter();
        let others = others.map(|(cause, messages)| Failure { cause, messages });
        let failures = self.refusals.into_inner().into_values().chain(others).collect();
        Report { body_bytes: load.body_bytes, measurements, failures }
    }
}
