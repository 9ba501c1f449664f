//! Scans one table, whatever its format.

mod lake_formation;
mod load;
mod outcome;
mod snapshots;

use std::collections::HashSet;
use std::sync::Arc;

use gluedrift_cloud::connection::Connection;
use gluedrift_cloud::state::State;
use gluedrift_core::columns::DeclaredColumns;
use gluedrift_core::object::Object;
use gluedrift_core::table::TableFormat;
use gluedrift_core::verdict::ReadMode;

pub use self::outcome::TableOutcome;
use self::snapshots::SnapshotAudit;
use crate::allowance::TableQuota;
use crate::cache::TableCache;
use crate::hive::HiveScan;
use crate::hive::names::Names;
use crate::hive::shared::{Recall, SharedScan};
use crate::table_formats::hudi::Timeline;
use crate::turns::QUIET_AFTER;
use crate::{ListedTable, LoadedTable, Permits, Sample, TableScan};

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub connection: &'a Connection,
    pub state: Option<&'a State>,
    pub permits: &'a Arc<Permits>,
    /// When the run began, in seconds since 1970.
    pub now: i64,
}

/// What a run asks of one table's scan.
pub struct ScanRequest {
    pub quota: Arc<TableQuota>,
    /// The objects and folders that open findings rest on. They are always read.
    pub pinned: HashSet<String>,
    /// Keep each partition's profiles, for a check of a view or a load.
    pub keeps_details: bool,
}

pub enum Scanned {
    NotChecked(TableOutcome),
    /// An Iceberg, Delta or Hudi table.
    WithMetadata(TableFormat, TableOutcome),
    /// `Scanner::conclude` makes its outcome, once the caller has added what it checks itself.
    Hive(Box<LoadedTable>, Box<TableScan>),
}

/// How one pass over a Hive table goes.
pub struct ScanOptions<'a> {
    pub sample: Sample,
    pub mode: ReadMode,
    pub quota: Arc<TableQuota>,
    pub cache: &'a TableCache,
    pub pinned: HashSet<String>,
    pub keeps_details: bool,
    /// Old and healthy objects may shrink to digests, as nothing needs their names.
    pub makes_digests: bool,
    /// Its profiles are not stored, and its findings are not logged.
    pub is_for_repair: bool,
    /// Read this one object, and list nothing.
    pub only: Option<&'a Object>,
}

impl<'a> ScanOptions<'a> {
    /// For a pass whose profiles the caller looks into, and whose state is not saved.
    pub fn in_detail(sample: Sample, quota: Arc<TableQuota>, cache: &'a TableCache) -> Self {
        Self {
            mode: sample.mode(false),
            sample,
            quota,
            cache,
            pinned: HashSet::new(),
            keeps_details: true,
            makes_digests: false,
            is_for_repair: false,
            only: None,
        }
    }
}

