//! Audits one table: lists its folders, has each partition examined, and concludes.

mod areas;
mod backlog;
mod conclusion;
mod digests;
mod discovery;
mod groups;
mod inventory;
mod judging;
mod listing;
pub(crate) mod names;
mod partition;
mod priority;
mod ranges;
mod replay;
mod resting;
mod sample;
mod schedule;
pub(crate) mod shared;
mod stock;
mod window;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gluedrift_core::error::{Error, Failure};
use gluedrift_core::extent::Extent;
use gluedrift_core::kinds::invalid_definition;
use gluedrift_core::object::{Object, Uri};
use gluedrift_core::placement::StrayFolder;
use gluedrift_core::rules::{self, Ledger, TableFindings, TableName};
use gluedrift_core::table::{NotChecked, Partition, Reach};
use gluedrift_core::verdict::Severity;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::areas::Places;
use self::conclusion::{ENCRYPTED, Undecoded};
use self::judging::{Done, Waiting};
use self::ranges::Ranges;
use self::shared::SharedScan;
use self::window::Window;
use crate::cache::{FolderCache, TableCache};
use crate::listing::Listed;
use crate::table_formats::hudi::Timeline;
use crate::{Coverage, LoadedTable, Unread, no_match};

/// What a repair needs to know of one partition.
#[derive(Clone)]
pub struct PartitionScan {
    pub partition: Arc<Partition>,
    pub remembered: Arc<FolderCache>,
    /// Queries misread it, or may.
    pub is_harmed: bool,
    /// Whole if every row of every object was read.
    pub extent: Extent,
}

#[derive(Clone)]
pub struct TableScan {
    pub verdicts: TableFindings,
    pub coverage: Coverage,
    pub unread: Option<Unread>,
    /// Set where nothing can be said of the table as a whole.
    pub not_checked: Option<NotChecked>,
    pub undecoded: Undecoded,
    pub cache: TableCache,
    pub details: Vec<PartitionScan>,
    pub strays: Vec<StrayFolder>,
    pub empty: Vec<Arc<Partition>>,
    /// Its folder may be that of an Iceberg, Delta or Hudi table.
    pub may_have_metadata: bool,
    /// Some Hudi partitions have rows in log files.
    pub has_logs: bool,
}

impl TableScan {
    pub fn miss(&mut self, error: Error) {
        self.unread.get_or_insert(Unread::new(error));
    }
}

pub(crate) struct HiveScan<'a> {
    pub name: &'a TableName,
    pub loaded: &'a LoadedTable,
    pub shared: Arc<SharedScan>,
    pub cache: &'a TableCache,
    pub keeps_details: bool,
    /// A Hudi table's.
    pub timeline: Option<&'a Timeline>,
    /// The listing passed a table format's metadata, or stopped before it could have.
    pub saw_metadata: AtomicBool,
}

/// What has been gathered so far.
struct ScanProgress<'a> {
    scan: &'a HiveScan<'a>,
    ledger: Ledger<'a>,
    tasks: JoinSet<Done>,
    window: Window,
    waiting: Waiting,
    coverage: Coverage,
    undecoded: Undecoded,
    /// A projected partition that `--partitions` left out.
    passed_over: Option<Vec<String>>,
    unread: Option<Unread>,
    /// What ended reads that were planned. They are backlog, unless the run was told to stop.
    halt: Option<Error>,
    dates_listings: bool,
    cache: TableCache,
    details: Vec<PartitionScan>,
    scheduled: usize,
    /// The folders of the Hudi partitions that have rows in log files.
    with_logs: BTreeSet<String>,
}

impl HiveScan<'_> {
    /// With `only`, that object stands for the whole listing.
    pub(crate) async fn run(&self, only: Option<&Object>) -> TableScan {
        let LoadedTable {
            definition: table,
            partitions,
            order,
            settings,
            ..
        } = self.loaded;
        let for_etl = settings.for_etl && self.timeline.is_none();
        let mut progress = ScanProgress {
            scan: self,
            ledger: Ledger::new(self.name, &self.shared.columns, order, for_etl),
            tasks: JoinSet::new(),
            window: Window::default(),
            waiting: Waiting::default(),
            halt: None,
            dates_listings: false,
            undecoded: Undecoded::default(),
            passed_over: None,
            coverage: Coverage {
                partitions_seen: partitions.len() as u64,
                ..Coverage::default()
            },
            unread: None,
            cache: TableCache {
                outlines: self.cache.outlines.clone(),
                created: table.raw.create_time.map(|at| at.0),
                ..TableCache::default()
            },
            details: Vec::new(),
            scheduled: 0,
            with_logs: BTreeSet::new(),
        };
        progress.check_definitions();
        if let Some(object) = only {
            progress
                .schedule(
                    table.partition(Vec::new(), table.root.clone()),
                    vec![object.clone()],
                    Extent::Whole,
                )
                .await;
            return progress.finish().await;
        }
        let known = self.known_partitions();
        let owed = Ranges::new(self.cache.owed.clone());
        let resting = self.resting(&known, &owed).await;
        progress.dates_listings = resting.dates_listings;
        progress.coverage.partitions_unlisted = resting.overdue;
        let places = Places::new(partitions);
        let (found, mut folders) = mpsc::channel(8);
        let mut has_reached_owed = false;
        let receive = async {
            while let Some(listed) = folders.recv().await {
                match listed {
                    Listed::Folder(folder) => {
                        has_reached_owed |= owed.contains(&folder.at);
                        progress.take(folder, &places).await;
                    }
                    Listed::Failed(error) => progress.miss(error),
                }
            }
        };
        let (unlisted, ()) = tokio::join!(self.list(&places, resting.ranges, found), receive);
        progress.replay(&known, &unlisted).await;
        progress.carry_over(&unlisted, has_reached_owed);
        progress.check_projection_reaches_data(&unlisted).await;
        progress.finish().await
    }

    /// The projected partition that a folder is, or else how it misses being one.
    fn projected(&self, folder: &Uri) -> Option<(Vec<String>, Reach)> {
        self.loaded.definition.projection.as_ref()?.values(&folder.key)
    }

    fn is_in_scope(&self, values: &[String]) -> bool {
        self.loaded.filter.as_ref().is_none_or(|filter| filter.matches(values))
    }

    /// Asking costs requests, so it takes a reason. An Iceberg table's metadata lies beside its `data/`.
    fn may_have_metadata(&self) -> bool {
        let LoadedTable {
            definition: table,
            is_narrowed,
            ..
        } = self.loaded;
        let is_typed = table.storage.spec.as_ref().is_ok_and(|spec| spec.format.is_typed());
        let has_reason =
            self.saw_metadata.load(Relaxed) || *is_narrowed || table.root.key.rsplit('/').nth(1) == Some("data");
        is_typed && !table.storage.symlink && self.timeline.is_none() && has_reason
    }
}

