//! The broker's own message definitions. The interop suites check their field numbers.

#![allow(dead_code, reason = "a client uses other parts than the server")]

#[path = "../../../../broker/src/front/grpc/wire/calls.rs"]
mod calls;
#[path = "../../../../broker/src/front/grpc/wire/message.rs"]
mod message;
#[path = "../../../../broker/src/front/grpc/wire/route.rs"]
mod route;
#[path = "../../../../broker/src/front/grpc/wire/settings.rs"]
mod settings;
#[path = "../../../../broker/src/front/grpc/wire/status.rs"]
mod status;

pub use calls::*;
pub use message::*;
pub use route::*;
pub use settings::*;
pub use status::*;
