//! The measurements, and their ratios.

/// The tables that figures are published in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Wire,
    Grpc,
    Store,
    Process,
    Features,
    Codec,
    Gateway,
    Rabbitmq,
    Kafka,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Graymq,
    /// Apache. In [`Table::Features`] it is graymq without the feature, and in a gateway's table
    /// the broker without the gateway.
    Baseline,
    /// The same bytes, written to plain files.
    Ceiling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    PerSecond,
    Seconds,
    Bytes,
    /// CPU time over wall time.
    Cores,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        let scales: &[(f64, &str)] = match self {
            Unit::PerSecond => &[(1e6, "M/s"), (1e3, "k/s"), (1.0, "/s")],
            Unit::Seconds => &[(1.0, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")],
            Unit::Bytes => &[(1024.0 * 1024.0, " MiB")],
            Unit::Cores => &[(0.01, "% of a core")],
        };
        let fitting = scales.iter().find(|(scale, _)| value >= *scale);
        let (scale, suffix) = fitting.unwrap_or(&scales[scales.len() - 1]);
        format!("{}{suffix}", three_digits(value / scale))
    }
}

pub fn three_digits(value: f64) -> String {
    let decimals = [99.95, 9.995].into_iter().filter(|&limit| value < limit).count();
    format!("{value:.decimals$}")
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub table: Table,
    pub label: String,
    pub unit: Unit,

    /// Its short name, if it is in the chart.
    pub headline: Option<&'static str>,
}

impl Row {
    pub fn new(table: Table, label: impl Into<String>, unit: Unit) -> Row {
        Row { table, label: label.into(), unit, headline: None }
    }

    pub fn headline(self, name: &'static str) -> Row {
        Row { headline: Some(name), ..self }
    }
}

/// One value from each round, in rising order.
#[derive(Debug, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> Option<f64> {
        let upper = self.0.get(self.count() / 2)?;
        Some(upper.midpoint(self.0[(self.count() - 1) / 2]))
    }

    /// Half the range, as a share of the median.
    pub fn spread(&self) -> Option<f64> {
        let [least, .., most] = self.0[..] else { return None };
        Some((most - least) / 2.0 / self.median()?)
    }
}

#[derive(Debug)]
pub struct Figure {
    pub row: Row,
    sides: [Samples; 3],
}

impl Figure {
    pub fn samples(&self, side: Side) -> &Samples {
        &self.sides[side as usize]
    }

    /// How many times as good as `other` graymq is.
    pub fn ratio_to(&self, other: Side) -> Option<f64> {
        let ours = self.samples(Side::Graymq).median()?;
        let theirs = self.samples(other).median()?;
        Some(if self.row.unit == Unit::PerSecond { ours / theirs } else { theirs / ours })
    }
}

#[derive(Debug, Default)]
pub struct Figures {
    /// In the order of their first samples.
    pub all: Vec<Figure>,
    pub repeated_runs: u32,
}

impl Figures {
    pub fn record(&mut self, row: &Row, side: Side, value: f64) {
        let figure = match self.all.iter().position(|figure| figure.row == *row) {
            Some(at) => &mut self.all[at],
            None => self.all.push_mut(Figure { row: row.clone(), sides: Default::default() }),
        };
        let samples = &mut figure.sides[side as usize].0;
        samples.insert(samples.partition_point(|&other| other < value), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figure(unit: Unit, sides: [&[f64]; 3]) -> Figure {
        let row = Row::new(Table::Wire, "", unit);
        let mut figures = Figures::default();
        for (side, values) in [Side::Graymq, Side::Baseline, Side::Ceiling].into_iter().zip(sides) {
            values.iter().for_each(|&value| figures.record(&row, side, value));
        }
        figures.all.remove(0)
    }

    #[test]
    fn medians_are_compared_in_the_direction_of_their_unit() {
        let sides: [&[f64]; 3] = [&[9.0, 6.0, 3.0], &[3.0, 1.0], &[8.0]];
        let rate = figure(Unit::PerSecond, sides);
        assert_eq!(rate.ratio_to(Side::Baseline), Some(3.0));
        assert_eq!(rate.ratio_to(Side::Ceiling), Some(0.75));
        assert_eq!(rate.samples(Side::Graymq).spread(), Some(0.5));
        assert_eq!(figure(Unit::Seconds, sides).ratio_to(Side::Baseline), Some(2.0 / 6.0));
    }

    #[test]
    fn values_are_shown_with_three_digits() {
        assert_eq!(Unit::PerSecond.show(1_234_567.0), "1.23M/s");
        assert_eq!(Unit::PerSecond.show(52_040.0), "52.0k/s");
        assert_eq!(Unit::Seconds.show(0.000_412), "412 µs");
    }
}
