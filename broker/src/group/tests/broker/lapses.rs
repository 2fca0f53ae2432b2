//! Noticing the claims on orders that time alone has ended, and who was there when it did.

use super::Broker;
use crate::group::tests::journal::Fact;
use crate::group::tests::world::ORDERS;

impl Broker {
    pub(super) fn tick_and_record_lapses(&mut self) {
        let now = self.journal.now();
        let orders = self.group.ledger().topics.get(ORDERS);
        let claims = orders.map(|orders| orders.claims.clone()).unwrap_or_default();
        self.decide(|group, cx| group.tick(cx));
        self.attended.extend(self.group.members().map(|(_, member)| (member.lane.clone(), now)));

        for (lane, claim) in claims.into_iter().filter(|(lane, _)| !self.group.claims(lane, ORDERS))
        {
            let attended = self.attended.get(&lane).copied().unwrap_or_default();
            let normal = self.group.members().filter(|(_, member)| member.lane.is_normal());
            let filters =
                normal.filter_map(|(_, member)| member.consumer.subscriptions.get(ORDERS));
            self.journal.record(Fact::Lapsed {
                broker: self.index,
                lane,
                unattended: now - attended.max(self.started),
                filter: claim.filter,
                normal_filters: filters.map(|subscription| subscription.filter.clone()).collect(),
            });
        }
    }
}
