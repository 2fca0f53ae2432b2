//! The broker's requests. [`Link::handle`] is the table of what is supported, and each submodule
//! adds the handlers of one subject. Under access control a new request needs an admin, until
//! `guard/needs.rs` lists it.

mod admin;
mod assignment;
mod callback;
mod lookup;
mod membership;
mod offsets;
mod pop;
mod pull;
mod reply_message;
mod send;
mod topics;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;

use graymq_commitlog::Record;
use graymq_remoting::connection::{Config, Connection, Peer};
use graymq_remoting::frame::ToFields;
use graymq_remoting::messages::OffsetId;
use graymq_remoting::{Command, Reply, RequestCode};
use parking_lot::RwLock;

use self::callback::Callbacks;
use super::answer::{Answer, Handled};
use super::failure::Failure;
use super::faults::Injector;
use super::guard::Service;
use super::transport::Transport;
use crate::core::{Broker, Port, Requester, Requests, Session};
use crate::front::Accepted;
use crate::front::once::LoggedOnce;
use crate::model::{LogPosition, SessionId};

/// The header field by which a request names its lane.
const GRAY_FLAG: &str = "grayFlag";

pub(crate) struct BrokerFront {
    broker: Arc<Broker>,
    transport: Arc<Transport>,
    injector: Injector,
    refused_heartbeats: LoggedOnce,
    /// The way to each client, for requests that one client makes of another.
    peers: RwLock<HashMap<SessionId, Peer>>,
}

impl BrokerFront {
    pub fn new(broker: Arc<Broker>, transport: Arc<Transport>) -> Arc<BrokerFront> {
        let injector = Injector::new(Arc::clone(broker.faults()));
        Arc::new(BrokerFront {
            broker,
            injector,
            transport,
            refused_heartbeats: LoggedOnce::default(),
            peers: RwLock::default(),
        })
    }

    /// Serves a connection to one of the broker's ports.
    pub async fn serve(self: Arc<Self>, accepted: Accepted, port: Port) {
        let connection = Connection::new(Config::default());
        let callbacks = Box::new(Callbacks(connection.peer()));
        let session =
            self.broker.connect(accepted.client, accepted.local_endpoint, port, callbacks);
        self.peers.write().insert(session.id, connection.peer());
        let visit = Visit(self.link(session));
        let handle = |request: &Command<'_>, answer: &mut Answer<'_>| {
            let Some(effect) = self.injector.strike(request, &[Requests::Send, Requests::Pull])
            else {
                return visit.0.handle(request, answer);
            };
            let (front, session) = (Arc::clone(&self), Arc::clone(&visit.0.session));
            self.injector.inflict(effect, request, answer, move |request, answer| {
                front.link(session).handle(request, answer)
            })
        };
        self.transport.run(Service::Broker(&self.broker), connection, accepted, handle).await;
    }

    fn link(&self, session: Arc<Session>) -> Link<'_> {
        Link { broker: &self.broker, front: self, session }
    }

    fn peer(&self, connection: SessionId) -> Option<Peer> {
        self.peers.read().get(&connection).cloned()
    }
}

/// One client's connection.
struct Link<'a> {
    broker: &'a Arc<Broker>,
    front: &'a BrokerFront,
    session: Arc<Session>,
}

/// Dropping this, however the connection ends, takes the client out of its groups.
struct Visit<'a>(Link<'a>);

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let Link { broker, front, session } = &self.0;
        front.peers.write().remove(&session.id);
        broker.disconnect(session);
    }
}

impl Link<'_> {
    fn handle(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        use RequestCode as Code;

        let handler = match request.code() {
            Code::SEND_MESSAGE | Code::SEND_MESSAGE_V2 | Code::SEND_BATCH_MESSAGE => Link::send,
            Code::SEND_REPLY_MESSAGE | Code::SEND_REPLY_MESSAGE_V2 => Link::send_reply_message,
            Code::CONSUMER_SEND_MSG_BACK => Link::send_back,
            Code::RECALL_MESSAGE => Link::recall,
            Code::END_TRANSACTION => Link::end_transaction,

            Code::PULL_MESSAGE | Code::LITE_PULL_MESSAGE => Link::pull,
            Code::QUERY_CONSUMER_OFFSET => Link::query_offset,
            Code::UPDATE_CONSUMER_OFFSET => Link::commit_offset,
            Code::GET_MAX_OFFSET => Link::max_offset,
            Code::GET_MIN_OFFSET => Link::min_offset,
            Code::GET_EARLIEST_MSG_STORETIME => Link::earliest_store_time,
            Code::SEARCH_OFFSET_BY_TIMESTAMP => Link::search_offset,
            Code::QUERY_MESSAGE => Link::query_message,
            Code::VIEW_MESSAGE_BY_ID => Link::view_message,

            Code::POP_MESSAGE => Link::pop,
            Code::ACK_MESSAGE => Link::acknowledge,
            Code::BATCH_ACK_MESSAGE => Link::acknowledge_batch,
            Code::CHANGE_MESSAGE_INVISIBLETIME => Link::change_invisible_time,
            Code::QUERY_ASSIGNMENT => Link::assignment,
            Code::SET_MESSAGE_REQUEST_MODE => Link::set_mode,
            Code::GET_ALL_MESSAGE_REQUEST_MODE => Link::modes,

            Code::HEART_BEAT => Link::heartbeat,
            Code::UNREGISTER_CLIENT => Link::unregister,
            Code::CHECK_CLIENT_CONFIG => Link::check_client_config,
            Code::GET_CONSUMER_LIST_BY_GROUP => Link::consumer_list,
            Code::LOCK_BATCH_MQ => Link::lock,
            Code::UNLOCK_BATCH_MQ => Link::unlock,

            Code::UPDATE_AND_CREATE_TOPIC => Link::put_topic,
            Code::DELETE_TOPIC_IN_BROKER => Link::delete_topic,
            code => admin::handler(code)?,
        };
        handler(self, request, answer)
    }

    fn requester(&self, request: &Command<'_>) -> Result<Requester<'_>, Failure> {
        let gray_flag = self.broker.gray_flag(request.fields.get(GRAY_FLAG))?;
        Ok(Requester { session: &self.session, gray_flag })
    }

    /// Sends `reply` once the log is as durable up to `end` as the settings promise.
    fn once_stored(
        &self,
        end: LogPosition,
        reply: Reply<impl ToFields + Send + 'static>,
        answer: &mut Answer<'_>,
    ) -> Handled {
        match self.broker.flushed(end) {
            None => answer.send(reply),
            Some(flushed) => answer.after(flushed, |flushed, answer| {
                flushed?;
                answer.send(reply)
            }),
        }
    }
}

fn offset_id(record: &Record) -> OffsetId {
    OffsetId { store_host: record.store_host(), log_position: record.position().0 }
}
