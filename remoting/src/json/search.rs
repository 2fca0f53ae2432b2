//! Finds the bytes that end a run of plain text, sixteen at a time. Header strings are a few bytes long, where the
//! call and set-up of `memchr` would cost more than the search.

use wide::u8x16;

const CHUNK_BYTES: usize = 16;

/// The first quote or backslash from `from` on.
#[inline(always)]
pub(super) fn quote_or_backslash(bytes: &[u8], from: usize) -> Option<usize> {
    find(bytes, from, ends_a_run)
}

/// The first byte from `from` on that a JSON string cannot hold as it is.
#[inline(always)]
pub(super) fn in_need_of_escape(bytes: &[u8], from: usize) -> Option<usize> {
    find(bytes, from, |chunk| ends_a_run(chunk) | chunk.min(u8x16::splat(0x1F)).simd_eq(chunk))
}

#[inline(always)]
fn ends_a_run(chunk: u8x16) -> u8x16 {
    chunk.simd_eq(u8x16::splat(b'"')) | chunk.simd_eq(u8x16::splat(b'\\'))
}

/// `matcher` must not flag a space, which pads a short text.
#[inline(always)]
fn find(bytes: &[u8], mut at: usize, matcher: impl Fn(u8x16) -> u8x16) -> Option<usize> {
    let matches = |chunk: [u8; CHUNK_BYTES]| matcher(chunk.into()).to_bitmask();
    while let Some(&chunk) = bytes.get(at..)?.first_chunk() {
        match matches(chunk) {
            0 => at += CHUNK_BYTES,
            found => return Some(at + found.trailing_zeros() as usize),
        }
    }
    let rest = &bytes[at..];
    let found = match bytes.last_chunk() {
        Some(&overlapping) => matches(overlapping) >> (CHUNK_BYTES - rest.len()),
        None => matches(padded(rest)),
    };
    (found != 0).then(|| at + found.trailing_zeros() as usize)
}

fn padded(short: &[u8]) -> [u8; CHUNK_BYTES] {
    let mut chunk = [b' '; CHUNK_BYTES];
    chunk[..short.len()].copy_from_slice(short);
    chunk
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_each_byte_in_each_place_and_nothing_before_its_start() {
        for byte in [0, 0x1F, b' ', b'"', b'\\', 0x7F, 0x80, 0xA2] {
            let ends = byte == b'"' || byte == b'\\';
            for (len, place) in (0..40).flat_map(|len| (0..len).map(move |place| (len, place))) {
                let mut text = vec![b'a'; len];
                text[place] = byte;
                for from in 0..=len {
                    let found = |sought: bool| (sought && from <= place).then_some(place);
                    assert_eq!(quote_or_backslash(&text, from), found(ends));
                    assert_eq!(in_need_of_escape(&text, from), found(ends || byte < b' '));
                }
            }
        }
    }
}
