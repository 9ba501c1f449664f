//! The sections of the config that say which tables are read, and how much of each.

use std::num::NonZeroU32;
use std::sync::Arc;

use gluedrift_cloud::state::Shard;
use gluedrift_cloud::store::Store;
use gluedrift_core::format::Format;
use gluedrift_core::glob::Globs;
use gluedrift_core::kinds::Kind;
use gluedrift_core::object::Object;
use gluedrift_core::types::ColumnPath;
use gluedrift_core::verdict::ReadMode;

use crate::allowance::{Allowance, Grant, TableQuota, Tariff};

const SAMPLE_SIZE: usize = 5;

gluedrift_core::section!(Scope {
    /// Database names, with `*` and `?`. With none, all.
    databases: Globs,
    /// Table names, or `database.table`. With none, all.
    tables: Globs,
    /// Tables to leave out, as `database.table`.
    exclude: Globs,
    /// A Glue partition expression, such as `dt >= '2026-01-01'`.
    partitions: Option<String>,
    #[serde(skip)]
    shard: Option<Shard>,
});

gluedrift_core::section!(Sample {
    /// Read every object, with no allowance, and lift the default budgets.
    full: bool,
    /// As `full`, and decode every Parquet and ORC page.
    deep: bool,
    /// The most objects to read from each partition in one run. By default 5 without state, and all with it.
    objects: Option<NonZeroU32>,
    /// With state, read a partition's older objects only until this many are known. By default, all.
    objects_over_time: Option<u32>,
    /// Further objects to read where a column looks empty in a sample.
    follow_up: u32 = 16,
    /// What listing and reading may cost, in dollars: in one run without state, and in one UTC day with it.
    usd: f64 = 0.2,
    /// Reading from buckets in the process's own region costs no transfer, as through an S3 gateway endpoint.
    free_transfer: bool,
    /// Also read objects older than 30 days in classes that charge for retrieval.
    cold: bool,
});

/// How one table is read, and what is said of it.
#[derive(Clone, Default)]
pub struct ScanSettings {
    pub skip: bool,
    pub ignore: Vec<Kind>,
    pub ignore_columns: Globs,
    pub for_etl: bool,
    pub requester_pays: bool,
    pub sample: Sample,
    pub order_by: Option<Vec<String>>,
    /// The expression of `--partitions`.
    pub partitions: Option<String>,
    pub show_values: bool,
}

impl Scope {
    pub fn admits(&self, database: &str, table: &str) -> bool {
        (self.databases.0.is_empty() || self.databases.any_matches(database))
            && self.tables.admit_table(database, table)
            && !self.exclude.any_matches_table(database, table)
    }
}

impl ScanSettings {
    pub fn ignores(&self, kind: Kind, column: Option<&ColumnPath>) -> bool {
        let mut paths = column
            .into_iter()
            .flat_map(|path| path.ancestors().chain([path.as_str()]));
        self.ignore.contains(&kind) || paths.any(|path| self.ignore_columns.any_matches(path))
    }
}

impl Sample {
    pub fn mode(&self, has_state: bool) -> ReadMode {
        match (self.full, self.deep) {
            (true, true) => ReadMode::Deep,
            (true, false) => ReadMode::Full,
            (false, _) if has_state => ReadMode::Incremental,
            (false, _) => ReadMode::Sample,
        }
    }

    /// How many objects make a partition's sample.
    pub(crate) fn size(&self) -> usize {
        self.objects.map_or(SAMPLE_SIZE, |count| count.get() as usize)
    }

    /// A table's quota. One that is read in full leaves its grant to the others.
    pub fn quota(&self, allowance: &Allowance, grant: Grant) -> Arc<TableQuota> {
        let quota = allowance.quota(grant);
        if self.full { TableQuota::unlimited() } else { quota }
    }

    /// The prices of reading an object.
    pub(crate) fn tariff(&self, mode: ReadMode, store: &Store, format: Option<&Format>, object: &Object) -> Tariff {
        match mode {
            ReadMode::Sample => Tariff::of_samples(),
            _ => Tariff::new(store, self.free_transfer, format, object),
        }
    }
}
