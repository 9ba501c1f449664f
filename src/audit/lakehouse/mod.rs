//! Tables that have metadata of their own: Iceberg, Delta Lake and Hudi, and plain tables over their folders.

mod judge;
mod naming;
mod plain;
mod probe;
mod snapshot;

pub use snapshot::SnapshotAudit;

use super::{Auditor, Obstacle};
use crate::catalog::model::Table;
use crate::lakehouse::hudi::Timeline;
use crate::lakehouse::{self, Fetcher, Trouble};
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

    /// A Hudi table's. The outer error is the state's, and ends the run.
    pub(super) async fn timeline(&self, table: &Table, root: &Uri) -> anyhow::Result<lakehouse::Result<Timeline>> {
        let fetcher = self.fetcher(table);
        let known = self.recall(table, &fetcher).await?.replacements;
        let timeline = Timeline::load(&fetcher, root, &known).await;
        if let Some(Timeline { replacements, .. }) = timeline.as_ref().ok().filter(|own| own.replacements != known) {
            self.remember(table, &SnapshotMemory { replacements: replacements.clone(), ..Default::default() }).await;
        }
        Ok(timeline)
    }
}
