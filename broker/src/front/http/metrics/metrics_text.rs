//! The figures of one scrape, and their text form.

use std::borrow::Cow;
use std::collections::BTreeMap;

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The most series of one metric.
const MAX_SERIES: usize = 10_000;

const DROPPED: Metric = Metric::gauge(
    "graymq_dropped_series",
    "Series left out of this scrape, as their metric has too many",
);

pub(super) type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Metric {
    name: &'static str,
    help: &'static str,
    is_counter: bool,
}

impl Metric {
    /// The name is written with `_total` added.
    pub const fn counter(name: &'static str, help: &'static str) -> Metric {
        Metric { name, help, is_counter: true }
    }

    pub const fn gauge(name: &'static str, help: &'static str) -> Metric {
        Metric { name, help, is_counter: false }
    }
}

#[derive(Default)]
pub(super) struct MetricsText {
    metrics: BTreeMap<Metric, BTreeMap<Labels, u64>>,
    dropped: u64,
    /// They go before the labels of each series that is added.
    pub first_labels: Labels,
}

impl MetricsText {
    /// Adds to a series, which is left out if it is new and its metric is full.
    pub fn add(&mut self, metric: Metric, labels: &[(&'static str, String)], value: u64) {
        let labels = [&self.first_labels, labels].concat();
        let series = self.metrics.entry(metric).or_default();
        if series.len() < MAX_SERIES || series.contains_key(&labels) {
            *series.entry(labels).or_default() += value;
        } else {
            self.dropped += 1;
        }
    }

    /// OpenMetrics text, with the `common` labels on every series.
    pub fn into_text(mut self, common: Labels) -> String {
        self.add(DROPPED, &[], self.dropped);
        let common = common.into_iter().map(|(name, value)| (Cow::from(name), Cow::from(value)));
        let mut registry = Registry::with_labels(common);
        for (Metric { name, help, is_counter }, series) in self.metrics {
            if is_counter {
                let family = Family::<Labels, Counter>::default();
                series
                    .iter()
                    .for_each(|(labels, &value)| _ = family.get_or_create(labels).inc_by(value));
                registry.register(name, help, family);
            } else {
                let family = Family::<Labels, Gauge>::default();
                series.iter().for_each(|(labels, value)| {
                    _ = family.get_or_create(labels).set(value.cast_signed())
                });
                registry.register(name, help, family);
            }
        }
        let mut encoded = String::new();
        text::encode(&mut encoded, &registry).expect("a string takes all that is written to it");
        encoded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_past_the_limit_are_counted_and_left_out() {
        let (mut text, metric) = (MetricsText::default(), Metric::counter("sent", "Sent"));
        for topic in (0..MAX_SERIES + 2).chain([0]) {
            text.add(metric, &[("topic", topic.to_string())], 1);
        }
        let text = text.into_text(vec![("node_id", "a".into())]);
        assert_eq!(text.matches("sent_total{").count(), MAX_SERIES);
        assert!(text.contains("sent_total{node_id=\"a\",topic=\"0\"} 2\n"));
        assert!(text.contains("graymq_dropped_series{node_id=\"a\"} 2\n"), "{}", &text[..300]);
    }
}
