//! Members of one process that subscribe differently.
//!
//! Spring Cloud Stream's binder makes a client for each binding. A lane cannot separate them,
//! because they all connect to the same address.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::group::error::list;
use crate::group::members::Member;
use crate::model::ClientId;

/// The host and the process id in the id of a Java client. Its instance name ends in the process id
/// and a time, as in `HOST@PID#TIME`, or `HOST@GROUP|PID|TIME` with the binder.
fn process_in(client: &str) -> Option<(&str, u32)> {
    let (host, instance) = client.split_once('@')?;
    let (before_time, _) = instance.rsplit_once(['#', '|'])?;
    Some((host, before_time.rsplit('|').next()?.parse().ok()?))
}

/// The process id of the first process whose members disagree, if there is one.
pub(super) fn find_disagreeing<'a>(members: impl Iterator<Item = &'a Member>) -> Option<u32> {
    let mut first_of_process = BTreeMap::<(IpAddr, &str, u32), &Member>::new();
    for member in members.filter(|member| !member.consumer.filters().is_empty()) {
        let Some((host, pid)) = process_in(member.client.as_str()) else { continue };
        let first = first_of_process.entry((member.address.ip(), host, pid)).or_insert(member);
        if first.consumer.filters() != member.consumer.filters() {
            return Some(pid);
        }
    }
    None
}

/// Each subscription, with the clients that have it.
pub(super) fn list_subscriptions<'a>(members: impl Iterator<Item = &'a Member>) -> String {
    let mut clients = BTreeMap::<_, Vec<&ClientId>>::new();
    for member in members {
        let subscriptions = member.consumer.subscriptions.iter();
        for (topic, subscription) in subscriptions.filter(|(topic, _)| !topic.is_retry()) {
            clients
                .entry((topic, subscription.filter.to_string()))
                .or_default()
                .push(&member.client);
        }
    }
    let described = clients.iter().map(|((topic, filter), clients)| {
        format!("topic {topic} by {filter:?} ({})", list(clients))
    });
    list(&Vec::from_iter(described))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_read_only_from_ids_that_name_one() {
        for (client, pid) in [
            ("10.0.0.5@4711#93110421", Some(4711)),
            ("10.0.0.5@4711#93110421@gray", Some(4711)),
            ("10.0.0.5@billing|4711|1j0yn6b0r", Some(4711)),
            ("10.0.0.5@billing#1", None),
            ("10.0.0.5@4711", None),
            ("10.0.0.5@billing", None),
            ("old", None),
        ] {
            assert_eq!(process_in(client), pid.map(|pid| ("10.0.0.5", pid)), "{client}");
        }
    }
}
