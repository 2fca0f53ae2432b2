//! The one hash that lanes use. Stored labels and the lane of every key depend on it, so it can
//! never change.

/// 64-bit FNV-1a, then the SplitMix64 finalizer, which spreads keys that differ in one digit.
pub(crate) fn stable_hash(bytes: &[u8]) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    for &byte in bytes {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    }
    hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^ (hash >> 31)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_hash_never_changes() {
        assert_eq!(super::stable_hash(b"gray"), 0xf84d_b428_4bdc_a2aa);
    }
}
