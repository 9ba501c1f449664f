//! Hands a row group to the library a page at a time. Each page is checked first, and counted as held.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use bytes::{Buf, Bytes};
use gluedrift_core::profile::Fault;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::READ_AHEAD;
use crate::bounds::parquet::PageHeader;
use crate::bounds::{MAX_BLOCK, TOO_LARGE, UNDECODED, UNSUPPORTED};
use crate::{BATCH_BYTES, Source};

const MAX_BATCH_ROWS: u64 = 4096;
/// What the library holds for each value of a batch, beside its bytes.
const BYTES_A_VALUE: u64 = 24;
const LEAST_WINDOW: u64 = 256 << 10;
/// A header holds a page's least and greatest values, which may be long.
const MAX_HEADER: u64 = 16 << 20;
/// The magic that a file begins with.
const FIRST_PAGE: u64 = 4;

/// One column chunk, while it is read.
struct Chunk {
    bytes: Range<u64>,
    codec: Compression,
    /// One row may have any number of its values.
    is_repeated: bool,
    /// What was last fetched of it, and from where.
    window: (u64, Bytes),
    /// The last page, as it is stored.
    page: Option<(PageHeader, Bytes)>,
    /// Decoded sizes: of its dictionary, of its last page, and of the earlier pages of the batch in hand.
    dictionary: u64,
    last: u64,
    earlier: u64,
}

struct RowGroup {
    source: Source,
    /// In the file's order.
    chunks: Vec<Chunk>,
    window: u64,
    /// Why a page was refused.
    fault: Option<Fault>,
}

#[derive(Clone)]
struct Pages(Arc<Mutex<RowGroup>>);

/// The columns in `mask` of one row group. A fault ends them.
pub fn batches(
    source: &Source,
    footer: &ArrowReaderMetadata,
    group: usize,
    mask: ProjectionMask,
) -> Result<impl Iterator<Item = Result<RecordBatch, Fault>> + Send + use<>, Fault> {
    let metadata = footer.metadata().row_group(group);
    let mut decoded = 0u64;
    let mut chunks = Vec::new();
    for (_, chunk) in metadata
        .columns()
        .iter()
        .enumerate()
        .filter(|(leaf, _)| mask.leaf_included(*leaf))
    {
        let (start, length) = chunk.byte_range();
        let values = (chunk.num_values() as u64).saturating_mul(BYTES_A_VALUE);
        decoded = decoded
            .saturating_add(values)
            .saturating_add(chunk.uncompressed_size() as u64);
        chunks.push(Chunk {
            bytes: start..start + length,
            codec: chunk.compression(),
            is_repeated: chunk.column_descr().max_rep_level() > 0,
            window: Default::default(),
            page: None,
            dictionary: 0,
            last: 0,
            earlier: 0,
        });
    }
    chunks.sort_by_key(|chunk| chunk.bytes.start);
    let row_bytes = decoded / metadata.num_rows().max(1) as u64;
    let pages = Pages(Arc::new(Mutex::new(RowGroup {
        source: source.clone(),
        window: (READ_AHEAD / chunks.len().max(1) as u64).max(LEAST_WINDOW),
        chunks,
        fault: None,
    })));
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(pages.clone(), footer.clone())
        .with_projection(mask)
        .with_row_groups(vec![group])
        .with_batch_size((BATCH_BYTES / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS) as usize)
        .build();
    Ok(reader.map_err(|_| UNSUPPORTED)?.map(move |batch| {
        let mut group = pages.0.lock().unwrap();
        for chunk in &mut group.chunks {
            chunk.earlier = 0;
        }
        batch.map_err(|_| group.blame())
    }))
}

impl Chunk {
    /// At least `length` bytes from `start`, or all that the chunk has.
    fn fetch(&mut self, source: &Source, start: u64, length: u64, window: u64) -> Result<Bytes, Fault> {
        let end = (start + length).min(self.bytes.end);
        let (from, held) = &self.window;
        if start < *from || end > from + held.len() as u64 {
            let bytes = source.bytes(start..end.max(start + window).min(self.bytes.end));
            self.window = (start, bytes.map_err(|_| Fault::Corrupt)?);
        }
        Ok(self.window.1.slice((start - self.window.0) as usize..))
    }