impl Scanner<'_> {
    /// Fails only for a state from a newer release.
    pub async fn scan_table(&self, found: &ListedTable, request: ScanRequest) -> anyhow::Result<Scanned> {
        match TableFormat::of(&found.table) {
            Some(format @ (TableFormat::Iceberg | TableFormat::Delta)) => {
                SnapshotAudit::run(self, found, format, &request.quota).await
            }
            Some(TableFormat::Hudi) => self.scan_hudi(found, request).await,
            None => self.scan_hive(found, request).await,
        }
    }

    async fn scan_hive(&self, found: &ListedTable, request: ScanRequest) -> anyhow::Result<Scanned> {
        let loaded = match self.load_as_hive(found).await {
            Ok(loaded) => loaded,
            Err(not_checked) => return Ok(Scanned::NotChecked(self.unchecked(found, not_checked))),
        };
        let mut scan = self.scan_with_state(found, &loaded, None, request).await?;
        if scan.may_have_metadata {
            self.check_plain(&loaded, &mut scan).await?;
        }
        Ok(Scanned::Hive(loaded.into(), scan.into()))
    }

    /// Builds on what the state remembers of a table, and saves what was learned.
    pub(super) async fn scan_with_state(
        &self,
        found: &ListedTable,
        loaded: &LoadedTable,
        timeline: Option<&Timeline>,
        ScanRequest {
            quota,
            pinned,
            keeps_details,
        }: ScanRequest,
    ) -> anyhow::Result<TableScan> {
        let cache = self.cache(loaded).await?;
        let (state, sample) = (self.state_for(loaded), &loaded.settings.sample);
        let options = ScanOptions {
            mode: sample.mode(state.is_some()),
            pinned,
            keeps_details,
            // A view sends objects to its helpers by their names.
            makes_digests: state.is_some() && found.view.is_none(),
            ..ScanOptions::in_detail(sample.clone(), quota.clone(), &cache)
        };
        let scan = self.run_hive_scan(loaded, timeline, options).await;
        let is_kept = match state {
            Some(state) if cache.is_superseded_by(&scan.cache) => {
                scan.cache
                    .save(state, &self.connection.name_of(&loaded.definition.raw))
                    .await
            }
            Some(_) => !cache.is_out_of_reach,
            None => false,
        };
        // A cap on objects holds for the whole run.
        if !is_kept || sample.objects.is_some() {
            quota.want_nothing();
        }
        Ok(scan)
    }

    /// Remembered profiles hold no values to show, and those that hold some are not remembered.
    fn state_for(&self, loaded: &LoadedTable) -> Option<&State> {
        if loaded.settings.show_values { None } else { self.state }
    }

    /// What the state remembers of a table.
    pub async fn cache(&self, loaded: &LoadedTable) -> anyhow::Result<TableCache> {
        let Some(state) = self.state_for(loaded) else {
            return Ok(TableCache::default());
        };
        let table = &loaded.definition.raw;
        let cache = TableCache::load(state, &self.connection.name_of(table)).await?;

        // DROP and CREATE TABLE loses every partition, which must not look like someone's wish to unregister them.
        let is_of_another = match (cache.created, table.create_time) {
            (Some(remembered), Some(created)) => remembered != created.0,
            (None, Some(_)) => loaded.definition.has_stored_partitions() && loaded.partitions.is_empty(),
            (_, None) => false,
        };
        if is_of_another {
            let must_save = cache.must_save || !cache.folders.is_empty();
            return Ok(TableCache {
                must_save,
                ..TableCache::default()
            });
        }
        Ok(cache)
    }

    /// Scans a table as it is, or as a plan would leave it.
    pub async fn scan_loaded(&self, loaded: &LoadedTable, options: ScanOptions<'_>) -> TableScan {
        self.run_hive_scan(loaded, None, options).await
    }

    async fn run_hive_scan(
        &self,
        loaded: &LoadedTable,
        timeline: Option<&Timeline>,
        options: ScanOptions<'_>,
    ) -> TableScan {
        let table = &loaded.definition;
        let columns = DeclaredColumns::new(&table.columns, &table.keys);
        let store = self.connection.store(loaded.settings.requester_pays);
        let is_planned = options.mode == ReadMode::Incremental;
        let newest = options.cache.folders.iter().map(|(_, known)| known.totals.newest).max();
        let shared = SharedScan {
            listing_store: if is_planned {
                store.metered_by(store.meter.with_half())
            } else {
                store.clone()
            },
            store,
            mode: options.mode,
            now: self.now,
            new_since: newest.filter(|at| *at > 0).unwrap_or(self.now).min(self.now) - QUIET_AFTER,
            reads_restored: table.raw.says("read_restored_glacier_objects", "true"),
            permits: self.permits.clone(),
            quota: options.quota,
            fruitless: columns.all.iter().map(|_| 0.into()).collect(),
            columns,
            sample: options.sample,
            outlines: options.cache.outlines.clone(),
            pinned: options.pinned,
            recall: match options.makes_digests {
                true => Recall::Digests,
                false if options.keeps_details || self.state.is_some() => Recall::Names,
                false => Recall::Nothing,
            },
            denials: 0.into(),
            first_denial: Default::default(),
            names: Names::new(options.is_for_repair).into(),
            may_be_encrypted: table.raw.says("has_encrypted_data", "true"),
        };
        let scan = HiveScan {
            name: &self.connection.name_of(&table.raw),
            loaded,
            shared: shared.into(),
            cache: options.cache,
            keeps_details: options.keeps_details,

            timeline,
            saw_metadata: false.into(),
        };
        Box::pin(scan.run(options.only)).await
    }
}
