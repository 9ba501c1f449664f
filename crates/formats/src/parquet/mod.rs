//! Parquet: the footer's statistics first, and pages only where they cannot decide.

mod pages;
mod statistics;

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use gluedrift_core::extent::Limit;
use gluedrift_core::format::ReadSpec;
use gluedrift_core::profile::{Content, Fault, Node, Profile};
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::Compression;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};

pub use self::pages::batches;
use self::statistics::apply_statistics;
use crate::bounds::UNSUPPORTED;
use crate::columns::{adopt, columns_to_read, count_batch, emptied, skeleton};
use crate::{Depth, MAX_CHUNK, MAX_FOOTER, SAMPLED_PAGES, Source, bounds, footer_length, not_this_format};

/// Chunks this close together are cheaper to fetch as one range.
const GAP: u64 = 1 << 20;
/// The most that is fetched ahead of its use.
const READ_AHEAD: u64 = 4 << 20;
/// A decoded footer takes about so many times its stored length.
const FOOTER_GROWTH: u64 = 7;

/// With a source that counts the footer among what its decoder holds.
pub fn footer(source: &Source) -> Result<(ParquetMetaData, Source), Fault> {
    let end = source.size.saturating_sub(8);
    let trailer = source.bytes(end..source.size).map_err(|_| Fault::Corrupt)?;
    let length = match footer_length(&trailer) {
        Some(length) => length,
        None if trailer.ends_with(b"PARE") => return Err(Fault::Unchecked(Limit::Encrypted)),
        _ => return Err(not_this_format(source, Content::Parquet)),
    };
    let start = end.checked_sub(length).ok_or(Fault::Corrupt)?;
    if length > MAX_FOOTER {
        return Err(Fault::Unchecked(Limit::Footer));
    }
    let source = source.reserving(length * FOOTER_GROWTH).map_err(|_| UNSUPPORTED)?;
    let options = ParquetMetaDataOptions::new()
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let bytes = source.bytes(start..end).map_err(|_| Fault::Corrupt)?;
    bounds::parquet::check_footer(&bytes)?;
    let metadata = ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options));
    let metadata = metadata.ok().filter(|metadata| chunks_end_by(metadata, start));
    Ok((metadata.ok_or(Fault::Corrupt)?, source))
}

/// A file that has lost a part, as a failed upload's has, names bytes beyond its footer's start.
fn chunks_end_by(metadata: &ParquetMetaData, end: u64) -> bool {
    let fits = |chunk: &ColumnChunkMetaData| {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let index = chunk
            .offset_index_offset()
            .zip(chunk.offset_index_length().map(i64::from));
        let mut parts = [(start, chunk.compressed_size())].into_iter().chain(index);
        parts.all(|(start, length)| start >= 0 && length >= 0 && start as u64 + length as u64 <= end)
    };
    let with_rows = metadata.row_groups().iter().filter(|group| group.num_rows() > 0);
    with_rows.flat_map(|group| group.columns()).all(fits)
}

pub(crate) fn read(source: &Source, spec: &ReadSpec, depth: Depth) -> Profile {
    let (metadata, source) = match footer(source) {
        Ok(footer) => footer,
        Err(fault) => return Profile::of_fault(fault),
    };
    // Athena ignores the Arrow schema that some writers embed, and so do we.
    let Ok(schema) = parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None) else {
        return Profile::of_fault(UNSUPPORTED);
    };
    let rows = metadata
        .row_groups()
        .iter()
        .map(|group| group.num_rows().max(0) as u64)
        .sum();
    let mut profile = Profile {
        rows,
        ..Profile::default()
    };
    profile.root.children = skeleton(schema.fields());
    let mut leaf = 0;
    for column in &mut profile.root.children {
        apply_statistics(column, &metadata, &mut leaf, rows);
        // Null counts cannot tell an empty list from a NULL one.
        if !column.children.is_empty() && column.values() == 0 {
            column.unknown.values = rows > 0;
        }
    }
    let mut chunks = metadata.row_groups().iter().take(1).flat_map(|group| group.columns());
    if chunks.any(|chunk| matches!(chunk.compression(), Compression::BROTLI(_) | Compression::LZ4_RAW)) {
        profile.fault(Fault::UnsupportedCodec, 0);
        profile.sampled = true;
        return profile;
    }
    let columns = columns_to_read(&profile.root, spec, depth);
    if columns.is_empty() {
        return profile;
    }
    let options =
        ArrowReaderOptions::new().with_schema(Schema::new(schema.fields().iter().map(with_views).collect_vec()).into());
    let read = ArrowReaderMetadata::try_new(Arc::new(metadata), options)
        .map_err(|_| UNSUPPORTED)
        .and_then(|footer| read_pages(&source, &footer, &columns, depth, &mut profile));
    if let Err(fault) = read {
        profile.fault(fault, 0);
    }
    profile
}

