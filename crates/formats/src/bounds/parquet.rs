//! Parquet's footer and page headers. The library reserves room for whatever they claim, and recurses into a
//! schema of any depth.

use std::io::{self, Read};

use gluedrift_core::profile::{Content, Fault};
use gluedrift_core::types::MAX_DEPTH;
use parquet::basic::Compression;

use super::{MAX_BLOCK, TOO_DEEP, TOO_LARGE, crc32, unzigzag, varint};
use crate::content_of;

// The ids of fields in parquet.thrift.
const FILE_SCHEMA: i64 = 2;
const ELEMENT_CHILDREN: i64 = 5;
const PAGE_PLAIN_SIZE: i64 = 2;
const PAGE_STORED_SIZE: i64 = 3;
const PAGE_CHECKSUM: i64 = 4;
const PAGE_DATA: i64 = 5;
const PAGE_DICTIONARY: i64 = 7;
const PAGE_DATA_V2: i64 = 8;
const PAGE_VALUES: i64 = 1;
const V2_DEFINITION_BYTES: i64 = 5;
const V2_REPETITION_BYTES: i64 = 6;
const V2_IS_COMPRESSED: i64 = 7;

/// The kinds of value in Thrift's compact protocol.
mod kind {
    pub(crate) const TRUE: u8 = 1;
    pub(crate) const FALSE: u8 = 2;
    pub(crate) const BYTE: u8 = 3;
    pub(crate) const I16: u8 = 4;
    pub(crate) const I64: u8 = 6;
    pub(crate) const DOUBLE: u8 = 7;
    pub(crate) const BINARY: u8 = 8;
    pub(crate) const LIST: u8 = 9;
    pub(crate) const SET: u8 = 10;
    pub(crate) const MAP: u8 = 11;
    pub(crate) const STRUCT: u8 = 12;
    pub(crate) const UUID: u8 = 13;
}

/// Parquet's own structures nest far less.
const MAX_NESTING: u8 = 32;

/// Every list must hold what it claims, and so must every group of the schema.
pub(crate) fn check_footer(footer: &[u8]) -> Result<(), Fault> {
    let mut children = Vec::new();
    let walked = Thrift(footer).fields(|thrift, id, kind| match id {
        FILE_SCHEMA => (0..thrift.list()?.1).try_for_each(|_| {
            children.push(thrift.number_in_struct(ELEMENT_CHILDREN)?);
            Some(())
        }),
        _ => thrift.skip(kind, 0),
    });
    walked.ok_or(Fault::Corrupt)?;
    // For each group that is open, how many children are still to come.
    let mut open: Vec<i64> = Vec::new();
    for count in children {
        if let Some(left) = open.last_mut() {
            *left = left.saturating_sub(1);
        }
        open.push(count);
        if open.len() > MAX_DEPTH + 1 {
            return Err(TOO_DEEP);
        }
        while open.pop_if(|left| *left == 0).is_some() {}
    }
    if open.is_empty() { Ok(()) } else { Err(Fault::Corrupt) }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct PageHeader {
    /// Of the header itself.
    pub length: u64,
    pub plain: u64,
    pub stored: u64,
    pub values: u64,
    pub is_dictionary: bool,
    checksum: Option<u32>,
    /// The bytes at the front of its body that are never compressed.
    levels: u64,
    is_plain: bool,
}

impl PageHeader {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let mut thrift = Thrift(bytes);
        let mut header = Self::default();
        let mut stored = None;
        let size = |thrift: &mut Thrift| u32::try_from(thrift.number()?).ok().map(u64::from);
        thrift.fields(|thrift, page_id, kind| {
            match page_id {
                PAGE_PLAIN_SIZE => header.plain = size(thrift)?,
                PAGE_STORED_SIZE => stored = Some(size(thrift)?),
                PAGE_CHECKSUM => header.checksum = Some(thrift.number()? as u32),
                PAGE_DATA | PAGE_DICTIONARY | PAGE_DATA_V2 => thrift.fields(|thrift, id, kind| {
                    match (page_id, id) {
                        (_, PAGE_VALUES) => header.values = size(thrift)?,
                        (PAGE_DATA_V2, V2_DEFINITION_BYTES | V2_REPETITION_BYTES) => header.levels += size(thrift)?,
                        (PAGE_DATA_V2, V2_IS_COMPRESSED) => header.is_plain = kind == kind::FALSE,
                        _ => thrift.skip(kind, 0)?,
                    }
                    Some(())
                })?,
                _ => thrift.skip(kind, 0)?,
            }
            header.is_dictionary |= page_id == PAGE_DICTIONARY;
            Some(())
        })?;
        Some(Self {
            length: (bytes.len() - thrift.0.len()) as u64,
            stored: stored?,
            ..header
        })
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        if self.plain.max(self.stored) > MAX_BLOCK as u64 {
            Err(TOO_LARGE)
        } else if self.is_dictionary && self.values > self.plain.max(self.stored) + 1 {
            Err(Fault::Corrupt)
        } else {
            Ok(())
        }
    }

    /// The library expands gzip and framed LZ4 to their end, whatever the header says.
    pub(crate) fn check_body(&self, body: &[u8], codec: Compression) -> Result<(), Fault> {
        let is_unbounded = matches!(codec, Compression::GZIP(_) | Compression::LZ4);
        let is_intact = self.checksum.is_none_or(|expected| expected == crc32(body));
        if is_intact && (!is_unbounded || self.expands(body, codec)) {
            Ok(())
        } else {
            Err(Fault::Corrupt)
        }
    }

    /// Whether the body decompresses to the size that the header gives.
    pub(crate) fn expands(&self, body: &[u8], codec: Compression) -> bool {
        let Some((stored, plain)) = body
            .get(self.levels as usize..)
            .zip(self.plain.checked_sub(self.levels))
        else {
            return false;
        };
        let has_size = |decoder: &mut dyn Read| {
            io::copy(&mut decoder.take(plain + 1), &mut io::sink()).is_ok_and(|count| count == plain)
        };
        match codec {
            _ if self.is_plain || plain == 0 => true,
            Compression::GZIP(_) => has_size(&mut flate2::bufread::MultiGzDecoder::new(stored)),
            Compression::ZSTD(_) => zstd::Decoder::with_buffer(stored).is_ok_and(|mut own| has_size(&mut own)),
            Compression::LZ4 if content_of(stored) == Content::Framed => {
                has_size(&mut lz4_flex::frame::FrameDecoder::new(stored))
            }
            Compression::SNAPPY => {
                let decoded = snap::raw::Decoder::new().decompress(stored, &mut vec![0; plain as usize]);
                decoded.is_ok_and(|count| count as u64 == plain)
            }
            _ => true,
        }
    }
}

