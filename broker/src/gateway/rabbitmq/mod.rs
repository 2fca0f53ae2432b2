//! Lanes in front of RabbitMQ, for clients of AMQP 0-9-1.
//!
//! A group is a queue, and a canary reads a *lane queue* in its place. A marked message that RabbitMQ
//! delivers to a normal consumer is *moved*: the gateway publishes it towards the lane queue, and
//! acknowledges it after the confirm. If RabbitMQ returns it, the lane has no claim, and the
//! consumer gets it.
//!
//! | modules | job |
//! | --- | --- |
//! | `frame`, `properties`, `message` | The wire. |
//! | `stamping`, `moved`, `deaths` | The headers that the gateway adds and removes. |
//! | `relay`, `session`, `handshake`, `queues`, `declarations`, `refusal` | A client's connection. |
//! | `channel`, `subscriptions`, `outbox`, `settlement` | One of its channels. |
//! | `link`, `mover`, `lane_queues`, `merge` | The gateway's own work on RabbitMQ. |

mod channel;
mod deaths;
mod declarations;
mod frame;
mod handshake;
mod lane_queues;
mod link;
mod merge;
mod message;
mod moved;
mod mover;
mod outbox;
mod properties;
mod queues;
mod refusal;
mod relay;
mod session;
mod settlement;
mod stamping;
mod subscriptions;

use std::str::FromStr;
use std::sync::Arc;

use amq_protocol::types::ShortString;
use futures_util::FutureExt;
use parking_lot::Mutex;

use self::declarations::Declarations;
use self::handshake::Handshake;
use self::lane_queues::LaneQueues;
use self::link::Login;
use self::mover::{Mover, Moves};
use super::claims::Claims;
use super::marking::MarkHeaders;
use super::problems::{Problems, Refusal};
use super::upstream::removal_delay;
use super::{Gateway, Opened, Result, Setup, Transport};
use crate::config::Credentials;

#[derive(Clone)]
pub(crate) struct VirtualHost(ShortString);

impl FromStr for VirtualHost {
    type Err = &'static str;

    fn from_str(name: &str) -> std::result::Result<VirtualHost, Self::Err> {
        ShortString::try_new(name).map(VirtualHost).map_err(|_| "it has more than 255 bytes")
    }
}

/// What all connections use.
struct Shared {
    transport: Arc<Transport>,
    claims: Arc<Claims>,
    moves: Moves,
    marks: MarkHeaders,
    declarations: Arc<Mutex<Declarations>>,
    vhost: ShortString,
}

impl Shared {
    fn report(&self, client: &Handshake, refusal: &Refusal) {
        self.claims.problems.refused(&client.port, client.address, refusal);
    }
}

/// A gateway for the queues of one virtual host. It does not connect to RabbitMQ yet.
pub(crate) fn open(setup: Setup, VirtualHost(vhost): VirtualHost) -> Result<Opened> {
    let guest = || Credentials { username: "guest".to_owned(), password: "guest".to_owned() };
    let (transport, account) =
        (setup.transport.clone(), setup.account.clone().unwrap_or_else(guest));
    let login =
        Arc::new(Login { transport: Arc::clone(&transport), account, vhost: vhost.clone() });
    let (problems, declarations) = (Arc::<Problems>::default(), Arc::default());
    let (moves, new_moves) = Moves::channel();
    let confirm_timeout = removal_delay(setup.settings.gray_grace);
    let mover = Mover::new(Arc::clone(&login), Arc::clone(&problems), confirm_timeout, new_moves);
    let lane_queues = LaneQueues::new(login, moves.clone(), Arc::clone(&declarations));
    let marks = MarkHeaders::new(&setup.settings.gray_property);
    let gateway = Gateway::open(Arc::new(lane_queues), problems, setup)?;
    let claims = Arc::clone(&gateway.claims);
    let shared = Arc::new(Shared { transport, claims, moves, marks, declarations, vhost });
    Ok(Opened {
        gateway,
        work: mover.run().boxed(),
        serve: Arc::new(move |stream, client, stop| {
            relay::serve(Arc::clone(&shared), stream, client, stop).boxed()
        }),
    })
}
