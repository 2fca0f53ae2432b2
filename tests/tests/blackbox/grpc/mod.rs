//! The gRPC ports, one call at a time. The interop suites run the official SDKs.

mod consuming;
mod lanes;
mod ports;
mod releases;
mod sdk;
mod sending;
mod wire;
