//! A RocketMQ-compatible broker and name server with gray (canary) releases built in.

mod admin;
mod auth;
mod cluster;
mod config;
mod core;
pub mod embed;
mod error;
mod filter;
mod front;
mod gray;
mod group;
mod model;
mod namesrv;
mod route;
mod server;
mod storage;
mod sys;
mod tools;

pub use tools::cli::main;

/// Runs the Rust examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct TestingManual;
