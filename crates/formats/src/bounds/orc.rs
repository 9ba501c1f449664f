//! An ORC file's tail. The library expands it whatever its size, and follows types that contain themselves.

use std::io::BufRead;

use gluedrift_core::extent::Limit;
use gluedrift_core::profile::Fault;
use gluedrift_core::types::MAX_DEPTH;
use orc_rust::proto::{CompressionKind, PostScript, StringPair};
use prost::Message;

use super::expand::BlockCodec;
use super::{MAX_BLOCK, TOO_DEEP, TOO_LARGE, UNSUPPORTED};
use crate::{MAX_FOOTER, Source};

const DEFAULT_BLOCK: u64 = 256 << 10;
/// Decoded statistics take about so many times their plain length.
const TAIL_GROWTH: u64 = 16;

/// Only the part that is checked, so that the rest is not decoded twice.
#[derive(Message)]
struct Footer {
    #[prost(message, repeated, tag = "4")]
    types: Vec<Type>,
}

#[derive(Message)]
pub(crate) struct Type {
    #[prost(uint32, repeated, tag = "2")]
    pub subtypes: Vec<u32>,
    #[prost(message, repeated, tag = "7")]
    pub attributes: Vec<StringPair>,
}

pub(crate) struct Tail {
    /// It holds the tail, so that the library need not fetch it again.
    pub source: Source,
    pub types: Vec<Type>,
    pub(super) codec: Option<BlockCodec>,
    /// Where the stripes must end.
    pub start: u64,
}

/// What cannot be found or parsed is left for the library to refuse.
pub(crate) fn checked_tail(source: &Source) -> Result<Tail, Fault> {
    let unchecked = || {
        Ok(Tail {
            source: source.clone(),
            types: Vec::new(),
            codec: None,
            start: source.size,
        })
    };
    let Some((postscript, end)) = postscript(source) else {
        return unchecked();
    };
    let length = postscript.footer_length().saturating_add(postscript.metadata_length());
    let Some(start) = end.checked_sub(length) else {
        return unchecked();
    };
    if length > MAX_FOOTER {
        return Err(Fault::Unchecked(Limit::Footer));
    }
    let source = source
        .reserving(length)
        .and_then(|own| own.holding(start..end))
        .map_err(|_| Fault::Corrupt)?;
    let codec = codec(&postscript)?;
    let tail = source.bytes(start..end).map_err(|_| Fault::Corrupt)?;
    let (metadata, footer) = tail.split_at(postscript.metadata_length() as usize);
    let footer = expand(footer, codec, &source)?;
    let plain = footer.len() + expand(metadata, codec, &source)?.len();
    let source = source.reserving(plain as u64 * TAIL_GROWTH).map_err(|_| UNSUPPORTED)?;
    let types = Footer::decode(&*footer).unwrap_or_default().types;
    check_types(&types)?;
    Ok(Tail {
        source,
        types,
        codec,
        start,
    })
}

/// With where it starts. Its length is the file's last byte.
fn postscript(source: &Source) -> Option<(PostScript, u64)> {
    let end = source.size.checked_sub(1)?;
    let start = end.checked_sub((*source.bytes(end..source.size).ok()?.first()?).into())?;
    Some((PostScript::decode(source.bytes(start..end).ok()?).ok()?, start))
}

fn codec(postscript: &PostScript) -> Result<Option<BlockCodec>, Fault> {
    let block = postscript.compression_block_size.unwrap_or(DEFAULT_BLOCK);
    Ok(Some(match postscript.compression() {
        CompressionKind::None => return Ok(None),
        CompressionKind::Zlib => BlockCodec::Deflate,
        CompressionKind::Snappy => BlockCodec::Snappy,
        CompressionKind::Lzo => BlockCodec::Lzo,
        CompressionKind::Zstd => BlockCodec::Zstd,
        CompressionKind::Lz4 if block > MAX_BLOCK as u64 => return Err(TOO_LARGE),
        CompressionKind::Lz4 => BlockCodec::Lz4(block as usize),
    }))
}

/// A compressed stream is a row of chunks, each behind three bytes: its length, and whether it is plain after all.
/// Appends the next one to `plain`, and returns whether there was one.
pub(super) fn expand_chunk(
    stream: &mut impl BufRead,
    codec: Option<BlockCodec>,
    plain: &mut Vec<u8>,
    source: &Source,
) -> Result<bool, Fault> {
    let ahead = stream.fill_buf().map_err(|_| Fault::Corrupt)?;
    let (length, codec) = match codec {
        _ if ahead.is_empty() => return Ok(false),
        None => (ahead.len().min(DEFAULT_BLOCK as usize), BlockCodec::None),
        Some(codec) => {
            let mut header = [0; 4];
            stream.read_exact(&mut header[..3]).map_err(|_| Fault::Corrupt)?;
            let header = u32::from_le_bytes(header) as usize;
            (header >> 1, if header & 1 == 1 { BlockCodec::None } else { codec })
        }
    };
    let mut chunk = vec![0; length];
    stream.read_exact(&mut chunk).map_err(|_| Fault::Corrupt)?;
    // No writer leaves an empty chunk, but a run of zeros reads as many.
    if length == 0 {
        return Err(Fault::Corrupt);
    }
    codec.expand(&chunk, plain, source).map(|()| true)
}

pub(super) fn expand(mut stream: &[u8], codec: Option<BlockCodec>, source: &Source) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    while expand_chunk(&mut stream, codec, &mut plain, source)? {}
    Ok(plain)
}

/// They must form a tree, with parents before their children.
fn check_types(types: &[Type]) -> Result<(), Fault> {
    let mut depths = vec![0; types.len()];
    for (parent, child) in types
        .iter()
        .enumerate()
        .flat_map(|(at, own)| own.subtypes.iter().map(move |to| (at, *to)))
    {
        let depth = depths[parent] + 1;
        *depths
            .get_mut(child as usize)
            .filter(|known| child as usize > parent && **known == 0)
            .ok_or(Fault::Corrupt)? = depth;
        if depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
    }
    Ok(())
}
