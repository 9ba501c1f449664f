//! Compression of text objects, which Athena chooses by suffix alone, and what an object's first bytes reveal.

use std::io::{self, BufRead, Cursor, Read};

use gluedrift_core::profile::Content;

/// Hadoop's own buffers are 256 KiB; anything far larger is not its framing.
const MAX_BLOCK: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Zstd,
    Bzip2,
    Deflate,
    Snappy,
    Lz4,
    Lzo,
}

impl Codec {
    pub fn of(key: &str) -> Self {
        match key.rsplit_once('.').map_or("", |(_, suffix)| suffix) {
            "gz" => Self::Gzip,
            "zst" => Self::Zstd,
            "bz2" => Self::Bzip2,
            "deflate" => Self::Deflate,
            "snappy" => Self::Snappy,
            "lz4" => Self::Lz4,
            "lzo" | "lzo_deflate" => Self::Lzo,
            _ => Self::None,
        }
    }

    /// What the object holds instead, if its first bytes are not this codec's.
    pub(crate) fn contradicted_by(self, head: &[u8]) -> Option<Content> {
        let content = content_of(head);
        let fits = match self {
            Self::Gzip => content == Content::Gzip,
            Self::Zstd => content == Content::Zstd || head.get(1..4) == Some(b"\x2a\x4d\x18"),
            Self::Bzip2 => content == Content::Bzip2,
            Self::Deflate => head.first().is_some_and(|method| method & 15 == 8),
            Self::Snappy | Self::Lz4 => head.first().is_some_and(|high| *high < 4),
            Self::None | Self::Lzo => true,
        };
        (!fits).then_some(content)
    }

    /// How many bytes its decoder holds, as far as an object's first bytes tell.
    pub(crate) fn window(self, head: &[u8]) -> u64 {
        let bytes = match (self, head) {
            // A frame of a single segment is its own window.
            (Self::Zstd, [_, _, _, _, flags, ..]) if flags & 0x20 != 0 => zstd::zstd_safe::get_frame_content_size(head)
                .ok()
                .flatten()
                .unwrap_or(0),
            (Self::Zstd, [_, _, _, _, _, window, ..]) => (128 << (window >> 3)) * u64::from(8 + (window & 7)),
            (Self::Snappy | Self::Lz4, &[a, b, c, d, ..]) => 2 * u64::from(u32::from_be_bytes([a, b, c, d])),
            _ => 0,
        };
        // Neither decoder takes a larger one.
        bytes.min(2 * MAX_BLOCK as u64)
    }

    pub fn decoder<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(input),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            Self::Snappy | Self::Lz4 => Box::new(HadoopBlocks {
                input,
                codec: self,
                owed: 0,
                out: Cursor::default(),
            }),
            Self::Lzo => return Err(io::ErrorKind::Unsupported.into()),
        })
    }
}

pub fn content_of(head: &[u8]) -> Content {
    let head = &head[..head.len().min(512)];
    let zeros = |parity| head.iter().skip(parity).step_by(2).filter(|byte| **byte == 0).count();
    let control = head.iter().filter(|byte| matches!(**byte, 0 | 14..=26)).count();
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    let after = |bracket: &[u8]| {
        text.strip_prefix(bracket)
            .and_then(|rest| rest.trim_ascii_start().first())
    };
    match head {
        [b'P', b'A', b'R', b'1', 0x15 | 0x00, ..] => Content::Parquet,
        [b'O', b'R', b'C', rest @ ..] if rest.iter().take(32).any(|byte| *byte < 9) => Content::Orc,
        [b'O', b'b', b'j', 1, ..] => Content::Avro,
        [0x1f, 0x8b, ..] => Content::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Content::Zstd,
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [b'B', b'Z', b'h', _, 0x17, 0x72, ..] => Content::Bzip2,
        [b'P', b'K', 3, 4, ..] => Content::Zip,
        [0xff, 6, 0, 0, b's', b'N', ..] | [0x04, 0x22, 0x4d, 0x18, ..] => Content::Framed,
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Content::Utf16,
        _ if head.len() >= 8 && zeros(0).min(zeros(1)) == 0 && zeros(0).max(zeros(1)) * 5 > head.len() * 2 => {
            Content::Utf16
        }
        _ if control * 50 > head.len() && simdutf8::basic::from_utf8(head).is_err() => Content::Binary,
        _ if after(b"{") == Some(&b'"') || after(b"[") == Some(&b'{') => Content::Json,
        _ => Content::Text,
    }
}

/// Hadoop's framing: a block's plain length, then compressed chunks, each behind its own length.
struct HadoopBlocks<R> {
    input: R,
    codec: Codec,
    /// Plain bytes that the current block has yet to give.
    owed: usize,
    out: Cursor<Vec<u8>>,
}

impl<R: BufRead> HadoopBlocks<R> {
    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes)?;
        Some(u32::from_be_bytes(bytes) as usize)
            .filter(|n| *n <= MAX_BLOCK)
            .ok_or(io::ErrorKind::InvalidData.into())
    }
}

impl<R: BufRead> Read for HadoopBlocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.out.fill_buf()?.is_empty() {
            if self.owed == 0 {
                if self.input.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.owed = self.length()?;
                continue;
            }
            self.out = Cursor::default();
            let mut chunk = vec![0; self.length()?];
            self.input.read_exact(&mut chunk)?;
            // Neither codec expands further than this, whatever the block claims.
            let mut plain = vec![0; self.owed.min(chunk.len() * 255)];
            let count = match self.codec {
                Codec::Snappy => snap::raw::Decoder::new().decompress(&chunk, &mut plain)?,
                _ => lz4_flex::block::decompress_into(&chunk, &mut plain).map_err(io::Error::other)?,
            };
            plain.truncate(count);
            self.owed -= count;
            self.out = Cursor::new(plain);
        }
        self.out.read(buffer)
    }
}
