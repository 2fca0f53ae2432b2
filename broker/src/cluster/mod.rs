//! How name servers and brokers in separate processes talk to each other.
//!
//! A broker opens one connection to each name server and registers over it. A graymq name server
//! sends its admin commands back over the same connection.

mod command_channel;
mod long_answers;
mod namesrv_client;

pub(crate) use command_channel::{
    CommandHandler, CommandSender, GRPC_FIELD, GUARDED_FIELD, LANES_FIELD,
};
pub(crate) use namesrv_client::{ClientSecurity, NamesrvClient, find_grpc_brokers};
