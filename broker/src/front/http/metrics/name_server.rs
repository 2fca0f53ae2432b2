//! The figures of a name server that runs alone. They need no broker and no database.

use super::metrics_text::{Metric, MetricsText};
use crate::admin::ClusterHealth;

const CONNECTED: Metric =
    Metric::gauge("graymq_broker_connected", "Whether a broker that has registered is connected");
const STORE_UP: Metric = Metric::gauge("graymq_flag_store_up", "Whether the flag store answers");
const POLICY_VERSION: Metric =
    Metric::gauge("graymq_policy_version", "The version of the flags and rules");

pub(super) fn scrape(
    mut text: MetricsText,
    ClusterHealth { connected, store_is_down, policy_version }: ClusterHealth,
    node_type: &str,
) -> String {
    for (broker, is_connected) in connected {
        text.add(CONNECTED, &[("broker", broker)], is_connected.into());
    }
    text.add(STORE_UP, &[], (!store_is_down).into());
    text.add(POLICY_VERSION, &[], policy_version);
    text.into_text(vec![("node_type", node_type.to_owned())])
}
