//! Benchmarks of a graymq or Apache broker over the network, and of the commit log on a disk.
//!
//! They use only public interfaces: [`wire`] is a client, and [`store`] calls the commit log crate.

mod message;
mod meter;
mod monitor;
mod report;
pub(crate) mod store;
pub(crate) mod wire;

pub(crate) use monitor::Monitor;
pub(crate) use report::{Latency, Measurement, Report};
