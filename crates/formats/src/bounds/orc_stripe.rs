//! One ORC stripe. The library holds two copies of each stream that it is given, expands it whatever its size, and
//! reserves room for whatever a length claims. So it gets one column at a time, once that has been measured.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef};
use bytes::Bytes;
use gluedrift_core::extent::Limit;
use gluedrift_core::profile::Fault;
use orc_rust::array_decoder::array_decoder_factory;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;
use orc_rust::proto::{ColumnEncoding, StripeFooter};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::DataType as Orc;
use orc_rust::stripe::{Stripe, StripeMetadata};
use prost::Message;

use super::orc::{Tail, expand, expand_chunk};
use super::orc_lengths::Lengths;
use super::{MAX_BLOCK, TOO_LARGE, UNDECODED, UNSUPPORTED};
use crate::source::Stream;
use crate::{BATCH_BYTES, MAX_CHUNK, MAX_FOOTER, Source};

const MAX_BATCH_ROWS: u64 = 8192;
/// What the library holds for each value of a batch, beside its bytes.
const BYTES_A_VALUE: u64 = 16;
/// A stripe up to this size is fetched in one request. A column of text above it is read in pieces.
const SMALL: u64 = 4 << 20;

/// The library's view of a source.
pub(crate) struct OrcReader(pub Source);

impl ChunkReader for OrcReader {
    type T = Stream;

    fn len(&self) -> u64 {
        self.0.size
    }

    fn get_read(&self, start: u64) -> io::Result<Stream> {
        Ok(self.0.stream(start..self.0.size))
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        self.0.bytes(start..start.saturating_add(length))
    }
}

pub(crate) struct CheckedStripe<'a> {
    tail: &'a Tail,
    file: &'a FileMetadata,
    stripe: &'a StripeMetadata,
    /// It holds the stripe's footer.
    source: Source,
    encodings: Vec<ColumnEncoding>,
    /// By column.
    streams: HashMap<usize, Vec<(Kind, Range<u64>)>>,
}

/// Bytes that a column takes once decoded.
#[derive(Clone, Copy, Default)]
struct Decoded {
    /// At most, for one value.
    each: u64,
    /// At most, for all the stripe's values.
    all: u64,
    /// For as long as the stripe is read: dictionaries, and a chunk of each stream.
    fixed: u64,
}

pub(crate) fn children(column: &Orc) -> Vec<&Orc> {
    match column {
        Orc::Struct { children, .. } => children.iter().map(|child| child.data_type()).collect(),
        Orc::List { child, .. } => vec![child],
        Orc::Map { key, value, .. } => vec![key, value],
        Orc::Union { variants, .. } => variants.iter().collect(),
        _ => Vec::new(),
    }
}

fn is_text(column: &Orc) -> bool {
    matches!(
        column,
        Orc::String { .. } | Orc::Varchar { .. } | Orc::Char { .. } | Orc::Binary { .. }
    )
}