impl ScanProgress<'_> {
    fn miss(&mut self, error: Error) {
        match &mut self.unread {
            Some(unread) => unread.add(error),
            None => self.unread = Some(Unread::new(error)),
        }
    }

    fn check_definitions(&mut self) {
        let LoadedTable {
            definition: table,
            partitions,
            ..
        } = self.scan.loaded;
        for error in table.errors.iter().chain(&table.storage.errors) {
            self.ledger.note(invalid_definition::symptom(error), None, None);
        }
        if !table.has_stored_partitions() {
            return;
        }
        for alike in partitions.chunk_by(|a, b| Arc::ptr_eq(&a.storage, &b.storage)) {
            let of_all = rules::of_shared_storage(table, &alike[0].storage);
            for partition in alike {
                self.check_partition(partition);
                for symptom in &of_all {
                    self.ledger.note(symptom.clone(), Some(partition), None);
                }
            }
        }
    }

    fn check_partition(&mut self, partition: &Arc<Partition>) {
        let table = &self.scan.loaded.definition;
        let mut symptoms = invalid_definition::check(table, partition);
        let name = || partition.name(&table.keys);
        match (&partition.storage.spec, &partition.folder) {
            (Err(NotChecked::Invalid(errors)), _) => symptoms.extend(errors.iter().map(invalid_definition::symptom)),
            (Err(NotChecked::Skipped(why)), _) => self.miss(Failure::Invalid.because(format!("in {}, {why}", name()))),
            (_, None) => self.miss(Failure::Invalid.because(format!("{} has no location on S3", name()))),
            (_, Some(_)) => {}
        }
        for symptom in symptoms {
            self.ledger.note(symptom, Some(partition), None);
        }
    }

    fn not_checked(&self) -> Option<NotChecked> {
        let LoadedTable {
            definition: table,
            filter,
            ..
        } = self.scan.loaded;
        if self.undecoded.encrypted > 0 && self.coverage.objects_read == 0 {
            return Some(NotChecked::Skipped(ENCRYPTED.into()));
        }
        let found_any = self.coverage.partitions_seen > 0 || !self.ledger.listing_facts.strays.is_empty();
        let matches_nothing = table.projection.is_some() && filter.is_some() && !found_any && self.unread.is_none();
        if !matches_nothing {
            return None;
        }
        let expression = self.scan.loaded.settings.partitions.as_deref()?;
        Some(no_match::explain(expression, &table.keys, self.passed_over.as_deref()))
    }

    async fn finish(mut self) -> TableScan {
        self.join_all().await;
        self.judge_waiting();
        if self.scan.loaded.is_narrowed {
            self.keep_other_folders();
        }
        let is_stopped = self.scan.shared.store.meter.check_stop().is_err();
        if let Some(halt) = self
            .halt
            .take()
            .filter(|_| is_stopped || self.coverage.objects_read == 0)
        {
            self.miss(halt);
        }
        let not_checked = self.not_checked();
        let Self {
            scan,
            mut ledger,
            mut coverage,
            undecoded,
            unread,
            mut cache,
            details,
            with_logs,
            ..
        } = self;
        coverage.bytes_read = scan.shared.store.meter.own_bytes();
        let (strays, empty) = if scan.keeps_details {
            (ledger.listing_facts.strays.clone(), ledger.listing_facts.empty.clone())
        } else {
            Default::default()
        };
        ledger.check_listing(&scan.loaded.definition, &scan.loaded.partitions);
        let verdicts = ledger.finish();
        // Whoever mends an example expects the next run to see it.
        let raised = verdicts
            .findings
            .iter()
            .filter(|own| own.symptom.severity > Severity::Info);
        let examples = raised.flat_map(|finding| &finding.examples);
        cache.watched.extend(examples.map(|example| example.object.key.clone()));
        TableScan {
            verdicts,
            coverage,
            unread,
            not_checked,
            undecoded,
            cache,
            details,
            strays,
            empty,
            may_have_metadata: scan.may_have_metadata(),
            has_logs: !with_logs.is_empty(),
        }
    }
}