    fn header(&mut self, source: &Source, start: u64, window: u64) -> Result<(PageHeader, Bytes), Fault> {
        let mut length = 1;
        loop {
            let bytes = self.fetch(source, start, length, window)?;
            length = bytes.len() as u64;
            match PageHeader::parse(&bytes) {
                Some(header) => return Ok((header, bytes.slice(..header.length as usize))),
                None if start + length < self.bytes.end && length < MAX_HEADER => length *= 4,
                // Some writers give zero as the place of a dictionary that they lack.
                None if start < FIRST_PAGE => return Err(UNSUPPORTED),
                None => return Err(Fault::Corrupt),
            }
        }
    }

    fn held(&self) -> u64 {
        // Decompressing makes a second copy for a moment.
        self.window.1.len() as u64 + self.dictionary + 2 * self.last + self.earlier
    }
}

impl RowGroup {
    fn chunk_at(&self, offset: u64) -> usize {
        self.chunks
            .partition_point(|chunk| chunk.bytes.start <= offset)
            .saturating_sub(1)
    }

    /// Fetches and checks the page at this offset. Returns its header's bytes.
    fn open_page(&mut self, start: u64) -> Result<Bytes, Fault> {
        let at = self.chunk_at(start);
        let Self {
            source, chunks, window, ..
        } = self;
        let chunk = &mut chunks[at];
        let (header, header_bytes) = chunk.header(source, start, *window)?;
        header.check()?;
        let has_loose_values = header.is_dictionary || chunk.is_repeated;
        let decoded = header.plain
            + if has_loose_values {
                header.values * BYTES_A_VALUE
            } else {
                0
            };
        if header.is_dictionary {
            chunk.dictionary = decoded;
        } else {
            chunk.earlier += std::mem::replace(&mut chunk.last, decoded);
        }
        if chunk.dictionary.max(chunk.earlier + chunk.last) > MAX_BLOCK as u64 {
            return Err(TOO_LARGE);
        }
        let held: u64 = chunks.iter().map(Chunk::held).sum();
        source.reserve(held + header.stored).map_err(|_| UNSUPPORTED)?;
        let chunk = &mut chunks[at];
        let body = chunk.fetch(source, start + header.length, header.stored, *window)?;
        // Old writers left the dictionary's header out of a chunk's length.
        let body = body.slice_ref(body.get(..header.stored as usize).ok_or(UNSUPPORTED)?);
        header.check_body(&body, chunk.codec)?;
        chunk.page = Some((header, body));
        Ok(header_bytes)
    }

    /// The library's refusal proves damage only if a page does not decompress.
    fn blame(&self) -> Fault {
        let is_damaged = |chunk: &Chunk| {
            chunk
                .page
                .as_ref()
                .is_some_and(|(header, body)| !header.expands(body, chunk.codec))
        };
        let by_pages = || {
            if self.chunks.iter().any(is_damaged) {
                Fault::Corrupt
            } else {
                UNDECODED
            }
        };
        self.fault.unwrap_or_else(by_pages)
    }
}

/// The library asks for readers that it never reads, so the page is opened at the first read.
struct LazyHeader {
    pages: Pages,
    start: u64,
    bytes: Option<Bytes>,
}

impl Read for LazyHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.is_none() {
            let mut group = self.pages.0.lock().unwrap();
            let opened = group.open_page(self.start);
            group.fault = group.fault.or(opened.as_ref().err().copied());
            self.bytes = opened.ok();
        }
        self.bytes
            .as_mut()
            .ok_or(io::ErrorKind::InvalidData)?
            .reader()
            .read(buffer)
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.0.lock().unwrap().source.size
    }
}

impl ChunkReader for Pages {
    type T = LazyHeader;

    fn get_read(&self, start: u64) -> Result<LazyHeader, ParquetError> {
        Ok(LazyHeader {
            pages: self.clone(),
            start,
            bytes: None,
        })
    }

    /// Only ever the body of the page that was last opened.
    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let group = self.0.lock().unwrap();
        // An empty body begins where the next chunk does.
        let page = group.chunks[group.chunk_at(start - 1)].page.as_ref();
        let body = page.map(|(_, body)| body.clone()).filter(|body| body.len() == length);
        body.ok_or_else(|| io::Error::from(io::ErrorKind::InvalidData).into())
    }
}
