//! Avro's container. The library reserves room for whatever length a block claims, expands it without a bound, and
//! never returns from one that holds more rows than it says. So it is handed only blocks that were framed here.

use std::io::{self, Read};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_avro::reader::ReaderBuilder;
use bytes::Bytes;
use gluedrift_core::format::check_avro_schema;
use gluedrift_core::profile::Fault;
use serde_json::Value;

use super::avro_rows::RowWalker;
use super::expand::BlockCodec;
use super::{MAX_BLOCK, TOO_LARGE, UNSUPPORTED, crc32, unzigzag};
use crate::source::Stream;

const MAGIC: &[u8] = b"Obj\x01";
/// Blocks are gathered up to this size, since each batch costs the library a new decoder.
const GATHERED: usize = 96 << 10;
/// Larger blocks are decoded in pieces, since Arrow may take ten times the room.
const MAX_PIECE: usize = 256 << 10;

/// Why the input gave no more.
enum BlockEnd {
    /// It ended in the middle of something.
    Cut,
    Fault(Fault),
}

impl From<io::Error> for BlockEnd {
    fn from(_: io::Error) -> Self {
        Self::Cut
    }
}

impl From<Fault> for BlockEnd {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub(crate) struct Container {
    input: Stream,
    /// The input is the whole object, so it must end with a block.
    is_whole: bool,
    pub schema: Value,
    /// A header for the library: the schema, and no codec.
    plain_header: Vec<u8>,
    codec: Result<BlockCodec, Fault>,
    marker: [u8; 16],
    /// `None` for a schema that it cannot follow.
    walker: Option<RowWalker>,
    /// The rows that are expanded and not yet decoded, with their number.
    pending: (usize, Bytes),
    /// How the blocks ended, once they have.
    end: Option<Result<(), Fault>>,
}

impl Container {
    pub(crate) fn open(mut input: Stream, is_whole: bool) -> Result<Self, Fault> {
        let AvroHeader { schema, codec, marker } = header(&mut input).map_err(|stop| match stop {
            BlockEnd::Cut if is_whole => Fault::Corrupt,
            _ => UNSUPPORTED,
        })?;
        let codec = match &*codec {
            b"" | b"null" => Ok(BlockCodec::None),
            b"deflate" => Ok(BlockCodec::Deflate),
            b"snappy" => Ok(BlockCodec::Snappy),
            b"zstandard" => Ok(BlockCodec::Zstd),
            b"bzip2" => Ok(BlockCodec::Bzip2),
            b"xz" => Err(UNSUPPORTED),
            _ => Err(Fault::Corrupt),
        };
        let sized = |bytes: &[u8]| [&encoded(bytes.len() as u64), bytes].concat();
        let plain_header = [
            MAGIC,
            &encoded(1),
            &sized(b"avro.schema"),
            &sized(&schema),
            &encoded(0),
            &marker,
        ]
        .concat();
        let schema = serde_json::from_slice(&schema).map_err(|_| UNSUPPORTED)?;
        check_avro_schema(&schema)?;
        let walker = RowWalker::new(&schema);
        Ok(Self {
            walker,
            pending: Default::default(),
            input,
            is_whole,
            schema,
            plain_header,
            codec,
            marker,
            end: None,
        })
    }

    pub(crate) fn arrow_schema(&self) -> Result<SchemaRef, Fault> {
        ReaderBuilder::new()
            .build(&*self.plain_header)
            .map(|reader| reader.schema())
            .map_err(|_| UNSUPPORTED)
    }

    /// The rows before a fault come first, and then the fault.
    pub(crate) fn next_batch(&mut self) -> Result<Option<RecordBatch>, Fault> {
        if self.pending.1.is_empty() {
            self.pending = Default::default();
            self.pending = self.gather();
        }
        let (rows, plain) = &mut self.pending;
        if plain.is_empty() {
            return self.end.unwrap_or(Ok(())).map(|()| None);
        }
        let walker = self.walker.as_ref().ok_or(UNSUPPORTED)?;
        let (count, length) = if plain.len() > MAX_PIECE || walker.has_free_items {
            walker.first_rows(plain, *rows, MAX_PIECE)?
        } else {
            (*rows, plain.len())
        };
        *rows -= count;
        let piece = plain.split_to(length);
        if (*rows == 0) != plain.is_empty() {
            return Err(Fault::Corrupt);
        }
        let held = plain.len() + 3 * piece.len();
        self.input.source.reserve(held as u64).map_err(|_| UNSUPPORTED)?;
        // The library's refusal proves damage only if the rows do not fit their schema.
        let blame = || match walker.first_rows(&piece, count, usize::MAX) {
            Ok(walked) if walked == (count, length) => UNSUPPORTED,
            _ => Fault::Corrupt,
        };
        self.decode(count, &piece).map(Some).ok_or_else(blame)
    }

