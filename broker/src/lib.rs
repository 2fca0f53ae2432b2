//! A RocketMQ-compatible broker and name server with gray (canary) releases built in.
//!
//! [`embed`] starts a broker inside a Rust test. It needs none of the crate's features:
//!
//! | feature | adds |
//! | --- | --- |
//! | `cli` | the `graymq` command, with its scenarios and benchmarks |
//! | `grpc` | the gRPC ports, for the RocketMQ 5 SDKs |
//! | `kafka` | `graymq gateway kafka`, which gives lanes to the clients of a Kafka |
//! | `postgres` | sharing name servers' flags in PostgreSQL |
//! | `rabbitmq` | `graymq gateway rabbitmq`, which gives lanes to the clients of a RabbitMQ |

// Some of the server's code has no user but the command line. The default build checks for dead code.
#![cfg_attr(
    not(all(feature = "grpc", feature = "kafka", feature = "postgres", feature = "rabbitmq")),
    allow(dead_code, unused_imports)
)]

mod admin;
mod admission;
mod auth;
mod background;
mod clock;
mod cluster;
mod config;
mod core;
pub mod embed;
mod error;
mod faults;
mod filter;
mod front;
mod gateway;
mod gray;
mod group;
mod groups;
mod live_settings;
mod model;
mod namesrv;
mod outage;
mod route;
mod server;
mod stats;
mod storage;
mod sys;
#[cfg(feature = "cli")]
mod tools;
mod upstream;

#[cfg(feature = "cli")]
pub use tools::cli::main;

/// Runs the Rust examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct TestingManual;
