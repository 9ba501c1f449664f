//! Audits an Iceberg or Delta table: open its snapshot, make sure of what seems gone, judge it, and remember it.

use gluedrift_core::error::Failure;
use gluedrift_core::glue::Table;
use gluedrift_core::kinds::invalid_definition;
use gluedrift_core::object::Uri;
use gluedrift_core::rules;
use gluedrift_core::table::{DefinitionError, MetadataFault, NotChecked, TableFormat};
use gluedrift_core::verdict::Status;
use xxhash_rust::xxh3::xxh3_64;

use super::judge::{SnapshotResult, SnapshotScan};
use super::naming;
use crate::allowance::TableQuota;
use crate::cache::SnapshotCache;
use crate::scanner::outcome::COLD;
use crate::scope::ListedTable;
use crate::table_formats::presence::{FileState, Presence};
use crate::table_formats::tally::Partitioned;
use crate::table_formats::{self, Fetcher, FileRole, Opened};
use crate::turns::{has_gone_quiet, is_overdue};
use crate::{Scanned, Scanner, TableOutcome};

pub(crate) struct SnapshotAudit<'a> {
    scanner: &'a Scanner<'a>,
    found: &'a ListedTable,
    format: TableFormat,
    quota: &'a TableQuota,
    fetcher: Fetcher,
    cache: SnapshotCache,
    must_save: bool,
    /// The table's record has been read a second time, so what is gone now is really gone.
    is_second_look: bool,
}

enum Look {
    Judged(Box<SnapshotResult>),
    /// A file is gone, which a commit and a clean-up since the run began would explain.
    Doubtful,
}

impl<'a> SnapshotAudit<'a> {
    pub(crate) async fn run(
        scanner: &'a Scanner<'a>,
        found: &'a ListedTable,
        format: TableFormat,
        quota: &'a TableQuota,
    ) -> anyhow::Result<Scanned> {
        if let Err(not_checked) = scanner.admit(found) {
            return Ok(Scanned::NotChecked(scanner.unchecked(found, not_checked)));
        }
        let fetcher = scanner.fetcher(&found.settings);
        let cache = scanner.recall(&found.table, &fetcher).await?;
        let mut audit = Self {
            scanner,
            found,
            format,
            quota,
            fetcher,
            cache,
            must_save: false,
            is_second_look: false,
        };
        let had_snapshot = audit.cache.snapshot.is_some();
        let judgement = audit.judgement().await;
        let is_judged = judgement.is_ok();
        let mut outcome = match judgement {
            Ok(judgement) => audit.conclude(judgement),
            Err(not_checked) => {
                // Or else the next run would take the remembered snapshot for a sound one.
                audit.must_save =
                    had_snapshot && matches!(not_checked, NotChecked::Invalid(_) | NotChecked::Metadata(..));
                audit.cache = SnapshotCache::default();
                scanner.unchecked(found, not_checked)
            }
        };
        scanner.mind_lake_formation(found, None, &mut outcome).await;
        if audit.must_save && !scanner.remember(&found.table, &audit.cache).await {
            quota.want_nothing();
        }
        outcome.coverage.bytes_read = audit.fetcher.store.meter.own_bytes();
        Ok(if is_judged {
            Scanned::WithMetadata(format, outcome)
        } else {
            Scanned::NotChecked(outcome)
        })
    }

    async fn judgement(&mut self) -> Result<SnapshotResult, NotChecked> {
        let mut table = self.found.table.clone();
        loop {
            if let Look::Judged(judgement) = self.look(&table).await? {
                return Ok(*judgement);
            }
            let fresh = self
                .scanner
                .connection
                .catalog
                .table(&self.found.id)
                .await
                .map_err(NotChecked::Service)?;
            table = Table {
                database_name: table.database_name,
                name: table.name,
                ..fresh
            };
            self.is_second_look = true;
        }
    }

    /// `None` if it deserves a second look.
    async fn open(&mut self, table: &Table) -> Result<Option<Opened>, NotChecked> {
        let format = self.format;
        let is_named = self.format.is_named_by(table);
        let Some(entry) = format.entry(table).and_then(Uri::location) else {
            let error = if is_named {
                DefinitionError::NoMetadataPointer(format)
            } else {
                DefinitionError::lost_table_type(format, table)
            };
            return Err(error.into());
        };
        match table_formats::open(&self.fetcher, format, &entry, self.cache.snapshot.take()).await {
            Ok(opened) => Ok(Some(opened)),
            Err(NotChecked::Metadata(MetadataFault::NoEntry, _)) if format == TableFormat::Delta && !is_named => {
                Err(NotChecked::Skipped("sequence files are not supported".into()))
            }
            Err(NotChecked::Metadata(MetadataFault::NoEntry | MetadataFault::Gone, _)) if !self.is_second_look => {
                Ok(None)
            }
            Err(not_checked) => Err(super::in_metadata(not_checked)),
        }
    }

