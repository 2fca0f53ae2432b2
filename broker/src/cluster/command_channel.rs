//! What graymq adds to Apache's protocol between a name server and a broker.
//!
//! Admin commands use the connection over which the broker has registered. So a name server never
//! has to connect to a broker.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use graymq_remoting::client::Incoming;
use graymq_remoting::connection::{CallError, Peer};
use graymq_remoting::{Command, Reply, Request, RequestCode, ResponseCode};

use super::long_answers::LongAnswers;
use crate::admin::{self, BrokerChannel, Error, Kind};
use crate::core::Broker;

/// The field of a registration that lists the address of each lane, as JSON. Apache's name server
/// ignores it.
pub(crate) const LANES_FIELD: &str = "graymqLanes";
/// In a registration, the gRPC port of each lane, as JSON. In a request for a route or for the
/// cluster's brokers, it asks for the same field in the reply, with each broker's gRPC address.
pub(crate) const GRPC_FIELD: &str = "graymqGrpc";
/// The field in which a name server says whether it is guarded: whether registering with it and
/// operating it need a token or an account. It is in each command and each registration reply.
pub(crate) const GUARDED_FIELD: &str = "graymqGuarded";

/// Far from Apache's request codes.
const ADMIN_COMMAND: RequestCode = RequestCode(29_001);
/// Asks for the next part of an answer that is too long for one frame.
const NEXT_PART: RequestCode = RequestCode(29_002);
/// In a command, it says that the name server takes an answer in parts.
const TAKES_PARTS_FIELD: &str = "graymqTakesParts";
/// In a reply and in [`NEXT_PART`], it names the rest of the answer.
const REST_FIELD: &str = "graymqRest";
/// The field that holds the name of the command.
const NAME_FIELD: &str = "order";
/// A broker that does not answer a command in this time counts as unreachable.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 30;

/// Why a guarded broker refuses the commands of an unguarded name server.
pub(super) const UNGUARDED_NAME_SERVER: &str = "it has a token or access control and the name server has neither, so it takes no flags or commands from there; start the name server with --http-token";

/// The name server's end of the channel.
pub(crate) struct CommandSender {
    pub peer: Peer,
    pub guarded: bool,
}

impl BrokerChannel for CommandSender {
    fn send(&self, name: &'static str, json: &[u8]) -> BoxFuture<'static, admin::Result<Vec<u8>>> {
        let flags = [(GUARDED_FIELD, self.guarded), (TAKES_PARTS_FIELD, true)];
        let command = Request::new(ADMIN_COMMAND).fields(([(NAME_FIELD, name)], flags)).body(json);
        let mut pending = self.peer.start(command);
        let peer = self.peer.clone();
        Box::pin(async move {
            let mut answer = Vec::new();
            loop {
                let reply = pending.map_err(admin_error)?.within(TIMEOUT).await;
                let reply = reply.and_then(Command::success).map_err(admin_error)?;
                answer.extend_from_slice(&reply.body);
                let Some(rest) = reply.fields.get(REST_FIELD) else { return Ok(answer) };
                if answer.len() > MAX_ANSWER_BYTES {
                    let cause = format!("its answer is over the limit of {MAX_ANSWER_BYTES} bytes");
                    return Err(Error::new(Kind::Unavailable, cause));
                }
                pending = peer.start(Request::new(NEXT_PART).fields(([(REST_FIELD, rest)], flags)));
            }
        })
    }

    fn is_closed(&self) -> bool {
        self.peer.is_closed()
    }
}

fn admin_error(error: CallError) -> Error {
    match error {
        CallError::Refused { code: ResponseCode::NO_PERMISSION, remark } => {
            Error::new(Kind::Forbidden, remark)
        }
        CallError::Refused { remark, .. } => Error::new(Kind::Unavailable, remark),
        CallError::Encode(_) => Error::new(Kind::Invalid, error),
        _ => Error::new(Kind::Unreachable, error),
    }
}

/// Whether a broker executes the commands of a name server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Commands {
    /// The name server only routes. It is Apache's, or has a broker in its own process.
    NotSent,
    Accepted,
    /// The broker is guarded and the name server is not. Accepting its commands would let anybody
    /// operate the broker.
    Refused,
}

/// The broker's end of the channel.
pub(crate) struct CommandHandler {
    pub broker: Arc<Broker>,
    /// Whether operating the broker needs a token or an account.
    pub guarded: bool,
    long_answers: Arc<LongAnswers>,
}

impl CommandHandler {
    pub fn new(broker: Arc<Broker>, guarded: bool) -> CommandHandler {
        CommandHandler { broker, guarded, long_answers: Arc::default() }
    }

    /// `frame` is a command or a registration reply from the name server in question.
    pub(super) fn commands_of(&self, frame: &Command<'_>) -> Commands {
        match frame.fields.get(GUARDED_FIELD) {
            None => Commands::NotSent,
            Some(guarded) if guarded == "true" || !self.guarded => Commands::Accepted,
            Some(_) => Commands::Refused,
        }
    }

    pub(super) async fn execute(self: Arc<Self>, incoming: Incoming) {
        let request = &incoming.request;
        if ![ADMIN_COMMAND, NEXT_PART].contains(&request.code()) {
            let cause =
                format!("graymq's broker takes no request {} from a name server", request.code());
            return incoming.reply(Reply::error(ResponseCode::REQUEST_CODE_NOT_SUPPORTED, cause));
        }
        if self.commands_of(request) != Commands::Accepted {
            return incoming
                .reply(Reply::error(ResponseCode::NO_PERMISSION, UNGUARDED_NAME_SERVER));
        }
        let answer = if request.code() == NEXT_PART {
            let rest = request.fields.get(REST_FIELD).and_then(|id| id.parse().ok());
            let Some(rest) = rest.and_then(|id| self.long_answers.take(id)) else {
                let cause = "the rest of its answer was not fetched in time";
                return incoming.reply(Reply::error(ResponseCode::SYSTEM_ERROR, cause));
            };
            rest
        } else {
            let name = request.fields.get(NAME_FIELD).unwrap_or_default();
            admin::execute(&self.broker, name, &request.body).await.into()
        };
        let (part, rest) = match request.fields.get(TAKES_PARTS_FIELD) {
            Some(_) => self.long_answers.split(answer, TIMEOUT),
            None => (answer, None),
        };
        let reply = Reply::success().body(part);
        match rest {
            Some(id) => incoming.reply(reply.fields([(REST_FIELD, id)])),
            None => incoming.reply(reply),
        }
    }
}
