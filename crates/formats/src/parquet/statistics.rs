//! What a Parquet footer's statistics show of each column, and what they leave open.

use gluedrift_core::profile::{Carrier, Form, Measure, Node, Stored, TimeUnit};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;

use crate::columns::{bytes_form, count_stored, note_number, text_form};

pub(super) fn apply_statistics(node: &mut Node, metadata: &ParquetMetaData, leaf: &mut usize, rows: u64) {
    if !node.children.is_empty() {
        for child in node.children.iter_mut() {
            apply_statistics(child, metadata, leaf, rows);
        }
        let present = node
            .children
            .iter()
            .map(|child| child.counted(|_| true))
            .max()
            .unwrap_or(0)
            .min(rows);
        node.nulls = rows - present;
        return count_stored(node, None, present);
    }
    let Some(column) = metadata.file_metadata().schema_descr().columns().get(*leaf) else {
        return;
    };
    if let Some((class, _)) = node.classes.first_mut() {
        match (&mut class.carrier, column.physical_type()) {
            (Carrier::Stored(Stored::Decimal { bits, .. }), Physical::INT32) => *bits = 32,
            (Carrier::Stored(Stored::Decimal { bits, .. }), Physical::INT64) => *bits = 64,
            (Carrier::Stored(Stored::Timestamp(unit)), Physical::INT96) => *unit = TimeUnit::Int96,
            _ => {}
        }
    }
    for chunk in metadata
        .row_groups()
        .iter()
        .filter_map(|group| group.columns().get(*leaf))
    {
        apply_chunk(node, chunk, column.max_def_level() == 0);
    }
    *leaf += 1;
}

fn apply_chunk(node: &mut Node, chunk: &ColumnChunkMetaData, required: bool) {
    let statistics = chunk.statistics();
    let stored = node.stored().next().unwrap_or(Stored::Other);
    let total = chunk.num_values().max(0) as u64;
    let known_nulls = if stored == Stored::Null {
        Some(total)
    } else {
        statistics.and_then(Statistics::null_count_opt)
    };
    let nulls = known_nulls.unwrap_or(0).min(total);
    node.nulls += nulls;
    if nulls == total {
        return;
    }
    let bounds = statistics.and_then(|statistics| statistics.min_bytes_opt().zip(statistics.max_bytes_opt()));
    node.unknown.values |= known_nulls.is_none() && !required && bounds.is_none();
    // One repeated value, such as empty text or NaN, compresses to almost nothing.
    let tiny = (chunk.compressed_size() as u64) < 1024 + total / 50;
    let form = match (stored, bounds) {
        (Stored::String, Some((least, most))) => {
            node.unknown.values |= least != most && text_form(least).is_some() && text_form(most).is_some() && tiny;
            if least == most { text_form(most) } else { None }
        }
        (Stored::String | Stored::Float | Stored::Double, None) => {
            node.unknown.values |= tiny;
            None
        }
        (Stored::Binary | Stored::Fixed, _) => {
            node.unknown.range |= bounds.is_none();
            bounds.and_then(|(least, most)| bytes_form(least).and(bytes_form(most)))
        }
        (Stored::Int { .. } | Stored::Decimal { .. }, _) => apply_range(node, stored, statistics),
        _ => None,
    };
    node.unknown.length |= matches!(stored, Stored::String | Stored::Binary | Stored::Decimal { .. });
    count_stored(node, form, total - nulls);
}

fn apply_range(node: &mut Node, stored: Stored, statistics: Option<&Statistics>) -> Option<Form> {
    let unsigned = matches!(stored, Stored::Int { signed: false, .. });
    let big_endian = |bytes: &[u8]| {
        let sign = if *bytes.first()? < 0x80 { 0 } else { -1 };
        (bytes.len() <= 16).then(|| {
            bytes
                .iter()
                .fold(sign, |number: i128, byte| number << 8 | i128::from(*byte))
        })
    };
    let bounds = match statistics {
        // Old writers ordered unsigned numbers and bytes as if they were signed.
        Some(old) if old.is_min_max_deprecated() && (unsigned || matches!(stored, Stored::Decimal { bits: 0, .. })) => {
            [None; 2]
        }
        Some(Statistics::Int32(s)) => {
            [s.min_opt(), s.max_opt()].map(|n| n.map(|&n| if unsigned { (n as u32).into() } else { n.into() }))
        }
        Some(Statistics::Int64(s)) => {
            [s.min_opt(), s.max_opt()].map(|n| n.map(|&n| if unsigned { (n as u64).into() } else { n.into() }))
        }
        Some(bytes) => [bytes.min_bytes_opt(), bytes.max_bytes_opt()].map(|bound| bound.and_then(big_endian)),
        None => [None; 2],
    };
    let [Some(least), Some(most)] = bounds else {
        node.unknown.range = true;
        return None;
    };
    let scale = if let Stored::Decimal { scale, .. } = stored {
        scale
    } else {
        0
    };
    let form = note_number(node, least, scale).max(note_number(node, most, scale));
    // Bounds are values too: one that uses its last place proves that the place is used.
    if scale > 0 && (least % 10 != 0 || most % 10 != 0) {
        node.raise(Measure::Scale, scale.into(), 0);
    }
    matches!(stored, Stored::Int { .. }).then_some(form)
}