/// Text is then read in place, and not copied for each row that repeats it.
fn with_views(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        DataType::List(element) => DataType::List(with_views(element)),
        DataType::Map(entries, is_sorted) => DataType::Map(with_views(entries), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        other => other.clone(),
    };
    Field::clone(field).with_data_type(data_type).into()
}

/// One top-level column of one row group.
struct Part {
    group: usize,
    /// Its place among the columns that are read.
    at: usize,
    bytes: Range<u64>,
}

fn parts_of(footer: &ArrowReaderMetadata, columns: &[usize]) -> Vec<Part> {
    let mut parts = Vec::<Part>::new();
    let groups = footer.metadata().row_groups().iter().enumerate();
    for (group, metadata) in groups.filter(|(_, metadata)| metadata.num_rows() > 0) {
        for (leaf, chunk) in metadata.columns().iter().enumerate() {
            let Ok(at) = columns.binary_search(&footer.parquet_schema().get_column_root_idx(leaf)) else {
                continue;
            };
            let (start, length) = chunk.byte_range();
            match parts.last_mut().filter(|last| (last.group, last.at) == (group, at)) {
                Some(last) => last.bytes = last.bytes.start.min(start)..last.bytes.end.max(start + length),
                None => parts.push(Part {
                    group,
                    at,
                    bytes: start..start + length,
                }),
            }
        }
    }
    parts
}

/// Reads the values of these top-level columns, one column of one row group at a time.
fn read_pages(
    source: &Source,
    footer: &ArrowReaderMetadata,
    columns: &[usize],
    depth: Depth,
    profile: &mut Profile,
) -> Result<(), Fault> {
    let mut nodes: Vec<Node> = columns.iter().map(|&at| emptied(&profile.root.children[at])).collect();
    let mut read = vec![false; columns.len()];
    let mut spent = 0;
    let mut held = source.clone();
    let parts = parts_of(footer, columns);
    for (number, Part { group, at, bytes }) in parts.iter().enumerate() {
        let size = bytes.end - bytes.start;
        let can_wait = read[*at] || !profile.root.children[columns[*at]].unknown.values;
        if depth == Depth::Sample && (size > MAX_CHUNK || spent > SAMPLED_PAGES && can_wait) {
            profile.sampled = true;
            continue;
        }
        if size <= READ_AHEAD && !held.holds(bytes) {
            let ahead = with_neighbours(bytes.clone(), &parts[number + 1..]);
            held = source.clone().holding(ahead).map_err(|_| Fault::Corrupt)?;
        }
        let mask = ProjectionMask::roots(footer.parquet_schema(), [columns[*at]]);
        for batch in batches(&held, footer, *group, mask)? {
            count_batch(&mut nodes[*at..=*at], &batch?).map_err(|_| UNSUPPORTED)?;
        }
        spent += size;
        read[*at] = true;
    }
    for ((node, &at), _) in nodes.into_iter().zip(columns).zip(read).filter(|(_, read)| *read) {
        adopt(&mut profile.root.children[at], node);
    }
    Ok(())
}

/// Extends a range over the wanted parts that follow closely, so that they cost one request.
fn with_neighbours(mut span: Range<u64>, later: &[Part]) -> Range<u64> {
    for Part { bytes: next, .. } in later {
        if next.start > span.end + GAP || next.end.saturating_sub(span.start) > READ_AHEAD {
            break;
        }
        span.end = span.end.max(next.end);
    }
    span
}
