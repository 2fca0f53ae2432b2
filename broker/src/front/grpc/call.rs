//! What a handler knows besides its request: the broker, the connection, and who is asking.

use std::sync::Arc;
use std::time::Duration;

use hyper::HeaderMap;

use super::GrpcFront;
use super::client::{Client, Registrar};
use super::clients::ClientKey;
use super::connection::Connection;
use super::failure::Failure;
use super::framing::{self, Response};
use super::headers::Headers;
use super::wire::{Code, Status, StatusResponse};
use crate::admission::{Admission, Operation};
use crate::auth::acl::Principal;
use crate::core::Broker;
use crate::error::Error;
use crate::faults::Effect;
use crate::model::Lane;

pub(super) type Handled = Result<Response, Failure>;

pub(super) struct Call {
    pub front: Arc<GrpcFront>,
    pub connection: Arc<Connection>,
    pub client: Arc<Client>,
    /// The lane that the call's own header names.
    pub gray_flag: Option<Lane>,
    /// How long the client waits for the reply.
    pub timeout: Option<Duration>,
    principal: Principal,
}

impl Call {
    /// Checks the signature, and finds the client.
    pub fn new(
        front: Arc<GrpcFront>,
        connection: Arc<Connection>,
        headers: &HeaderMap,
    ) -> Result<Call, Failure> {
        let headers = Headers(headers);
        let GrpcFront { broker, protection, clients, .. } = &*front;
        let from = connection.client.ip();
        let principal = protection
            .authenticate(from, || headers.access_key(), |keys| headers.is_signed_by(keys))
            .map_err(|denial| {
                front.warn(from, &denial);
                Failure::new(Code::Unauthorized, denial)
            })?;
        let id = headers.client_id().unwrap_or_default().parse().map_err(|cause| {
            Failure::new(Code::ClientIdRequired, format_args!("header x-mq-client-id: {cause}"))
        })?;
        let access_key = headers.access_key().filter(|_| protection.has_accounts());
        let key = ClientKey {
            id,
            port_lane: connection.lane.clone(),
            access_key: access_key.map(str::to_owned),
        };
        let gray_flag = broker.settings.parse_gray_flag(headers.gray_flag())?;
        let open = || Client::open(broker, key.clone(), headers.library(), &connection);
        let client = clients.calling(&key, connection.id, open)?;
        Ok(Call { front, connection, client, gray_flag, timeout: headers.timeout(), principal })
    }

    /// For a call that lasts: its client may have been silent for so long that it was closed.
    pub fn find_client_again(&mut self) -> Result<(), Error> {
        let Call { front, connection, client, .. } = self;
        let open = || Client::open(&front.broker, client.key.clone(), client.library, connection);
        *client = front.clients.calling(&client.key, connection.id, open)?;
        Ok(())
    }

    pub fn broker(&self) -> &Arc<Broker> {
        &self.front.broker
    }

    /// Checks permissions only. Faults are carried out once, by [`Call::admit`].
    pub fn admission(&self) -> Admission<'_> {
        Admission { principal: &self.principal, faults: None }
    }

    pub fn registrar(&self) -> Registrar<'_> {
        Registrar { broker: self.broker(), admission: self.admission() }
    }

    /// Checks the permission for the call as a whole, and carries out a fault that applies to it.
    pub async fn admit(&self, operation: Operation<'_>) -> Result<(), Failure> {
        let faults = Some(&*self.broker().faults);
        self.carry_out((Admission { faults, ..self.admission() }).check(operation)).await
    }

    /// Carries out the fault that `checked` may hold, and passes any other error on.
    pub async fn carry_out(&self, checked: Result<(), Error>) -> Result<(), Failure> {
        match checked {
            Err(Error::Injected(Effect::Delay(delay))) => tokio::time::sleep(delay).await,
            Err(Error::Injected(Effect::Disconnect)) => {
                self.connection.stop.cancel();
                std::future::pending().await
            }
            Err(Error::Denied(denial)) => {
                self.warn(&denial);
                return Err(Error::Denied(denial).into());
            }
            other => other?,
        }
        Ok(())
    }

    /// Logs a refusal that the client may hide.
    pub fn warn(&self, cause: impl std::fmt::Display) {
        self.front.warn(self.connection.client.ip(), cause);
    }

    pub fn reply(&self, message: impl prost::Message + 'static) -> Handled {
        Ok(framing::reply(message, &self.connection.memory))
    }

    pub fn done(&self) -> Handled {
        self.reply(StatusResponse { status: Some(Status::ok()) })
    }
}
