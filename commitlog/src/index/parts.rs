//! The index file of a segment that is still being written.
//!
//! Each checkpoint adds a part, in the form of a packed index, for the records since the last one.
//! So nothing is written twice, and a restart reads the parts in place of their records.

use std::ops::Range;
use std::sync::Arc;

use super::growing::{Growing, Run};
use super::packed::Packed;
use super::rows::Corrupt;
use crate::mapping::Mapping;
use crate::record::Salt;

/// The usable parts at the front of an index file, put together.
pub(crate) struct Parts {
    pub index: Growing,
    /// The range of the log that they cover, from the segment's base.
    pub span: Range<u64>,
    /// Whether the file has nothing else, so that more parts can follow them.
    pub fill_file: bool,
    /// Whether what comes next in the file fails its checks.
    pub damaged: bool,
}

impl Parts {
    pub fn none(base: u64) -> Self {
        Self { index: Growing::new(), span: base..base, fill_file: false, damaged: false }
    }

    /// Reads the parts within `trusted`, which starts at the segment's base.
    pub fn read(file: &Arc<Mapping>, trusted: Range<u64>, salt: Salt) -> Self {
        let damaged = |parts| Self { damaged: true, ..parts };
        let mut parts = Self::none(trusted.start);
        let mut rest = file.share(0..file.published().len());
        while !rest.is_empty() {
            match Packed::take(&mut rest, salt) {
                Some((_, span)) if span.end > trusted.end => return parts,
                Some((part, span)) if span.start == parts.span.end && part.is_intact() => {
                    if merge(&mut parts.index, &part).is_err() {
                        return damaged(Self::none(trusted.start));
                    }
                    parts.span.end = span.end;
                }
                _ => return damaged(parts),
            }
        }
        Self { fill_file: true, ..parts }
    }
}

/// Adds `part` to `index`, which covers the log up to the start of the part.
fn merge(index: &mut Growing, part: &Packed) -> Result<(), Corrupt> {
    for (serial, offsets) in part.runs()? {
        let run = index.runs.entry(serial).or_insert_with(|| Run::starting_at(offsets.start));
        for (offset, slot) in offsets.clone().zip(part.slots(serial, offsets)?) {
            run.put(offset, slot);
        }
    }
    let known = index.keys.len();
    index.keys.extend(part.keys()?);
    index.keys[known..].sort_unstable_by_key(|key| key.at());
    index.widen_store_times(part.store_times());
    Ok(())
}