/// What is left to read.
struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn pass(&mut self, length: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(length).ok()?).map(drop)
    }

    fn unsigned(&mut self) -> Option<u64> {
        varint(&mut self.0)
    }

    fn number(&mut self) -> Option<i64> {
        self.unsigned().map(unzigzag)
    }

    /// The kind of its items, and their number.
    fn list(&mut self) -> Option<(u8, u64)> {
        let header = self.byte()?;
        Some((
            header & 15,
            if header >> 4 == 15 {
                self.unsigned()?
            } else {
                u64::from(header >> 4)
            },
        ))
    }

    /// Calls `value` with the id and kind of each of a struct's fields, which it must consume.
    fn fields(&mut self, mut value: impl FnMut(&mut Self, i64, u8) -> Option<()>) -> Option<()> {
        let mut id: i64 = 0;
        loop {
            let header = self.byte()?;
            if header & 15 == 0 {
                return Some(());
            }
            id = if header >> 4 == 0 {
                self.number()?
            } else {
                id.checked_add((header >> 4).into())?
            };
            value(self, id, header & 15)?;
        }
    }

    /// Passes a struct, and returns one of its fields, or zero.
    fn number_in_struct(&mut self, wanted: i64) -> Option<i64> {
        let mut found = 0;
        self.fields(|thrift, id, kind| {
            if id == wanted {
                thrift.number().map(|own| found = own)
            } else {
                thrift.skip(kind, 0)
            }
        })?;
        Some(found)
    }

    #[inline(always)]
    fn skip(&mut self, kind: u8, nesting: u8) -> Option<()> {
        match kind {
            // A field's header holds its boolean.
            kind::TRUE | kind::FALSE => Some(()),
            kind::BYTE => self.pass(1),
            kind::I16..=kind::I64 => self.unsigned().map(drop),
            kind::DOUBLE => self.pass(8),
            kind::BINARY => self.unsigned().and_then(|length| self.pass(length)),
            kind::UUID => self.pass(16),
            _ => self.skip_container(kind, nesting + 1),
        }
    }

    /// Each item takes a byte at least, so a count that lies soon runs out of them.
    fn skip_container(&mut self, kind: u8, nesting: u8) -> Option<()> {
        let item = |thrift: &mut Self, kind: u8| thrift.skip(kind.max(kind::BYTE), nesting);
        match kind {
            _ if nesting > MAX_NESTING => None,
            kind::STRUCT => self.fields(|thrift, _, kind| thrift.skip(kind, nesting)),
            kind::LIST | kind::SET => self
                .list()
                .and_then(|(kind, count)| (0..count).try_for_each(|_| item(self, kind))),
            kind::MAP => {
                let count = self.unsigned()?;
                let kinds = if count > 0 { self.byte()? } else { 0 };
                (0..count).try_for_each(|_| item(self, kinds >> 4).and_then(|()| item(self, kinds & 15)))
            }
            _ => None,
        }
    }
}
