//! The figures as Markdown.

use crate::figures::{Figure, Figures, Side, Table, three_digits};

type Column = (&'static str, fn(&Figure) -> Option<String>);

pub fn render(figures: &Figures, machine: &str) -> String {
    let rounds = || figures.all.iter().map(|figure| figure.samples(Side::Graymq).count());
    let rounds = match (rounds().min().unwrap_or(0), rounds().max().unwrap_or(0)) {
        (fewest, most) if fewest == most => most.to_string(),
        (fewest, most) => format!("{fewest} to {most}"),
    };
    let mut text = format!(
        "Measured on {machine}.\nEach figure is the median of its runs ({rounds}), ± half their range. \
         Runs that were repeated because a message failed: {}.\n",
        figures.repeated_runs
    );
    for table in [
        Table::Wire,
        Table::Grpc,
        Table::Store,
        Table::Process,
        Table::Features,
        Table::Codec,
        Table::Gateway,
        Table::Rabbitmq,
        Table::Kafka,
    ] {
        let rows: Vec<&Figure> = figures.all.iter().filter(|f| f.row.table == table).collect();
        if !rows.is_empty() {
            text += &format!("\n{}", render_table(table, &rows));
        }
    }
    text
}

fn render_table(table: Table, rows: &[&Figure]) -> String {
    let title = match table {
        Table::Wire => "over the network",
        Table::Grpc => "the gRPC SDK for Java",
        Table::Store => "the commit log",
        Table::Process => "the process",
        Table::Features => "1 KiB messages on graymq",
        Table::Codec => "the codec",
        Table::Gateway => "1 KiB messages on Apache 5.5.0",
        Table::Rabbitmq => "1 KiB messages on RabbitMQ",
        Table::Kafka => "1 KiB records on Kafka",
    };
    let (ours, theirs) = match table {
        Table::Features => ("with the feature", "without it"),
        Table::Gateway | Table::Rabbitmq | Table::Kafka => ("through the gateway", "directly"),
        _ => ("graymq", "Apache 5.5.0"),
    };
    let columns: [Column; 5] = [
        (title, |figure| Some(figure.row.label.clone())),
        (ours, |figure| value(figure, Side::Graymq)),
        (theirs, |figure| value(figure, Side::Baseline)),
        ("ratio", |figure| {
            // A feature changes a figure by less than runs differ, so its ratio would be noise.
            if figure.row.table == Table::Features {
                return None;
            }
            let ratio = figure.ratio_to(Side::Baseline)?;
            Some(format!("**{}×**", three_digits(ratio)))
        }),
        ("raw file writes", |figure| value(figure, Side::Ceiling)),
    ];
    let in_use = |(_, cell): &Column| rows.iter().any(|figure| cell(figure).is_some());
    let columns: Vec<Column> = columns.into_iter().filter(in_use).collect();
    let line = |cell: &dyn Fn(&Column) -> String| {
        format!("| {} |\n", columns.iter().map(cell).collect::<Vec<_>>().join(" | "))
    };
    let heading = line(&|(name, _)| name.to_string()) + &line(&|_| "---".to_owned());
    let mut text = heading;
    for figure in rows {
        text += &line(&|(_, cell)| cell(figure).unwrap_or_default());
    }
    text
}

fn value(figure: &Figure, side: Side) -> Option<String> {
    let samples = figure.samples(side);
    let spread = samples.spread().map(|spread| format!(" ±{}", percent(spread)));
    Some(figure.row.unit.show(samples.median()?) + &spread.unwrap_or_default())
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
