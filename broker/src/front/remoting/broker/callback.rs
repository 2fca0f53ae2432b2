//! The one-way requests that the broker makes of a client.

use graymq_remoting::Request;
use graymq_remoting::connection::Peer;
use graymq_remoting::messages::{CheckTransactionRequest, MembersChangedRequest};

use crate::core::offset_id;
use crate::groups::{CheckBack, ClientCallbacks};
use crate::model::{GroupName, property};

/// A call that cannot be sent is dropped. Clients rebalance on a timer too, and check-backs repeat.
pub(super) struct Callbacks(pub Peer);

impl ClientCallbacks for Callbacks {
    fn rebalance(&self, group: &GroupName) {
        _ = self.0.oneway(Request::of(MembersChangedRequest { consumer_group: group.as_str() }));
    }

    fn check_back(&self, &CheckBack { half, topic, queue, properties }: &CheckBack<'_>) {
        // The producer gets the half message as a record of its real topic and queue.
        let Ok(message) = half.readdressed(topic, queue, properties) else { return };
        let id = half.property(property::UNIQUE_KEY);
        let header = CheckTransactionRequest {
            topic: Some(topic),
            log_position: half.position().0.cast_signed(),
            half_offset: half.queue_offset().0.cast_signed(),
            msg_id: id,
            transaction_id: id,
            offset_msg_id: Some(&offset_id(half).to_text()),
        };
        _ = self.0.oneway(Request::of(header).body(&message));
    }
}
