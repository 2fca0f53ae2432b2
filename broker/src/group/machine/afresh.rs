//! Starting a group afresh once the log has been emptied, without disturbing its members.

use std::collections::{BTreeMap, BTreeSet};

use super::{Group, Hold, Pull};
use crate::group::Context;
use crate::group::track::Track;
use crate::model::{ClientId, Lane, QueueKey, QueueOffset, SessionId};

impl Pull {
    /// Carries on at `floor` if the client is still below it. Told that its offset has moved, a
    /// client would drop the queue, and some take half a minute to come back to it.
    pub fn raise_to(&mut self, floor: QueueOffset) {
        self.offset = self.offset.max(floor);
        self.commit = self.commit.map(|commit| commit.max(floor));
    }
}

impl Group {
    /// Puts every lane at the start of the emptied queues, and keeps only the claims that
    /// connected clients would make again. No pull may run between the emptying and this.
    pub fn reset_to_start(&mut self, cx: &Context<'_>) {
        let vacated = self.reseat_members(cx);
        let Group { ledger, roster, holds, .. } = self;
        for (topic, ledger) in &mut ledger.topics {
            ledger.claims.retain(|lane, _| {
                // The held pull of a member that has just left the lane no longer speaks for it.
                let held = !vacated.contains(lane)
                    && holds.contains_key(&Hold { lane: lane.clone(), topic: topic.clone() });
                held || roster.members_of(lane).any(|member| member.filter(topic).is_some())
            });
            ledger.normal_filter.take_if(|_| !roster.has_members(&Lane::NORMAL));
            for (&id, track) in &mut ledger.tracks {
                let start = cx.log.bounds(&QueueKey::new(topic, id)).start;
                let old = std::mem::take::<Track>(track);
                track.normal.committed = old.normal.committed.map(|_| start);
                track.pinned = old.pinned;
                let claiming = old.open.keys().filter(|lane| ledger.claims.contains_key(lane));
                claiming.for_each(|lane| track.split(lane, start, start));
            }
        }
        ledger.broadcast_lanes.retain(|lane, _| roster.has_members(lane));
        self.ledger.recent_lanes = self.live_lanes().into_iter().cloned().collect();
        self.effects.redivide();
    }

    /// Moves members to the lanes that the policy now gives them, and returns the lanes that they
    /// left. They need no passage, since all lanes are about to have the same offsets.
    fn reseat_members(&mut self, cx: &Context<'_>) -> BTreeSet<Lane> {
        let mut former: BTreeMap<SessionId, Lane> = self
            .roster
            .iter()
            .map(|(connection, member)| (connection, member.lane.clone()))
            .collect();
        self.apply_policy(cx);
        former.retain(|&connection, lane| {
            self.roster.get(connection).is_some_and(|member| member.lane != *lane)
        });

        let still_hidden = |client: &ClientId| {
            self.roster.find(client).is_some_and(|(_, member)| member.lane != member.origin.shown)
        };
        let plain: Vec<ClientId> =
            self.ledger.labelled.keys().filter(|client| !still_hidden(client)).cloned().collect();
        for client in &plain {
            // It may be on the sideline, where it has let go of its queues.
            self.effects.notify.extend(self.roster.find(client).map(|(connection, _)| connection));
            self.forget_client(client);
        }
        former.into_values().collect()
    }
}
