//! What can be wrong between Glue and an Iceberg, Delta or Hudi table, or between such a table and its files.

use std::collections::BTreeMap;

use super::Symptom;
use crate::catalog::model::{self, Table};
use crate::lakehouse::presence::Condition;
use crate::lakehouse::{Column, Shape};
use crate::report::{Action, Finding, Impact, Kind, Remedy, Severity};
use crate::table::TableFormat;
use crate::types::{DataType, Field, field_path};

const RESTORE: &str =
    "Restore it from an earlier S3 version, or roll the table back. Check the bucket's lifecycle rules.";

fn athena_error(format: TableFormat, iceberg: &'static str, delta: &'static str) -> &'static str {
    if format == TableFormat::Iceberg { iceberg } else { delta }
}

pub fn lost_table_type(format: TableFormat, table: &Table) -> Symptom {
    let is_parquet =
        table.storage_descriptor.as_ref().is_some_and(|own| own.serde_library().ends_with("ParquetHiveSerDe"));
    let message =
        format!("it is {} that has lost its table_type, so Athena takes it for a Hive table", format.a_table());
    let symptom = match is_parquet {
        true => Symptom::new(Kind::InvalidDefinition, Impact::WrongValue, message),
        false => Symptom::fails(Kind::InvalidDefinition, "HIVE_UNSUPPORTED_FORMAT", message),
    };
    let value = if format == TableFormat::Iceberg { "ICEBERG" } else { "DELTA" };
    symptom.remedy(
        Action::Catalog,
        format!("Set the parameter table_type={value} again, and find the tool that erased it."),
    )
}

pub fn no_pointer(format: TableFormat) -> Symptom {
    let (lacking, summary) = match format {
        TableFormat::Iceberg => ("metadata_location", "Set it to the table's newest .metadata.json file."),
        _ => ("location", "Set it to the table's folder."),
    };
    let error = athena_error(format, "ICEBERG_INVALID_METADATA", "DELTA_LAKE_INVALID_SCHEMA");
    Symptom::fails(Kind::InvalidDefinition, error, format!("it is {} without a {lacking}", format.a_table()))
        .remedy(Action::Catalog, summary)
}

pub fn no_entry(format: TableFormat) -> Symptom {
    let (error, message) = match format {
        TableFormat::Iceberg => ("ICEBERG_MISSING_METADATA", "its metadata_location names a file that does not exist"),
        TableFormat::Delta => ("DELTA_LAKE_INVALID_SCHEMA", "its location holds no Delta log"),
        TableFormat::Hudi => ("GENERIC_INTERNAL_ERROR", "its location holds no Hudi metadata"),
    };
    Symptom::fails(Kind::InvalidDefinition, error, message)
        .remedy(Action::Catalog, "Restore the metadata, point the table at where it now is, or drop the table.")
}

pub fn broken_metadata(format: TableFormat, how: &str) -> Symptom {
    let error = athena_error(format, "ICEBERG_INVALID_METADATA", "DELTA_LAKE_INVALID_SCHEMA");
    Symptom::fails(Kind::UnreadableFile, error, format!("a metadata file of its current version {how}"))
        .remedy(Action::Writer, RESTORE)
}

/// Trino replays a log until a commit is missing, and takes that for its end.
pub fn gap_in_log() -> Symptom {
    Symptom::new(
        Kind::UnreadableFile,
        Impact::MissingRows,
        "a commit is missing from its log, so later ones are not seen",
    )
    .remedy(Action::Writer, RESTORE)
}

/// `None` for a file that queries can read.
pub fn lost_file(format: TableFormat, condition: Condition) -> Option<Symptom> {
    let (kind, message, summary) = match condition {
        Condition::Missing => (Kind::UnreadableFile, "live files no longer exist", RESTORE),
        Condition::Resized => (Kind::UnreadableFile, "live files were overwritten, and have another size", RESTORE),
        Condition::Archived => (
            Kind::ArchivedObjects,
            "live files are archived in Glacier, and cannot be read",
            "Restore them to another storage class, and change the lifecycle rule.",
        ),
        Condition::Cold(_) => return None,
    };
    let error = athena_error(format, "ICEBERG_CANNOT_OPEN_SPLIT", "HIVE_CANNOT_OPEN_SPLIT");
    Some(Symptom { count: Some(1), ..Symptom::fails(kind, error, message) }.remedy(Action::Writer, summary))
}

/// What comes of reading a table format's folder as plain files.
#[derive(Clone, Copy, PartialEq)]
pub enum Harm {
    NoneYet,
    /// Of so many dead files, or else of rows that delete files name.
    OldRows {
        dead: u64,
    },
    ReadsMetadata,
}