    /// Expands the next blocks. Returns their number of rows, and those rows.
    fn gather(&mut self) -> (usize, Bytes) {
        let mut rows = 0;
        let mut plain = Vec::new();
        while self.end.is_none() && plain.len() < GATHERED {
            let before = plain.len();
            match self.block(&mut plain) {
                Ok(Some(count)) => rows += count,
                ended => {
                    plain.truncate(before);
                    self.end = Some(match ended {
                        Err(BlockEnd::Fault(fault)) => Err(fault),
                        Err(BlockEnd::Cut) if self.is_whole => Err(Fault::Corrupt),
                        _ => Ok(()),
                    });
                }
            }
        }
        (rows, plain.into())
    }

    /// Appends the next block's rows, and returns their number.
    fn block(&mut self, plain: &mut Vec<u8>) -> Result<Option<usize>, BlockEnd> {
        if io::BufRead::fill_buf(&mut self.input)?.is_empty() {
            return Ok(None);
        }
        let count = long(&mut self.input)?;
        let stored = bytes(&mut self.input)?;
        if marker(&mut self.input)? != self.marker {
            return Err(Fault::Corrupt.into());
        }
        let before = plain.len();
        let source = &self.input.source.reserving(stored.len() as u64)?;
        match self.codec? {
            BlockCodec::None if before == 0 => *plain = stored,
            BlockCodec::Snappy => {
                let (stored, expected) = stored.split_last_chunk().ok_or(Fault::Corrupt)?;
                BlockCodec::Snappy.expand(stored, plain, source)?;
                if crc32(&plain[before..]) != u32::from_be_bytes(*expected) {
                    return Err(Fault::Corrupt.into());
                }
            }
            codec => codec.expand(&stored, plain, source)?,
        }
        // A row takes a byte at least, unless its schema leaves nothing to store.
        match plain.len() - before {
            0 => Ok(Some(0)),
            length => Ok(Some(
                usize::try_from(count)
                    .ok()
                    .filter(|n| (1..=length).contains(n))
                    .ok_or(Fault::Corrupt)?,
            )),
        }
    }

    /// The block claims endless rows, so that bytes left over make a second batch and not a loop.
    fn decode(&self, rows: usize, plain: &[u8]) -> Option<RecordBatch> {
        let start = [
            &self.plain_header[..],
            &encoded(i64::MAX as u64),
            &encoded(plain.len() as u64),
        ]
        .concat();
        let input = start.chain(plain).chain(&self.marker[..]);
        let mut batches = ReaderBuilder::new().with_batch_size(rows).build(input).ok()?;
        batches.next().and_then(Result::ok).filter(|_| batches.next().is_none())
    }
}

struct AvroHeader {
    schema: Vec<u8>,
    codec: Vec<u8>,
    /// It also follows each block.
    marker: [u8; 16],
}

fn header(input: &mut Stream) -> Result<AvroHeader, BlockEnd> {
    input.read_exact(&mut [0; MAGIC.len()])?;
    let mut schema = Vec::new();
    let mut codec = Vec::new();
    loop {
        let count = long(input)?;
        if count == 0 {
            return Ok(AvroHeader {
                schema,
                codec,
                marker: marker(input)?,
            });
        } else if count < 0 {
            long(input)?;
        }
        for _ in 0..count.unsigned_abs() {
            match (&*bytes(input)?, bytes(input)?) {
                (b"avro.schema", value) => schema = value,
                (b"avro.codec", value) => codec = value,
                _ => {}
            }
        }
    }
}

fn marker(input: &mut Stream) -> io::Result<[u8; 16]> {
    let mut marker = [0; 16];
    input.read_exact(&mut marker).map(|()| marker)
}

fn long(input: &mut Stream) -> Result<i64, BlockEnd> {
    let mut zigzag = 0;
    let mut byte = [0];
    for shift in (0..64).step_by(7) {
        input.read_exact(&mut byte)?;
        zigzag |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(unzigzag(zigzag));
        }
    }
    Err(Fault::Corrupt.into())
}

fn encoded(long: u64) -> Vec<u8> {
    postcard::to_stdvec(&(long << 1)).expect("postcard's varints are Avro's")
}

/// A length, and so many bytes.
fn bytes(input: &mut Stream) -> Result<Vec<u8>, BlockEnd> {
    let length = u64::try_from(long(input)?).map_err(|_| Fault::Corrupt)?;
    if length > input.remaining() {
        return Err(BlockEnd::Cut);
    } else if length > MAX_BLOCK as u64 {
        return Err(TOO_LARGE.into());
    }
    input.source.reserve(length)?;
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}
