//! The weight and the verdict of each open release.

use std::time::Duration;

use super::metrics_text::{Metric, MetricsText};
use super::{lane_label, of_group};
use crate::admin::AdminTarget;
use crate::admin::releases::ListReleases;
use crate::group::Verdict;

/// How long a name server waits for its brokers' figures. After that, it leaves these series out.
const PATIENCE: Duration = Duration::from_secs(2);

const WEIGHT: Metric = Metric::gauge(
    "graymq_release_weight_basis_points",
    "The canary's part of the keys, in hundredths of a percent",
);
const VERDICT: Metric =
    Metric::gauge("graymq_release_verdict", "1 for the verdict by the default limits, else 0");

pub(super) async fn scrape(target: &AdminTarget) -> MetricsText {
    let mut text = MetricsText::default();
    if !target.has_open_release() {
        return text;
    }
    let Ok(Ok(list)) = tokio::time::timeout(PATIENCE, target.run(ListReleases)).await else {
        return text;
    };
    for release in list.releases.iter().filter(|release| release.is_open()) {
        let Some(check) = &release.check else { continue };
        let labels = of_group(&release.group, vec![lane_label(Some(&release.lane))]);
        text.add(WEIGHT, &labels, release.weight.basis_points().into());
        for (verdict, name) in [
            (Verdict::Healthy, "healthy"),
            (Verdict::Unhealthy, "unhealthy"),
            (Verdict::TooEarly, "too_early"),
        ] {
            let labels = [labels.clone(), vec![("verdict", name.to_owned())]].concat();
            text.add(VERDICT, &labels, (check.verdict == verdict).into());
        }
    }
    text
}
