//! Looks into one file for what the metadata leaves open: whether a live row has a value in a column.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use gluedrift_core::table::schema::Column;
use gluedrift_formats::Depth;
use gluedrift_formats::rows::Rows;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A file's deleted rows.
#[derive(Clone, Default)]
pub struct Deleted {
    /// Sorted.
    pub positions: Vec<u64>,
    /// At most so many others, which may be any.
    pub others: u64,
}

/// Weakest first, so that the greatest answer among a partition's files is the partition's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Answer {
    Empty,
    EmptyInSample,
    Unknown,
    /// In about so many of so many rows.
    Filled {
        values: u64,
        rows: u64,
    },
}

enum StoredAt {
    /// By position at each level.
    At(Vec<usize>),
    Absent,
    Ambiguous,
}

fn find(chain: &[&Column], rows: &Rows) -> StoredAt {
    let mut fields = &rows.fields[..];
    let mut ids = &rows.ids[..];
    let mut path = Vec::new();
    for column in chain {
        let has_name = |field: &FieldRef| {
            column
                .stored_names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(field.name()))
        };
        let at = match column.id {
            Some(id) if ids.len() == fields.len() && ids.iter().any(|own| own.id.is_some()) => {
                ids.iter().position(|own| own.id == Some(id))
            }
            _ if column.stored_names.is_empty() => return StoredAt::Ambiguous,
            _ => fields.iter().position(has_name),
        };
        let Some(at) = at else { return StoredAt::Absent };
        path.push(at);
        ids = ids.get(at).map_or(&[], |own| &own.fields);
        fields = if let DataType::Struct(inner) = fields[at].data_type() {
            inner
        } else {
            &[]
        };
    }
    StoredAt::At(path)
}

/// Which rows have a value at a path below `array`. `None` means all.
fn validity(array: &ArrayRef, below: &[usize]) -> Option<NullBuffer> {
    let inner = below
        .split_first()
        .and_then(|(at, rest)| validity(array.as_struct_opt()?.column(*at), rest));
    NullBuffer::union(array.logical_nulls().as_ref(), inner.as_ref())
}

/// An answer for each wanted column, given as the chain of its parents and itself.
pub fn look(rows: &Rows, wanted: &[&[&Column]], deleted: &Deleted, depth: Depth) -> Result<Vec<Answer>> {
    let most_deleted = deleted.others.saturating_add(deleted.positions.len() as u64);
    let mut answers = Vec::new();
    let mut open = Vec::new();
    for chain in wanted {
        answers.push(match find(chain, rows) {
            StoredAt::Absent => Answer::Empty,
            StoredAt::Ambiguous => Answer::Unknown,
            StoredAt::At(path) => match rows.stated_values(&path) {
                Some((0, true)) => Answer::Empty,
                Some((values, _)) if values > most_deleted => Answer::Filled {
                    values,
                    rows: rows.count.unwrap_or(values),
                },
                // Deletes that cannot be applied may have taken them all.
                Some((1.., true)) if deleted.others > 0 => Answer::Unknown,
                _ => {
                    open.push((answers.len(), path));
                    Answer::Unknown
                }
            },
        });
    }
    if !open.is_empty() {
        let paths = open.iter().map(|(_, path)| path.as_slice()).collect_vec();
        for ((at, _), answer) in open.iter().zip(read(rows, &paths, deleted, depth)?) {
            answers[*at] = answer;
        }
    }
    Ok(answers)
}

/// Reads rows until each path has more values than unknown deletes could have taken.
fn read(rows: &Rows, paths: &[&[usize]], deleted: &Deleted, depth: Depth) -> Result<Vec<Answer>> {
    let roots = paths.iter().map(|path| path[0]).sorted().dedup().collect_vec();
    let mut counts = vec![0u64; paths.len()];
    let mut seen = vec![0; roots.len()];
    let is_settled = |count: u64| count > deleted.others || count > 0 && deleted.others == u64::MAX;
    rows.read(&roots, depth, |at, values| {
        let is_live = |row: &usize| deleted.positions.binary_search(&(seen[at] + *row as u64)).is_err();
        let live = (0..values.len()).filter(is_live).collect_vec();
        seen[at] += values.len() as u64;
        let mut wants_more = false;
        for (path, count) in paths.iter().zip(&mut counts).filter(|(path, _)| path[0] == roots[at]) {
            let valid = validity(values, &path[1..]);
            *count += live
                .iter()
                .filter(|row| valid.as_ref().is_none_or(|valid| valid.is_valid(**row)))
                .count() as u64;
            wants_more |= !is_settled(*count);
        }
        wants_more
    })?;
    let answer = |(values, path): (u64, &&[usize])| match values {
        0 if rows.is_whole(depth) => Answer::Empty,
        0 => Answer::EmptyInSample,
        _ if values > deleted.others => Answer::Filled {
            values,
            rows: seen[roots.partition_point(|root| *root < path[0])],
        },
        _ => Answer::Unknown,
    };
    Ok(counts.into_iter().zip(paths).map(answer).collect())
}

/// The rows that an Iceberg position delete file names, by the address of their data file.
pub fn positions(rows: &Rows) -> Result<HashMap<String, Vec<u64>>> {
    let place = |name| {
        rows.fields
            .find(name)
            .map(|(at, _)| at)
            .context("not a position delete file")
    };
    let roots = [place("file_path")?, place("pos")?];
    // Each path, with the number of rows in a row that have it.
    let mut runs = Vec::<(String, usize)>::new();
    let mut positions = Vec::new();
    rows.read(&roots, Depth::Whole, |at, values| {
        match (
            at,
            values.as_string_opt::<i32>(),
            values.as_primitive_opt::<Int64Type>(),
        ) {
            (0, Some(paths), _) => {
                let own = paths.iter().dedup_with_count();
                runs.extend(own.map(|(count, path)| (path.unwrap_or_default().into(), count)));
            }
            (1, _, Some(numbers)) => positions.extend(numbers.values().iter().map(|row| *row as u64)),
            _ => return false,
        }
        true
    })?;
    let paths: usize = runs.iter().map(|(_, count)| count).sum();
    ensure!(paths == positions.len() && rows.count.is_none_or(|count| count == paths as u64));
    let mut positions = positions.into_iter();
    let mut found = HashMap::<String, Vec<u64>>::new();
    for (path, count) in runs {
        found.entry(path).or_default().extend(positions.by_ref().take(count));
    }
    Ok(found)
}
