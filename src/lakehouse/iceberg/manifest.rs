//! One manifest's live entries, with their counts by field id.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH;
use iceberg::spec::{self, DataContentType, DataFile, DataFileFormat, ManifestFile, Schema, TableMetadata};

use super::schema::transform_of;
use crate::formats::CORES;
use crate::formats::rows::FileFormat;
use crate::lakehouse::fetch::decode;
use crate::lakehouse::snapshot::{ManifestBuilder, path_of};
use crate::lakehouse::{Column, Count, File, Judged, Manifest, Result, Role, Shape, Trouble, judged, locate};
use crate::store::Uri;
use crate::table::NULL_PARTITION;

/// The library holds a whole manifest's statistics at once, at up to a hundred times their size on disk.
const PIECE: usize = 64 << 10;
const SYNC_MARKER: usize = 16;
/// Unless a table's properties say otherwise, writers count this many fields.
const COUNTED_FIELDS: i32 = 100;

/// What the manifests of one snapshot are read with.
pub struct Reading {
    root: Uri,
    columns: Vec<Column>,
    has_default_metrics: bool,
    /// The fields whose older rows read as a default, and not as NULL.
    defaulted: HashSet<i32>,
}

/// An Avro container's header, and runs of its blocks. The header and any one run make a container too.
fn pieces(bytes: &[u8]) -> Option<(Range<usize>, Vec<Range<usize>>)> {
    let marker = bytes.last_chunk::<SYNC_MARKER>()?;
    let mut ends = memchr::memmem::find_iter(bytes, marker).map(|at| at + SYNC_MARKER);
    let (mut start, mut runs) = (ends.next()?, Vec::new());
    let header = 0..start;
    for end in ends {
        if end - start >= PIECE.max(header.end) || end == bytes.len() {
            runs.push(std::mem::replace(&mut start, end)..end);
        }
    }
    // Without a block, the last bytes may be no marker at all. The library then sees the whole file.
    runs.extend(runs.is_empty().then_some(start..start));
    Some((header, runs))
}

/// Whether a list or map has a value anywhere in it.
fn has_contents(column: &Column, file: &DataFile) -> bool {
    let counts = column.id.and_then(|id| file.value_counts().get(&id).zip(file.null_value_counts().get(&id)));
    counts.is_some_and(|(all, nulls)| column.is_leaf() && all > nulls)
        || column.children().iter().any(|child| has_contents(child, file))
}

impl Reading {
    pub fn new(metadata: &TableMetadata, root: &Uri, columns: &[Column]) -> Self {
        let fields = metadata.current_schema().field_id_to_fields().values();
        Self {
            root: root.clone(),
            columns: columns.to_vec(),
            has_default_metrics: !metadata.properties().keys().any(|key| key.starts_with("write.metadata.metrics.")),
            defaulted: fields.filter(|field| field.initial_default.is_some()).map(|field| field.id).collect(),
        }
    }

    pub async fn read(self: &Arc<Self>, bytes: Bytes, at: &Uri, listed: &ManifestFile) -> Result<Manifest> {
        let (header, runs) = pieces(&bytes).ok_or_else(|| Trouble::Corrupt(at.clone()))?;
        let parse = |run: Range<usize>| {
            let (reading, place, sequence) = (self.clone(), at.clone(), listed.sequence_number);
            let piece = [&bytes[header.clone()], &bytes[run]].concat();
            decode(at, move || reading.entries(&piece, &place, sequence))
        };
        let (mut parsed, mut manifest) =
            (stream::iter(runs).map(parse).buffered(CORES.get()), ManifestBuilder::default());
        while let Some(entries) = parsed.try_next().await? {
            for (values, file) in entries {
                let partition = manifest.place(values);
                manifest.files.push(File { partition, ..file });
            }
        }
        Ok(manifest.finish(path_of(at, &self.root), listed.partition_spec_id))
    }

