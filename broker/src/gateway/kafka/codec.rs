//! The four ways in which the records of a batch may be compressed.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use bytes::{Buf, BufMut};
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use ruzstd::decoding::StreamingDecoder;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

/// The most that the records of one batch may inflate to.
pub(super) const MAX_PLAIN_BYTES: usize = 32 * 1024 * 1024;
/// Java writes Snappy as blocks after this header: a name, a version, and the oldest that can read it.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_NAME_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Plain,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    /// In the order of their numbers on the wire.
    pub const ALL: [Codec; 5] = [Codec::Plain, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

    pub fn unpack(self, mut packed: &[u8]) -> io::Result<Cow<'_, [u8]>> {
        let mut plain = Vec::new();
        match self {
            Codec::Plain => return Ok(packed.into()),
            Codec::Gzip => read_all(flate2::read::MultiGzDecoder::new(packed), &mut plain)?,
            Codec::Lz4 => read_all(FrameDecoder::new(packed), &mut plain)?,
            Codec::Zstd => {
                while !packed.is_empty() {
                    let frame = StreamingDecoder::new(&mut packed).map_err(io::Error::other)?;
                    read_all(frame, &mut plain)?;
                }
            }
            Codec::Snappy if packed.starts_with(&XERIAL_HEADER[..XERIAL_NAME_BYTES]) => {
                let cut = || io::Error::from(io::ErrorKind::UnexpectedEof);
                packed.split_off(..XERIAL_HEADER.len()).ok_or_else(cut)?;
                while !packed.is_empty() {
                    let length = packed.try_get_u32()? as usize;
                    read_snappy(packed.split_off(..length).ok_or_else(cut)?, &mut plain)?;
                }
            }
            Codec::Snappy => read_snappy(packed, &mut plain)?,
        }
        Ok(plain.into())
    }

    pub fn pack(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Codec::Plain => out.put_slice(plain),
            Codec::Gzip => {
                let mut encoder =
                    flate2::write::GzEncoder::new(out, flate2::Compression::default());
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            // The blocks are independent, as Java requires.
            Codec::Lz4 => {
                let info = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(info, out);
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Codec::Zstd => out.put_slice(&compress_to_vec(plain, CompressionLevel::Fastest)),
            Codec::Snappy => {
                out.put_slice(XERIAL_HEADER);
                let mut encoder = snap::raw::Encoder::new();
                for block in plain.chunks(XERIAL_BLOCK_BYTES) {
                    let packed = encoder.compress_vec(block)?;
                    out.put_u32(packed.len() as u32);
                    out.put_slice(&packed);
                }
            }
        }
        Ok(())
    }
}

fn read_all(reader: impl Read, plain: &mut Vec<u8>) -> io::Result<()> {
    reader.take((MAX_PLAIN_BYTES + 1 - plain.len()) as u64).read_to_end(plain)?;
    check_size(plain.len())
}

fn read_snappy(block: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
    check_size(plain.len().saturating_add(snap::raw::decompress_len(block)?))?;
    plain.put_slice(&snap::raw::Decoder::new().decompress_vec(block)?);
    Ok(())
}

fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > MAX_PLAIN_BYTES {
        let limit = MAX_PLAIN_BYTES >> 20;
        return Err(io::Error::other(format!("they inflate to more than {limit} MiB")));
    }
    Ok(())
}
