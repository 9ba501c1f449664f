//! Tables that have metadata of their own: Iceberg, Delta Lake and Hudi, and plain tables over their folders.

mod hudi;
mod judge;
mod naming;
mod partition;
mod plain;
mod probe;
mod snapshot;

pub use snapshot::SnapshotAudit;

use super::scope::Found;
use super::{Auditor, Obstacle};
use crate::catalog::model::Table;
use crate::lakehouse::{Fetcher, Trouble};
use crate::report::Example;
use crate::rules;
use crate::service::Failure;
use crate::state::SnapshotMemory;
use crate::store::Uri;
use crate::table::{TableFormat, Unauditable};

impl Obstacle {
    pub(super) fn of_trouble(format: TableFormat, trouble: Trouble) -> Self {
        let broken = |symptom, at: Uri| Self::Broken(vec![(symptom, Some(Example::at(&at)))]);
        match trouble {
            Trouble::NoEntry(at) => broken(rules::lakehouse::no_entry(format), at),
            Trouble::Gone(at) => broken(rules::lakehouse::broken_metadata(format, "no longer exists"), at),
            Trouble::Gap(at) => broken(rules::lakehouse::gap_in_log(), at),
            Trouble::Corrupt(at) => broken(rules::lakehouse::broken_metadata(format, "is corrupt"), at),
            Trouble::Unsupported(why) => Self::Unauditable(Unauditable::Skipped(why)),
            // It is a bucket that is missing, not the table.
            Trouble::Service(error) if error.failure == Failure::NotFound => {
                Self::Service(Failure::Invalid.because(error.message))
            }
            Trouble::Service(error) => Self::Service(error),
        }
    }
}

impl Auditor<'_> {
    fn fetcher(&self, table: &Table) -> Fetcher {
        Fetcher::new(self.lake.store(self.settings(table).requester_pays))
    }

    async fn recall(&self, table: &Table, fetcher: &Fetcher) -> anyhow::Result<SnapshotMemory> {
        let Some(state) = self.state else { return Ok(SnapshotMemory::default()) };
        let catalog = self.catalog_of(table);
        state.snapshot(&catalog, &table.database_name, &table.name, async |bytes| fetcher.weigh(bytes).await).await
    }

    async fn remember(&self, table: &Table, memory: &SnapshotMemory) {
        let (Some(state), catalog) = (self.state, self.catalog_of(table)) else { return };
        if let Err(error) = state.save_snapshot(&catalog, &table.database_name, &table.name, memory).await {
            tracing::warn!("cannot save the state of {}, so it will be read again: {error}", table.qualified_name());
        }
    }

    /// What is checked for a Hive table, but cannot be for one of another format.
    fn unchecked_extras(&self, found: &Found) -> Option<String> {
        let table = TableFormat::of(&found.table)?.a_table();
        if found.view.is_some() {
            Some(format!("it has become {table}, so its corrective view is not checked. Drop the view"))
        } else {
            self.config.loads_from(&found.table).next().map(|_| format!("loads from {table} are not checked"))
        }
    }
}
