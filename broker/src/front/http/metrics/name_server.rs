//! The figures of a name server that runs alone. A scrape waits for no broker and no database.

use super::sheet::{Metric, Sheet};
use crate::admin::Health;

const CONNECTED: Metric =
    Metric::gauge("graymq_broker_connected", "Whether a broker that has registered is connected");
const STORE_UP: Metric = Metric::gauge("graymq_flag_store_up", "Whether the flag store answers");
const POLICY_VERSION: Metric =
    Metric::gauge("graymq_policy_version", "The version of the flags and rules");

pub(super) fn scrape(Health { connected, store_is_down, policy_version }: Health) -> String {
    let mut sheet = Sheet::default();
    for (broker, is_connected) in connected {
        sheet.add(CONNECTED, &[("broker", broker)], is_connected.into());
    }
    sheet.add(STORE_UP, &[], (!store_is_down).into());
    sheet.add(POLICY_VERSION, &[], policy_version);
    sheet.into_text(vec![("node_type", "nameserver".to_owned())])
}
