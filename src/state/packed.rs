//! The `.bin` files: the magic, the version, then postcard in zstd with a checksum.

use std::io::Read;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::FORMAT_VERSION;

const MAGIC: &[u8; 9] = b"gluedrift";
const MAX_DECODED: u64 = 2 << 30;

pub enum Undecodable {
    Version(u32),
    Damaged,
}

pub fn encode(content: &impl Serialize) -> Vec<u8> {
    let write = || {
        let mut encoder = zstd::Encoder::new([&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat(), 3)?;
        encoder.include_checksum(true)?;
        let buffered = postcard::to_io(content, std::io::BufWriter::new(encoder)).map_err(std::io::Error::other)?;
        buffered.into_inner().map_err(|error| error.into_error())?.finish()
    };
    write().expect("plain data, into memory")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Undecodable> {
    let (version, body) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or(Undecodable::Damaged)?;
    let version = u32::from_le_bytes(*version);
    if version > FORMAT_VERSION {
        return Err(Undecodable::Version(version));
    }
    let mut plain = Vec::new();
    zstd::Decoder::new(body)
        .and_then(|decoder| decoder.take(MAX_DECODED).read_to_end(&mut plain))
        .map_err(|_| Undecodable::Damaged)?;
    postcard::from_bytes(&plain).map_err(|_| Undecodable::Damaged)
}
