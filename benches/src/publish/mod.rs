//! Writing the figures into the performance page, and drawing its chart.

mod chart;
mod tables;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::figures::Figures;
use crate::harness::repository;
use crate::machine;

const PAGE: &str = "performance.md";
const CHART: &str = "performance.svg";
const OPENING: &str = "<!-- benches/run writes from here -->";
const CLOSING: &str = "<!-- benches/run writes up to here -->";

/// Prints the tables, and writes the page and the chart into `folder`.
pub fn publish(figures: &Figures, folder: &Path) -> Result<()> {
    let tables = tables::render(figures, &machine::describe()?);
    println!("{tables}");
    let page = fs::read_to_string(repository().join("docs").join(PAGE))?;
    let page = splice(&page, &tables).with_context(|| format!("{PAGE} has lost its markers"))?;
    fs::create_dir_all(folder)?;
    fs::write(folder.join(PAGE), page)?;
    Ok(fs::write(folder.join(CHART), chart::render(figures))?)
}

fn splice(page: &str, tables: &str) -> Option<String> {
    let (before, rest) = page.split_once(OPENING)?;
    let (_, after) = rest.split_once(CLOSING)?;
    Some(format!("{before}{OPENING}\n\n{tables}\n{CLOSING}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_figures_of_the_page_are_replaced() {
        let page = fs::read_to_string(repository().join("docs").join(PAGE)).unwrap();
        let once = splice(&page, "new figures").unwrap();
        assert!(once.starts_with("# Performance") && once.contains("## Method"));
        assert_eq!(splice(&splice(&page, "old figures").unwrap(), "new figures").unwrap(), once);
    }
}
