//! White lists of addresses, in Apache's patterns: `10.0.0.1`, `10.0.1-3.*`, `10.0.0.{1,5}`,
//! `fd00::1:*`, several addresses with commas, and `*`.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

/// Every pattern stands for ranges of addresses, since only `*` may follow a range or a `*`.
#[derive(Default)]
pub(super) struct WhiteList(Vec<RangeInclusive<IpAddr>>);

impl WhiteList {
    /// Nothing, if the text is not a pattern.
    pub fn parse(pattern: &str) -> Option<WhiteList> {
        let pattern: String = pattern.split_whitespace().collect();
        let ranges = if pattern.is_empty() {
            Some(Vec::new())
        } else if matches!(pattern.as_str(), "*" | "*.*.*.*" | "*:*:*:*:*:*:*:*") {
            // Addresses are ordered with all of IPv4 before IPv6.
            Some(vec![Ipv4Addr::UNSPECIFIED.into()..=Ipv6Addr::from_bits(u128::MAX).into()])
        } else if let Some((head, ends)) = pattern.strip_suffix('}').and_then(|p| p.split_once('{'))
        {
            let is_whole = head.ends_with(['.', ':']) && head.len() < MAX_ADDRESS_BYTES;
            ends.split(',').map(|end| is_whole.then(|| range(&format!("{head}{end}")))?).collect()
        } else {
            pattern.split(',').map(range).collect()
        };
        ranges.map(WhiteList)
    }

    pub fn extend(&mut self, more: WhiteList) {
        self.0.extend(more.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        // A port that listens on `::` sees IPv4 clients as `::ffff:a.b.c.d`.
        self.0.iter().any(|range| range.contains(&address.to_canonical()))
    }
}

/// Longer than any address.
const MAX_ADDRESS_BYTES: usize = 64;

fn range(pattern: &str) -> Option<RangeInclusive<IpAddr>> {
    let (separator, highest) = if pattern.contains(':') { (":", "ffff") } else { (".", "255") };
    let (mut lows, mut highs, mut is_open) = (Vec::new(), Vec::new(), false);
    for part in pattern.split(separator) {
        let (low, high) = match part.split_once('-') {
            _ if part == "*" => ("0", highest),
            _ if is_open => return None,
            Some((low, high)) if low.is_empty() || high.is_empty() => return None,
            ends => ends.unwrap_or((part, part)),
        };
        is_open |= low != high;
        lows.push(low);
        highs.push(high);
    }
    let (low, high): (IpAddr, IpAddr) =
        (lows.join(separator).parse().ok()?, highs.join(separator).parse().ok()?);
    (low <= high).then_some(low..=high)
}

impl fmt::Display for WhiteList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |range: &RangeInclusive<IpAddr>| match (range.start(), range.end()) {
            (low, high) if low == high => low.to_string(),
            (low, high) if low.is_ipv4() != high.is_ipv4() => "anywhere".to_owned(),
            (low, high) => format!("{low} to {high}"),
        };
        f.write_str(&self.0.iter().map(show).collect::<Vec<_>>().join(", "))
    }
}
