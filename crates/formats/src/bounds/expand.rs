//! Decompresses one block of an ORC or Avro file, within a bound.

use std::io::Read;

use gluedrift_core::profile::Fault;

use super::{MAX_BLOCK, TOO_LARGE, UNSUPPORTED};
use crate::Source;

const STEP: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) enum BlockCodec {
    None,
    Deflate,
    Zstd,
    Bzip2,
    Snappy,
    /// With the most that a block holds.
    Lz4(usize),
    Lzo,
}

impl BlockCodec {
    /// Appends to `plain`, which may not grow past `MAX_BLOCK`, nor past what the source has room for.
    pub(crate) fn expand(self, block: &[u8], plain: &mut Vec<u8>, source: &Source) -> Result<(), Fault> {
        let make_room = |total: usize| match total {
            ..=MAX_BLOCK => source.reserve(total as u64).map_err(|_| UNSUPPORTED),
            _ => Err(TOO_LARGE),
        };
        let mut append = |input: &mut dyn Read| loop {
            if input.take(STEP).read_to_end(plain).map_err(|_| Fault::Corrupt)? == 0 {
                return Ok(());
            }
            // A vector that grows is held twice for a moment.
            make_room(plain.len()).and(make_room((2 * plain.len()).min(MAX_BLOCK)))?;
        };
        match self {
            Self::None => append(&mut &*block),
            Self::Deflate => append(&mut flate2::bufread::DeflateDecoder::new(block)),
            Self::Zstd => append(&mut zstd::Decoder::with_buffer(block).map_err(|_| Fault::Corrupt)?),
            Self::Bzip2 => append(&mut bzip2::bufread::BzDecoder::new(block)),
            Self::Snappy => {
                let before = plain.len();
                let total = before + snap::raw::decompress_len(block).map_err(|_| Fault::Corrupt)?;
                make_room(total)?;
                plain.resize(total, 0);
                let decoded = snap::raw::Decoder::new().decompress(block, &mut plain[before..]);
                decoded.map(drop).map_err(|_| Fault::Corrupt)
            }
            Self::Lz4(most) => {
                make_room(most)?;
                append(&mut &*lz4_flex::block::decompress(block, most).map_err(|_| Fault::Corrupt)?)
            }
            // No byte of LZO stands for more than 255.
            Self::Lzo if block.len() > MAX_BLOCK / 255 => Err(TOO_LARGE),
            Self::Lzo => append(&mut &*lzokay_native::decompress_all(block, None).map_err(|_| Fault::Corrupt)?),
        }
    }
}
