//! The figures of a gateway. They have a broker's names where they mean the same.

use super::metrics_text::{Metric, MetricsText};
use super::{BYTES_OUT, CONSUMERS, IN_FLIGHT, LAG, MESSAGES_OUT, READY, lane_label, of_group};
use crate::gateway::{Gateway, GroupLane};
use crate::group::{GroupStatus, LaneStatus};

const MOVED: Metric =
    Metric::counter("graymq_gateway_moved_messages", "Marked messages moved to their lanes");
const UPSTREAM_UP: Metric =
    Metric::gauge("graymq_gateway_upstream_up", "Whether the broker answers the gateway");

pub(super) async fn scrape(mut text: MetricsText, gateway: &Gateway) -> String {
    let labels = |key: &GroupLane| of_group(&key.group, vec![lane_label(Some(&key.lane))]);
    let groups = gateway.reports.list().await;
    text.add(UPSTREAM_UP, &[], groups.is_ok().into());
    for GroupStatus { group, lanes, .. } in groups.unwrap_or_default() {
        for LaneStatus { lane, lag, members, .. } in lanes {
            let key = GroupLane::new(&group, &lane);
            let in_flight = gateway.reports.unacknowledged(&key).min(lag);
            text.add(LAG, &labels(&key), lag);
            text.add(IN_FLIGHT, &labels(&key), in_flight);
            text.add(READY, &labels(&key), lag - in_flight);
            text.add(CONSUMERS, &labels(&key), members.len() as u64);
        }
    }
    for (key, totals) in gateway.reports.totals() {
        text.add(MESSAGES_OUT, &labels(&key), totals.delivered);
        text.add(BYTES_OUT, &labels(&key), totals.delivered_bytes);
        if key.lane.is_normal() {
            text.add(MOVED, &of_group(&key.group, Vec::new()), totals.moved);
        }
    }
    text.into_text(vec![("node_type", "gateway".to_owned())])
}
