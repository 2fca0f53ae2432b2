//! What recovery reports.

use std::fmt;
use std::ops::Range;

use crate::model::LogPosition;

/// What opening or repairing a store found wrong and did about it, or what a check found to do.
///
/// Opening reads little. Damage elsewhere is found when it is read, or by [`check`](crate::check).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// Appends that a crash left unfinished. They were erased, and copied to `.cut` files.
    pub cut: Vec<Range<LogPosition>>,
    /// Ranges of the log with no valid record. The records after them are kept. A range is
    /// no longer listed once a [`repair`](crate::repair) has noted it as lost.
    pub skipped: Vec<Range<LogPosition>>,
    /// How many segments' indexes were lost or damaged, and were rebuilt.
    pub rebuilt_indexes: usize,
    /// Whether a copy of the manifest was lost or damaged, and was written again.
    pub manifest_repaired: bool,
}

impl Recovery {
    /// Whether nothing was wrong.
    pub fn is_clean(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut findings = Vec::new();
        for (what, ranges) in
            [("cut an unfinished append", &self.cut), ("skipped damage", &self.skipped)]
        {
            let Some(first) = ranges.first() else { continue };
            let bytes: u64 = ranges.iter().map(|range| range.end.0 - range.start.0).sum();
            let elsewhere = match ranges.len() - 1 {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            findings
                .push(format!("{what} at log position {}{elsewhere} ({bytes} bytes)", first.start));
        }
        if self.rebuilt_indexes > 0 {
            findings.push(format!("rebuilt {} of the log's indexes", self.rebuilt_indexes));
        }
        if self.manifest_repaired {
            findings.push("replaced a damaged copy of the manifest".to_owned());
        }
        if findings.is_empty() {
            f.write_str("nothing to repair")
        } else {
            f.write_str(&findings.join("; "))
        }
    }
}

/// How far a [`check`](crate::check) or a [`repair`](crate::repair) has got. It is reported at the
/// start and after each segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How much of the log has been read.
    pub done_bytes: u64,
    /// The length of the log. After a crash it may grow as the last segment is read.
    pub total_bytes: u64,
}