/// Nanoseconds in 64 bits end in 2262, and 9999-12-31 is a common value. The library also decodes to decimals.
fn with_wide_times(data_type: &DataType) -> DataType {
    let widen = |field: &FieldRef| {
        Arc::new(
            field
                .as_ref()
                .clone()
                .with_data_type(with_wide_times(field.data_type())),
        )
    };
    match data_type {
        DataType::Timestamp(..) => DataType::Decimal128(38, 9),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(widen).collect()),
        DataType::List(item) => DataType::List(widen(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(widen(entries), *is_sorted),
        other => other.clone(),
    }
}

/// Where a stripe ends, if its lengths add up at all.
pub(crate) fn end_of(stripe: &StripeMetadata) -> Option<u64> {
    let lengths = [stripe.index_length(), stripe.data_length(), stripe.footer_length()];
    lengths.into_iter().try_fold(stripe.offset(), u64::checked_add)
}

impl<'a> CheckedStripe<'a> {
    pub(crate) fn open(tail: &'a Tail, file: &'a FileMetadata, stripe: &'a StripeMetadata) -> Result<Self, Fault> {
        let end = end_of(stripe).filter(|end| *end <= tail.start).ok_or(Fault::Corrupt)?;
        let footer = stripe.footer_offset()..end;
        if stripe.footer_length() > MAX_FOOTER {
            return Err(Fault::Unchecked(Limit::Footer));
        }
        let held = if end - stripe.offset() <= SMALL {
            stripe.offset()..end
        } else {
            footer.clone()
        };
        let source = tail.source.clone().holding(held).map_err(|_| Fault::Corrupt)?;
        let plain = expand(&source.bytes(footer).map_err(|_| Fault::Corrupt)?, tail.codec, &source)?;
        let footer = StripeFooter::decode(&*plain).map_err(|_| Fault::Corrupt)?;
        let mut streams = HashMap::<_, Vec<_>>::new();
        let mut start = stripe.offset();
        for stream in &footer.streams {
            let stream_end = start
                .checked_add(stream.length())
                .filter(|own| *own <= end)
                .ok_or(Fault::Corrupt)?;
            streams
                .entry(stream.column() as usize)
                .or_default()
                .push((stream.kind(), start..stream_end));
            start = stream_end;
        }
        Ok(Self {
            tail,
            file,
            stripe,
            source,
            encodings: footer.columns,
            streams,
        })
    }

    /// The streams of a column's values, without its indexes.
    fn streams_of(&self, column: &Orc) -> impl Iterator<Item = &(Kind, Range<u64>)> {
        let all = self.streams.get(&column.column_index()).into_iter().flatten();
        all.filter(|(kind, _)| !matches!(kind, Kind::RowIndex | Kind::BloomFilter | Kind::BloomFilterUtf8))
    }

    fn stream(&self, column: &Orc, wanted: Kind) -> Range<u64> {
        let found = self.streams_of(column).find(|(kind, _)| *kind == wanted);
        found.map(|(_, bytes)| bytes.clone()).unwrap_or_default()
    }

    /// The bytes of a column and of all that is nested in it.
    fn ranges(&self, column: &Orc) -> Vec<Range<u64>> {
        let own = self.streams_of(column).map(|(_, bytes)| bytes.clone());
        own.chain(children(column).into_iter().flat_map(|child| self.ranges(child)))
            .collect()
    }

    fn encoding(&self, column: &Orc) -> Result<&ColumnEncoding, Fault> {
        self.encodings.get(column.column_index()).ok_or(Fault::Corrupt)
    }

    fn each_length(
        &self,
        source: &Source,
        column: &Orc,
        mut take: impl FnMut(u64) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut stream = source.stream(self.stream(column, Kind::Length));
        let mut plain = Vec::new();
        while expand_chunk(&mut stream, self.tail.codec, &mut plain, source)? {}
        let is_version_2 = matches!(
            self.encoding(column)?.kind(),
            Encoding::DirectV2 | Encoding::DictionaryV2
        );
        Lengths::new(&plain, is_version_2)
            .try_for_each(|run| run.ok_or(Fault::Corrupt)?.into_iter().try_for_each(&mut take))
    }

    /// Expands a stream, and keeps nothing. Returns its plain length, and that of its largest chunk.
    fn plain_length(&self, mut stream: impl BufRead) -> Result<(u64, u64), Fault> {
        let (mut total, mut largest) = (0, 0);
        let mut plain = Vec::new();
        while expand_chunk(&mut stream, self.tail.codec, &mut plain, &self.source)? {
            total += plain.len() as u64;
            largest = largest.max(plain.len() as u64);
            plain.clear();
        }
        Ok((total, largest))
    }

    /// `slots` is the most values that the column can have.
    fn measure(&self, source: &Source, column: &Orc, slots: u64) -> Result<Decoded, Fault> {
        let mut decoded = Decoded {
            each: BYTES_A_VALUE,
            all: slots.saturating_mul(BYTES_A_VALUE),
            fixed: 0,
        };
        let encoding = self.encoding(column)?;
        let has_dictionary = matches!(encoding.kind(), Encoding::Dictionary | Encoding::DictionaryV2);
        let mut text = 0;
        for (kind, bytes) in self.streams_of(column) {
            let (total, largest) = self.plain_length(source.stream(bytes.clone()))?;
            decoded.fixed += largest;
            if *kind
                == if has_dictionary {
                    Kind::DictionaryData
                } else {
                    Kind::Data
                }
            {
                text = total;
            }
        }
        let (mut count, mut sum, mut longest) = (0u64, 0u64, 0);
        self.each_length(source, column, |length| {
            (count, sum, longest) = (count + 1, sum.saturating_add(length), longest.max(length));
            if count > slots { Err(Fault::Corrupt) } else { Ok(()) }
        })?;
        if is_text(column) {
            if sum > text || has_dictionary && u64::from(encoding.dictionary_size()) > count {
                return Err(Fault::Corrupt);
            }
            decoded.each += longest;
            decoded.all = decoded.all.saturating_add(if has_dictionary {
                slots.saturating_mul(longest)
            } else {
                sum
            });
            decoded.fixed += if has_dictionary { sum + count * BYTES_A_VALUE } else { 0 };
        }
        let is_repeated = matches!(column, Orc::List { .. } | Orc::Map { .. });
        for child in children(column) {
            let inner = self.measure(source, child, if is_repeated { sum } else { slots })?;
            let each = inner.each.saturating_mul(if is_repeated { longest } else { 1 });
            decoded.each = decoded.each.saturating_add(each.min(inner.all));
            decoded.all = decoded.all.saturating_add(inner.all);
            decoded.fixed += inner.fixed;
        }
        Ok(decoded)
    }

    /// Gives the values of a top-level column to `take`, in batches. Rows keep their order only if asked to.
    pub(crate) fn read(
        &self,
        root: usize,
        keeps_order: bool,
        take: &mut dyn FnMut(ArrayRef) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let all = self.file.root_data_type();
        let column = all.children()[root].data_type();
        let data_type = column.to_arrow_data_type();
        let data_type = if keeps_order {
            data_type
        } else {
            with_wide_times(&data_type)
        };
        let ranges = self.ranges(column);
        let stored: u64 = ranges.iter().map(|bytes| bytes.end - bytes.start).sum();
        let is_direct = matches!(self.encoding(column)?.kind(), Encoding::Direct | Encoding::DirectV2);
        if stored > SMALL && is_text(column) && is_direct && !keeps_order {
            return self.read_texts(column, &data_type, take);
        }
        if stored > MAX_CHUNK {
            return Err(Fault::Unchecked(Limit::Chunk));
        }
        let source = self.source.reserving(2 * stored).map_err(|_| UNSUPPORTED)?;
        let held = holding_all(&source, ranges).map_err(|_| Fault::Corrupt)?;
        let rows = self.stripe.number_of_rows();
        let Decoded {
            each,
            all: total,
            fixed,
        } = self.measure(&held, column, rows)?;
        if each.max(fixed) > MAX_BLOCK as u64 {
            return Err(TOO_LARGE);
        }
        source.reserve(fixed + 2 * each).map_err(|_| UNSUPPORTED)?;
        let batch_rows = if total <= BATCH_BYTES { rows } else { BATCH_BYTES / each }.clamp(1, MAX_BATCH_ROWS);
        // The stripe is dropped before the decoder starts, which would otherwise make a third copy.
        let mut decoder = {
            let projected = all.project(&ProjectionMask::roots(all, [column.column_index()]));
            let stripe = Stripe::new(&mut WithoutIndexes(held), self.file, &projected, self.stripe);
            let stripe = stripe.map_err(|_| UNSUPPORTED)?;
            array_decoder_factory(&stripe.columns()[0], &data_type, &stripe).map_err(|_| UNSUPPORTED)?
        };
        for first in (0..rows).step_by(batch_rows as usize) {
            take(
                decoder
                    .next_batch(batch_rows.min(rows - first) as usize, None)
                    .map_err(|_| UNDECODED)?,
            )?;
        }
        Ok(())
    }

    /// Texts that follow one another in one stream, which may be most of a stripe. The NULLs come last.
    fn read_texts(
        &self,
        column: &Orc,
        data_type: &DataType,
        take: &mut dyn FnMut(ArrayRef) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut stream = self.source.stream(self.stream(column, Kind::Data));
        let mut nulls = self.stripe.number_of_rows();
        let (mut plain, mut at) = (Vec::new(), 0);
        let mut texts = BinaryBuilder::new();
        let mut finish = |texts: &mut BinaryBuilder| {
            let texts: ArrayRef = Arc::new(texts.finish());
            take(cast(&texts, data_type).map_err(|_| UNSUPPORTED)?)
        };
        self.each_length(&self.source, column, |length| {
            nulls = nulls.checked_sub(1).ok_or(Fault::Corrupt)?;
            while ((plain.len() - at) as u64) < length {
                plain.drain(..std::mem::take(&mut at));
                if !expand_chunk(&mut stream, self.tail.codec, &mut plain, &self.source)? {
                    return Err(Fault::Corrupt);
                }
            }
            texts.append_value(&plain[at..][..length as usize]);
            at += length as usize;
            let is_full = texts.values_slice().len() as u64 > BATCH_BYTES || nulls.is_multiple_of(MAX_BATCH_ROWS);
            if is_full { finish(&mut texts) } else { Ok(()) }
        })?;
        finish(&mut texts)?;
        let mut runs = (0..nulls).step_by(MAX_BATCH_ROWS as usize);
        runs.try_for_each(|first| take(new_null_array(data_type, MAX_BATCH_ROWS.min(nulls - first) as usize)))
    }
}

/// Fetches ranges, those that touch in one request.
fn holding_all(source: &Source, mut ranges: Vec<Range<u64>>) -> io::Result<Source> {
    ranges.sort_by_key(|bytes| bytes.start);
    let mut joined = ranges.chunk_by(|a, b| a.end == b.start);
    joined.try_fold(source.clone(), |held, run| {
        held.holding(run[0].start..run[run.len() - 1].end)
    })
}

/// The library also asks for a column's indexes, which it does not use. They are all that is not held.
struct WithoutIndexes(Source);

impl ChunkReader for WithoutIndexes {
    type T = io::Empty;

    fn len(&self) -> u64 {
        self.0.size
    }

    fn get_read(&self, _: u64) -> io::Result<io::Empty> {
        Ok(io::empty())
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        let bytes = start..start + length;
        if self.0.holds(&bytes) {
            self.0.bytes(bytes)
        } else {
            Ok(Bytes::new())
        }
    }
}
