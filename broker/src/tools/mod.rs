//! The `graymq` command, and the programs that its subcommands run.

mod bench;
pub(crate) mod cli;
mod client;
mod offline;
mod scenario;
mod suggestion;

/// Where a program finds its name server. These are read by the Java client, by Spring Boot's
/// starter, and by Spring Cloud Stream's binder.
const NAME_SERVER_VARIABLES: [&str; 3] =
    ["NAMESRV_ADDR", "ROCKETMQ_NAME_SERVER", "SPRING_CLOUD_STREAM_ROCKETMQ_BINDER_NAMESERVER"];
