//! The content of the messages that benchmarks send.

use graymq_commitlog::properties;

/// The properties that Java's client gives a tagged message. Its key makes a broker index it.
pub(super) fn usual_properties(unique_key: &str) -> String {
    let mut all = String::new();
    for (name, value) in [("UNIQ_KEY", unique_key), ("WAIT", "true"), ("TAGS", "TagA")] {
        properties::push(&mut all, name, value);
    }
    all
}

/// Fills `digits` with the last digits of `number`.
pub(super) fn write_digits<const BASE: u64>(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789ABCDEF"[(number % BASE) as usize];
        number /= BASE;
    }
}

/// Random bytes, which no file system or network can compress.
pub(super) fn random_bytes(bytes: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(bytes).collect()
}
