//! Unpacking compressed bodies. No one codec suits all SDKs, so they are all given plain bodies.

use std::io::{self, Read};

use flate2::read::{GzDecoder, ZlibDecoder};

use crate::core::Compression;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The plain form of `body`. If that has more than `max_bytes`, it is cut one byte after them.
pub(super) fn unpack(body: &[u8], codec: Compression, max_bytes: usize) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read> = match codec {
        // The protocol has one name, GZIP, for both. The C++ SDK means zlib by it.
        Compression::Zlib if body.starts_with(&GZIP_MAGIC) => Box::new(GzDecoder::new(body)),
        Compression::Zlib => Box::new(ZlibDecoder::new(body)),
        Compression::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(body)),
        Compression::Zstd => {
            Box::new(ruzstd::decoding::StreamingDecoder::new(body).map_err(io::Error::other)?)
        }
        Compression::Unknown => return Err(io::Error::other("the codec is unknown")),
    };
    let mut plain = Vec::new();
    reader.take(max_bytes as u64 + 1).read_to_end(&mut plain)?;
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::read::{GzEncoder, ZlibEncoder};
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    #[test]
    fn every_codec_is_unpacked_up_to_the_bound_and_damage_is_an_error() {
        let plain = b"one tea, ".repeat(1000);
        let read = |reader: &mut dyn Read| {
            let mut packed = Vec::new();
            reader.read_to_end(&mut packed).unwrap();
            packed
        };
        let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
        lz4.write_all(&plain).unwrap();
        for (codec, packed) in [
            (Compression::Zlib, read(&mut GzEncoder::new(&*plain, Default::default()))),
            (Compression::Zlib, read(&mut ZlibEncoder::new(&*plain, Default::default()))),
            (Compression::Lz4, lz4.finish().unwrap()),
            (Compression::Zstd, compress_to_vec(&*plain, CompressionLevel::Fastest)),
        ] {
            assert_eq!(unpack(&packed, codec, plain.len()).unwrap(), plain, "{codec:?}");
            assert_eq!(unpack(&packed, codec, 100).unwrap(), plain[..101], "{codec:?}");
            assert!(unpack(&plain, codec, plain.len()).is_err(), "{codec:?}");
        }
    }
}
