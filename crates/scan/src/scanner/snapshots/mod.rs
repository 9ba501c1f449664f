//! Tables that have metadata of their own: Iceberg, Delta Lake and Hudi, and plain tables over their folders.

mod hudi;
mod judge;
mod naming;
mod partition;
mod plain;
mod probe;
mod snapshot;

use gluedrift_core::error::Failure;
use gluedrift_core::glue::Table;
use gluedrift_core::table::NotChecked;

pub(crate) use self::snapshot::SnapshotAudit;
use crate::cache::SnapshotCache;
use crate::table_formats::Fetcher;
use crate::{ScanSettings, Scanner};

/// A "not found" among a table's metadata is about its bucket, and must not look like a deleted table.
fn in_metadata(not_checked: NotChecked) -> NotChecked {
    match not_checked {
        NotChecked::Service(error) if error.failure == Failure::NotFound => NotChecked::Failed(error.message),
        other => other,
    }
}

impl Scanner<'_> {
    fn fetcher(&self, settings: &ScanSettings) -> Fetcher {
        Fetcher::new(self.connection.store(settings.requester_pays), self.permits.clone())
    }

    async fn recall(&self, table: &Table, fetcher: &Fetcher) -> anyhow::Result<SnapshotCache> {
        let Some(state) = self.state else {
            return Ok(SnapshotCache::default());
        };
        SnapshotCache::load(state, &self.connection.name_of(table), fetcher).await
    }

    /// Returns whether it was saved.
    async fn remember(&self, table: &Table, cache: &SnapshotCache) -> bool {
        let Some(state) = self.state else { return false };
        cache.save(state, &self.connection.name_of(table)).await
    }
}
