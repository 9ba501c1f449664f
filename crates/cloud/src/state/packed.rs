//! The `.bin` files: the magic, the version, then postcard in zstd with a checksum.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::FORMAT_VERSION;

const MAGIC: &[u8; 9] = b"gluedrift";
const MAX_DECODED: u64 = 2 << 30;
/// A small file may expand this far, and a larger one by `MAX_RATIO`. Each member's hash keeps real ones well below.
const ALWAYS_DECODED: u64 = 64 << 20;
const MAX_RATIO: u64 = 1000;
const READ_AHEAD: usize = 256 << 10;

pub enum Undecodable {
    Version(u32),
    Damaged,
}

pub fn encode(content: &impl Serialize) -> Vec<u8> {
    let write = || {
        let mut encoder = zstd::Encoder::new([&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat(), 3)?;
        encoder.include_checksum(true)?;
        let buffered = postcard::to_io(content, io::BufWriter::new(encoder)).map_err(io::Error::other)?;
        buffered.into_inner().map_err(|error| error.into_error())?.finish()
    };
    write().expect("plain data, into memory")
}

/// `read` takes the content a value at a time, so that a large file is never all expanded at once.
pub fn decode_with<T>(bytes: &[u8], read: impl FnOnce(&mut ValueReader) -> Option<T>) -> Result<T, Undecodable> {
    let (version, body) = bytes
        .strip_prefix(MAGIC)
        .and_then(<[u8]>::split_first_chunk)
        .ok_or(Undecodable::Damaged)?;
    let version = u32::from_le_bytes(*version);
    if version > FORMAT_VERSION {
        return Err(Undecodable::Version(version));
    }
    let most = (body.len() as u64 * MAX_RATIO).clamp(ALWAYS_DECODED, MAX_DECODED);
    let input = zstd::Decoder::with_buffer(body)
        .map_err(|_| Undecodable::Damaged)?
        .take(most);
    let mut values = ValueReader {
        version,
        input,
        held: Vec::new(),
        at: 0,
    };
    // The checksum is tested at the end.
    read(&mut values)
        .filter(|_| io::copy(&mut values.input, &mut io::sink()).is_ok())
        .ok_or(Undecodable::Damaged)
}

pub struct ValueReader<'a> {
    /// The format that the file was written in.
    pub version: u32,
    input: io::Take<zstd::Decoder<'static, &'a [u8]>>,
    held: Vec<u8>,
    at: usize,
}

impl ValueReader<'_> {
    pub fn read<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            match postcard::take_from_bytes(&self.held[self.at..]) {
                Ok((value, rest)) => {
                    self.at = self.held.len() - rest.len();
                    return Some(value);
                }
                Err(postcard::Error::DeserializeUnexpectedEnd) => self.read_more()?,
                Err(_) => return None,
            }
        }
    }

    fn read_more(&mut self) -> Option<()> {
        self.held.drain(..std::mem::take(&mut self.at));
        let more = self.held.len().max(READ_AHEAD) as u64;
        self.input
            .by_ref()
            .take(more)
            .read_to_end(&mut self.held)
            .ok()
            .filter(|count| *count > 0)
            .map(drop)
    }
}
