//! One client of one broker: its session, its two connections, and who signs its requests.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use graymq_remoting::connection::Peer;
use graymq_remoting::frame::{Body, ToFields};
use graymq_remoting::messages::MembersChangedRequest;
use graymq_remoting::signature::Credentials;
use graymq_remoting::{Command, Request};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::membership::Registration;
use super::pipe::{Edited, Forwarded, Pipe, forward_as};
use crate::admission::{Admission, Operation};
use crate::auth::acl::Principal;
use crate::front::remoting::BrokerPort;
use crate::front::remoting::decode::GRAY_FLAG;
use crate::front::remoting::failure::Failure;
use crate::front::remoting::transport::Transport;
use crate::group::Caller;
use crate::groups::{CheckBack, ClientCallbacks, GroupHandle, Requester, Session, SessionInfo};
use crate::model::{GroupName, Lane, SessionId};
use crate::upstream::UpstreamBroker;

pub(super) struct Link {
    pub broker: Arc<UpstreamBroker>,
    pub session: Arc<Session>,
    pub client: Peer,
    pub upstream: Peer,
    /// A connection that has pulled is a consumer's, and not an admin tool's.
    pub has_read: AtomicBool,
    pub registration: Mutex<Registration>,
    /// Notified when one of the client's consumers may have changed lanes.
    pub rebalanced: Arc<Notify>,
    transport: Arc<Transport>,
}

/// Who has made a request that the gateway handles itself.
pub(super) struct Sender {
    pub principal: Principal,
    /// The keys with which a changed request is signed again.
    pub keys: Option<Credentials>,
    pub gray_flag: Option<Lane>,
}

struct Callbacks {
    client: Peer,
    rebalanced: Arc<Notify>,
}

impl ClientCallbacks for Callbacks {
    fn rebalance(&self, group: &GroupName) {
        _ = self
            .client
            .oneway(Request::of(MembersChangedRequest { consumer_group: group.as_str() }));
        self.rebalanced.notify_one();
    }

    /// A gateway has no half messages. Apache makes the check-backs.
    fn check_back(&self, _: &CheckBack<'_>) {}
}

impl Link {
    /// [`close`](Self::close) must follow.
    pub fn open(
        broker: Arc<UpstreamBroker>,
        transport: &Arc<Transport>,
        pipe: &Pipe,
        address: SocketAddr,
        BrokerPort { lane, vip }: BrokerPort,
    ) -> Arc<Link> {
        let (client, rebalanced) = (pipe.client.peer(), Arc::<Notify>::default());
        let info =
            SessionInfo { id: SessionId::next(), address, port_lane: lane, sends_heartbeats: !vip };
        broker.peers.write().insert(info.id, client.clone());
        let callbacks = Callbacks { client: client.clone(), rebalanced: Arc::clone(&rebalanced) };
        Arc::new(Link {
            session: broker.membership.open_session(info, Box::new(callbacks)),
            upstream: pipe.upstream.peer(),
            has_read: AtomicBool::new(false),
            registration: Mutex::default(),
            transport: Arc::clone(transport),
            broker,
            client,
            rebalanced,
        })
    }

    pub fn close(&self) {
        self.broker.peers.write().remove(&self.session.info.id);
        self.broker.membership.close_session(&self.session);
    }

    pub fn gray_flag(&self, request: &Command<'_>) -> Result<Option<Lane>, Failure> {
        Ok(self.broker.shared.settings.parse_gray_flag(request.fields.get(GRAY_FLAG))?)
    }

    /// Checks the request's signature against the gateway's copy of the accounts.
    pub fn sender(&self, request: &Command<'_>) -> Result<Sender, Failure> {
        let (principal, keys) =
            self.transport.authenticate_signer(request, self.session.info.address.ip())?;
        Ok(Sender { principal, keys, gray_flag: self.gray_flag(request)? })
    }

    pub fn requester<'a>(&'a self, sender: &'a Sender) -> Requester<'a> {
        let admission = Admission { principal: &sender.principal, faults: None };
        Requester { session: &self.session, gray_flag: sender.gray_flag.clone(), admission }
    }

    /// The group that `operation` names, and the sender as that group sees it.
    pub fn enter(
        &self,
        sender: &Sender,
        group: &str,
        operation: Operation<'_>,
    ) -> Result<(Arc<GroupHandle>, Caller), Failure> {
        let from = self.requester(sender);
        from.admission.check(operation)?;
        let handle = self.broker.groups.for_client(group)?;
        let caller = from.caller(&handle.name);
        Ok((handle, caller))
    }

    /// Sends `request` to Apache with some fields changed and with this body.
    pub fn forward_edited(
        &self,
        sender: &Sender,
        request: &Command<'_>,
        changes: &[(&str, &str)],
        body: impl Body,
    ) -> Result<Forwarded, Failure> {
        let edited =
            Request::new(request.code()).fields(Edited(&request.fields, changes)).body(body);
        self.forward_instead(sender, request, edited)
    }

    /// Sends `replacement` to Apache in place of `request`.
    pub fn forward_instead(
        &self,
        sender: &Sender,
        request: &Command<'_>,
        replacement: Request<impl ToFields, impl Body>,
    ) -> Result<Forwarded, Failure> {
        forward_as(&self.upstream, &request.envelope, sender.keys.as_ref(), replacement)
    }
}
