//! The report, as `--format json` prints it. Its fields are a promise to users.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use gluedrift_core::kinds::Kind;
use gluedrift_core::rules::TableName;
use gluedrift_core::verdict::{Action, Basis, Impact, ReadMode, Severity, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema_version: u32,
    pub run: Run,
    pub tables: Vec<TableReport>,
    /// Worst first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub id: String,
    pub started: DateTime<Utc>,
    /// How much it set out to read. `[[tables]]` can set another mode for some.
    #[serde(default)]
    pub mode: Option<ReadMode>,
    pub seconds: f64,
    /// Attempts, retries included, by service and operation.
    pub requests: BTreeMap<String, u64>,
    pub bytes_read: u64,
    /// The requests at list prices.
    pub estimated_cost_usd: f64,
    /// Why part of the scope could not even be listed.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableReport {
    /// Region and catalog id, or `local`.
    pub catalog: String,
    pub database: String,
    pub table: String,
    pub status: Status,
    pub reason: Option<String>,
    pub coverage: Coverage,
    /// For a table with warnings or errors: up to 120 of its partitions, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<String>,
}

/// "Read" counts what earlier runs read too, where it has not changed since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    pub partitions_seen: u64,
    pub partitions_read: u64,
    /// Those that were due to be listed, and were not listed to their end. What lies beyond is in no count.
    #[serde(default)]
    pub partitions_unlisted: u64,
    pub objects_seen: u64,
    /// Those that were decoded, wholly or in part.
    pub objects_read: u64,
    /// Those among them of which rows were left out, or that are due to be read again.
    #[serde(default)]
    pub objects_partly_read: u64,
    /// Those that should be read and have not been. Cold ones are not among them, nor are the files of an Iceberg or
    /// Delta table that its metadata vouches for.
    #[serde(default)]
    pub objects_unread: u64,
    /// Old objects in a class that charges for retrieval, which are read only on request.
    pub objects_cold: u64,
    pub bytes_seen: u64,
    /// In this run.
    pub bytes_read: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The same from run to run: a hash of the catalog, database, table, kind and column.
    pub id: String,
    pub kind: Kind,
    pub severity: Severity,
    pub impact: Impact,
    pub catalog: String,
    pub database: String,
    pub table: String,
    /// A lower-case path, such as `items[].qty`.
    pub column: Option<String>,
    /// The affected partitions, newest first, 1,000 at most.
    pub partitions: Vec<String>,
    pub partition_count: u64,
    pub declared: Option<String>,
    pub observed: Option<String>,
    pub message: String,
    pub evidence: Evidence,
    pub remedy: Remedy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub basis: Basis,
    pub examples: Vec<Example>,
    /// The affected values, records or objects among those read, where they can be counted.
    pub count: Option<u64>,
    /// The oldest affected partition.
    pub first_partition: Option<String>,
    /// Whether the newest partition that was read is affected.
    pub in_newest_partition: bool,
    /// The partition since which every one has been affected, up to the newest affected.
    pub unbroken_since: Option<String>,
    /// The error code to expect from Athena.
    pub athena_error: Option<String>,
    /// A query that shows it.
    pub query: Option<String>,
    /// The undeclared name that probably holds a missing column's values.
    pub renamed_to: Option<String>,
    /// Further causes of the same kind, on the same column.
    pub also: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    pub object: String,
    pub line: Option<u64>,
    /// Only under `--show-values`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// When the object was written.
    pub modified: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Remedy {
    pub action: Action,
    pub summary: String,
}

impl TableReport {
    pub fn key(&self) -> String {
        TableName::new(&self.catalog, &self.database, &self.table).key()
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.database, self.table)
    }

    /// Whether it should have been checked, and was not in full.
    pub fn is_incomplete(&self) -> bool {
        self.status.is_incomplete()
    }
}

impl Finding {
    pub fn table(&self) -> TableName {
        TableName::new(&self.catalog, &self.database, &self.table)
    }

    pub fn table_name(&self) -> String {
        format!("{}.{}", self.database, self.table)
    }
}

impl Report {
    pub fn sort(&mut self) {
        self.tables
            .sort_by(|a, b| (&a.catalog, &a.database, &a.table).cmp(&(&b.catalog, &b.database, &b.table)));
        self.findings.sort_by(|a, b| {
            let place = |f: &'_ Finding| (f.catalog.clone(), f.table_name(), f.kind, f.column.clone());
            (b.severity, b.impact)
                .cmp(&(a.severity, a.impact))
                .then_with(|| place(a).cmp(&place(b)))
        });
    }

    /// One count of coverage, over all tables.
    pub fn total(&self, count: fn(&Coverage) -> u64) -> u64 {
        self.tables
            .iter()
            .map(|table| count(&table.coverage))
            .fold(0, u64::saturating_add)
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    }

    /// Whether the run could not vouch for its whole scope.
    pub fn is_incomplete(&self) -> bool {
        !self.run.errors.is_empty()
            || self.tables.iter().any(TableReport::is_incomplete)
            || self.tables.iter().all(|table| table.status == Status::Skipped)
    }
}