    /// As with a Hive table's partitions, an old table with nothing amiss is listed once a week.
    fn is_listing_due(&self, is_old: bool) -> bool {
        let Self {
            scanner,
            cache,
            found,
            must_save,
            ..
        } = self;
        let is_quiet = is_old && !must_save && cache.is_settled && cache.lost.is_empty();
        !is_quiet || found.settings.sample.full || is_overdue(cache.listed, scanner.now)
    }

    async fn look(&mut self, table: &Table) -> Result<Look, NotChecked> {
        let Some(Opened {
            snapshot,
            is_changed,
            is_from_memory,
        }) = self.open(table).await?
        else {
            return Ok(Look::Doubtful);
        };
        self.must_save |= is_changed;
        let mut partitioned = Partitioned::of(&snapshot);
        if let Some(expression) = &self.found.settings.partitions {
            naming::narrow(&mut partitioned, expression)?;
        }
        let judge = SnapshotScan {
            name: &self.scanner.connection.name_of(&self.found.table),
            permits: self.scanner.permits,
            format: self.format,
            snapshot: &snapshot,
            store: &self.fetcher.store,
            quota: self.quota,
            sample: &self.found.settings.sample,
            calendar: self.scanner.calendar(&self.found.settings),
            mode: self.found.settings.sample.mode(self.scanner.state.is_some()),
            probed: &self.cache.probed,
            empty_files: &self.cache.empty_files,
        };
        let is_old = has_gone_quiet(snapshot.committed, self.scanner.now);
        let presence = if self.is_listing_due(is_old) {
            Some(
                judge
                    .check_files(&partitioned.groups, is_from_memory, &self.cache.lost)
                    .await,
            )
        } else {
            None
        };
        let missing = presence
            .iter()
            .flat_map(|Presence { odd, .. }| odd)
            .filter(|(_, own)| *own == FileState::Missing);
        let lacks_metadata = missing.clone().any(|(file, _)| file.role == FileRole::Metadata);
        let is_news = missing.count() > 0 && (is_changed || self.cache.lost.is_empty());
        if (lacks_metadata || is_news) && !self.is_second_look {
            drop((presence, partitioned));
            self.cache.snapshot = if lacks_metadata { None } else { Some(snapshot) };
            return Ok(Look::Doubtful);
        }
        let mut of_table = rules::table_formats::stale_copy(table, &snapshot.columns);
        if !self.format.is_named_by(table) {
            of_table.push(invalid_definition::symptom(&DefinitionError::lost_table_type(
                self.format,
                table,
            )));
        }
        let is_dated = is_old && presence.is_some();
        let judgement = judge.run(&partitioned, presence, of_table).await;
        self.cache.snapshot = Some(snapshot);
        if is_dated && judgement.is_settled && judgement.lost.is_empty() {
            self.cache.listed = self.scanner.now;
            self.must_save = true;
        }
        Ok(Look::Judged(judgement.into()))
    }

    fn conclude(&mut self, judgement: SnapshotResult) -> TableOutcome {
        let SnapshotResult {
            verdicts,
            coverage,
            read_error,
            mut probed,
            mut lost,
            mut is_settled,
            empty_files,
        } = judgement;
        let Self {
            scanner,
            found,
            cache,
            must_save,
            ..
        } = self;
        if found.settings.partitions.is_some() {
            probed.extend(cache.probed.clone());
            lost.extend(cache.lost.clone());
            is_settled = false;
        }
        *must_save |= (&probed, &lost, is_settled) != (&cache.probed, &cache.lost, cache.is_settled);
        let live = cache
            .snapshot
            .iter()
            .flat_map(|own| own.files())
            .map(|file| xxh3_64(file.path.as_bytes()));
        *must_save |= !empty_files.is_empty();
        cache.empty_files.extend(empty_files);
        if !cache.empty_files.is_empty() {
            cache.empty_files = live
                .filter_map(|path| Some((path, *cache.empty_files.get(&path)?)))
                .collect();
        }
        cache.probed = probed;
        cache.lost = lost;
        cache.is_settled = is_settled;
        let mut outcome = scanner.outcome(found);
        if let Some(error) = &read_error {
            outcome.fall_to(Status::Partial, scanner.connection.explain(error));
        }
        if coverage.objects_cold > 0 && found.settings.sample.full {
            outcome.fall_to(Status::Partial, format!("some of {COLD}"));
        }
        outcome.coverage = coverage;
        outcome.timeline = verdicts.timeline;
        outcome.findings = verdicts.findings;
        outcome.is_left_out = read_error.is_some_and(|error| error.failure == Failure::Halted);
        outcome
    }
}