    /// Each live file with its partition's values. New entries inherit the manifest's `sequence`.
    fn entries(&self, piece: &[u8], at: &Uri, sequence: i64) -> Result<Vec<(Vec<String>, File)>> {
        let manifest = spec::Manifest::parse_avro(piece).map_err(|_| Trouble::undecodable(at))?;
        let (schema, spec) = (manifest.metadata().schema(), manifest.metadata().partition_spec());
        let (types, judged) =
            (spec.partition_type(schema).map_err(|_| Trouble::undecodable(at))?, judged(&self.columns));
        let entry = |entry: &spec::ManifestEntryRef| {
            let (file, mut values, mut sources) = (entry.data_file(), Vec::new(), Vec::new());
            for ((field, typed), value) in spec.fields().iter().zip(types.fields()).zip(file.partition().iter()) {
                if transform_of(field).is_some() {
                    let text = |_| field.transform.to_human_string(&typed.field_type, value);
                    values.push(value.map_or_else(|| NULL_PARTITION.into(), text));
                    sources.push((field.source_id, if value.is_some() { Count::Nulls(0) } else { Count::Exempt }));
                }
            }
            let count = |own: &Judged| match sources.iter().find(|(id, _)| own.column.id == Some(*id)) {
                Some((_, count)) => *count,
                None => self.count(own, file, schema),
            };
            let role = self.role(file, || Count::pack(&judged, file.record_count(), count))?;
            let (path, size, rows) =
                (self.path(file.file_path())?, file.file_size_in_bytes(), Some(file.record_count()));
            let age = entry.sequence_number().unwrap_or(sequence);
            Ok((values, File { path, size, rows, age, partition: 0, role }))
        };
        manifest.entries().iter().filter(|entry| entry.is_alive()).map(entry).collect()
    }

    fn path(&self, address: &str) -> Result<Box<str>> {
        Ok(path_of(&locate(address, &self.root)?, &self.root))
    }

    fn role(&self, file: &DataFile, counts: impl FnOnce() -> Box<[u8]>) -> Result<Role> {
        let format = match file.file_format() {
            DataFileFormat::Parquet => Some(FileFormat::Parquet),
            DataFileFormat::Orc => Some(FileFormat::Orc),
            DataFileFormat::Avro => Some(FileFormat::Avro),
            DataFileFormat::Puffin => None,
        };
        let target = || {
            let [least, most] = [file.lower_bounds(), file.upper_bounds()]
                .map(|bounds| bounds.get(&RESERVED_FIELD_ID_DELETE_FILE_PATH));
            let only = least.filter(|_| least == most).map(|path| path.to_human_string());
            file.referenced_data_file().or(only).map(|address| self.path(&address)).transpose()
        };
        Ok(match (file.content_type(), format) {
            (DataContentType::Data, Some(format)) => Role::Data { format, counts: counts() },
            (DataContentType::Data, None) => return Err(Trouble::Unsupported("it has data files in Puffin".into())),
            (DataContentType::PositionDeletes, Some(format)) => Role::Positions { format, target: target()? },
            (DataContentType::PositionDeletes, None) => {
                target()?.map_or(Role::Equality, |target| Role::Vector { target })
            }
            (DataContentType::EqualityDeletes, _) => Role::Equality,
        })
    }

    /// `schema` is the table's as the manifest was written.
    fn count(&self, own: &Judged, file: &DataFile, schema: &Schema) -> Count {
        let (column, id) = (own.column, own.column.id.unwrap_or_default());
        let (counted, nulls) = (file.value_counts().get(&id), file.null_value_counts().get(&id));
        let should_be_counted = self.has_default_metrics && id <= COUNTED_FIELDS && !file.value_counts().is_empty();
        match nulls.filter(|_| column.is_leaf()) {
            Some(nulls) => Count::Nulls(*nulls),
            None if own.chain.iter().all(|column| column.is_required) => Count::Nulls(0),
            None if file.lower_bounds().contains_key(&id) => Count::AtLeast(1),
            None if own.chain.iter().any(|column| column.id.is_some_and(|id| self.defaulted.contains(&id))) => {
                Count::Exempt
            }
            None if !matches!(column.shape, Shape::Struct(_)) && has_contents(column, file) => Count::AtLeast(1),
            None if counted.is_some() => Count::Unknown,
            None if schema.field_by_id(id).is_none() => Count::Absent,
            None if should_be_counted && column.is_leaf() => Count::Unlisted,
            None => Count::Unknown,
        }
    }
}
