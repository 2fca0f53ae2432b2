//! What graymq's name servers and brokers say to each other beyond Apache's protocol, all of it on
//! the connection that a broker registers over. So a name server needs no way in to its brokers.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use graymq_remoting::client::Incoming;
use graymq_remoting::connection::{CallError, Peer};
use graymq_remoting::{Command, Reply, Request, RequestCode, ResponseCode};

use crate::admin::{self, BrokerChannel, Error, Kind};
use crate::core::Broker;

/// The field of a registration in which a broker lists its lanes' ports, as JSON. Apache's name
/// server passes it over.
pub(crate) const LANES_FIELD: &str = "graymqLanes";
/// The field, in its orders and its replies to registrations, in which a name server says whether
/// it lets only those register and operate who know a secret.
pub(crate) const GUARDED_FIELD: &str = "graymqGuarded";

/// Far from Apache's codes.
const ORDER: RequestCode = RequestCode(29_001);
const NAME_FIELD: &str = "order";
/// How long a broker may take over an order before it counts as unreachable.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A name server's end.
pub(crate) struct CommandSender {
    pub peer: Peer,
    pub guarded: bool,
}

impl BrokerChannel for CommandSender {
    fn deliver(
        &self,
        order: &'static str,
        json: &[u8],
    ) -> BoxFuture<'static, admin::Result<Vec<u8>>> {
        let fields = ([(NAME_FIELD, order)], [(GUARDED_FIELD, self.guarded)]);
        let reply = self.peer.start(Request::new(ORDER).fields(fields).body(json));
        let answer = async move { Ok(reply?.within(TIMEOUT).await?.success()?.body.into_owned()) };
        Box::pin(async move {
            answer.await.map_err(|error| match error {
                CallError::Refused { code: ResponseCode::NO_PERMISSION, remark } => {
                    Error::new(Kind::Forbidden, remark)
                }
                CallError::Refused { remark, .. } => Error::new(Kind::Unavailable, remark),
                CallError::Encode(_) => Error::new(Kind::Invalid, error),
                _ => Error::new(Kind::Unreachable, error),
            })
        })
    }

    fn is_closed(&self) -> bool {
        self.peer.is_closed()
    }
}

/// A broker's end.
pub(crate) struct CommandHandler {
    pub broker: Arc<Broker>,
    /// Whether it is guarded, which a name server that anybody can operate would make pointless.
    pub guarded: bool,
}

impl CommandHandler {
    pub(super) const UNGUARDED: &str = "it has a token or access control and the name server has neither, so it takes no flags or commands from there; start the name server with --http-token";

    /// Whether the broker takes orders from the sender of `command`, if that gives any.
    pub(super) fn answers_to(&self, command: &Command<'_>) -> Option<bool> {
        command.fields.get(GUARDED_FIELD).map(|guarded| guarded == "true" || !self.guarded)
    }

    pub(super) async fn execute(self: Arc<Self>, incoming: Incoming) {
        let request = &incoming.request;
        if request.code() != ORDER {
            let cause =
                format!("graymq's broker takes no request {} from a name server", request.code());
            return incoming.reply(Reply::error(ResponseCode::REQUEST_CODE_NOT_SUPPORTED, cause));
        }
        if self.answers_to(request) != Some(true) {
            return incoming.reply(Reply::error(ResponseCode::NO_PERMISSION, Self::UNGUARDED));
        }
        let name = request.fields.get(NAME_FIELD).unwrap_or_default();
        let answer = admin::execute(&self.broker, name, &request.body).await;
        incoming.reply(Reply::success().body(answer));
    }
}
