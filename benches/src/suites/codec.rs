//! The frames of one send, in both header encodings.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use graymq_remoting::frame::{self, Envelope, Kind};
use graymq_remoting::messages::{SendReply, SendRequest};
use graymq_remoting::{Encoding, Reply, Request};

use crate::figures::{Row, Side, Table, Unit};
use crate::harness::Harness;

const BUDGET: Duration = Duration::from_secs(10);
const REPEATS: u64 = 200_000;
const KEY: &str = "7F0000013D5C18B4AAC2653B8A4F0001";

pub fn run(harness: &Harness) -> Result<()> {
    let properties = format!("UNIQ_KEY\u{1}{KEY}\u{2}WAIT\u{1}true\u{2}TAGS\u{1}TagA\u{2}");
    let send = SendRequest {
        producer_group: "checkout",
        topic: "Orders",
        born_timestamp: 1_700_000_000_000,
        properties: &properties,
        broker_name: Some("broker-a"),
        ..SendRequest::default()
    };
    let reply = SendReply { msg_id: KEY, transaction_id: Some(KEY), ..SendReply::default() };
    harness.rounds(BUDGET, || {
        for (encoding, name) in [(Encoding::Json, "JSON"), (Encoding::Binary, "binary")] {
            let envelope = Envelope { encoding, ..Envelope::default() };
            let mut bytes = Vec::new();
            frame::encode(&mut bytes, &envelope, &Request::of(send).body([7; 1024]))?;
            time(harness, format!("reading a send, {name} header"), || {
                let (command, _) = frame::decode(black_box(&bytes))?.context("a whole frame")?;
                black_box(command.header::<SendRequest>()?);
                Ok(())
            })?;
            let envelope = Envelope { kind: Kind::Reply, ..envelope };
            time(harness, format!("writing its reply, {name} header"), || {
                bytes.clear();
                let reply = Reply::success().fields(black_box(reply));
                Ok(frame::encode(black_box(&mut bytes), &envelope, &reply)?)
            })?;
        }
        Ok(())
    })
}

fn time(harness: &Harness, label: String, mut step: impl FnMut() -> Result<()>) -> Result<()> {
    let repeats = harness.scaled(REPEATS);
    let began = Instant::now();
    (0..repeats).try_for_each(|_| step())?;
    let seconds = began.elapsed().as_secs_f64() / repeats as f64;
    harness.record(&Row::new(Table::Codec, label, Unit::Seconds), Side::Graymq, seconds);
    Ok(())
}
