//! Chosen columns of a Parquet, ORC or Avro file, row by row, for when it matters which rows hold the values.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, Fields};
use gluedrift_core::profile::Fault;
use itertools::{Itertools, iproduct};
use orc_rust::reader::metadata::{FileMetadata, read_metadata};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use serde::{Deserialize, Serialize};

use crate::bounds::avro::Container;
use crate::bounds::orc::Tail;
use crate::bounds::orc_stripe::{CheckedStripe, OrcReader};
use crate::field_ids::{self, FieldId};
use crate::{Depth, SAMPLED_PAGES, Source, TAIL, bounds};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileFormat {
    Parquet,
    Orc,
    Avro,
}

enum Footer {
    Parquet(ArrowReaderMetadata),
    Orc(Box<(Tail, FileMetadata)>),
    /// Avro has none.
    None,
}

pub struct Rows {
    source: Source,
    footer: Footer,
    pub fields: Fields,
    pub ids: Vec<FieldId>,
    /// Avro does not tell.
    pub count: Option<u64>,
}

fn refusal(fault: Fault) -> anyhow::Error {
    anyhow!("{fault:?}")
}

fn children(field: &FieldRef) -> &[FieldRef] {
    match field.data_type() {
        DataType::Struct(fields) => fields,
        DataType::List(inner) | DataType::LargeList(inner) | DataType::Map(inner, _) => std::slice::from_ref(inner),
        _ => &[],
    }
}

fn leaves(fields: &[FieldRef]) -> usize {
    fields.iter().map(|field| leaves(children(field)).max(1)).sum()
}

impl Rows {
    pub fn open(source: &Source, format: FileFormat) -> Result<Self> {
        let size = source.size;
        let ends = if format == FileFormat::Avro {
            0..size.min(TAIL)
        } else {
            size.saturating_sub(TAIL)..size
        };
        let source = source.clone().holding(ends)?;
        Ok(match format {
            FileFormat::Parquet => {
                let (metadata, source) = crate::parquet::footer(&source).map_err(refusal)?;
                let count = Some(metadata.file_metadata().num_rows() as u64);
                let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
                let footer = ArrowReaderMetadata::try_new(metadata.into(), options)?;
                let fields = footer.schema().fields().clone();
                Self {
                    source,
                    footer: Footer::Parquet(footer),
                    ids: field_ids::of_parquet(&fields),
                    fields,
                    count,
                }
            }
            FileFormat::Orc => {
                let tail = bounds::orc::checked_tail(&source).map_err(refusal)?;
                let file = read_metadata(&mut OrcReader(tail.source.clone()))?;
                Self {
                    source,
                    fields: file.root_data_type().create_arrow_schema(&HashMap::new()).fields,
                    ids: field_ids::of_orc(&tail.types, 0),
                    count: Some(file.number_of_rows()),
                    footer: Footer::Orc((tail, file).into()),
                }
            }
            FileFormat::Avro => {
                let container = Container::open(source.stream(0..size), true).map_err(refusal)?;
                let fields = container.arrow_schema().map_err(refusal)?.fields().clone();
                Self {
                    source,
                    footer: Footer::None,
                    fields,
                    ids: field_ids::of_avro(&container.schema),
                    count: None,
                }
            }
        })
    }

    /// How many rows a footer vouches for as having a value at a path of positions, and whether no others have one.
    pub fn stated_values(&self, path: &[usize]) -> Option<(u64, bool)> {
        let Footer::Parquet(footer) = &self.footer else {
            return None;
        };
        let mut first = 0;
        let mut fields = &self.fields[..];
        let mut own = &fields[..0];
        for &at in path {
            first += leaves(&fields[..at]);
            own = &fields[at..=at];
            fields = children(&fields[at]);
        }
        let values = |leaf: usize| {
            let chunks = footer
                .metadata()
                .row_groups()
                .iter()
                .map(|group| group.columns().get(leaf));
            let values =
                chunks.map(|chunk| (chunk?.num_values() as u64).checked_sub(chunk?.statistics()?.null_count_opt()?));
            let is_repeated = footer.parquet_schema().columns().get(leaf)?.max_rep_level() > 0;
            values
                .sum::<Option<u64>>()
                .map(|values| if is_repeated { values.min(1) } else { values })
        };
        Some((
            (first..first + leaves(own)).filter_map(values).max()?,
            fields.is_empty(),
        ))
    }

    /// Whether `read` gives every row. Avro has no columns to pick from, so a sample is its head.
    pub fn is_whole(&self, depth: Depth) -> bool {
        !matches!(self.footer, Footer::None) || depth > Depth::Sample || self.source.size <= SAMPLED_PAGES
    }

    /// Gives `take` the values of these top-level columns, each column's in order, with its place among `roots`.
    /// It returns whether it wants more of that column.
    pub fn read(&self, roots: &[usize], depth: Depth, mut take: impl FnMut(usize, &ArrayRef) -> bool) -> Result<()> {
        let mut wanted = vec![true; roots.len()];
        match &self.footer {
            Footer::Parquet(footer) => {
                for (group, at) in iproduct!(0..footer.metadata().num_row_groups(), 0..roots.len()) {
                    let mask = ProjectionMask::roots(footer.parquet_schema(), [roots[at]]);
                    let mut batches = crate::parquet::batches(&self.source, footer, group, mask).map_err(refusal)?;
                    while wanted[at]
                        && let Some(batch) = batches.next()
                    {
                        wanted[at] = take(at, batch.map_err(refusal)?.column(0));
                    }
                }
            }
            Footer::Orc(footer) => {
                let (tail, file) = &**footer;
                for stripe in file.stripe_metadatas() {
                    let open = wanted.iter().positions(|is_wanted| *is_wanted).collect_vec();
                    if open.is_empty() {
                        break;
                    }
                    let stripe = CheckedStripe::open(tail, file, stripe).map_err(refusal)?;
                    for at in open {
                        let mut give = |values| {
                            wanted[at] = wanted[at] && take(at, &values);
                            Ok(())
                        };
                        stripe.read(roots[at], true, &mut give).map_err(refusal)?;
                    }
                }
            }
            Footer::None => {
                let is_whole = self.is_whole(depth);
                let end = if is_whole { self.source.size } else { SAMPLED_PAGES };
                let mut container = Container::open(self.source.stream(0..end), is_whole).map_err(refusal)?;
                while wanted.contains(&true)
                    && let Some(batch) = container.next_batch().map_err(refusal)?
                {
                    for (at, root) in roots.iter().enumerate() {
                        wanted[at] = wanted[at] && take(at, batch.column(*root));
                    }
                }
            }
        }
        Ok(())
    }
}