pub fn registered_as_plain(format: TableFormat, declared: &str, harm: Harm) -> Symptom {
    let (impact, dead, consequence) = match harm {
        Harm::NoneYet => (Impact::None, 0, "so queries will return old rows once any are deleted or rewritten"),
        Harm::OldRows { dead } => (Impact::WrongValue, dead, "so queries return rows that were deleted or replaced"),
        Harm::ReadsMetadata => (Impact::QueryFails, 0, "so queries take its metadata files for data"),
    };
    let message = format!("its folder is {}'s, but is registered as plain {declared}, {consequence}", format.a_table());
    Symptom { count: Some(dead).filter(|dead| *dead > 0), ..Symptom::new(Kind::FormatMismatch, impact, message) }
        .declared(declared)
        .observed(format)
        .remedy(Action::Catalog, format!("Register it as {}, and keep crawlers off its folder.", format.a_table()))
}

/// Hudi's sync declares a timestamp as `bigint` by design, and neither a view nor an edit of ours is for its tables.
pub fn as_in_hudi(finding: &mut Finding) {
    let types = (finding.kind, finding.declared.as_deref(), finding.observed.as_deref());
    if types == (Kind::TypeDrift, Some("bigint"), Some("timestamp")) {
        (finding.severity, finding.impact, finding.evidence.athena_error) = (Severity::Info, Impact::None, None);
        finding.message = "it is a timestamp, which Hudi declares as a number unless support_timestamp is set".into();
        finding.remedy = Remedy { action: Action::None, summary: "Nothing is needed.".into() };
    } else if matches!(finding.remedy.action, Action::Catalog | Action::View) {
        let summary = "Run Hudi's catalog sync, which keeps a table's partitions and columns in Glue.".into();
        finding.remedy = Remedy { action: Action::Catalog, summary };
    }
}

/// Where Glue's copy of the schema differs from the table's own. Athena reads only the table's own.
pub fn stale_copy(table: &Table, own: &[Column]) -> Vec<Symptom> {
    let is_current = |column: &&model::Column| {
        let parameter = |key| column.parameters.get(key);
        // Dropped columns linger, and Iceberg 0.13 listed nested and partition fields as columns too.
        parameter("iceberg.field.current").is_none_or(|value| !value.eq_ignore_ascii_case("false"))
            && parameter("iceberg.field.usage").is_none_or(|usage| usage == "schema-column")
    };
    let copied: Vec<_> = table.columns().iter().filter(is_current).collect();
    let is_placeholder =
        matches!(copied[..], [only] if only.name == "col" && only.r#type.as_deref() == Some("array<string>"));
    if copied.is_empty() || is_placeholder {
        return Vec::new();
    }
    // A type that does not parse is one that Glue has no name for, and stands as an empty union.
    let field = |column: &model::Column| {
        let parsed = column.r#type.as_deref().and_then(|text| text.parse().ok());
        Field::new(&column.name, parsed.unwrap_or(DataType::Union(Vec::new())))
    };
    let (copy, mut symptoms) =
        (copied.into_iter().chain(&table.partition_keys).map(field).collect::<Vec<_>>(), Vec::new());
    compare_fields("", &copy, own, &mut symptoms);
    let summary = "Athena is not affected, but tools that read Glue's columns are. Update them to the table's own.";
    symptoms.into_iter().map(|symptom| symptom.remedy(Action::Catalog, summary)).collect()
}

fn out_of_step(kind: Kind, path: &str, how: &str) -> Symptom {
    Symptom::new(kind, Impact::None, format!("Glue's copy of the schema is out of step: {how}")).on(path)
}

fn compare_fields(parent: &str, copy: &[Field], own: &[Column], found: &mut Vec<Symptom>) {
    let mut copy: BTreeMap<&str, &Field> = copy.iter().map(|field| (&*field.name, field)).collect();
    for column in own {
        let path = field_path(parent, &column.name);
        match copy.remove(&*column.name.to_lowercase()) {
            Some(field) => compare(&path, &field.data_type, column, found),
            None => found
                .push(out_of_step(Kind::UndeclaredColumn, &path, "it lacks this column").observed(column.data_type())),
        }
    }
    let dropped = |name| out_of_step(Kind::MissingColumn, &field_path(parent, name), "the table has no such column");
    found.extend(copy.into_keys().map(dropped));
}

fn compare(path: &str, copy: &DataType, own: &Column, found: &mut Vec<Symptom>) {
    match (copy, &own.shape) {
        (DataType::Union(_), _) | (_, Shape::Other) => {}
        (DataType::Struct(copy), Shape::Struct(own)) => compare_fields(path, copy, own, found),
        (DataType::Array(copy), Shape::List(own)) => compare(&format!("{path}[]"), copy, own, found),
        (DataType::Map(key, value), Shape::Map(own)) => {
            compare(&format!("{path}.<key>"), key, &own[0], found);
            compare(&format!("{path}.*"), value, &own[1], found);
        }
        // Neither format has text of a fixed length, and Iceberg has no integer below `int`.
        (copy, Shape::Scalar(own)) if copy == own || copy.is_text() && own.is_text() => {}
        (DataType::TinyInt | DataType::SmallInt, Shape::Scalar(DataType::Int)) => {}
        _ => found.push(
            out_of_step(Kind::TypeDrift, path, "the table has another type").declared(copy).observed(own.data_type()),
        ),
    }
}
