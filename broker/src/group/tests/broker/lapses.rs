//! Noticing the claims on orders that time alone has ended, and who was there when it did.

use super::Broker;
use crate::group::claims::Claims;
use crate::group::tests::journal::Fact;
use crate::group::tests::world::{ORDERS, topic};
use crate::model::Now;

impl Broker {
    pub(super) fn tick_and_record_lapses(&mut self) {
        let now = self.journal.now();
        let before = Claims::new(self.group.stored().topics, Now::default());
        let was_switched_on = self.policy.is_switched_on();
        self.decide_unheard(|group, cx| group.tick(cx));
        for (lane, claim) in before.on_topic(&topic(ORDERS)) {
            if self.group.claims(lane, ORDERS) || !was_switched_on {
                continue;
            }
            let attended = self.attended.get(lane).copied().unwrap_or_default();
            let normal = self.group.members().filter(|(_, member)| member.lane.is_normal());
            let filters =
                normal.filter_map(|(_, member)| member.consumer.subscriptions.get(ORDERS));
            self.journal.record(Fact::Lapsed {
                broker: self.index,
                lane: lane.clone(),
                unattended: now - attended.max(self.started),
                filter: claim.filter.clone(),
                normal_filters: filters.map(|subscription| subscription.filter.clone()).collect(),
            });
        }
    }
}
