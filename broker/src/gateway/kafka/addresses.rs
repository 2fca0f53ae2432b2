//! The answers that name brokers. A client must be given the gateway's ports in their place.

use std::sync::Arc;

use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse, MetadataResponse};
use kafka_protocol::protocol::StrBytes;

use super::connection::Connection;
use super::wire::{Call, Exchange, Result, group_id, invalid};
use crate::route::Endpoint;

/// The `key_type` of a FindCoordinator for a consumer group.
const GROUP: i8 = 0;

pub(super) fn metadata(connection: Arc<Connection>, call: &Call) -> Exchange {
    call.pass().edit(async move |mut answer: MetadataResponse| {
        for broker in &mut answer.brokers {
            readdress(&connection, *broker.node_id, &mut broker.host, &mut broker.port)?;
        }
        Ok(Some(answer))
    })
}

pub(super) fn find_coordinator(connection: Arc<Connection>, call: &Call) -> Result<Exchange> {
    let mut request: FindCoordinatorRequest = call.decode()?;
    if request.key_type == GROUP
        && let Some(key) = connection.lane_in(&request.key)
    {
        request.key = group_id(&key).into();
    }
    Ok(call.send(&request)?.edit(async move |mut answer: FindCoordinatorResponse| {
        if answer.error_code == 0 {
            readdress(&connection, *answer.node_id, &mut answer.host, &mut answer.port)?;
        }
        Ok(Some(answer))
    }))
}

fn readdress(
    connection: &Connection,
    node: i32,
    host: &mut StrBytes,
    port: &mut i32,
) -> Result<()> {
    let address = Endpoint { host: host.to_string(), port: (*port).try_into().map_err(invalid)? };
    let shared = &connection.shared;
    shared.brokers.learn(node, address).map_err(invalid)?;
    *port = shared.port_for(node, &connection.port).map_err(invalid)?.into();
    *host = connection.advertised_host.clone();
    Ok(())
}
