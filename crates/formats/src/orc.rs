//! ORC: the footer's statistics first, and stripes only where they cannot decide.

use std::collections::HashMap;

use gluedrift_core::extent::Limit;
use gluedrift_core::format::ReadSpec;
use gluedrift_core::profile::{Carrier, Content, Counter, Fault, Measure, Node, Profile, Stored};
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use orc_rust::schema::DataType as Orc;
use orc_rust::statistics::{ColumnStatistics, TypeStatistics};

use crate::bounds::orc::Tail;
use crate::bounds::orc_stripe::{CheckedStripe, OrcReader, children, end_of};
use crate::bounds::{self, UNSUPPORTED};
use crate::columns::{adopt, columns_to_read, count_array, count_stored, emptied, note_number, skeleton, text_form};
use crate::{Depth, Source, not_this_format};

pub(crate) fn read(source: &Source, spec: &ReadSpec, depth: Depth) -> Profile {
    // The postscript ends with the magic, then its own length. The oldest files have the magic only in front.
    let has_magic = |at: u64| source.bytes(at..at + 3).is_ok_and(|bytes| *bytes == *b"ORC");
    if !has_magic(source.size.saturating_sub(4)) && !has_magic(0) {
        return Profile::of_fault(not_this_format(source, Content::Orc));
    }
    let source = &with_metadata_length(source).unwrap_or_else(|| source.clone());
    let tail = match bounds::orc::checked_tail(source) {
        Ok(tail) => tail,
        Err(fault) => return Profile::of_fault(fault),
    };
    let open = || read_metadata(&mut OrcReader(tail.source.clone()));
    // The library panics on some footers that are cut short.
    let metadata = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(open)) {
        Ok(Ok(metadata)) => metadata,

        _ if has_magic(source.size.saturating_sub(4)) => {
            return Profile::of_fault(Fault::Unchecked(Limit::Unsupported));
        }
        _ => return Profile::of_fault(Fault::Corrupt),
    };
    // A file that has lost a part, as a failed upload's has, names bytes beyond its tail's start.
    if metadata
        .stripe_metadatas()
        .iter()
        .any(|stripe| end_of(stripe).is_none_or(|end| end > tail.start))
    {
        return Profile::of_fault(Fault::Corrupt);
    }
    let root = metadata.root_data_type();
    let rows = metadata.number_of_rows();
    let mut profile = Profile {
        rows,
        ..Profile::default()
    };
    profile.root.children = skeleton(root.create_arrow_schema(&HashMap::new()).fields());
    for (node, column) in profile.root.children.iter_mut().zip(root.children()) {
        apply_statistics(node, column.data_type(), metadata.column_file_statistics(), rows);
    }
    let columns = columns_to_read(&profile.root, spec, depth);
    if !columns.is_empty()
        && let Err(fault) = read_stripes(&tail, &metadata, &columns, depth, &mut profile)
    {
        profile.fault(fault, 0);
    }
    profile
}

/// Files from Hive 0.11 have no metadata section, and the library insists on its length. This appends the
/// field, with zero, to a postscript that ends without the magic.
fn with_metadata_length(source: &Source) -> Option<Source> {
    let start = source.size.saturating_sub(16 << 10);
    let tail = source
        .bytes(start..source.size)
        .ok()
        .filter(|tail| !tail[..tail.len() - 1].ends_with(b"ORC"))?;
    let (length, before) = tail.split_last()?;
    let patched = [before, &[0x28, 0, length.checked_add(2)?]].concat();
    Some(source.clone().ending_in(start, patched.into()))
}

/// Reads the values of these top-level columns. A sample is the first stripe.
fn read_stripes(
    tail: &Tail,
    metadata: &FileMetadata,
    columns: &[usize],
    depth: Depth,
    profile: &mut Profile,
) -> Result<(), Fault> {
    let mut stripes = metadata.stripe_metadatas();
    if depth == Depth::Sample && stripes.len() > 1 {
        stripes = &stripes[..1];
        profile.sampled = true;
    }
    let mut nodes: Vec<Node> = columns.iter().map(|&at| emptied(&profile.root.children[at])).collect();
    for stripe in stripes.iter().filter(|stripe| stripe.number_of_rows() > 0) {
        let stripe = CheckedStripe::open(tail, metadata, stripe)?;
        for (node, &at) in nodes.iter_mut().zip(columns) {
            stripe.read(at, false, &mut |values| {
                count_array(node, &values).map_err(|_| UNSUPPORTED)
            })?;
        }
    }
    for (node, &at) in nodes.into_iter().zip(columns) {
        adopt(&mut profile.root.children[at], node);
    }
    Ok(())
}

/// `slots` is how many values its parent has room for.
fn apply_statistics(node: &mut Node, column: &Orc, all: &[ColumnStatistics], slots: u64) {
    // Writers that keep no statistics leave them out, or leave them all zero.
    let Some(statistics) = all
        .get(column.column_index())
        .filter(|own| own.number_of_values() > 0 || own.has_null())
    else {
        node.unknown.values = slots > 0;
        return;
    };
    if let (Orc::TimestampWithLocalTimezone { .. }, Some((class, _))) = (column, node.classes.first_mut()) {
        class.carrier = Carrier::Stored(Stored::Other);
    }
    let values = statistics.number_of_values();
    node.nulls = slots
        .saturating_sub(values)
        .max(u64::from(statistics.has_null() && values == 0));
    let is_union = matches!(column, Orc::Union { .. });
    let room = if matches!(column, Orc::Struct { .. }) {
        values
    } else {
        0
    };
    for (child, column) in node.children.iter_mut().zip(children(column)).filter(|_| !is_union) {
        apply_statistics(child, column, all, room);
    }
    if values == 0 {
        return;
    }
    let stored = node.stored().next();
    let form = match (stored, statistics.type_statistics()) {
        (Some(Stored::Int { .. }), Some(&TypeStatistics::Integer { min, max, .. })) => {
            Some(note_number(node, min.into(), 0).max(note_number(node, max.into(), 0)))
        }
        (
            Some(Stored::String),
            Some(TypeStatistics::String {
                lower_bound,
                upper_bound,
                is_exact_max,
                ..
            }),
        ) => {
            // ORC's reader converts text, so it matters whether the bounds are numbers or times.
            let [least, most] = [lower_bound, upper_bound].map(|bound| Counter::form_of(bound.as_bytes()));
            let alike = least.is_number() && most.is_number() || least == most && most.is_time();
            text_form(upper_bound.as_bytes())
                .filter(|_| lower_bound == upper_bound && *is_exact_max)
                .or(alike.then_some(most))
        }
        (_, Some(TypeStatistics::Double { min, max, .. })) => {
            node.unknown.values = min.is_nan() || max.is_nan() || min > max;
            node.raise(
                Measure::Length,
                format!("{min:?}").len().max(format!("{max:?}").len()) as u64,
                0,
            );
            None
        }
        (_, Some(TypeStatistics::Decimal { min, max, .. })) => {
            let whole = |text: &str| {
                text.split('.')
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches(['-', '0'])
                    .len()
            };
            node.raise(Measure::Whole, whole(min).max(whole(max)) as u64, 0);
            None
        }
        _ => {
            node.unknown.range = true;
            None
        }
    };
    node.unknown.length = matches!(stored, Some(Stored::String | Stored::Decimal { .. }));
    count_stored(node, form, values);
}
